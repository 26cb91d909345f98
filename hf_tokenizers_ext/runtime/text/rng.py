"""The stage that encodes pre-tokens at random, for subword regularisation. It has no use for the cache.

Each text draws from a stream of its own (SplitMix64), fixed by the seed and by how many texts drew from
that seed before it. So a seeded run repeats whatever the thread count or the batch size.
"""

from typing import Any

from ..jit.compiler import inlined, skeleton
from ..jit.intrinsics import shift_right, wrapping_multiply
from ..jit.structs import Struct
from .chunk import Chunk, segment_at
from .perfect_table import SPREAD

SEED_BITS = 63
_MIX_FIRST, _MIX_SECOND = 0xBF58476D1CE4E5B9 - (1 << 64), 0x94D049BB133111EB - (1 << 64)
_FRACTION_BITS = 53


class Rng(Struct):
    seed: int
    first_text: int  # This many texts drew from the seed before the chunk's first row.
    stream: int
    draws: int


@inlined
def _mix(stream: int, position: int) -> int:
    bits = stream ^ wrapping_multiply(position + 1, SPREAD)
    bits = wrapping_multiply(bits ^ shift_right(bits, 30), _MIX_FIRST)
    bits = wrapping_multiply(bits ^ shift_right(bits, 27), _MIX_SECOND)
    return bits ^ shift_right(bits, 31)


@inlined
def uniform(rng: Rng) -> float:
    """A uniform number in [0, 1)."""
    rng.draws += 1
    return shift_right(_mix(rng.stream, rng.draws), 64 - _FRACTION_BITS) / (1 << _FRACTION_BITS)


@skeleton
def sample_pre_tokens(chunk: Chunk, rng: Rng, scratch: Any, sample: Any) -> None:
    """Fill `model_ids` and `id_offsets` by `sample(scratch, rng, chunk, start, end, at)`."""
    at, current_row = 0, -1
    for segment in range(chunk.segment_count):
        row = segment_at(chunk, segment)[3]
        if row != current_row:
            current_row, rng.stream, rng.draws = row, _mix(_mix(rng.seed, 0), rng.first_text + row), 0
        for pre_token in range(chunk.first_pre_tokens[segment], chunk.first_pre_tokens[segment + 1]):
            chunk.id_offsets[pre_token] = at
            at = sample(scratch, rng, chunk, chunk.starts[pre_token], chunk.ends[pre_token], at)
    chunk.id_offsets[chunk.pre_token_count] = at
