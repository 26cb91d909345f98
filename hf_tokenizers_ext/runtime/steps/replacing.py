"""The stages of the normalizers that need no table of characters.

Replacing takes two: a *finder* writes each segment's matches where pre-tokens go, and they are then
substituted. A segment without a match stays where it is.
"""

from functools import cache

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import (
    WINDOW,
    bytes_in_range,
    low_bits,
    shift_right,
    trailing_zeros,
    without_lowest_bit,
)
from ..jit.structs import Bytes, Int32s, Struct
from ..text.byte_alphabet import ALPHABET
from ..text.byte_windows import white_space
from ..text.chunk import (
    END,
    SEGMENT,
    START,
    TEXT,
    Chunk,
    KernelStage,
    Stage,
    ask_for_room,
    calls_of,
    copy_text,
    lacking_capacity,
    move_segment_behind,
    origin_start,
    segment_at,
)
from ..text.unicode_tables import class_table
from ..text.utf8 import SPACE, read_character, read_character_before, write_character
from .patterns.backtracking import compile_pattern, find_matches

_STRIDE = WINDOW - 1  # Each byte of a stride has its follower in the window.
# White space beyond ASCII starts with the first of these bytes, or with one between the other two.
_LATIN_LEAD, _FIRST_WIDE_LEAD, _LAST_WIDE_LEAD = 0xC2, 0xE1, 0xE3


class _Content(Struct):
    data: Bytes

    def __init__(self, text: str) -> None:
        super().__init__(data=np.frombuffer(text.encode(), np.uint8))


class _Blanks(Struct):
    is_blank: Bytes  # The index is a code point.
    only_spaces: int
    shortest_run: int
    left: int
    right: int


class _Alphabet(Struct):
    points: Int32s  # Each byte has the code point of its character.


def string_finder(string: str) -> Stage:
    sought = _Content(string)
    return KernelStage((_find_string, sought))


@cache
def blank_run_finder(only_spaces: bool, shortest_run: int) -> Stage:
    """Finds runs of spaces, or of any white space, but never a lone space."""
    is_blank = class_table({} if only_spaces else {"white_space": True})
    is_blank[SPACE] = True
    blanks = _Blanks(is_blank=is_blank, only_spaces=only_spaces, shortest_run=shortest_run)
    return KernelStage((_find_blank_runs, blanks))


def regex_finder(pattern: str) -> Stage:
    """A slow finder that also finds empty matches. A segment can have one more of those than bytes."""
    compiled = compile_pattern(pattern)

    def find(chunk: Chunk) -> None:
        count = chunk.first_pre_tokens[0] = 0
        for segment, (start, end, token, _) in enumerate(chunk.segment_list()):
            if token == TEXT and start < end:
                text, done, at = chunk.text[start:end].tobytes().decode(errors="surrogateescape"), 0, start
                for span in find_matches(compiled, text):
                    for edge, edges in zip(span, (chunk.starts, chunk.ends), strict=True):
                        edges[count] = at = at + len(text[done:edge].encode(errors="surrogateescape"))
                        done = edge
                    count += 1
            chunk.first_pre_tokens[segment + 1] = count

    return KernelStage((ask_for_room, 0, 1), (find,))


def replacer(finder: Stage, text: str) -> Stage:
    return KernelStage(*calls_of(finder), (_substitute, _Content(text)))


def prepender(text: str) -> Stage:
    return KernelStage((ask_for_room, 1, len(text.encode())), (_prepend, _Content(text)))


@cache
def stripper(left: bool, right: bool) -> Stage:
    blanks = _Blanks(is_blank=class_table({"white_space": True}), left=left, right=right)
    return KernelStage((_strip, blanks))


def byte_speller() -> Stage:
    """Writes the text out in the byte-level alphabet."""
    alphabet = _Alphabet(points=list(map(ord, ALPHABET)))
    return KernelStage((ask_for_room, 2, 0), (_spell_bytes, alphabet))


@kernel
def find_starts(chunk: Chunk) -> None:
    """Find an empty match at the start of each stretch of text."""
    count = chunk.first_pre_tokens[0] = 0
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        chunk.starts[count] = chunk.ends[count] = start
        count += (token == TEXT) & (start < end)
        chunk.first_pre_tokens[segment + 1] = count


@kernel
def _find_string(chunk: Chunk, sought: _Content) -> None:
    text, data, count = chunk.text, sought.data, 0
    chunk.first_pre_tokens[0] = 0
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        done, stop = start, end - len(data) + 1 if token == TEXT else start
        for base in range(start, stop, _STRIDE):
            candidates = bytes_in_range(text, base, data[0], data[0]) & low_bits(min(stop - base, _STRIDE))
            while candidates:
                at, length = base + trailing_zeros(candidates), 1
                candidates = without_lowest_bit(candidates)
                while at >= done and length < len(data) and text[at + length] == data[length]:
                    length += 1
                if length == len(data):
                    done = at + length
                    chunk.starts[count], chunk.ends[count], count = at, done, count + 1
        chunk.first_pre_tokens[segment + 1] = count


@inlined
def _blank_end(blanks: _Blanks, text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The end of the run of blanks from `at`, and the number of its characters."""
    length = 0
    while at < end:
        point, after = read_character(text, at, end)
        if not blanks.is_blank[point]:
            break
        at, length = after, length + 1
    return at, length


@inlined
def _possible_runs(blanks: _Blanks, text: Bytes, at: int) -> int:
    spaces = maybe = bytes_in_range(text, at, SPACE, SPACE)
    if not blanks.only_spaces:
        maybe = white_space(text, at) | bytes_in_range(text, at, _LATIN_LEAD, _LATIN_LEAD)
        maybe |= bytes_in_range(text, at, _FIRST_WIDE_LEAD, _LAST_WIDE_LEAD)
    return maybe & (~spaces | shift_right(maybe, 1))


@kernel
def _find_blank_runs(chunk: Chunk, blanks: _Blanks) -> None:
    text, count = chunk.text, 0
    chunk.first_pre_tokens[0] = 0
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        done = start
        for base in range(start, end if token == TEXT else start, _STRIDE):
            candidates = _possible_runs(blanks, text, base) & low_bits(min(end - base, _STRIDE))
            while candidates:
                at, candidates = base + trailing_zeros(candidates), without_lowest_bit(candidates)
                if at >= done:
                    done, length = _blank_end(blanks, text, at, end)
                    chunk.starts[count], chunk.ends[count] = at, done
                    count += length >= (2 if text[at] == SPACE else blanks.shortest_run)
        chunk.first_pre_tokens[segment + 1] = count


@inlined
def _write_content(chunk: Chunk, out: int, content: _Content, origin: int) -> int:
    for index in range(len(content.data)):
        chunk.text[out + index] = content.data[index]
        if chunk.aligned:
            chunk.origins[out + index] = origin
    return out + len(content.data)


@kernel
def _substitute(chunk: Chunk, content: _Content) -> int:
    """Replace the matches. If the chunk lacks room, do nothing and return the capacity that is needed."""
    firsts, more = chunk.first_pre_tokens, 0
    for segment in range(chunk.segment_count):
        start, end, _, _ = segment_at(chunk, segment)
        matches = firsts[segment + 1] - firsts[segment]
        more += (matches > 0) * (end - start) + matches * len(content.data)
    needed = lacking_capacity(chunk, more)
    for segment in range(0 if needed else chunk.segment_count):
        start, end, _, _ = segment_at(chunk, segment)
        at, out = start, chunk.text_end
        for match in range(firsts[segment], firsts[segment + 1]):
            out, at = copy_text(chunk, out, at, chunk.starts[match]), chunk.ends[match]
            origin = chunk.origins[at - 1] if at > start else ~origin_start(chunk.origins[start])
            out = _write_content(chunk, out, content, origin)
        if firsts[segment] < firsts[segment + 1]:
            move_segment_behind(chunk, segment, copy_text(chunk, out, at, end))
    return needed


@kernel
def _prepend(chunk: Chunk, content: _Content) -> None:
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        if token == TEXT and start < end:
            out = _write_content(chunk, chunk.text_end, content, chunk.origins[start])
            move_segment_behind(chunk, segment, copy_text(chunk, out, start, end))


@kernel
def _strip(chunk: Chunk, blanks: _Blanks) -> None:
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        if token == TEXT and blanks.left:
            start = _blank_end(blanks, chunk.text, start, end)[0]
        while token == TEXT and blanks.right and start < end:
            point, before = read_character_before(chunk.text, start, end)
            if not blanks.is_blank[point]:
                break
            end = before
        chunk.segments[segment * SEGMENT + START], chunk.segments[segment * SEGMENT + END] = start, end


@kernel
def _spell_bytes(chunk: Chunk, alphabet: _Alphabet) -> None:
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        if token == TEXT:
            out = chunk.text_end
            for at in range(start, end):
                if chunk.aligned:
                    chunk.origins[out] = chunk.origins[out + 1] = chunk.origins[at]
                out = write_character(chunk.text, out, alphabet.points[chunk.text[at]])
            move_segment_behind(chunk, segment, out)
