"""What all scanners share: a window of text as masks of one bit a byte, and set bits as piece bounds."""

from .cpu_intrinsics import bytes_in_range, copy_items, count_ones, trailing_zeros, without_lowest_bit
from .kernel_compiler import inlined
from .kernel_structs import Bytes, Int32s
from .text_chunk import Chunk
from .utf8_codec import CAPITAL_A, CAPITAL_Z, CR, FIRST_NON_ASCII, SMALL_A, SMALL_Z, SPACE

MAX_KNOWN = 60  # bytes of a window in use; the top bits stay free for carries and contractions
_USUAL_PIECES = 16  # in a window
_ZERO, _NINE, _TAB = b"09\t"


@inlined
def white_space(text: Bytes, at: int) -> int:
    return bytes_in_range(text, at, _TAB, CR) | bytes_in_range(text, at, SPACE, SPACE)


@inlined
def classify(text: Bytes, at: int, known: int) -> tuple[int, int, int, int]:
    """Letters, digits, symbols and white space among the known bytes."""
    capitals = bytes_in_range(text, at, CAPITAL_A, CAPITAL_Z)
    letters = (capitals | bytes_in_range(text, at, SMALL_A, SMALL_Z)) & known
    digits = bytes_in_range(text, at, _ZERO, _NINE) & known
    white = white_space(text, at) & known
    return letters, digits, known & ~(letters | digits | white), white


@inlined
def ascii_length(text: Bytes, at: int, end: int) -> int:
    """How much of the window at `at` the bit masks can speak for."""
    return min(trailing_zeros(bytes_in_range(text, at, FIRST_NON_ASCII, 0xFF)), MAX_KNOWN, end - at)


@inlined
def append_positions(positions: Int32s, count: int, base: int, bits: int) -> int:
    """Append `base + i` for each set bit i. Writing a fixed number, needed or not, saves a hard branch."""
    total = count + count_ones(bits)
    while True:
        for ahead in range(_USUAL_PIECES):
            positions[count + ahead] = base + trailing_zeros(bits)
            bits = without_lowest_bit(bits)
        if not bits:
            return total
        count += _USUAL_PIECES


@inlined
def close_segment(chunk: Chunk, segment: int, start: int, count: int) -> None:
    """Given the ends of a segment's pieces, which leave no gaps, fill in their starts."""
    first = chunk.first_pieces[segment]
    chunk.piece_starts[first] = start
    copy_items(chunk.piece_starts, first + 1, chunk.piece_ends, first, count - first - 1)
    chunk.first_pieces[segment + 1] = count
