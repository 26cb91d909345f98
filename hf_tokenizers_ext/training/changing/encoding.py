"""How an existing table encodes the counted pre-tokens, which is where extending and pruning start."""

import numpy as np
import pyarrow as pa

from ...runtime.engine.engine import Engine
from ...runtime.engine.pipeline import Pipeline
from ...runtime.steps.pre_tokenizers import ByteLevel
from ..pre_token_table import PreTokenTable


def encode_pre_tokens(pipeline: Pipeline, words: PreTokenTable) -> tuple[np.ndarray, np.ndarray]:
    """Flat ids and offsets of words that are already normalised and split, without dropout or sampling."""
    buffers = [None, pa.py_buffer(words.offsets), pa.py_buffer(words.text)]
    spelling = (ByteLevel(False, use_regex=False),) * pipeline.is_byte_level
    engine = Engine(Pipeline((), spelling, pipeline.model.without_sampling()), {})
    return engine.encode_flat(pa.Array.from_buffers(pa.large_string(), len(words), buffers))
