"""The pipeline that gives tiktoken's ids."""

from collections.abc import Mapping

from ..runtime.api.presets import byte_level_steps
from ..runtime.engine.pipeline import Pipeline
from ..runtime.models.bpe import Bpe
from ..runtime.steps.decoders import ByteLevelDecoder
from ..runtime.text.byte_alphabet import spell
from .merges import merges_of
from .patterns import from_tiktoken


def pipeline_of_ranks(ranks: Mapping[bytes, int], pattern: str) -> Pipeline:
    merges = [(spell(left), spell(right)) for left, right in merges_of(ranks)]
    vocab = {spell(token): rank for token, rank in ranks.items()}
    # tiktoken looks a whole piece up before it joins anything, which matters only for unreachable tokens.
    ignore_merges = len(merges) + 256 < len(ranks) - (b"" in ranks)
    steps = byte_level_steps(from_tiktoken(pattern, ranks)).pre_tokenizers
    return Pipeline((), steps, Bpe(vocab, merges, ignore_merges), decoders=(ByteLevelDecoder(),))
