"""Unigram by the rule of the stock backend: the segmentation of a pre-token with the highest total score.

Totals are 64-bit floats, summed from the start of the pre-token, and the first way to reach a place wins a
tie. Rounding therefore depends on all that came before, so a pre-token is never cut. A character that is no
piece is unknown, at a penalty, and neighbouring unknowns are one token, or else their bytes.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..jit.compiler import inlined, kernel, skeleton
from ..jit.intrinsics import choose, copy_items, prefetch
from ..jit.structs import Floats, Int32s, Struct
from ..steps.step import Json
from ..steps.stock_library import stock_library
from ..text.chunk import Call, Chunk
from ..text.trie import NO_VALUE
from .model import BYTE_TOKENS, MAX_ID, Encoder, ScoredModel, Spelling, StockModel, check_options
from .plamo_search import (
    CHARACTERS,
    PIECE,
    PREFETCH_DISTANCE,
    READER_WORDS,
    SCORE,
    SHORTER,
    Automaton,
    Lattice,
    append_stretch,
    find_longest,
)

_UNKNOWN_PENALTY = 10.0
_LARGEST_SCORE = 1e100  # Below this score, no total overflows.


@dataclass(frozen=True, eq=False)
class Unigram(ScoredModel):
    pieces: Sequence[str] = field(repr=False)
    scores: Sequence[float] = field(repr=False)
    unk_id: int | None = None
    byte_fallback: bool = False
    # If false, the scores count as the stock backend would read them from a file.
    has_exact_scores: bool = False
    vocab: dict[str, int] = field(init=False, repr=False)

    beside_json = ("has_exact_scores",)

    def __post_init__(self) -> None:
        if not len(self.pieces) == len(self.scores) <= MAX_ID + 1:
            raise ValueError(f"pieces and scores must be equally many, and at most {MAX_ID + 1:,}")
        well_typed = set(map(type, self.pieces)) <= {str} and set(map(type, self.scores)) <= {float, int}
        if not well_typed or not (np.abs(np.array(self.scores, float)) <= _LARGEST_SCORE).all():
            raise ValueError("each row of a Unigram model must be a string and a number within ±1e100")
        self._index_pieces()
        check_options(vars(self))
        if self.unk_id is not None and not 0 <= self.unk_id < len(self.pieces):
            raise ValueError(f"unk_id {self.unk_id!r} is not in the vocabulary")

    @classmethod
    def from_json(cls, table: Json, is_byte_level: bool) -> Self:
        pieces, scores = zip(*table["vocab"], strict=True) if table["vocab"] else ((), ())
        return cls(pieces, scores, table.get("unk_id"), bool(table.get("byte_fallback")))

    def to_json(self, added: Mapping[str, int]) -> Json:
        if list(added.values()) != list(range(self.id_count, self.id_count + len(added))):
            raise ValueError(
                "tokenizer.json cannot hold gaps between the ids of a Unigram model's added tokens"
            )
        rows = [[piece, score] for piece, score in zip(self.pieces, self.scores, strict=True)]
        return {"unk_id": self.unk_id, "vocab": rows, "byte_fallback": self.byte_fallback}

    def encoder(self, spelling: Spelling, banned: frozenset[int]) -> "UnigramEncoder":
        return UnigramEncoder(self, spelling)

    def stock_model(self, banned: frozenset[int]) -> StockModel:
        rows = list(zip(self.pieces, self.scores_as_read(), strict=True))
        table = stock_library().models.Unigram(rows, self.unk_id, self.byte_fallback)
        return StockModel(table, range(len(rows)))

    def scores_as_read(self) -> Sequence[float]:
        return self.scores if self.has_exact_scores else list(map(_as_stock_reads, self.scores))

    def with_exact_scores(self) -> Self:
        return replace(self, has_exact_scores=True)

    def can_fold(self, spelling: Spelling) -> bool:
        return not spelling.is_byte_level and spelling.space in self.vocab

    @property
    def unknown_id(self) -> int | None:
        return self.unk_id

    def keeping(self, new_ids: Mapping[int, int]) -> Self:
        rows = [row for row in new_ids if row < len(self.pieces)]
        pieces, scores = [self.pieces[row] for row in rows], [self.scores[row] for row in rows]
        return replace(
            self, pieces=pieces, scores=scores, unk_id=None if self.unk_id is None else new_ids[self.unk_id]
        )


def _as_stock_reads(score: float) -> float:
    """The score as the stock backend reads it from JSON.

    That reader rounds the digits, and rounds again on scaling them. The last bit decides ties, as in "aaa".
    """
    mantissa, _, exponent = repr(float(score)).partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits, scale = float(whole + fraction), int(exponent or 0) - len(fraction)
    return score if scale < -308 else digits / 10.0**-scale if scale < 0 else digits * 10.0**scale


class Viterbi(Struct):
    automaton: Automaton
    scores: Floats  # The array is `automaton.pieces` viewed as floats.
    unknown_score: Floats  # The array holds one number.
    unknown: int  # The id is NO_VALUE in a model without an unknown token.
    fallbacks: Int32s  # Each byte has the id of its fallback token, or NO_VALUE.
    lattice: Lattice
    totals: Floats  # Each character has the score of the best way to it.
    piece_starts: Int32s  # Each character notes where the last piece of the best way to it starts.


class UnigramEncoder(Encoder):
    def __init__(self, model: Unigram, spelling: Spelling) -> None:
        scores = model.scores_as_read()
        self._build(model, spelling, model.vocab, scores, min(scores, default=0))

    def _build(
        self, model: Unigram, spelling: Spelling, vocab: Mapping[str, int], scores: Any, lowest: float
    ) -> None:
        """Build the tables. `vocab` has the pieces that can match text."""
        matching = {
            piece.replace(spelling.space, " "): id_
            for piece, id_ in vocab.items()
            if piece and (spelling.space == " " or " " not in piece)
        }
        automaton = Automaton.of(matching, model.id_count)
        automaton.pieces.view(float)[SCORE::PIECE][: len(scores)] = scores
        self._tables = {
            "automaton": automaton,
            "scores": automaton.pieces.view(float),
            "unknown_score": [lowest - _UNKNOWN_PENALTY],
            "unknown": NO_VALUE if model.unk_id is None else model.unk_id,
            "fallbacks": [
                model.vocab.get(token, NO_VALUE) if model.byte_fallback else NO_VALUE for token in BYTE_TOKENS
            ],
        }

    def new_scratch(self, capacity: int) -> Viterbi:
        length = 2 * capacity + 1
        lattice = Lattice.empty(length, readers=READER_WORDS, totals=0, log_masses=0)
        return Viterbi(
            **self._tables, lattice=lattice, totals=np.empty(length), piece_starts=np.empty(length, np.int32)
        )

    def miss_call(self, scratch: Viterbi) -> Call:
        return _segment_misses, scratch

    def report_loss(self) -> None:
        raise ValueError("the text needs an unknown token, and this Unigram model has no unk_id")


@inlined
def offer(search: Viterbi, at: int, target: int, total: float, piece: int) -> None:
    better = total > search.totals[target]
    search.totals[target] = max(total, search.totals[target])
    search.piece_starts[target] = choose(better, at, search.piece_starts[target])
    search.lattice.choices[target] = choose(better, piece, search.lattice.choices[target])


@inlined
def _find_best_ways(search: Viterbi, first: int, last: int, count: int) -> bool:
    """Find the best way to each character of a miss. Returns False if it needs a missing unknown token."""
    pieces, longest, scores, totals = (
        search.automaton.pieces,
        search.lattice.longest,
        search.scores,
        search.totals,
    )
    for at in range(first, last):
        soon = max(longest[min(at + PREFETCH_DISTANCE, count - 1)], 0)
        prefetch(pieces, soon * PIECE)
        sooner = max(longest[min(at + PREFETCH_DISTANCE // 2, count - 1)], 0)
        prefetch(pieces, max(pieces[sooner * PIECE + SHORTER], 0) * PIECE)
        piece, length = longest[at], 0
        while piece != NO_VALUE:
            length = pieces[piece * PIECE + CHARACTERS]
            offer(search, at, at + length, scores[piece * PIECE + SCORE] + totals[at], piece)
            piece = pieces[piece * PIECE + SHORTER]
        if length != 1:
            total = search.unknown_score[0] + totals[at]
            if search.unknown == NO_VALUE and total > totals[at + 1]:
                return False
            offer(search, at, at + 1, total, search.unknown)
    return True


@inlined
def _piece_between(search: Viterbi, first: int, last: int) -> int:
    pieces, piece = search.automaton.pieces, search.lattice.longest[first]
    while piece != NO_VALUE and pieces[piece * PIECE + CHARACTERS] != last - first:
        piece = pieces[piece * PIECE + SHORTER]
    return piece


@inlined
def _write_best_way(search: Viterbi, chunk: Chunk, first: int, last: int) -> int:
    """Write a miss's tokens backwards from its end, move them to its start, and return their number."""
    positions, choices, text = search.lattice.positions, search.lattice.choices, chunk.text
    start = positions[first]
    out = end = positions[last]
    while last > first:
        piece, at = choices[last], search.piece_starts[last]
        as_bytes = False
        if piece == search.unknown:
            while at > first and choices[at] == search.unknown:
                at = search.piece_starts[at]
            piece = _piece_between(search, at, last)
            as_bytes = piece == NO_VALUE
            for position in range(positions[at], positions[last]):
                as_bytes &= search.fallbacks[text[position]] != NO_VALUE
            piece = search.unknown if piece == NO_VALUE else piece
        for position in range(
            positions[last] - 1, positions[at] - 1 if as_bytes else positions[last] - 2, -1
        ):
            out -= 1
            chunk.miss_ids[out] = search.fallbacks[text[position]] if as_bytes else piece
            if chunk.aligned:
                chunk.token_starts[out], chunk.token_ends[out] = positions[at], positions[last]
        last = at
    for index in range(end - out):
        chunk.miss_ids[start + index] = chunk.miss_ids[out + index]
    copy_items(chunk.token_starts, start, chunk.token_starts, out, end - out if chunk.aligned else 0)
    copy_items(chunk.token_ends, start, chunk.token_ends, out, end - out if chunk.aligned else 0)
    return end - out


@skeleton
def segment_misses(chunk: Chunk, search: Viterbi, find_best_ways: Any) -> bool:
    """Encode the chunk's misses, and return whether some character has no token."""
    lattice, count = search.lattice, 0
    for miss in range(chunk.miss_count):
        chunk.miss_counts[miss] = append_stretch(
            lattice, count, chunk.text, chunk.miss_starts[miss], chunk.miss_ends[miss]
        )
        count = chunk.miss_counts[miss] + 1
    find_longest(search.automaton, lattice, count)
    first = 0
    for miss in range(chunk.miss_count):
        last = chunk.miss_counts[miss]
        for at in range(first + 1, last + 1):
            search.totals[at], search.piece_starts[at], lattice.choices[at] = (
                -math.inf,
                at - 1,
                search.unknown,
            )
        search.totals[first] = 0.0
        if not find_best_ways(search, first, last, count):
            return True
        chunk.miss_counts[miss], first = _write_best_way(search, chunk, first, last), last + 1
    return False


@kernel
def _segment_misses(chunk: Chunk, search: Viterbi) -> bool:
    return segment_misses(chunk, search, _find_best_ways)
