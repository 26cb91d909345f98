"""Every way to spell the counted words in pieces, and the sums and searches over those ways.

The pieces that match at one position are all prefixes of the longest among them. So a position records only
its longest piece, and a piece records the longest piece that is its prefix. Following these links lists a
position's edges without a search, and the lattice takes four bytes a character however many edges it has.
"""

from itertools import pairwise

import numpy as np

from ...runtime.engine.threads import share_tasks, thread_count
from ...runtime.jit.compiler import inlined, kernel
from ...runtime.jit.intrinsics import prefetch
from ...runtime.jit.structs import Floats, Int32s, Int64s, Struct, UInt16s

GAP = 0  # This symbol, which is also a piece, stands between words and for characters outside the alphabet.
NONE = -1
SOON = 12  # A loop asks for the memory that it will need this many steps later.
TASK_SIZE = 1 << 15  # A thread takes this many characters or pieces at a time.
# The probability of a long word would underflow, so it is scaled back to 1 whenever it falls below `SMALL`.
# Scaling stops at `LARGE`, which keeps every sum finite.
SMALL, LARGE = 2.0**-256, 2.0**900


class Text(Struct):
    """Word i is `symbols[offsets[i]:offsets[i + 1]]`, and occurs `counts[i]` times.

    Characters are numbered from 1. A `GAP` comes first, and ends each word.
    """

    symbols: Int32s
    offsets: Int64s
    counts: Int64s


class Lattice(Struct):
    """The first pieces are the symbols, under their own numbers. A piece comes after all its prefixes."""

    text: Text
    longest: Int32s  # Each position holds the longest piece that starts there.
    shorter: Int32s  # Each piece has its longest prefix that is a piece, or NONE.
    lengths: UInt16s
    places: Int32s  # Each piece has one of the positions where it starts.


class _Sums(Struct):
    """What one thread needs to find the expected counts."""

    expected: Int64s  # Each piece has its expected count, in fixed point.
    onward: Floats  # Each position of a word has the scaled probability of all segmentations of the rest.
    arriving: Floats  # Each position has the expected number of pieces that start there.
    # The remaining arrays have an entry for each edge of a word.
    pieces: Int32s
    starts: Int32s
    ends: Int32s
    chances: Floats  # A segmentation that has reached the edge's start takes it with this chance.


class _Search(Struct):
    """The best way from each position within a piece to its end."""

    scores: Floats
    sizes: Int32s


def task_bounds(offsets: np.ndarray) -> list[tuple[int, int]]:
    """Share out the items that lie between `offsets`, as ranges that span about `TASK_SIZE` each."""
    firsts = np.searchsorted(offsets[:-1], np.arange(offsets[0], offsets[-1], TASK_SIZE))
    return list(pairwise(np.unique(np.append(firsts, len(offsets) - 1)).tolist()))


def expected_counts(lattice: Lattice, probabilities: Floats) -> Floats:
    """How often each piece is used, if each word is segmented at random in proportion to the probabilities.

    The counts are added up in fixed point, so they do not depend on which thread takes which words.
    """
    text, max_length = lattice.text, int(lattice.lengths.max())
    sizes, tasks = np.diff(text.offsets), task_bounds(text.offsets)
    positions = int(sizes.max()) + 1
    # `unit` stands for one use. It is as large as lets the uses of a piece fit in 64 bits.
    unit = 2.0 ** (61 - int(text.counts.sum()).bit_length() - positions.bit_length())
    states = [
        _Sums.empty(positions * max_length, expected=len(probabilities), onward=positions, arriving=positions)
        for _ in tasks[: thread_count()]
    ]
    for sums in states:
        sums.expected.fill(0)

    def run(sums: _Sums, task: int) -> None:
        _add_expected_counts(lattice, probabilities, sums, *tasks[task], max_length, unit)

    share_tasks(len(tasks), states, run)
    return sum((sums.expected for sums in states[1:]), states[0].expected) / unit


def replacement_sizes(lattice: Lattice, scores: Floats) -> Int32s:
    """How many tokens each piece takes in its best segmentation into other pieces. A symbol gets 0."""
    sizes, tasks = np.empty(len(scores), np.int32), task_bounds(np.arange(len(scores) + 1))
    states = [_Search.empty(int(lattice.lengths.max()) + 1) for _ in tasks[: thread_count()]]

    def run(search: _Search, task: int) -> None:
        _find_replacements(lattice, scores, search, sizes, *tasks[task])

    share_tasks(len(tasks), states, run)
    return sizes


def keep_pieces(lattice: Lattice, keep: np.ndarray) -> None:
    """Remove the pieces where the mask `keep` is false, and renumber the others. All symbols must stay."""
    # A removed piece passes its positions to its longest prefix that stays.
    heirs = np.where(keep, np.arange(len(keep)), lattice.shorter)
    while not keep[heirs].all():
        heirs = heirs[heirs]
    numbers = np.append((keep.cumsum() - 1)[heirs], NONE).astype(np.int32)
    lattice.longest, lattice.shorter = numbers[lattice.longest], numbers[lattice.shorter[keep]]
    lattice.lengths, lattice.places = lattice.lengths[keep], lattice.places[keep]


@kernel
def _add_expected_counts(
    lattice: Lattice, probabilities: Floats, sums: _Sums, first: int, stop: int, max_length: int, unit: float
) -> None:
    """The forward-backward algorithm. The word's count flows from its start, and divides at each position."""
    offsets, arriving, expected = lattice.text.offsets, sums.arriving, sums.expected
    pieces, starts, ends, chances = sums.pieces, sums.starts, sums.ends, sums.chances
    for word in range(first, stop):
        size = offsets[word + 1] - offsets[word] - 1
        edges = _list_edges(lattice, probabilities, sums, offsets[word], size, max_length)
        arriving[0] = lattice.text.counts[word] * unit
        for edge in range(edges - 1, -1, -1):
            flow = arriving[starts[edge]] * chances[edge]
            arriving[ends[edge]] += flow
            expected[pieces[edge]] += int(flow)


@inlined
def _list_edges(
    lattice: Lattice, probabilities: Floats, sums: _Sums, offset: int, size: int, max_length: int
) -> int:
    """List a word's edges from its end to its start, each with its chance. Returns how many there are."""
    longest, shorter, lengths, onward = lattice.longest, lattice.shorter, lattice.lengths, sums.onward
    pieces, starts, ends, chances, edges = sums.pieces, sums.starts, sums.ends, sums.chances, 0
    onward[size], sums.arriving[size] = 1.0, 0.0
    for start in range(size - 1, -1, -1):
        piece, first_edge, total = longest[offset + start], edges, 0.0
        while piece != NONE:
            end = start + lengths[piece]
            pieces[edges], starts[edges], ends[edges] = piece, start, end
            chances[edges] = probabilities[piece] * onward[end]
            total += chances[edges]
            piece, edges = shorter[piece], edges + 1
        for edge in range(first_edge, edges):
            chances[edge] /= total
        onward[start], sums.arriving[start] = total, 0.0
        if not SMALL < total < 1 / SMALL:  # Only ratios matter, among the positions that an edge can reach.
            for position in range(start, min(start + max_length, size + 1)):
                onward[position] = min(onward[position] / total, LARGE)
    return edges


@kernel
def _find_replacements(
    lattice: Lattice, scores: Floats, search: _Search, sizes: Int32s, first: int, stop: int
) -> None:
    """Viterbi's search, over one occurrence of each piece."""
    longest, shorter, lengths, places = lattice.longest, lattice.shorter, lattice.lengths, lattice.places
    for whole in range(first, stop):
        prefetch(longest, places[min(whole + SOON, stop - 1)])
        length = lengths[whole]
        search.scores[length], search.sizes[length] = 0.0, 0
        for start in range(length - 1, -1, -1):
            piece = longest[places[whole] + start] if start else shorter[whole]
            best, size = -np.inf, 0
            while piece != NONE:
                end = start + lengths[piece]
                if end <= length and scores[piece] + search.scores[end] > best:
                    best, size = scores[piece] + search.scores[end], search.sizes[end] + 1
                piece = shorter[piece]
            search.scores[start], search.sizes[start] = best, size
        sizes[whole] = search.sizes[0]
