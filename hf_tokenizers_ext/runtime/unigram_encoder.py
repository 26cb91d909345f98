"""The tables and the stages of the PLaMo-style model."""

from typing import TYPE_CHECKING

import numpy as np

from .kernel_compiler import inlined, kernel
from .kernel_structs import Int32s, Struct
from .model_encoder import Encoder
from .random_pieces import Dice, sample_pieces
from .symbol_trie import Strings, Trie
from .text_chunk import Chunk
from .unigram_cutting import Boundaries
from .unigram_search import (
    LENGTH,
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
    link,
    write_choices,
)

if TYPE_CHECKING:
    from .unigram_model import UnigramModel


class _Search(Struct):
    automaton: Automaton
    lattice: Lattice


class UnigramEncoder(Encoder):
    splits_words = False

    def __init__(self, model: "UnigramModel", matching: dict[str, int], byte_ids: list[int]) -> None:
        """`matching` gives the id of each piece that text can produce."""
        super().__init__(model)
        ids = np.fromiter(matching.values(), np.int64)
        encoded = Strings.of_bytes(list(map(str.encode, matching)))
        points, lengths = Strings.of_text(list(matching))
        pieces = np.zeros((model.id_count, PIECE), np.int64)
        pieces[:, SCORE], pieces[ids, LENGTH] = np.rint(np.array(model.scores, float) * SCORE_SCALE), lengths
        trie = Trie(Strings(points[::-1], lengths[::-1]), ids[::-1])
        self._automaton = Automaton(
            trie=trie,
            fallbacks=np.zeros_like(trie.values),
            pieces=pieces.ravel(),
            byte_ids=byte_ids,
            alpha=[(model.alpha or 0) / SCORE_SCALE],
        )
        link(self._automaton)
        self._boundaries = Boundaries(encoded)
        self.splitting = [self._boundaries]
        self._widths = np.ones(model.id_count, np.int32)
        self._widths[ids] = encoded.lengths

    def new_scratch(self, capacity: int) -> _Search:
        return _Search(
            automaton=self._automaton, lattice=Lattice.empty(2 * capacity + 1, readers=READER_WORDS)
        )

    def encode_misses(self, chunk: Chunk, scratch: _Search) -> None:
        _encode_misses(chunk, scratch)

    def sample(self, chunk: Chunk, dice: Dice, scratch: _Search) -> None:
        _sample_chunk(chunk, dice, scratch)

    def can_cut(self, before: str, after: str) -> bool:
        return self._boundaries.separate(before, after)

    def token_widths(self) -> tuple[Int32s, Int32s]:
        return self._widths, self._widths


@kernel
def _encode_misses(chunk: Chunk, search: _Search) -> None:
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
def _sample_stretch(search: _Search, dice: Dice, chunk: Chunk, start: int, end: int, count: int) -> int:
    automaton, lattice = search.automaton, search.lattice
    choose_at_random(automaton, lattice, dice, append_stretch(lattice, 0, chunk.text, start, end))
    return write_choices(automaton, lattice, 0, chunk.text, end, chunk.piece_ids, count)[1]


@kernel
def _sample_chunk(chunk: Chunk, dice: Dice, search: _Search) -> None:
    sample_pieces(chunk, dice, search, _sample_stretch)
