"""One algorithm for Unicode's forms and the other rules about characters, which differ only in their tables:

    replace (decompose, clean, space out) → order the marks → compose → replace again (strip, lower-case)

Marks never move or compose past a character that *opens* a cluster, so clusters are normalized one by one,
and the usual cluster, a lone character that stays as it is, is simply copied. A segment of those stays put.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ..jit.compiler import inlined, kernel, subroutine
from ..jit.intrinsics import WINDOW, bytes_in_range, copy_items, trailing_zeros
from ..jit.structs import Bytes, Int32s, Int64s, Struct
from ..text.chunk import MARGIN, TEXT, Call, Chunk, copy_text, move_segment_behind, segment_at
from ..text.perfect_table import MISSING, PerfectTable, look_up
from ..text.unicode_tables import TABLE_LENGTH, character_mapping
from ..text.utf8 import (
    CAPITAL_A,
    CAPITAL_Z,
    CASE_BIT,
    LONGEST_CHARACTER,
    NOT_A_CHARACTER,
    SPACE,
    TILDE,
    read_character,
    write_character,
)
from .rewrite_tables import UNCHANGED, Replacements, Rewrites, composition_table

# One flag says that a character opens a cluster, and the other that it stays as it is when alone in one.
_OPENS, _KEEPS = 1, 2
MAX_GROWTH = 18  # U+FDFA becomes this many characters, and no character becomes more.

_CLASSES = 256
_OUT_OF_ROOM = -1
_USUAL_CLUSTER = 512  # A cluster first gets room for this many cells.

# A cell is a code point and how many characters of the source it uses up, which is all that offsets need.
_POINT_BITS = 21
_POINT = (1 << _POINT_BITS) - 1
_ONE_SOURCE = 1 << _POINT_BITS


class Rules(Struct):
    flags: Bytes  # The index is a code point.
    combining_classes: Bytes  # The index is a code point.
    first: Replacements
    composites: PerfectTable
    last: Replacements
    lowercase: int
    # From this byte up to the tilde, ASCII is alone in its clusters and changes only in case.
    lowest_plain: int


class Cluster(Struct):
    cells: Int64s
    spare_cells: Int64s
    origins: Int32s  # Each source character that was not removed has its origin here.
    class_counts: Int32s
    overflowed: int


@inlined
def _decompose(rules: Rules, cluster: Cluster, chunk: Chunk, at: int, end: int) -> tuple[int, int]:
    """Read one cluster into cells. Returns its end and how many cells it has, or _OUT_OF_ROOM."""
    first, start, count, sources = rules.first, at, 0, 0
    while at < end:
        point, after = read_character(chunk.text, at, end)
        if at > start and rules.flags[point] & _OPENS:
            break
        if count + MAX_GROWTH > len(cluster.cells):
            return at, _OUT_OF_ROOM
        entry, first_cell = first.entries[point], count
        if entry == UNCHANGED:
            cluster.cells[count] = point if point != NOT_A_CHARACTER else NOT_A_CHARACTER + chunk.text[at]
            count += 1
        else:
            for index in range(first.bounds[entry - 1], first.bounds[entry]):
                cluster.cells[count] = first.points[index]
                count += 1
        if count > first_cell:
            cluster.cells[first_cell] += _ONE_SOURCE
            cluster.origins[sources] = chunk.origins[at]
            sources += 1
        at = after
    return at, count


@inlined
def _class_of(rules: Rules, cell: int) -> int:
    return rules.combining_classes[min(cell & _POINT, NOT_A_CHARACTER)]


@subroutine
def _order_marks(rules: Rules, cluster: Cluster, count: int) -> None:
    """Sort each run of marks by class. A counting sort is stable, and linear however long the run."""
    cells, counts, start = cluster.cells, cluster.class_counts, 0
    while start < count:
        stop, ordered = start + 1, True
        while stop < count and _class_of(rules, cells[stop]):
            ordered &= _class_of(rules, cells[stop - 1]) <= _class_of(rules, cells[stop])
            stop += 1
        if not ordered:
            for mark_class in range(_CLASSES + 1):
                counts[mark_class] = 0
            for index in range(start, stop):
                counts[_class_of(rules, cells[index]) + 1] += 1
            for mark_class in range(_CLASSES):
                counts[mark_class + 1] += counts[mark_class]
            for index in range(start, stop):
                mark_class = _class_of(rules, cells[index])
                cluster.spare_cells[counts[mark_class]] = cells[index]
                counts[mark_class] += 1
            copy_items(cells, start, cluster.spare_cells, 0, stop - start)
        start = stop


@inlined
def _compose(rules: Rules, cells: Int64s, count: int) -> int:
    kept, starter, last_class = 0, -1, 0
    for index in range(count):
        cell, mark_class = cells[index], _class_of(rules, cells[index])
        if starter >= 0 and (starter == kept - 1 or last_class < mark_class):
            composite = look_up(rules.composites, cells[starter] & _POINT, cell & _POINT)
            if composite != MISSING:
                cells[starter] = (cells[starter] & ~_POINT) + (cell & ~_POINT) + composite
                continue
        if not mark_class:
            starter = kept
        cells[kept], kept, last_class = cell, kept + 1, mark_class
    return kept


@inlined
def _write_cluster(rules: Rules, cluster: Cluster, chunk: Chunk, count: int, out: int) -> int:
    last, text, used = rules.last, chunk.text, 0
    for index in range(count):
        point, uses, start = cluster.cells[index] & _POINT, cluster.cells[index] >> _POINT_BITS, out
        if point >= NOT_A_CHARACTER:
            text[out] = point - NOT_A_CHARACTER
            out += 1
        elif last.entries[point] == UNCHANGED:
            out = write_character(text, out, point)
        else:
            entry = last.entries[point]
            for position in range(last.bounds[entry - 1], last.bounds[entry]):
                out = write_character(text, out, last.points[position])
        for position in range(start, out if chunk.aligned else start):
            chunk.origins[position] = cluster.origins[used if uses else max(used - 1, 0)]
        used += uses
    return out


@inlined
def _unchanged_end(rules: Rules, text: Bytes, at: int, end: int) -> int:
    """The end of the characters from `at` that are alone in their clusters and stay, but for ASCII case."""
    last = at
    while at < end:
        while at + WINDOW < end and bytes_in_range(text, at, rules.lowest_plain, TILDE) == -1:
            last, at = at + WINDOW - 1, at + WINDOW
        printable = min(trailing_zeros(~bytes_in_range(text, at, rules.lowest_plain, TILDE)), end - at)
        if printable:
            last, at = at + printable - 1, at + printable
        if printable < WINDOW and at < end:
            point, after = read_character(text, at, end)
            if rules.flags[point] != _OPENS | _KEEPS:
                return at if rules.flags[point] & _OPENS else last
            last, at = at, after
    return at


@inlined
def _lower_ascii(rules: Rules, text: Bytes, start: int, end: int) -> None:
    for at in range(start, end if rules.lowercase else start):
        text[at] |= CASE_BIT * ((text[at] - CAPITAL_A) & 0xFF <= CAPITAL_Z - CAPITAL_A)


@inlined
def _copy_unchanged(rules: Rules, chunk: Chunk, at: int, stop: int, out: int) -> int:
    end = copy_text(chunk, out, at, stop)
    _lower_ascii(rules, chunk.text, out, end)
    return end


@kernel
def _rewrite_segments(chunk: Chunk, rules: Rules, cluster: Cluster, first_segment: int) -> int:
    """Write the segments that change behind the text. Returns how many are left, for lack of room."""
    room, cluster.overflowed = len(chunk.text) - 2 * MARGIN, False
    for segment in range(first_segment, chunk.segment_count):
        at, end, token, _ = segment_at(chunk, segment)
        out = chunk.text_end
        if token != TEXT:
            continue
        stop = _unchanged_end(rules, chunk.text, at, end)
        if stop == end:
            _lower_ascii(rules, chunk.text, at, end)
            continue
        while at < end:
            if out + end - at > room:
                return chunk.segment_count - segment
            out = _copy_unchanged(rules, chunk, at, stop, out)
            at, count = _decompose(rules, cluster, chunk, stop, end)
            cluster.overflowed = count == _OUT_OF_ROOM
            if cluster.overflowed or out + 2 * LONGEST_CHARACTER * count > room:
                return chunk.segment_count - segment
            _order_marks(rules, cluster, count)
            out = _write_cluster(rules, cluster, chunk, _compose(rules, cluster.cells, count), out)
            stop = _unchanged_end(rules, chunk.text, at, end)
        move_segment_behind(chunk, segment, out)
    return 0


class Rewriter:
    """The stage that runs a table of rules."""

    def __init__(
        self,
        first: Sequence[Rewrites],
        reorders: bool,
        pairs: Mapping[int, Sequence[int]],
        last: Sequence[Rewrites],
        recomposed: Sequence[int] = (),
    ) -> None:
        """`recomposed` are the characters that `first` takes apart and `pairs` give back."""
        classes = np.zeros(TABLE_LENGTH, np.uint8)
        if reorders:
            marks = character_mapping("combining_class")
            classes[list(marks)] = np.ravel(list(marks.values()))
        opens_as_is = classes == 0
        opens_as_is[[second for _, second in pairs.values()]] = False
        opens, keeps = opens_as_is.copy(), np.ones(TABLE_LENGTH, bool)
        for sources, lengths, points in first:
            kept = lengths > 0
            opens[sources] = False
            opens[sources[kept]] = opens_as_is[points[(lengths.cumsum() - lengths)[kept]]]
        for layer in (*first, *last):
            keeps[layer.sources] = False
        keeps[list(recomposed)] = True
        self._rules = Rules(
            flags=opens * np.uint8(_OPENS) | keeps * np.uint8(_KEEPS),
            combining_classes=classes,
            first=Replacements(first),
            composites=composition_table(pairs),
            last=Replacements(last),
            lowercase=any(CAPITAL_A in layer.sources for layer in last),
            lowest_plain=0 if (opens & keeps)[:SPACE].all() else SPACE,
        )
        self._idle_clusters: list[Cluster] = []

    def __call__(self, chunk: Chunk) -> None:
        try:
            usual = self._idle_clusters.pop()
        except IndexError:
            usual = Cluster.empty(_USUAL_CLUSTER)
        cluster, done = usual, 0
        while left := _rewrite_segments(chunk, self._rules, cluster, done):
            done = chunk.segment_count - left
            if cluster.overflowed:
                cluster = Cluster.empty(2 * len(cluster.cells) + chunk.capacity)
            else:
                chunk.reserve(2 * chunk.capacity)
        self._idle_clusters.append(usual)

    def calls(self) -> list[Call]:
        return [(_rewrite_segments, self._rules, Cluster.empty(_USUAL_CLUSTER), 0)]

    def opens_cluster(self, character: str) -> bool:
        return bool(self._rules.flags[ord(character)] & _OPENS)
