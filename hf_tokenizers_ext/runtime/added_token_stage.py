"""The stage that cuts segments at added tokens, by the rules of the stock backend.

The leftmost, then longest, token wins. If it is then turned down (it is to be read as plain text, or is
a `single_word` inside a word), no shorter token is tried in its place.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
from tokenizers import AddedToken

from .cpu_intrinsics import WINDOW, bytes_in_range, trailing_zeros
from .kernel_compiler import inlined, kernel, subroutine
from .kernel_structs import Bytes, Int32s, Struct
from .symbol_trie import NO_VALUE, Strings, Trie, longest_match
from .text_chunk import MARGIN, TEXT, Chunk, adopt_draft, draft_segment, segment_at
from .unicode_tables import class_table
from .utf8_codec import read_character, read_character_before

_PLAIN, _SINGLE_WORD, _LSTRIP, _RSTRIP = 1, 2, 4, 8
_WORD, _SPACE = 1, 2
_MAX_LEAD_RANGES = 4


class AddedTokenMatcher(Struct):
    trie: Trie  # to an index in `ids` and `flags`
    ids: Int32s
    flags: Bytes
    lead_ranges: Bytes  # low, high, low, high...: covers the first byte of every token
    classes: Bytes

    def __init__(self, tokens: Mapping[bytes, tuple[int, AddedToken]], plain: frozenset[int]) -> None:
        """`tokens` gives the id and the settings for the bytes to look for."""
        super().__init__(
            trie=Trie(Strings.of_bytes(list(tokens)), np.arange(len(tokens))),
            ids=[token_id for token_id, _ in tokens.values()],
            flags=[_flags(token, token_id in plain) for token_id, token in tokens.values()],
            lead_ranges=_covering_ranges(sorted({content[0] for content in tokens})),
            classes=_classes(),
        )

    def __call__(self, chunk: Chunk) -> None:
        if _has_lead(chunk, self):
            _cut_at_added_tokens(chunk, self)


def _flags(token: AddedToken, plain: bool) -> int:
    return _PLAIN * plain | _SINGLE_WORD * token.single_word | _LSTRIP * token.lstrip | _RSTRIP * token.rstrip


@cache
def _classes() -> Bytes:
    return class_table({"word": _WORD, "white_space": _SPACE})


def _covering_ranges(values: list[int]) -> list[int]:
    widest_gaps = np.sort(np.argsort(-np.diff(values))[: _MAX_LEAD_RANGES - 1])
    return [bound for run in np.split(values, widest_gaps + 1) for bound in (run[0], run[-1])]


@inlined
def _next_lead(matcher: AddedTokenMatcher, text: Bytes, at: int, end: int) -> int:
    """The next position where a token could start, or one at or past `end`."""
    ranges, leads = matcher.lead_ranges, 0
    while at < end:
        for low in range(0, len(ranges), 2):
            leads |= bytes_in_range(text, at, ranges[low], ranges[low + 1])
        if leads:
            return at + trailing_zeros(leads)
        at += WINDOW
    return at


@kernel
def _has_lead(chunk: Chunk, matcher: AddedTokenMatcher) -> bool:
    return _next_lead(matcher, chunk.text, MARGIN, chunk.text_end) < chunk.text_end


@subroutine
def _run_before(classes: Bytes, wanted: int, text: Bytes, start: int, at: int, limit: int) -> int:
    """Step back over characters of a class, until `limit` is reached."""
    while at > max(start, limit):
        point, before = read_character_before(text, start, at)
        if classes[point] != wanted:
            break
        at = before
    return at


@subroutine
def _run_after(classes: Bytes, wanted: int, text: Bytes, at: int, end: int, limit: int) -> int:
    while at < min(end, limit):
        point, after = read_character(text, at, end)
        if classes[point] != wanted:
            break
        at = after
    return at


@kernel
def _cut_at_added_tokens(chunk: Chunk, matcher: AddedTokenMatcher) -> None:
    text, classes = chunk.text, matcher.classes
    for segment in range(chunk.segment_count):
        start, end, token, row = segment_at(chunk, segment)
        taken, at = start, start if token == TEXT else end
        while at < end:
            at = _next_lead(matcher, text, at, end)
            found, stop = longest_match(matcher.trie, text, at, end)
            if found == NO_VALUE:
                at += 1
                continue
            first, at, flags = at, stop, matcher.flags[found]
            if flags & _PLAIN:
                continue
            if flags & _SINGLE_WORD and (
                _run_before(classes, _WORD, text, start, first, first - 1) < first
                or _run_after(classes, _WORD, text, stop, end, stop + 1) > stop
            ):
                continue
            if flags & _LSTRIP:
                first = max(_run_before(classes, _SPACE, text, start, first, taken), taken)
            if flags & _RSTRIP:
                stop = _run_after(classes, _SPACE, text, max(stop, taken), end, end)
            if first >= stop:  # white space that the token before has stripped
                continue
            draft_segment(chunk, taken, first, TEXT, row)
            draft_segment(chunk, first, stop, matcher.ids[found], row)
            taken = stop
        draft_segment(chunk, taken, end, token, row)
    adopt_draft(chunk)
