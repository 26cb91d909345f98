"""The stage that splits segments into pieces by a named pattern."""

from collections.abc import Callable
from typing import Any

from .bpe_cutting import Cutter, append_parts
from .byte_windows import append_positions, ascii_length, close_segment, white_space
from .cpu_intrinsics import bit_length, low_bits
from .kernel_compiler import kernel, skeleton
from .pattern_characters import Pattern, character_classes, cl100k_piece_end, gpt2_piece_end, o200k_piece_end
from .pattern_windows import cl100k_starts, gpt2_starts, o200k_starts
from .text_chunk import TEXT, Chunk, segment_at

_LOOKAHEAD = 2  # bytes after a start that can still undo it, as in 're


def scanner(name: str, cutter: Cutter) -> Callable[[Chunk], None]:
    scan = {"gpt2": _scan_gpt2, "cl100k": _scan_cl100k, "qwen": _scan_cl100k, "o200k": _scan_o200k}[name]
    pattern = Pattern(classes=character_classes(), max_digits=1 if name == "qwen" else 3)
    return lambda chunk: scan(chunk, pattern, cutter)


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
                    visible = known & ~white_space(text, at)
                    boundaries &= low_bits(min(bit_length(visible), length - _LOOKAHEAD))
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
