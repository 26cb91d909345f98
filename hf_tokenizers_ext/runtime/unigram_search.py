"""The segmentation with the highest total score, found from the end of the text towards its start.

An Aho-Corasick automaton over the *reversed* pieces reads the text backwards. At each position its state
names the longest piece that starts there, and each piece names the next shorter one, so every candidate
is seen exactly once. Candidates come longest first and must be strictly better to win, which settles
ties: with `a` and `aa` at equal totals, "aaa" is `aa`, `a`.
"""

import math

from .kernel_compiler import inlined, kernel
from .kernel_structs import Bytes, Floats, Int32s, Int64s, Struct
from .perfect_table import HALF_KEY_BITS, MISSING, look_up
from .random_pieces import Dice, throw
from .symbol_trie import NO_VALUE, ROOT, Trie
from .utf8_codec import read_character

SCORE_SCALE = 10_000
FALLBACK_SCORE = -10_000_000  # for one character, written as its bytes

# What the search needs of a piece lies together, by id.
SCORE, LENGTH, SHORTER, PIECE = range(4)

_AS_BYTES = -1
_LOWEST = -(1 << 63)


class Automaton(Struct):
    trie: Trie  # `link` extends its values to every state: the longest piece that the state ends with
    fallbacks: Int32s  # by state: the longest proper suffix that is a state too
    pieces: Int64s
    byte_ids: Int32s
    alpha: Floats  # one number, per unit of integer score


class Lattice(Struct):
    """By character."""

    points: Int32s
    positions: Int32s  # in bytes
    choices: Int32s
    totals: Int64s  # of the best way to the end
    log_masses: Floats  # of all ways to the end, for sampling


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
def link(automaton: Automaton) -> None:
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
def _decode(lattice: Lattice, text: Bytes, at: int, end: int) -> int:
    count = 0
    while at < end:
        lattice.positions[count] = at
        lattice.points[count], at = read_character(text, at, end)
        count += 1
    lattice.positions[count] = end
    return count


@inlined
def _write_choices(
    automaton: Automaton, lattice: Lattice, text: Bytes, count: int, out: Int32s, at: int
) -> int:
    index = 0
    while index < count:
        piece = lattice.choices[index]
        if piece == _AS_BYTES:
            for position in range(lattice.positions[index], lattice.positions[index + 1]):
                out[at] = automaton.byte_ids[text[position]]
                at += 1
            index += 1
        else:
            out[at] = piece
            at, index = at + 1, index + automaton.pieces[piece * PIECE + LENGTH]
    return at


@inlined
def best_path(
    automaton: Automaton, lattice: Lattice, text: Bytes, start: int, end: int, out: Int32s, at: int
) -> int:
    """Write the ids to `out[at:]`, and return their end."""
    pieces, totals, state = automaton.pieces, lattice.totals, ROOT
    count = _decode(lattice, text, start, end)
    totals[count] = 0
    for index in range(count - 1, -1, -1):
        state = _step(automaton, state, lattice.points[index])
        best, choice, piece = _LOWEST, _AS_BYTES, automaton.trie.values[state]
        while piece != NO_VALUE:
            total = pieces[piece * PIECE + SCORE] + totals[index + pieces[piece * PIECE + LENGTH]]
            if total > best:
                best, choice = total, piece
            piece = pieces[piece * PIECE + SHORTER]
        if FALLBACK_SCORE + totals[index + 1] > best:
            best, choice = FALLBACK_SCORE + totals[index + 1], _AS_BYTES
        totals[index], lattice.choices[index] = best, choice
    return _write_choices(automaton, lattice, text, count, out, at)


@inlined
def sampled_path(
    automaton: Automaton,
    lattice: Lattice,
    dice: Dice,
    text: Bytes,
    start: int,
    end: int,
    out: Int32s,
    at: int,
) -> int:
    """As `best_path`, but each position picks among its candidates in proportion to all that follows them.

    Bytes are a candidate only for a character that is no piece.
    """
    pieces, masses, alpha, state = automaton.pieces, lattice.log_masses, automaton.alpha[0], ROOT
    count = _decode(lattice, text, start, end)
    masses[count] = 0.0
    for index in range(count - 1, -1, -1):
        state = _step(automaton, state, lattice.points[index])
        piece, length, seen = automaton.trie.values[state], 0, -math.inf
        while length != 1:
            score, length = FALLBACK_SCORE, 1
            if piece != NO_VALUE:
                score, length = pieces[piece * PIECE + SCORE], pieces[piece * PIECE + LENGTH]
            mass = alpha * score + masses[index + length]
            seen = max(seen, mass) + math.log1p(math.exp(-abs(seen - mass)))
            if throw(dice) < math.exp(mass - seen):
                lattice.choices[index] = _AS_BYTES if piece == NO_VALUE else piece
            if length != 1:
                piece = pieces[piece * PIECE + SHORTER]
        masses[index] = seen
    return _write_choices(automaton, lattice, text, count, out, at)
