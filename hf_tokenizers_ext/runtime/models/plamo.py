"""PLaMo's unigram model: pieces with scores, a row for each byte, and the tables that its search reads.

The rule knows no words, but every segmentation passes through a boundary that no piece spans. Cutting
there changes neither the best one nor its ties, and leaves short stretches that the cache remembers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.structs import Struct
from ..steps.safe_cuts import SafeCuts
from ..steps.stock_library import stock_library
from ..text.chunk import Call, Chunk
from ..text.rng import Rng, sample_pre_tokens
from ..text.trie import Strings
from .model import (
    BYTE_TOKENS,
    MAX_ID,
    Encoder,
    ScoredModel,
    Spelling,
    StockModel,
    check_options,
)
from .plamo_rule import WHOLE_STRETCH, PlamoRule, reachable
from .plamo_search import (
    FALLBACK_SCORE,
    PIECE,
    READER_WORDS,
    SCORE,
    SCORE_SCALE,
    Automaton,
    Lattice,
    append_stretch,
    choose_at_random,
    choose_best,
    find_longest,
    write_choices,
)

CONTROL_KINDS = ("CONTROL", "UNKNOWN")
MAX_SCORE = 1e6  # The limit keeps the total of the longest text within 64 bits.


def unmatchable_score(piece: str) -> float:
    """A score at which other libraries prefer even the bytes of a piece to the piece itself."""
    return FALLBACK_SCORE / SCORE_SCALE * len(piece) - 1


@dataclass(frozen=True, eq=False)
class PlamoUnigram(ScoredModel):
    pieces: Sequence[str] = field(repr=False)
    scores: Sequence[float] = field(repr=False)
    kinds: Sequence[str] = field(repr=False)
    # With `alpha`, a segmentation is sampled in proportion to exp(alpha * its total score).
    alpha: float | None = None
    seed: int | None = None
    vocab: dict[str, int] = field(init=False, repr=False)
    control_ids: frozenset[int] = field(init=False, repr=False)

    has_stock_twin = needs_decoder = False
    stand_in_speed = 4e5

    def __post_init__(self) -> None:
        if not len(self.pieces) == len(self.scores) == len(self.kinds) <= MAX_ID + 1:
            raise ValueError(f"pieces, scores and kinds must be equally many, and at most {MAX_ID + 1:,}")
        self._check_rows()
        self._index_pieces()
        check_options(vars(self))
        if self.alpha is not None and not 0 <= self.alpha <= MAX_SCORE:
            raise ValueError(f"alpha must be a number from 0 to {MAX_SCORE:,.0f}, not {self.alpha!r}")
        byte_rows = self.byte_rows
        for row in byte_rows:
            if self.pieces[row] not in BYTE_TOKENS:
                raise ValueError(
                    f"row {row} is of type BYTE, but {self.pieces[row]!r} is not <0x00> to <0xFF>"
                )
        if missing := BYTE_TOKENS.keys() - {self.pieces[row] for row in byte_rows}:
            raise ValueError(
                f"{len(missing)} of the 256 BYTE rows are missing, the first being {min(missing)}"
            )
        controls = frozenset(row for row, kind in enumerate(self.kinds) if kind in CONTROL_KINDS)
        object.__setattr__(self, "control_ids", controls)

    @property
    def sampling(self) -> str | None:
        return None if self.alpha is None else f"alpha {self.alpha}"

    def without_sampling(self) -> Self:
        return replace(self, alpha=None) if self.is_random else self

    def keeping(self, new_ids: Mapping[int, int]) -> Self:
        rows = [row for row in new_ids if row < len(self.pieces)]
        pieces, scores = [self.pieces[row] for row in rows], [self.scores[row] for row in rows]
        return replace(self, pieces=pieces, scores=scores, kinds=[self.kinds[row] for row in rows])

    def row_of(self, text: str) -> int | None:
        id_ = self.vocab.get(text)  # The text "<0x41>" is not the byte that a BYTE row spells so.
        return None if id_ is None or self.kinds[id_] == "BYTE" else id_

    @property
    def byte_rows(self) -> list[int]:
        return [row for row, kind in enumerate(self.kinds) if kind == "BYTE"]

    def token_bytes(self) -> list[bytes | None]:
        table: list[bytes | None] = list(map(str.encode, self.pieces))
        for row in self.byte_rows:
            table[row] = bytes([BYTE_TOKENS[self.pieces[row]]])
        return table

    def encoder(self, spelling: Spelling, banned: frozenset[int]) -> "PlamoEncoder":
        return PlamoEncoder(self, *reachable(self.pieces, self.byte_rows, banned))

    def stock_model(self, banned: frozenset[int]) -> StockModel:
        rule = PlamoRule(self.pieces, self.scores, self.byte_rows, banned)
        return StockModel(stock_library().models.WordLevel({"": 0}, ""), [WHOLE_STRETCH], rule.finish)

    def _check_rows(self) -> None:
        all_strings = set(map(type, [*self.pieces, *self.kinds])) <= {str}
        all_floats = set(map(type, self.scores)) <= {float}
        if all_strings and all_floats and (np.abs(self.scores) <= MAX_SCORE).all():
            return
        for row, (piece, score, kind) in enumerate(zip(self.pieces, self.scores, self.kinds, strict=True)):
            if not isinstance(piece, str) or not isinstance(kind, str):
                raise ValueError(f"row {row} has piece {piece!r} and type {kind!r}; both must be strings")
            if not (isinstance(score, int | float | np.floating) and abs(score) <= MAX_SCORE):
                raise ValueError(
                    f"row {row}, {piece!r}, has score {score!r}, not a number within ±{MAX_SCORE:,.0f}"
                )


class _Search(Struct):
    automaton: Automaton
    lattice: Lattice


class PlamoEncoder(Encoder):
    has_words = False

    def __init__(self, model: PlamoUnigram, matching: dict[str, int], byte_ids: list[int]) -> None:
        ids = np.fromiter(matching.values(), np.int64)
        encoded = Strings.of_bytes(list(map(str.encode, matching)))
        automaton = self._automaton = Automaton.of(matching, model.id_count)
        automaton.pieces[SCORE::PIECE] = np.rint(np.array(model.scores, float) * SCORE_SCALE)
        automaton.byte_ids, automaton.alpha = np.array(byte_ids), np.array([(model.alpha or 0) / SCORE_SCALE])
        self.cuts = SafeCuts.between(encoded)
        self.cuts.is_needed = True  # Sampled ids depend on the cuts, so the cuts must never be skipped.
        widths = np.ones(model.id_count, np.int32)
        widths[ids] = encoded.lengths
        self.widths = widths, widths

    def new_scratch(self, capacity: int) -> _Search:
        return _Search(
            automaton=self._automaton, lattice=Lattice.empty(2 * capacity + 1, readers=READER_WORDS)
        )

    def miss_call(self, scratch: _Search) -> Call:
        return _search_misses, scratch

    def sample(self, chunk: Chunk, rng: Rng, scratch: _Search) -> None:
        _sample_chunk(chunk, rng, scratch)


@kernel
def _search_misses(chunk: Chunk, search: _Search) -> None:
    automaton, lattice, text, count = search.automaton, search.lattice, chunk.text, 0
    for miss in range(chunk.miss_count):
        count = append_stretch(lattice, count, text, chunk.miss_starts[miss], chunk.miss_ends[miss]) + 1
    find_longest(automaton, lattice, count)
    choose_best(automaton, lattice, count)
    at = 0
    for miss in range(chunk.miss_count):
        start, end = chunk.miss_starts[miss], chunk.miss_ends[miss]
        at, stop = write_choices(automaton, lattice, at, text, end, chunk.miss_ids, start)
        chunk.miss_counts[miss] = stop - start


@inlined
def _sample_stretch(search: _Search, rng: Rng, chunk: Chunk, start: int, end: int, count: int) -> int:
    automaton, lattice = search.automaton, search.lattice
    choose_at_random(automaton, lattice, rng, append_stretch(lattice, 0, chunk.text, start, end))
    return write_choices(automaton, lattice, 0, chunk.text, end, chunk.model_ids, count)[1]


@kernel
def _sample_chunk(chunk: Chunk, rng: Rng, search: _Search) -> None:
    sample_pre_tokens(chunk, rng, search, _sample_stretch)
