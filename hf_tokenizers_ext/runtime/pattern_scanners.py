"""The stage that splits segments into pieces by a named pattern."""

from collections.abc import Callable
from typing import Any

from .bpe_cutting import Cutter, append_parts
from .cpu_intrinsics import (
    bit_length,
    bytes_in_range,
    copy_items,
    count_ones,
    low_bits,
    trailing_zeros,
    without_lowest_bit,
)
from .kernel_compiler import inlined, kernel, skeleton
from .kernel_structs import Bytes, Int32s
from .pattern_characters import Pattern, character_classes, cl100k_piece_end, gpt2_piece_end, o200k_piece_end
from .pattern_windows import cl100k_starts, gpt2_starts, o200k_starts, white_space
from .text_chunk import TEXT, Chunk, segment_at
from .utf8_codec import FIRST_NON_ASCII

MAX_KNOWN = 60  # bytes of a window in use; the top bits stay free for carries and contractions
_LOOKAHEAD = 2  # bytes after a start that can still undo it, as in 're
_USUAL_PIECES = 16  # in a window


def scanner(name: str, cutter: Cutter) -> Callable[[Chunk], None]:
    scan = {"gpt2": _scan_gpt2, "cl100k": _scan_cl100k, "qwen": _scan_cl100k, "o200k": _scan_o200k}[name]
    pattern = Pattern(classes=character_classes(), max_digits=1 if name == "qwen" else 3)
    return lambda chunk: scan(chunk, pattern, cutter)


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


@skeleton
def _scan(chunk: Chunk, pattern: Pattern, cutter: Cutter, window_starts: Any, piece_end: Any) -> None:
    text, ends, count = chunk.text, chunk.piece_ends, 0
    chunk.first_pieces[0] = 0
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        at = start if token == TEXT else end
        while at < end:
            length = ascii_length(text, at, end)
            boundaries = 0
            if length > _LOOKAHEAD:
                known = low_bits(length)
                boundaries = window_starts(pattern, text, at, end, known) & known & ~1
                if at + length == end:
                    boundaries |= 1 << length
                else:  # what comes next may still move those near the edge, or in white space that reaches it
                    boundaries &= low_bits(
                        min(bit_length(known & ~white_space(text, at)), length - _LOOKAHEAD)
                    )
            if boundaries:
                count = append_positions(ends, count, at, boundaries)
                at += bit_length(boundaries) - 1
            else:
                stop = piece_end(pattern, text, at, end)
                if chunk.whole_pieces:
                    ends[count], count = stop, count + 1
                else:
                    count = append_parts(cutter, text, at, stop, ends, count)
                at = stop
        close_segment(chunk, segment, start, count)
    chunk.piece_count = count


@kernel
def _scan_gpt2(chunk: Chunk, pattern: Pattern, cutter: Cutter) -> None:
    _scan(chunk, pattern, cutter, gpt2_starts, gpt2_piece_end)


@kernel
def _scan_cl100k(chunk: Chunk, pattern: Pattern, cutter: Cutter) -> None:
    _scan(chunk, pattern, cutter, cl100k_starts, cl100k_piece_end)


@kernel
def _scan_o200k(chunk: Chunk, pattern: Pattern, cutter: Cutter) -> None:
    _scan(chunk, pattern, cutter, o200k_starts, o200k_piece_end)
