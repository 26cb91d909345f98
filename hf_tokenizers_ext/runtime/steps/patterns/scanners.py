"""The stage that splits segments into pre-tokens by a named pattern."""

from typing import Any

from ...jit.compiler import kernel, skeleton
from ...jit.intrinsics import bit_length, low_bits
from ...text.byte_windows import append_positions, ascii_length, close_segment, white_space
from ...text.chunk import TEXT, Chunk, segment_at
from ..safe_cuts import SafeCuts, append_parts
from .bit_masks import cl100k_starts, gpt2_starts, o200k_starts
from .characters import Pattern, character_classes, cl100k_match_end, gpt2_match_end, o200k_match_end

_LOOKAHEAD = 2  # bytes after a start that can still undo it, as in 're


class Scanner:
    def __init__(self, name: str, cuts: SafeCuts | None = None) -> None:
        """With `cuts` it also does their stage's work, on the few pre-tokens that are not ASCII."""
        self.name, self._cuts = name, cuts or SafeCuts()
        scans = {"gpt2": _scan_gpt2, "cl100k": _scan_cl100k, "qwen": _scan_cl100k, "o200k": _scan_o200k}
        self._scan = scans[name]
        self._pattern = Pattern(classes=character_classes(), max_digits=1 if name == "qwen" else 3)

    def __call__(self, chunk: Chunk) -> None:
        self._scan(chunk, self._pattern, self._cuts)


@skeleton
def _scan(chunk: Chunk, pattern: Pattern, cuts: SafeCuts, window_starts: Any, match_end: Any) -> None:
    text, ends, count = chunk.text, chunk.ends, 0
    chunk.first_pre_tokens[0] = 0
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
                stop = match_end(pattern, text, at, end)
                if chunk.whole_pre_tokens or not cuts.has_junctions:
                    ends[count], count = stop, count + 1
                else:
                    count = append_parts(cuts, text, at, stop, ends, count)
                at = stop
        close_segment(chunk, segment, start, count)
    chunk.pre_token_count = count


@kernel
def _scan_gpt2(chunk: Chunk, pattern: Pattern, cuts: SafeCuts) -> None:
    _scan(chunk, pattern, cuts, gpt2_starts, gpt2_match_end)


@kernel
def _scan_cl100k(chunk: Chunk, pattern: Pattern, cuts: SafeCuts) -> None:
    _scan(chunk, pattern, cuts, cl100k_starts, cl100k_match_end)


@kernel
def _scan_o200k(chunk: Chunk, pattern: Pattern, cuts: SafeCuts) -> None:
    _scan(chunk, pattern, cuts, o200k_starts, o200k_match_end)
