"""The steps that give the words on which an existing tokenizer is extended, pruned or retrained."""

import re

from ...formats.contents import space_mark
from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.models.plamo import PlamoUnigram
from ...runtime.steps.pre_tokenizers import Split
from ..learning.unigram_trainer import unigram_steps
from ..training_config import TrainingConfig


def word_steps(pipeline: Pipeline) -> Preparation:
    """The pipeline's steps, and a split into words, which sentencepiece's and PLaMo's kinds do not make."""
    if pipeline.is_byte_level:
        return pipeline.preparation
    if isinstance(pipeline.model, PlamoUnigram):
        config = TrainingConfig(algorithm="unigram", span_words=spans_words(pipeline.model))
        splits = unigram_steps(config).pre_tokenizers
    else:
        # The last space of a run goes with the next word.
        mark = re.escape(space_mark(pipeline))
        splits = (Split(f"[{mark}]?[^{mark}]+|[{mark}]+(?![^{mark}])"),)
    return Preparation(pipeline.normalizers, (*pipeline.pre_tokenizers, *splits))


def spans_words(model: PlamoUnigram) -> bool:
    """Whether some piece has a space between two words."""
    return any(" " in piece.strip() for piece in model.pieces)
