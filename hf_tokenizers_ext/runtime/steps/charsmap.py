"""sentencepiece's compiled normalization rules, applied as the stock backend applies them.

A grapheme cluster of under six bytes is replaced whole if a key is a prefix of it, and the shortest such key
counts. Otherwise each of its characters is looked up in the same way.

The rules are a double-array trie in the layout of darts-clone, and the replacements, each ended by a zero.
"""

import numpy as np

from ..jit.compiler import inlined, kernel, subroutine
from ..jit.intrinsics import WINDOW, bytes_in_range, copy_items, trailing_zeros
from ..jit.structs import Bytes, Int32s, Int64s, Struct
from ..text.chunk import MARGIN, TEXT, Call, Chunk, move_segment_behind, segment_at
from ..text.gathering import rewritten
from ..text.graphemes import LAST_LONER, Graphemes, grapheme_end, grapheme_rules
from ..text.unicode_tables import TABLE_LENGTH
from ..text.utf8 import (
    NOT_A_CHARACTER,
    SPACE,
    TILDE,
    is_continuation,
    read_character,
    read_character_before,
    write_character,
)

_UNIT_SIZE = 4
_IS_VALUE, _HAS_VALUE, _LABEL = 1 << 31, 1 << 8, 0xFF
_LONG_GRAPHEME = 6
NO_RULE = -1
FULL = -1


class CharsTrie(Struct):
    """The child of node n for a byte is `children[n] ^ byte`, if it has that byte for its label."""

    labels: Int32s
    children: Int32s
    values: Int32s  # Each node has the start of its replacement, or NO_RULE.
    replacements: Bytes

    def __init__(self, charsmap: bytes) -> None:
        size = int.from_bytes(charsmap[:_UNIT_SIZE], "little")
        if not size or size % _UNIT_SIZE or _UNIT_SIZE + size > len(charsmap):
            raise ValueError("the size of its trie is wrong")
        units = np.frombuffer(charsmap, "<u4", size // _UNIT_SIZE, _UNIT_SIZE).astype(np.int64)
        replacements = np.frombuffer(charsmap[_UNIT_SIZE + size :].decode().encode() + b"\0", np.uint8)
        is_node = units < _IS_VALUE
        children = np.where(is_node, np.arange(len(units)) ^ _child_offsets(units), 0)
        if (children | _LABEL).max() >= len(units):
            raise ValueError("a node of its trie points outside it")
        has_value = is_node & (units & _HAS_VALUE != 0)
        values = np.where(has_value, units[children] & ~_IS_VALUE, NO_RULE)
        if values.max() >= len(replacements) or (replacements[values[has_value]] >> 6 == 0b10).any():
            raise ValueError("a rule points at no replacement")
        labels = np.where(is_node, units & _LABEL, NO_RULE)
        super().__init__(labels=labels, children=children, values=values, replacements=replacements)


def _child_offsets(units: Int64s) -> Int64s:
    """The bits from 10 up, shifted by a byte if bit 9 is set."""
    return units >> 10 << 8 * (units >> 9 & 1)


class _CharsRules(Struct):
    trie: CharsTrie
    graphemes: Graphemes
    is_inert: Bytes  # A code point is inert if it is a loner and no rule has it for a key.
    skips_ascii: int  # If all printable ASCII is inert, it is skipped a window at a time.
    has_stock_offsets: int


@inlined
def _rule_for(trie: CharsTrie, text: Bytes, start: int, end: int) -> int:
    node = 0
    for at in range(start, end):
        node = trie.children[node] ^ text[at]
        if trie.labels[node] != text[at] or not text[at]:
            break
        if trie.values[node] != NO_RULE:
            return trie.values[node]
    return NO_RULE


@inlined
def longest_rule(trie: CharsTrie, text: Bytes, start: int, end: int) -> tuple[int, int]:
    """The rule that sentencepiece itself takes, and the end of its key."""
    node, rule, after = 0, NO_RULE, start
    for at in range(start, end):
        node = trie.children[node] ^ text[at]
        if trie.labels[node] != text[at] or not text[at]:
            break
        if trie.values[node] != NO_RULE:
            rule, after = trie.values[node], at + 1
    return rule, after


@kernel
def _find_inert(rules: _CharsRules, scratch: Chunk) -> None:
    for point in range(NOT_A_CHARACTER):
        has_rule = _rule_for(rules.trie, scratch.text, 0, write_character(scratch.text, 0, point)) != NO_RULE
        rules.is_inert[point] = rules.graphemes.classes[point] <= LAST_LONER and not has_rule


@inlined
def _unruled_end(rules: _CharsRules, text: Bytes, at: int, end: int) -> int:
    """The start of the first cluster from `at` on that a rule might change."""
    last = at
    while at < end:
        if rules.skips_ascii and SPACE <= text[at] <= TILDE:
            at = min(at + trailing_zeros(~bytes_in_range(text, at, SPACE, TILDE)), at + WINDOW, end)
            last = at - 1
        else:
            point, after = read_character(text, at, end)
            if not rules.is_inert[point]:
                return at if rules.graphemes.classes[point] <= LAST_LONER else last
            last, at = at, after
    return at


@inlined
def _next_change(rules: _CharsRules, text: Bytes, at: int, stop: int, end: int) -> tuple[int, int, int, int]:
    """The start, end and rule of the next replacement, and the end of its cluster.

    `stop` is the end of the cluster that `at` lies in.
    """
    while at < end:
        if at == stop:
            at = _unruled_end(rules, text, at, end)
            if at == end:
                break
            stop = grapheme_end(rules.graphemes, text, at, end)
            rule = _rule_for(rules.trie, text, at, stop) if stop - at < _LONG_GRAPHEME else NO_RULE
            if rule != NO_RULE:
                return at, stop, rule, stop
        point, after = read_character(text, at, end)
        rule = _rule_for(rules.trie, text, at, after) if point != NOT_A_CHARACTER else NO_RULE
        if rule != NO_RULE:
            return at, after, rule, stop
        at = after
    return end, end, NO_RULE, end


@subroutine
def _pair_origins(chunk: Chunk, source: int, old: int, old_end: int, new: int, new_end: int) -> int:
    """Give the new characters the origins from `source` on, using one up for each old character.

    Those in excess repeat the last. Returns the next `source`.
    """
    text, origin = chunk.text, 0
    while old < old_end or new < new_end:
        if old < old_end:
            origin = chunk.origins[source]
            old, source = read_character(text, old, old_end)[1], read_character(text, source, old_end)[1]
        if new < new_end:
            after = read_character(text, new, new_end)[1]
            for at in range(new, after):
                chunk.origins[at] = origin
            new = after
    return source


@inlined
def _count_characters(text: Bytes, start: int, end: int) -> int:
    count = 0
    for at in range(start, end):
        count += not is_continuation(text[at])
    return count


@inlined
def _map_segment(rules: _CharsRules, chunk: Chunk, at: int, end: int) -> int:
    """Write a segment's new text behind the old, and return its end, 0 if nothing changes, or FULL.

    Origins follow the stock backend's bookkeeping, which books a removal on the last character written.
    So a character that a rule added takes the removed one's origin. It misses a removal at the start,
    where nothing is written yet, and we do so only for `has_stock_offsets`.
    """
    text, replacements, room = chunk.text, rules.trie.replacements, len(chunk.text) - 2 * MARGIN
    first, source, stop, out, last_is_added = at, at, at, chunk.text_end, False
    while at < end:
        old, old_end, rule, stop = _next_change(rules, text, at, stop, end)
        if at == first and rule == NO_RULE:
            return 0
        length = 0
        while rule != NO_RULE and replacements[rule + length]:
            length += 1
        new = out + old - at
        if new + length > room:
            return FULL
        copy_items(text, out, text, at, old - at)
        copy_items(text, new, replacements, rule, length)
        if chunk.aligned and new + length > chunk.text_end:
            source = _pair_origins(chunk, source, at, old, out, new)
            booked = new
            if last_is_added and at == old and not length:
                booked = read_character_before(text, chunk.text_end, new)[1]
            source = _pair_origins(chunk, source, old, old_end, booked, new + length)
            last_is_added = _count_characters(text, new, new + length) > _count_characters(text, old, old_end)
        elif not rules.has_stock_offsets:
            source = old_end
        at, out = old_end, new + length
    return out


@kernel
def _map_segments(chunk: Chunk, rules: _CharsRules, first_segment: int) -> int:
    """Rewrite segments from `first_segment` on, and return how many are left for lack of room."""
    for segment in range(first_segment, chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        out = _map_segment(rules, chunk, start, end) if token == TEXT else 0
        if out == FULL:
            return chunk.segment_count - segment
        if out:
            move_segment_behind(chunk, segment, out)
    return 0


class CharsMapper:
    """The stage of the `Precompiled` normalizer."""

    def __init__(self, trie: CharsTrie, has_stock_offsets: bool) -> None:
        rules = _CharsRules(trie=trie, graphemes=grapheme_rules(), is_inert=np.ones(TABLE_LENGTH, np.uint8))
        rules.has_stock_offsets = has_stock_offsets
        _find_inert(rules, Chunk(text=np.empty(MARGIN, np.uint8)))
        rules.skips_ascii = int(rules.is_inert[SPACE : TILDE + 1].all())
        self._rules = rules

    def __call__(self, chunk: Chunk) -> None:
        done = 0
        while left := _map_segments(chunk, self._rules, done):
            done = chunk.segment_count - left
            chunk.reserve(2 * chunk.capacity)

    def calls(self) -> list[Call]:
        return [(_map_segments, self._rules, 0)]

    def separates(self, before: str, after: str) -> bool:
        """Whether a cluster surely ends here, and the next one is not removed, which would move origins."""
        if self._rules.graphemes.classes[[ord(before[-1]), ord(after[0])]].max() > LAST_LONER:
            return False
        is_inert = self._rules.is_inert[list(map(ord, after[:2]))].all()
        return bool(is_inert or all(rewritten([self], [after[:length] for length in (1, 2, 3)])))
