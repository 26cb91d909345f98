"""The stage that cuts segments at added tokens, by the rules of the stock backend.

The leftmost, then longest, token wins. If it is then turned down (it is to be read as plain text, or is
a `single_word` inside a word), no shorter token is tried in its place.

An Aho-Corasick automaton over the reversed tokens reads a segment backwards, and so names the longest token
that starts at each position in time that does not depend on the tokens' lengths.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice, starmap
from operator import eq
from typing import NamedTuple

import numpy as np

from ..jit.compiler import inlined, kernel, subroutine
from ..jit.intrinsics import WINDOW, bit_length
from ..jit.structs import Bytes, Int32s, Int64s, Struct
from ..text.byte_windows import bytes_in_ranges, covering_ranges
from ..text.chunk import MARGIN, TEXT, Call, Chunk, Stage, adopt_draft, draft_segment, segment_at
from ..text.gathering import rewritten
from ..text.trie import NO_VALUE, ROOT, Strings
from ..text.unicode_tables import class_table
from ..text.utf8 import read_character, read_character_before

_PLAIN, _SINGLE_WORD, _LSTRIP, _RSTRIP = 1, 2, 4, 8
_FLAG_BITS, _ID_BITS = 4, 32
_WORD_CLASS, _SPACE_CLASS = 1, 2
_MAX_RANGES = 4


class Added(NamedTuple):
    """`tokenizers.AddedToken` as a value."""

    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = True
    special: bool = False


def precedence(id_: int, token: Added) -> int:
    """Of tokens that normalize to the same text, the lowest wins: a special one, and then the lowest id.

    The number holds the token's id and flags too.
    """
    flags = _SINGLE_WORD * token.single_word | _LSTRIP * token.lstrip | _RSTRIP * token.rstrip
    return ((not token.special) << _ID_BITS | id_) << _FLAG_BITS | flags


class Sought:
    """The added tokens of one search.

    An instance never changes, and `with_tokens` loops over new ones only.
    """

    def __init__(self, winners: dict[bytes, int], reversals: list[bytes]) -> None:
        # `winners` maps each reversed text to a precedence, and `reversals` are its keys in sorted order.
        self._winners, self.reversals = winners, reversals
        precedences = np.fromiter(map(winners.__getitem__, reversals), np.int64, len(reversals))
        self.ids = precedences >> _FLAG_BITS & (1 << _ID_BITS) - 1
        self.flags = precedences & (1 << _FLAG_BITS) - 1

    def with_tokens(self, tokens: Mapping[int, Added], normalizing: Sequence[Stage]) -> "Sought":
        if not tokens:
            return self
        winners, texts = (
            self._winners.copy(),
            rewritten(normalizing, [each.content for each in tokens.values()]),
        )
        for text, own in zip(texts, starmap(precedence, tokens.items()), strict=True):
            if reversal := text[::-1]:
                winners[reversal] = min(own, winners.get(reversal, own))
        return Sought(winners, sorted([*self.reversals, *islice(winners, len(self.reversals), None)]))

    def ids_by_text(self) -> dict[str, int]:
        texts = (reversal[::-1].decode() for reversal in self.reversals)
        return dict(zip(texts, self.ids.tolist(), strict=True))

    def matcher(self, plain: frozenset[int]) -> Stage | None:
        """The matching stage, or None if it could find nothing.

        Tokens in `plain` are read as ordinary text.
        """
        is_plain = np.isin(self.ids, list(plain)) if plain else np.zeros(len(self.ids), bool)
        if is_plain.all():
            return None
        return AddedTokenMatcher(Strings.of_bytes(self.reversals), self.ids, self.flags | _PLAIN * is_plain)


class AddedTokens(NamedTuple):
    """A tokenizer's added tokens: those that are sought before its normalizers, and those sought after."""

    by_id: Mapping[int, Added] = {}
    raw: Sought = Sought({}, [])
    normalized: Sought = Sought({}, [])

    def changed_to(self, by_id: Mapping[int, Added], normalizing: Sequence[Stage]) -> "AddedTokens":
        """The new set of tokens, under unchanged normalizers. Tokens that were only appended are cheap."""
        tokens = iter(by_id.items())
        if not all(map(eq, self.by_id.items(), tokens)) or len(by_id) < len(self.by_id):
            return AddedTokens().changed_to(by_id, normalizing)
        new: tuple[dict[int, Added], ...] = {}, {}
        for id_, token in tokens:
            new[bool(token.normalized)][id_] = token
        return AddedTokens(
            dict(by_id), self.raw.with_tokens(new[0], []), self.normalized.with_tokens(new[1], normalizing)
        )


class _Reversed(Struct):
    """The reversed tokens, sorted, and their automaton. States are numbered by depth, then by symbol."""

    data: Bytes
    starts: Int64s
    lengths: Int64s
    symbols: Bytes  # Each state has the byte on the edge that leads to it.
    first_children: Int32s  # The children of state s run from entry s to entry s + 1.
    fallbacks: Int32s  # A state falls back to its longest proper suffix that is a state too.
    longest: Int32s  # Each state has the longest token that it ends with.


class _Ranges(Struct):
    """For each state, the range of sorted tokens that pass through it. Only building needs them."""

    firsts: Int32s
    stops: Int32s
    depths: Int32s


class AddedTokenMatcher(Struct):
    tokens: _Reversed
    ids: Int32s
    flags: Bytes
    last_bytes: Bytes  # Ranges, as low, high, low, high..., cover the last byte of every token.
    bytes_before_last: Bytes
    classes: Bytes

    def __init__(self, strings: Strings, ids: Int64s, flags: Int64s) -> None:
        """`strings` are the tokens' texts, reversed and then sorted."""
        automaton = _Reversed.empty(len(strings.symbols) + 2)
        automaton.data, automaton.starts, automaton.lengths = strings.symbols, strings.starts, strings.lengths
        _build_automaton(automaton, _Ranges.empty(len(strings.symbols) + 2))
        super().__init__(
            tokens=automaton,
            ids=ids,
            flags=flags,
            last_bytes=_ranges_at(strings, 0),
            bytes_before_last=_ranges_at(strings, 1),
            classes=_classes(),
        )

    def __call__(self, chunk: Chunk) -> None:
        _cut_at_added_tokens(chunk, self)

    def calls(self) -> list[Call]:
        return [(_cut_at_added_tokens, self)]


def _ranges_at(strings: Strings, index: int) -> list[int]:
    if strings.lengths.min() <= index:
        return [0, 0xFF]
    used = np.flatnonzero(np.bincount(strings.symbols[strings.starts + index]))
    return covering_ranges(used.tolist(), _MAX_RANGES)


@cache
def _classes() -> Bytes:
    return class_table({"word": _WORD_CLASS, "white_space": _SPACE_CLASS})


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


@inlined
def _next_state(tokens: _Reversed, state: int, byte: int) -> int:
    while True:
        low, high = tokens.first_children[state], tokens.first_children[state + 1]
        while low < high:
            middle = (low + high) >> 1
            if tokens.symbols[middle] == byte:
                return middle
            low, high = (middle + 1, high) if tokens.symbols[middle] < byte else (low, middle)
        if state == ROOT:
            return ROOT
        state = tokens.fallbacks[state]


@kernel
def _build_automaton(tokens: _Reversed, ranges: _Ranges) -> None:
    state, count = ROOT, 1
    ranges.firsts[ROOT], ranges.stops[ROOT], ranges.depths[ROOT] = 0, len(tokens.lengths), 0
    tokens.longest[ROOT], tokens.first_children[ROOT] = NO_VALUE, count
    while state < count:
        row, depth = ranges.firsts[state], ranges.depths[state]
        row += tokens.lengths[row] == depth  # A token that ends at this state has no child.
        while row < ranges.stops[state]:
            byte = tokens.data[tokens.starts[row] + depth]
            fallback = ROOT if state == ROOT else _next_state(tokens, tokens.fallbacks[state], byte)
            tokens.symbols[count], tokens.fallbacks[count] = byte, fallback
            tokens.longest[count] = row if tokens.lengths[row] == depth + 1 else tokens.longest[fallback]
            ranges.firsts[count], ranges.depths[count] = row, depth + 1
            while row < ranges.stops[state] and tokens.data[tokens.starts[row] + depth] == byte:
                row += 1
            ranges.stops[count], count = row, count + 1
        state += 1
        tokens.first_children[state] = count


@inlined
def _last_possible_end(matcher: AddedTokenMatcher, text: Bytes, start: int, at: int) -> int:
    """The last position up to `at` where a token could end, or one at or before `start`."""
    lasts, before_lasts, found = matcher.last_bytes, matcher.bytes_before_last, 0
    while at > start and not found:
        at -= WINDOW
        found = bytes_in_ranges(text, at, lasts) & bytes_in_ranges(text, at - 1, before_lasts)
    return at + bit_length(found)


@inlined
def _find_tokens(matcher: AddedTokenMatcher, chunk: Chunk, start: int, at: int) -> int:
    """List the tokens found, last first: their places in `chunk.starts`, their numbers in `chunk.ends`."""
    tokens, state, count = matcher.tokens, ROOT, 0
    while True:
        at = (_last_possible_end(matcher, chunk.text, start, at) if state == ROOT else at) - 1
        if at < start:
            return count
        state = _next_state(tokens, state, chunk.text[at])
        chunk.starts[count], chunk.ends[count] = at, tokens.longest[state]
        count += tokens.longest[state] != NO_VALUE


@kernel
def _cut_at_added_tokens(chunk: Chunk, matcher: AddedTokenMatcher) -> None:
    text, classes = chunk.text, matcher.classes
    if _last_possible_end(matcher, text, MARGIN, chunk.text_end) <= MARGIN:
        return
    for segment in range(chunk.segment_count):
        start, end, token, row = segment_at(chunk, segment)
        taken = at = start
        for index in range(_find_tokens(matcher, chunk, start, end if token == TEXT else start) - 1, -1, -1):
            first, found = chunk.starts[index], chunk.ends[index]
            if first < at:
                continue
            at = stop = first + matcher.tokens.lengths[found]
            flags = matcher.flags[found]
            if flags & _PLAIN:
                continue
            if flags & _SINGLE_WORD and (
                _run_before(classes, _WORD_CLASS, text, start, first, first - 1) < first
                or _run_after(classes, _WORD_CLASS, text, stop, end, stop + 1) > stop
            ):
                continue
            if flags & _LSTRIP:
                first = max(_run_before(classes, _SPACE_CLASS, text, start, first, taken), taken)
            if flags & _RSTRIP:
                stop = _run_after(classes, _SPACE_CLASS, text, max(stop, taken), end, end)
            if first >= stop:  # The token is white space that the token before it has stripped.
                continue
            draft_segment(chunk, taken, first, TEXT, row)
            draft_segment(chunk, first, stop, matcher.ids[found], row)
            taken = stop
        draft_segment(chunk, taken, end, token, row)
    adopt_draft(chunk)
