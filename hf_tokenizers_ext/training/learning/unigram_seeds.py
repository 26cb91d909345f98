"""The pieces that unigram training starts from: the most frequent substrings of the counted words.

The positions of the text are sorted by one more character at a time, as for a suffix array, so that the
occurrences of a substring lie side by side. Only a frequent substring can begin a longer frequent one, so the
occurrences of rare ones are sorted no further.
"""

from collections.abc import Sequence

import numpy as np

from ...runtime.engine.threads import share_tasks, thread_count
from ...runtime.jit.compiler import inlined, kernel
from ...runtime.jit.intrinsics import copy_items, prefetch
from ...runtime.jit.structs import Bytes, Int32s, Int64s, Struct, UInt16s
from .unigram_lattice import GAP, NONE, SOON, Lattice, Text, task_bounds

MIN_COUNT = 2


class _Suffixes(Struct):
    text: Text
    words: Int32s  # Each position has the number of its word.
    positions: Int32s  # The positions are sorted by as many symbols as have been looked at.
    spare: Int32s  # Sorting uses this copy of `positions`.
    space: int  # This is the symbol of a space, or GAP if the alphabet has none.
    max_length: int


class _Substrings(Struct):
    """Substring i starts at each of `positions[firsts[i]:stops[i]]`."""

    firsts: Int32s
    stops: Int32s
    counts: Int64s
    lengths: UInt16s


class _Followers(Struct):
    """One thread's tally of the symbols that follow a substring. It is all zero between substrings."""

    listed: Int32s  # The symbols are listed in order of first appearance.
    sizes: Int32s  # Each symbol has the number of positions at which it follows.
    counts: Int64s  # Each symbol has the number of times that it follows in the corpus.


def seed_lattice(
    text: Text, symbol_count: int, space: int, wanted: int, max_length: int
) -> tuple[Lattice, Int64s]:
    """A lattice of the symbols and of up to `wanted` substrings, and how often each substring occurs.

    Of equally frequent substrings the shorter are taken. `space` is the symbol of a space, or `GAP`.
    """
    size = len(text.symbols)
    suffixes = _Suffixes(
        text=text,
        words=np.repeat(np.arange(-1, len(text.counts), dtype=np.int32), np.diff(text.offsets, prepend=0)),
        positions=np.arange(1, size, dtype=np.int32),
        spare=np.empty(size - 1, np.int32),
        space=space,
        max_length=max_length,
    )
    seeds = _most_frequent(suffixes, symbol_count, wanted)
    lattice = Lattice(
        text=text,
        longest=suffixes.words,  # Sorting is over, so this array can be overwritten.
        shorter=np.full(symbol_count + len(seeds.counts), NONE, np.int32),
        lengths=np.append(np.ones(symbol_count, np.uint16), seeds.lengths),
        places=np.append(np.zeros(symbol_count, np.int32), suffixes.positions[seeds.firsts]),
    )
    _link_pieces(suffixes, seeds, lattice)
    return lattice, seeds.counts


def _most_frequent(suffixes: _Suffixes, symbol_count: int, wanted: int) -> _Substrings:
    level = _Substrings(firsts=[0], stops=[len(suffixes.positions)], counts=[0], lengths=[0])
    seeds, min_count = _selected(level, slice(0)), MIN_COUNT
    while len(level.counts):
        longer, is_seed = _next_level(suffixes, level, symbol_count, min_count)
        seeds = _joined([seeds, _selected(level, is_seed)])
        seeds = _selected(seeds, np.argsort(-seeds.counts, kind="stable")[:wanted])
        if len(seeds.counts) == wanted:
            min_count = int(seeds.counts[-1]) + 1
        level = _selected(longer, longer.counts >= min_count)
        del longer
    return seeds


def _next_level(
    suffixes: _Suffixes, level: _Substrings, symbol_count: int, min_count: int
) -> tuple[_Substrings, np.ndarray]:
    """The frequent substrings that are one character longer than `level`'s, and a mask of its seeds."""
    offsets = np.append(0, np.cumsum(level.stops - level.firsts))
    tasks, is_seed = task_bounds(offsets), np.empty(len(level.counts), bool)
    parts = [level] * len(tasks)

    def run(followers: _Followers, task: int) -> None:
        first, stop = tasks[task]
        longer = _Substrings.empty(min(int(offsets[stop] - offsets[first]), (stop - first) * symbol_count))
        size = _lengthen(suffixes, level, first, stop, min_count, followers, longer, is_seed.view(np.uint8))
        parts[task] = _selected(longer, np.arange(size))

    zeros = _Followers.array_types().items()
    states = [
        _Followers(**{name: np.zeros(symbol_count, dtype) for name, dtype in zeros})
        for _ in tasks[: thread_count()]
    ]
    share_tasks(len(tasks), states, run)
    return _joined(parts), is_seed


def _selected(substrings: _Substrings, rows: np.ndarray | slice) -> _Substrings:
    return _Substrings(**{name: getattr(substrings, name)[rows] for name in _Substrings.array_types()})


def _joined(parts: Sequence[_Substrings]) -> _Substrings:
    names = _Substrings.array_types()
    return _Substrings(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


@kernel
def _lengthen(
    suffixes: _Suffixes,
    level: _Substrings,
    first: int,
    stop: int,
    min_count: int,
    followers: _Followers,
    longer: _Substrings,
    is_seed: Bytes,
) -> int:
    """Sort the occurrences of some substrings by the next symbol. Returns how many rows `longer` got."""
    sizes, counts, found = followers.sizes, followers.counts, 0
    for row in range(first, stop):
        prefetch(suffixes.text.symbols, suffixes.positions[level.firsts[min(row + SOON, stop - 1)]])
        low, high, length = level.firsts[row], level.stops[row], level.lengths[row]
        kinds = _tally_followers(suffixes, low, high, length, followers)
        is_seed[row] = length > 1 and _can_be_piece(suffixes, low, high, length, followers, kinds)
        next_free = low
        for kind in range(kinds):
            symbol = followers.listed[kind]
            if symbol != GAP and counts[symbol] >= min_count and length < suffixes.max_length:
                longer.firsts[found], longer.stops[found] = next_free, next_free + sizes[symbol]
                longer.counts[found], longer.lengths[found] = counts[symbol], length + 1
                found += 1
            sizes[symbol], next_free = next_free, next_free + sizes[symbol]
        if kinds > 1:
            _sort_by_follower(suffixes, low, high, length, sizes)
        for kind in range(kinds):
            sizes[followers.listed[kind]] = counts[followers.listed[kind]] = 0
    return found


@inlined
def _tally_followers(suffixes: _Suffixes, low: int, high: int, length: int, followers: _Followers) -> int:
    """Returns how many different symbols follow."""
    symbols, positions, words, kinds = suffixes.text.symbols, suffixes.positions, suffixes.words, 0
    for index in range(low, high):
        ahead = positions[min(index + SOON, len(positions) - 1)]
        prefetch(symbols, ahead)
        prefetch(words, ahead)
        symbol = symbols[positions[index] + length]
        if not followers.sizes[symbol]:
            followers.listed[kinds] = symbol
            kinds += 1
        followers.sizes[symbol] += 1
        followers.counts[symbol] += suffixes.text.counts[words[positions[index]]]
    return kinds


@inlined
def _sort_by_follower(suffixes: _Suffixes, low: int, high: int, length: int, next_free: Int32s) -> None:
    symbols, positions, spare = suffixes.text.symbols, suffixes.positions, suffixes.spare
    for index in range(low, high):
        symbol = symbols[positions[index] + length]
        spare[next_free[symbol]] = positions[index]
        next_free[symbol] += 1
    copy_items(positions, low, spare, low, high - low)


@inlined
def _can_be_piece(
    suffixes: _Suffixes, low: int, high: int, length: int, followers: _Followers, kinds: int
) -> bool:
    """Whether a substring is worth trying, given the tally of its followers.

    If `ecause` only ever follows a `b`, then `because` serves wherever it would. So a seed has varied
    neighbours or a word's edge on each side, unless it is part of a string that is too long for one piece.
    A seed that spans words has a word's edge on each side.
    """
    symbols, start, space = suffixes.text.symbols, suffixes.positions[low], suffixes.space
    ends_word = followers.sizes[GAP] > 0 or followers.sizes[space] > 0
    for position in range(start + 1, start + length):
        if symbols[position] == space:
            return ends_word and _starts_word(suffixes, low, high)
    room = suffixes.max_length - length
    if room == 0:
        return True
    if kinds == 1 and not ends_word:
        return False
    before = _always_before(suffixes, low, high, room + 1)
    return before == 0 or before > room


@inlined
def _starts_word(suffixes: _Suffixes, low: int, high: int) -> bool:
    symbols, positions = suffixes.text.symbols, suffixes.positions
    for index in range(low, high):
        if symbols[positions[index]] == suffixes.space or symbols[positions[index] - 1] == GAP:
            return True
    return False


@inlined
def _always_before(suffixes: _Suffixes, low: int, high: int, limit: int) -> int:
    """How many symbols of its word, up to `limit`, are the same before every occurrence of a substring."""
    symbols, positions = suffixes.text.symbols, suffixes.positions
    for shared in range(limit):
        start = positions[low] - shared
        if symbols[start] == suffixes.space or symbols[start - 1] == GAP:
            return shared
        for index in range(low + 1, high):
            if symbols[positions[index] - shared - 1] != symbols[start - 1]:
                return shared
    return limit


@kernel
def _link_pieces(suffixes: _Suffixes, seeds: _Substrings, lattice: Lattice) -> None:
    """Each seed takes its occurrences over from its longest prefix, which is at least as frequent."""
    positions, owners = suffixes.positions, suffixes.spare
    symbol_count = len(lattice.shorter) - len(seeds.counts)
    for index in range(len(positions)):
        owners[index] = suffixes.text.symbols[positions[index]]
    for seed in range(len(seeds.counts)):
        lattice.shorter[symbol_count + seed] = owners[seeds.firsts[seed]]
        for index in range(seeds.firsts[seed], seeds.stops[seed]):
            owners[index] = symbol_count + seed
    lattice.longest[0] = GAP
    for index in range(len(positions)):
        lattice.longest[positions[index]] = owners[index]
