"""Two small stages before a byte-level split: setting digits apart, and the prefix space."""

from collections.abc import Callable

from .cpu_intrinsics import copy_items
from .kernel_compiler import kernel
from .kernel_structs import Bytes, Struct
from .text_chunk import (
    TEXT,
    Chunk,
    adopt_draft,
    draft_segment,
    move_segment_behind,
    segment_at,
)
from .unicode_tables import class_table
from .utf8_codec import SPACE, read_character


class _Digits(Struct):
    is_digit: Bytes  # by code point
    individual: int


def digit_splitter(individual: bool) -> Callable[[Chunk], None]:
    digits = _Digits(is_digit=class_table({"numeric": True}), individual=individual)
    return lambda chunk: _cut_at_digits(chunk, digits)


def add_prefix_space(chunk: Chunk) -> None:
    """Put a space before each stretch of text that lacks one."""
    needed = 2 * chunk.text_end + chunk.segment_count
    if needed > chunk.capacity:
        chunk.reserve(needed)
    _copy_behind_spaces(chunk)


@kernel
def _cut_at_digits(chunk: Chunk, digits: _Digits) -> None:
    text, is_digit, individual = chunk.text, digits.is_digit, digits.individual
    for segment in range(chunk.segment_count):
        start, end, token, row = segment_at(chunk, segment)
        at, after_digit = start if token == TEXT else end, 0
        while at < end:
            point, after = read_character(text, at, end)
            if is_digit[point] != after_digit or after_digit & individual:
                draft_segment(chunk, start, at, TEXT, row)
                start = at
            at, after_digit = after, is_digit[point]
        draft_segment(chunk, start, end, token, row)
    adopt_draft(chunk)


@kernel
def _copy_behind_spaces(chunk: Chunk) -> None:
    text, origins = chunk.text, chunk.origins
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        if token == TEXT and start < end and text[start] != SPACE:
            at = chunk.text_end
            text[at] = SPACE
            copy_items(text, at + 1, text, start, end - start)
            if chunk.aligned:
                origins[at] = origins[start]
                copy_items(origins, at + 1, origins, start, end - start)
            move_segment_behind(chunk, segment, at + 1 + end - start)
