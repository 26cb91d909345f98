"""How a table encodes the counted pre-tokens, which is where all further learning and pruning start."""

import pyarrow as pa

from ...runtime.engine.engine import Engine
from ...runtime.engine.pipeline import Pipeline
from ...runtime.steps.pre_tokenizers import ByteLevel
from ..pre_token_table import PreTokenTable
from .pair_index import Words


def encode_pre_tokens(pipeline: Pipeline, words: PreTokenTable) -> Words:
    """Encode `words` with the model alone, since they are normalized and split. Nothing is sampled."""
    buffers = [None, pa.py_buffer(words.offsets), pa.py_buffer(words.text)]
    spelling = (ByteLevel(False, use_regex=False),) * pipeline.is_byte_level
    engine = Engine(Pipeline((), spelling, pipeline.model.without_sampling()), {})
    texts = pa.Array.from_buffers(pa.large_string(), len(words), buffers)
    return Words(*engine.encode_flat(texts), words.counts)
