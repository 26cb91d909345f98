"""The segmentation with the highest total score, found from the end of the text towards its start.

An Aho-Corasick automaton over the *reversed* pieces reads the text backwards. At each position its state
names the longest piece that starts there, and each piece names the next shorter one, so every candidate
is seen exactly once. Candidates come longest first and must be strictly better to win, which settles
ties: with `a` and `aa` at equal totals, "aaa" is `aa`, `a`.
"""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import choose, prefetch
from ..jit.structs import Bytes, Floats, Int32s, Int64s, Struct, huge_page_zeros
from ..text.perfect_table import HALF_KEY_BITS, MISSING, look_up, slot_for, value_at
from ..text.rng import Rng, uniform
from ..text.trie import NO_VALUE, ROOT, Strings, Trie
from ..text.utf8 import NOT_A_CHARACTER, read_character

SCORE_SCALE = 10_000
FALLBACK_SCORE = -10_000_000  # One character that is written as its bytes has this score.

# All that the search needs of a piece lies in one record, at id * PIECE. The unused word pads the record, so
# that it never straddles two cache lines.
SCORE, CHARACTERS, SHORTER, _UNUSED, PIECE = range(5)

_SEPARATOR = NOT_A_CHARACTER  # No piece holds this code point.
_READERS = 32
_FIRST, _AT, _STATE, _SLOT, _READER = range(5)
READER_WORDS = _READERS * _READER
PREFETCH_DISTANCE = 16  # The distance is counted in characters.
_LOWEST = -(1 << 63)


class Automaton(Struct):
    trie: Trie  # `_link` gives every state a value, which is the longest piece that the state ends with.
    fallbacks: Int32s  # A state falls back to its longest proper suffix that is a state too.
    pieces: Int64s
    byte_ids: Int32s
    alpha: Floats  # The array holds one number, scaled for integer scores.

    @classmethod
    def of(cls, matching: Mapping[str, int], id_count: int) -> Self:
        """The automaton of these pieces with their ids. The caller fills in the scores."""
        ids, (points, lengths) = np.fromiter(matching.values(), np.int64), Strings.of_text(list(matching))
        pieces = huge_page_zeros(max(id_count, 1) * PIECE, np.int64).reshape(-1, PIECE)
        pieces[ids, CHARACTERS] = lengths
        trie = Trie(Strings(points[::-1], lengths[::-1]), ids[::-1])
        fallbacks = huge_page_zeros(len(trie.values), np.int32)
        _link(automaton := cls(trie=trie, fallbacks=fallbacks, pieces=pieces.ravel()))
        return automaton


class Lattice(Struct):
    """Stretches of text by character, each followed by a separator."""

    points: Int32s
    positions: Int32s  # Each character has the position of its first byte.
    longest: Int32s  # Each character has the longest piece that starts at it.
    choices: Int32s  # A choice is a piece, or NO_VALUE for bytes.
    totals: Int64s  # A total is the score of the best way to the end of the stretch.
    log_masses: Floats  # Sampling needs the mass of all ways to the end of the stretch.
    readers: Int64s


@inlined
def _step(automaton: Automaton, state: int, point: int) -> int:
    while True:
        child = look_up(automaton.trie.edges, state, point)
        if child != MISSING:
            return child
        if state == ROOT:
            return ROOT
        state = automaton.fallbacks[state]


@kernel
def _link(automaton: Automaton) -> None:
    """Fill in the fallbacks and the chains of shorter pieces. States come in order of depth."""
    edge_keys, longest, fallbacks = automaton.trie.edge_keys, automaton.trie.values, automaton.fallbacks
    for state in range(1, len(edge_keys)):
        parent, point = divmod(edge_keys[state], 1 << HALF_KEY_BITS)
        fallback = fallbacks[state] = ROOT if parent == ROOT else _step(automaton, fallbacks[parent], point)
        if longest[state] == NO_VALUE:
            longest[state] = longest[fallback]
        else:
            automaton.pieces[longest[state] * PIECE + SHORTER] = longest[fallback]


@inlined
def append_stretch(lattice: Lattice, count: int, text: Bytes, at: int, end: int) -> int:
    """Append a stretch of text and a separator, and return the separator's index."""
    while at < end:
        lattice.positions[count] = at
        lattice.points[count], at = read_character(text, at, end)
        count += 1
    lattice.positions[count], lattice.points[count] = end, _SEPARATOR
    return count


@inlined
def find_longest(automaton: Automaton, lattice: Lattice, count: int) -> None:
    """Run the automaton over the lattice.

    A step mostly waits for memory. So several readers, each with a share of the stretches, take one step
    each in turn, and no branch depends on what a step finds.
    """
    points, longest, readers, start = lattice.points, lattice.longest, lattice.readers, 0
    for reader in range(0, READER_WORDS, _READER):
        stop = max(start, count * (reader + _READER) // READER_WORDS)
        while stop > start and points[stop - 1] != _SEPARATOR:
            stop += 1
        readers[reader + _FIRST], readers[reader + _AT], readers[reader + _STATE] = start, stop - 1, ROOT
        start = stop
    edges, reading = automaton.trie.edges, True
    while reading:
        reading = False
        for reader in range(0, READER_WORDS, _READER):
            at = readers[reader + _AT]
            if at >= readers[reader + _FIRST]:
                readers[reader + _SLOT] = slot = slot_for(edges, readers[reader + _STATE], points[at])
                prefetch(edges.slots, slot)
                prefetch(automaton.fallbacks, readers[reader + _STATE])
        for reader in range(0, READER_WORDS, _READER):
            at, state = readers[reader + _AT], readers[reader + _STATE]
            if at >= readers[reader + _FIRST]:
                child = value_at(edges, readers[reader + _SLOT], state, points[at])
                fallback = choose(points[at] == _SEPARATOR, ROOT, automaton.fallbacks[state])
                moves_on = (child != MISSING) | (state == ROOT) | (points[at] == _SEPARATOR)
                readers[reader + _AT] = at - moves_on
                readers[reader + _STATE] = longest[at] = choose(child != MISSING, child, fallback)
                reading = True
    for at in range(count):
        longest[at] = automaton.trie.values[longest[at]]


@inlined
def choose_best(automaton: Automaton, lattice: Lattice, count: int) -> None:
    """Choose the best piece at each character.

    The totals run on through all stretches, since no piece spans a separator.
    """
    pieces, longest, totals = automaton.pieces, lattice.longest, lattice.totals
    totals[count] = 0
    for at in range(count - 1, -1, -1):
        prefetch(pieces, max(longest[max(at - PREFETCH_DISTANCE, 0)], 0) * PIECE)
        best, choice, piece = _LOWEST, NO_VALUE, longest[at]
        while piece != NO_VALUE:
            total = pieces[piece * PIECE + SCORE] + totals[at + pieces[piece * PIECE + CHARACTERS]]
            best, choice = max(total, best), choose(total > best, piece, choice)
            piece = pieces[piece * PIECE + SHORTER]
        as_bytes = FALLBACK_SCORE + totals[at + 1]
        totals[at], lattice.choices[at] = max(as_bytes, best), choose(as_bytes > best, NO_VALUE, choice)


@inlined
def choose_at_random(automaton: Automaton, lattice: Lattice, rng: Rng, count: int) -> None:
    """In one stretch, each position picks among its candidates in proportion to all that follows them.

    Bytes are a candidate only for a character that is no piece.
    """
    pieces, masses, alpha, state = automaton.pieces, lattice.log_masses, automaton.alpha[0], ROOT
    masses[count] = 0.0
    for at in range(count - 1, -1, -1):
        state = _step(automaton, state, lattice.points[at])
        piece, length, seen = automaton.trie.values[state], 0, -math.inf
        while length != 1:
            score, length = FALLBACK_SCORE, 1
            if piece != NO_VALUE:
                score, length = pieces[piece * PIECE + SCORE], pieces[piece * PIECE + CHARACTERS]
            mass = alpha * score + masses[at + length]
            seen = max(seen, mass) + math.log1p(math.exp(-abs(seen - mass)))
            if uniform(rng) < math.exp(mass - seen):
                lattice.choices[at] = piece
            if length != 1:
                piece = pieces[piece * PIECE + SHORTER]
        masses[at] = seen


@inlined
def write_choices(
    automaton: Automaton, lattice: Lattice, at: int, text: Bytes, end: int, out: Int32s, count: int
) -> tuple[int, int]:
    """Append the ids of the stretch at `at`, which ends at byte `end`. Returns the new `at` and `count`."""
    while lattice.positions[at] < end:
        piece = lattice.choices[at]
        if piece == NO_VALUE:
            for position in range(lattice.positions[at], lattice.positions[at + 1]):
                out[count] = automaton.byte_ids[text[position]]
                count += 1
            at += 1
        else:
            out[count] = piece
            at, count = at + automaton.pieces[piece * PIECE + CHARACTERS], count + 1
    return at + 1, count
