"""The stage that splits at white space and drops it. For BERT, each punctuation mark stands alone too."""

from functools import cache

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import bit_length, bytes_in_range, low_bits
from ..jit.structs import Bytes, Struct
from ..text.byte_windows import append_positions, ascii_length, classify
from ..text.chunk import TEXT, Chunk, KernelStage, Stage, segment_at
from ..text.unicode_tables import class_table
from ..text.utf8 import read_character

_WORD, _PUNCTUATION, _SPACE = range(3)
_FIRST_VISIBLE, _LAST_VISIBLE = b"!~"


class _Classes(Struct):
    by_code_point: Bytes
    punctuation_mask: int  # The mask is all ones, or zero if punctuation belongs to words.


@cache
def bert_scanner(at_punctuation: bool) -> Stage:
    kinds = {"bert_punctuation": _PUNCTUATION if at_punctuation else _WORD, "white_space": _SPACE}
    classes = _Classes(by_code_point=class_table(kinds, _WORD), punctuation_mask=-at_punctuation)
    return KernelStage((_scan_as_bert, classes))


@inlined
def _next_pre_token(classes: Bytes, text: Bytes, start: int, end: int) -> tuple[int, int]:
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
def _scan_as_bert(chunk: Chunk, classes: _Classes) -> None:
    text, starts, ends, count = chunk.text, chunk.starts, chunk.ends, 0
    chunk.first_pre_tokens[0] = 0
    for segment in range(chunk.segment_count):
        at, end, token, _ = segment_at(chunk, segment)
        while token == TEXT and at < end:
            length = ascii_length(text, at, end)
            _, _, symbols, white = classify(text, at, low_bits(length))
            punctuation = symbols & bytes_in_range(text, at, _FIRST_VISIBLE, _LAST_VISIBLE)
            punctuation &= classes.punctuation_mask
            if at + length < end:  # The window's last word may go on in the next window.
                length = bit_length(white | punctuation)
            if length:
                words = low_bits(length) & ~(white | punctuation)
                append_positions(starts, count, at, words & ~(words << 1) | punctuation)
                count = append_positions(ends, count, at + 1, words & ~(words >> 1) | punctuation)
                at += length
            else:
                starts[count] = at
                kind, at = _next_pre_token(classes.by_code_point, text, at, end)
                ends[count] = at
                count += kind != _SPACE
        chunk.first_pre_tokens[segment + 1] = count
    chunk.pre_token_count = count
