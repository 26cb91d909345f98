"""How an existing table encodes the counted pre-tokens, which is where extending and pruning start."""

import re

import numpy as np
import pyarrow as pa

from ...formats.contents import space_mark
from ...runtime.engine.engine import Engine
from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.steps.pre_tokenizers import ByteLevel, Split
from ..pre_token_table import PreTokenTable


def word_steps(pipeline: Pipeline) -> Preparation:
    """Its steps, and a cut before each space. Sentencepiece's kind has no pre-tokens to count."""
    if pipeline.is_byte_level:
        return pipeline.preparation
    mark = re.escape(space_mark(pipeline))
    words = Split(f"[{mark}]?[^{mark}]+|[{mark}]+(?![^{mark}])")  # the last of a run goes with the next word
    return Preparation(pipeline.normalizers, (*pipeline.pre_tokenizers, words))


def encode_pre_tokens(pipeline: Pipeline, words: PreTokenTable) -> tuple[np.ndarray, np.ndarray]:
    """Flat ids and offsets of words that are already normalised and split, without dropout or sampling."""
    buffers = [None, pa.py_buffer(words.offsets), pa.py_buffer(words.text)]
    spelling = (ByteLevel(False, use_regex=False),) * pipeline.is_byte_level
    engine = Engine(Pipeline((), spelling, pipeline.model.without_sampling()), {})
    return engine.encode_flat(pa.Array.from_buffers(pa.large_string(), len(words), buffers))
