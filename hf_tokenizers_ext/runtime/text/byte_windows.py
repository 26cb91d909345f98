"""What all scanners share: a window of text as masks of one bit a byte, and set bits as pre-token bounds."""

import numpy as np

from ..jit.compiler import inlined
from ..jit.intrinsics import (
    WINDOW,
    bytes_in_range,
    copy_items,
    count_ones,
    trailing_zeros,
    write_bit_positions,
)
from ..jit.structs import Bytes, Int32s
from .chunk import Chunk
from .utf8 import CAPITAL_A, CAPITAL_Z, CR, FIRST_NON_ASCII, SMALL_A, SMALL_Z, SPACE

MAX_KNOWN = 60  # The top bits of a window stay free for carries and contractions.
_ZERO, _NINE, _TAB = b"09\t"


@inlined
def white_space(text: Bytes, at: int) -> int:
    return bytes_in_range(text, at, _TAB, CR) | bytes_in_range(text, at, SPACE, SPACE)


@inlined
def classify(text: Bytes, at: int, known: int) -> tuple[int, int, int, int]:
    """The masks of letters, digits, symbols and white space among the known bytes."""
    capitals = bytes_in_range(text, at, CAPITAL_A, CAPITAL_Z)
    letters = (capitals | bytes_in_range(text, at, SMALL_A, SMALL_Z)) & known
    digits = bytes_in_range(text, at, _ZERO, _NINE) & known
    white = white_space(text, at) & known
    return letters, digits, known & ~(letters | digits | white), white


@inlined
def ascii_length(text: Bytes, at: int, end: int) -> int:
    """How many bytes of ASCII the window at `at` begins with, up to MAX_KNOWN."""
    return min(trailing_zeros(bytes_in_range(text, at, FIRST_NON_ASCII, 0xFF)), MAX_KNOWN, end - at)


@inlined
def append_positions(positions: Int32s, count: int, base: int, bits: int) -> int:
    """Append `base + i` for each set bit i. A loop over the set bits would end at an unpredictable time."""
    for first in range(0, WINDOW, 8):
        write_bit_positions(positions, count, base + first, bits >> first & 0xFF)
        count += count_ones(bits >> first & 0xFF)
    return count


@inlined
def close_segment(chunk: Chunk, segment: int, start: int, count: int) -> None:
    """Given the ends of a segment's pre-tokens, which leave no gaps, fill in their starts."""
    first = chunk.first_pre_tokens[segment]
    chunk.starts[first] = start
    copy_items(chunk.starts, first + 1, chunk.ends, first, count - first - 1)
    chunk.first_pre_tokens[segment + 1] = count


def covering_ranges(values: list[int], count: int) -> list[int]:
    """At most `count` ranges that hold these sorted bytes and few others, as low, high, low, high..."""
    widest_gaps = np.sort(np.argsort(-np.diff(values))[: count - 1])
    return [bound for run in np.split(values, widest_gaps + 1) for bound in (run[0], run[-1])]


@inlined
def bytes_in_ranges(text: Bytes, at: int, ranges: Bytes) -> int:
    found = 0
    for low in range(0, len(ranges), 2):
        found |= bytes_in_range(text, at, ranges[low], ranges[low + 1])
    return found
