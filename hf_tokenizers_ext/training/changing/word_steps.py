"""The steps that give the words on which an existing tokenizer is extended, pruned or retrained."""

import re

from ...formats.contents import space_mark
from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.steps.pre_tokenizers import Split


def word_steps(pipeline: Pipeline) -> Preparation:
    """Its steps, and a cut before each space. Sentencepiece's kind has no pre-tokens to count."""
    if pipeline.is_byte_level:
        return pipeline.preparation
    mark = re.escape(space_mark(pipeline))
    words = Split(f"[{mark}]?[^{mark}]+|[{mark}]+(?![^{mark}])")  # the last of a run goes with the next word
    return Preparation(pipeline.normalizers, (*pipeline.pre_tokenizers, words))
