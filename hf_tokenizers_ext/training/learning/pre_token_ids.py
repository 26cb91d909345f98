"""How a table encodes the counted pre-tokens, which is where all further learning and pruning start."""

import numpy as np

from ...runtime.engine.engine import Engine
from ...runtime.engine.pipeline import Pipeline
from ...runtime.steps.pre_tokenizers import ByteLevel
from ..pre_token_table import PreTokenTable
from .characters import strings_of
from .pair_index import Words


def encode_pre_tokens(pipeline: Pipeline, words: PreTokenTable) -> Words:
    """Encode `words` with the model alone, since they are normalized and split. Nothing is sampled."""
    spelling = (ByteLevel(False, use_regex=False),) * pipeline.is_byte_level
    engine = Engine(Pipeline((), spelling, pipeline.model.without_sampling()), {})
    return Words(*engine.encode_flat(strings_of(words)), words.counts)


def count_uses(pipeline: Pipeline, words: PreTokenTable) -> list[float]:
    """By id, how often the text that `words` were counted in has each token."""
    encoded = encode_pre_tokens(pipeline, words)
    return np.bincount(encoded.ids, encoded.weights, pipeline.model.id_count).tolist()
