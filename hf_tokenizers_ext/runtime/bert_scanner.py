"""The stage that splits as BERT does: white space goes, and each punctuation mark is a piece of its own."""

from collections.abc import Callable
from functools import cache

from .byte_windows import append_positions, ascii_length, classify
from .cpu_intrinsics import bit_length, bytes_in_range, low_bits
from .kernel_compiler import inlined, kernel
from .kernel_structs import Bytes, Struct
from .text_chunk import TEXT, Chunk, segment_at
from .unicode_tables import class_table
from .utf8_codec import read_character

_WORD, _PUNCTUATION, _SPACE = range(3)
_FIRST_VISIBLE, _LAST_VISIBLE = b"!~"


class _Classes(Struct):
    by_code_point: Bytes


@cache
def bert_scanner() -> Callable[[Chunk], None]:
    classes = _Classes(
        by_code_point=class_table({"bert_punctuation": _PUNCTUATION, "white_space": _SPACE}, _WORD)
    )
    return lambda chunk: _scan(chunk, classes)


@inlined
def _next_piece(classes: Bytes, text: Bytes, start: int, end: int) -> tuple[int, int]:
    """The class and the end of one word, punctuation mark or space."""
    point, at = read_character(text, start, end)
    kind = classes[point]
    while kind == _WORD and at < end:
        point, after = read_character(text, at, end)
        if classes[point] != _WORD:
            break
        at = after
    return kind, at


@kernel
def _scan(chunk: Chunk, classes: _Classes) -> None:
    text, starts, ends, count = chunk.text, chunk.piece_starts, chunk.piece_ends, 0
    chunk.first_pieces[0] = 0
    for segment in range(chunk.segment_count):
        at, end, token, _ = segment_at(chunk, segment)
        while token == TEXT and at < end:
            length = ascii_length(text, at, end)
            _, _, symbols, white = classify(text, at, low_bits(length))
            punctuation = symbols & bytes_in_range(text, at, _FIRST_VISIBLE, _LAST_VISIBLE)
            if at + length < end:  # the last word may go on
                length = bit_length(white | punctuation)
            if length:
                words = low_bits(length) & ~(white | punctuation)
                append_positions(starts, count, at, words & ~(words << 1) | punctuation)
                count = append_positions(ends, count, at + 1, words & ~(words >> 1) | punctuation)
                at += length
            else:
                starts[count] = at
                kind, at = _next_piece(classes.by_code_point, text, at, end)
                ends[count] = at
                count += kind != _SPACE
        chunk.first_pieces[segment + 1] = count
    chunk.piece_count = count
