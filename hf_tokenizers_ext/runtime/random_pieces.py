"""The stage that encodes pieces at random, for subword regularisation. It has no use for the cache.

Each text draws from a stream of its own (SplitMix64), fixed by the seed and by how many texts the
tokenizer encoded before it. So a run repeats whatever the thread count or the batch size.
"""

from typing import Any

from .cpu_intrinsics import shift_right, wrapping_multiply
from .kernel_compiler import inlined, skeleton
from .kernel_structs import Struct
from .perfect_table import SPREAD
from .text_chunk import Chunk, segment_at

_MIX_FIRST, _MIX_SECOND = 0xBF58476D1CE4E5B9 - (1 << 64), 0x94D049BB133111EB - (1 << 64)
_FRACTION_BITS = 53


class Dice(Struct):
    seed: int
    first_text: int  # the number of the chunk's first row among all texts so far
    stream: int
    throws: int


@inlined
def _mix(stream: int, position: int) -> int:
    bits = stream ^ wrapping_multiply(position + 1, SPREAD)
    bits = wrapping_multiply(bits ^ shift_right(bits, 30), _MIX_FIRST)
    bits = wrapping_multiply(bits ^ shift_right(bits, 27), _MIX_SECOND)
    return bits ^ shift_right(bits, 31)


@inlined
def throw(dice: Dice) -> float:
    """A uniform number in [0, 1)."""
    dice.throws += 1
    return shift_right(_mix(dice.stream, dice.throws), 64 - _FRACTION_BITS) / (1 << _FRACTION_BITS)


@skeleton
def sample_pieces(chunk: Chunk, dice: Dice, model: Any, sample: Any) -> None:
    """Fill `piece_ids` and `id_offsets` by `sample(model, dice, chunk, start, end, at)`."""
    at, current_row = 0, -1
    for segment in range(chunk.segment_count):
        row = segment_at(chunk, segment)[3]
        if row != current_row:
            current_row, dice.stream, dice.throws = row, _mix(_mix(dice.seed, 0), dice.first_text + row), 0
        for piece in range(chunk.first_pieces[segment], chunk.first_pieces[segment + 1]):
            chunk.id_offsets[piece] = at
            at = sample(model, dice, chunk, chunk.piece_starts[piece], chunk.piece_ends[piece], at)
    chunk.id_offsets[chunk.piece_count] = at
