"""sentencepiece's normalization, as that library does it.

The text is read from the left, a unit at a time. A unit is the longest user-defined piece, which stays as it
is, or else the longest key of the rules, or else one character. Extra spaces are removed between units.
"""

from collections.abc import Sequence

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import load_u64
from ..jit.structs import Bytes, Struct
from ..text.chunk import MARGIN, TEXT, Call, Chunk, move_segment_behind, segment_at
from ..text.trie import Strings, Trie, longest_match
from ..text.utf8 import NOT_A_CHARACTER, SPACE, read_character
from .charsmap import FULL, NO_RULE, CharsTrie, longest_rule

SPACE_MARK = "▁"
_MARK_SIZE, _MARK_BYTES = 3, int.from_bytes(SPACE_MARK.encode(), "little")
_MARK_MASK = (1 << 8 * _MARK_SIZE) - 1


class SentencePieceRules(Struct):
    """The stage of `SentencePieceNormalizer`."""

    has_rules: int
    rules: CharsTrie
    has_kept: int
    kept: Trie  # User-defined pieces are kept as they are.
    for_bad_byte: Bytes
    adds_prefix: int
    adds_suffix: int
    first_only: int  # A stretch of text after an added token goes on with the text, and gets no prefix.
    removes_spaces: int
    marks_are_spaces: int

    def __init__(self, rules: CharsTrie | None, kept: Sequence[str], **switches: bool) -> None:
        super().__init__(for_bad_byte=list("\ufffd".encode()), **switches)
        if rules is not None:
            self.rules, self.has_rules = rules, True
        if pieces := sorted({piece.encode() for piece in kept if piece}):
            self.kept, self.has_kept = Trie(Strings.of_bytes(pieces), range(len(pieces))), True

    def __call__(self, chunk: Chunk) -> None:
        done = 0
        while left := _normalize_segments(chunk, self, done):
            done = chunk.segment_count - left
            chunk.reserve(2 * chunk.capacity)

    def calls(self) -> list[Call]:
        return [(_normalize_segments, self, 0)]


@inlined
def _is_mark(how: SentencePieceRules, text: Bytes, at: int, end: int) -> bool:
    return (
        (how.marks_are_spaces != 0)
        & (at + _MARK_SIZE <= end)
        & (load_u64(text, at) & _MARK_MASK == _MARK_BYTES)
    )


@inlined
def _write_unit(how: SentencePieceRules, chunk: Chunk, at: int, end: int, out: int) -> tuple[int, int]:
    """Write the new text of the unit at `at`. Returns the unit's end, and the new text's end or FULL."""
    text, room = chunk.text, len(chunk.text) - 2 * MARGIN - 1  # One byte is kept for the suffix.
    after = longest_match(how.kept, text, at, end)[1] if how.has_kept else at
    rule, is_bad = NO_RULE, False
    if after == at and how.has_rules:
        rule, after = longest_rule(how.rules, text, at, end)
    if after == at:
        point, after = read_character(text, at, end)
        is_bad = point == NOT_A_CHARACTER
    length = len(how.for_bad_byte) if is_bad else after - at
    if rule != NO_RULE:
        length = 0
        while how.rules.replacements[rule + length]:
            length += 1
    if out + length > room:
        return after, FULL
    for index in range(length):
        if rule != NO_RULE:
            text[out + index] = how.rules.replacements[rule + index]
        else:
            text[out + index] = how.for_bad_byte[index] if is_bad else text[at + index]
        if chunk.aligned:
            source = after - 1 if 0 < index == length - 1 else min(at + index, after - 1)
            chunk.origins[out + index] = chunk.origins[source]
    return after, out + length


@inlined
def _write_space(chunk: Chunk, out: int, source: int) -> int:
    chunk.text[out] = SPACE
    if chunk.aligned:
        chunk.origins[out] = chunk.origins[source]
    return out + 1


@inlined
def _drop_leading_spaces(chunk: Chunk, start: int, end: int) -> int:
    count = 0
    while start + count < end and chunk.text[start + count] == SPACE:
        count += 1
    for at in range(start, end - count if count else start):
        chunk.text[at] = chunk.text[at + count]
        if chunk.aligned:
            chunk.origins[at] = chunk.origins[at + count]
    return end - count


@inlined
def _drop_trailing_spaces(how: SentencePieceRules, text: Bytes, start: int, end: int) -> int:
    while end > start:
        if text[end - 1] == SPACE:
            end -= 1
        elif end - _MARK_SIZE >= start and _is_mark(how, text, end - _MARK_SIZE, end):
            end -= _MARK_SIZE
        else:
            break
    return end


@inlined
def _normalize(how: SentencePieceRules, chunk: Chunk, start: int, end: int, opens_text: bool) -> int:
    """Write the new text behind the old. Returns its end, or FULL."""
    text, at, out = chunk.text, start, chunk.text_end
    has_prefix = opens_text and how.adds_prefix != 0
    if how.first_only and not how.removes_spaces and (text[at] == SPACE or _is_mark(how, text, at, end)):
        has_prefix = False
    if has_prefix:
        out = _write_space(chunk, out, start)
    follows_space = is_blank = opens_text and how.removes_spaces != 0
    while at < end:
        at, stop = _write_unit(how, chunk, at, end, out)
        if stop == FULL:
            return FULL
        is_blank = is_blank and stop == out + 1 and text[out] == SPACE
        if follows_space:
            stop = _drop_leading_spaces(chunk, out, stop)
        if stop > out:
            follows_space, out = how.removes_spaces != 0 and text[stop - 1] == SPACE, stop
    if how.removes_spaces:
        out = _drop_trailing_spaces(how, text, chunk.text_end, out)
    return _write_space(chunk, out, end - 1) if how.adds_suffix and not is_blank else out


@kernel
def _normalize_segments(chunk: Chunk, how: SentencePieceRules, first_segment: int) -> int:
    """Normalize segments from `first_segment` on, and return how many are left for lack of room."""
    for segment in range(first_segment, chunk.segment_count):
        start, end, token, row = segment_at(chunk, segment)
        if token == TEXT and start < end:
            goes_on = how.first_only != 0 and segment > 0 and segment_at(chunk, segment - 1)[3] == row
            out = _normalize(how, chunk, start, end, not goes_on)
            if out == FULL:
                return chunk.segment_count - segment
            move_segment_behind(chunk, segment, out)
    return 0
