"""The tables and the stages of the PLaMo-style model.

The rule knows no words, but every segmentation passes through a boundary that no piece spans. Cutting
there changes neither the best one nor its ties, and leaves short stretches that the cache remembers.
"""

from typing import TYPE_CHECKING

import numpy as np

from .junction_filter import JunctionFilter, append_safe_cuts
from .kernel_compiler import inlined, kernel
from .kernel_structs import Int32s, Struct
from .model_encoder import Encoder
from .pattern_scanners import close_segment
from .random_pieces import Dice, sample_pieces
from .symbol_trie import Strings, Trie
from .text_chunk import TEXT, Chunk, segment_at
from .unigram_search import (
    LENGTH,
    PIECE,
    SCORE,
    SCORE_SCALE,
    Automaton,
    Lattice,
    best_path,
    link,
    sampled_path,
)
from .utf8_codec import FIRST_LEAD, FIRST_NON_ASCII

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
        ids, encoded = (
            np.fromiter(matching.values(), np.int64),
            Strings.of_bytes(list(map(str.encode, matching))),
        )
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
        self._junctions = junctions = _junctions(encoded)
        self.splitting = [lambda chunk: _cut_where_safe(chunk, junctions)]
        self._widths = np.ones(model.id_count, np.int32)
        self._widths[ids] = encoded.lengths

    def new_scratch(self, capacity: int) -> _Search:
        return _Search(automaton=self._automaton, lattice=Lattice.empty(capacity + 1))

    def encode_misses(self, chunk: Chunk, scratch: _Search) -> None:
        _encode_misses(chunk, scratch)

    def sample(self, chunk: Chunk, dice: Dice, scratch: _Search) -> None:
        _sample_chunk(chunk, dice, scratch)

    def can_cut(self, before: str, after: str) -> bool:
        return self._junctions.separates(before, after)

    def token_widths(self) -> tuple[Int32s, Int32s]:
        return self._widths, self._widths


def _junctions(pieces: Strings) -> JunctionFilter:
    """Every boundary between two characters of a piece."""
    data = pieces.symbols
    before = np.arange(len(data)) - np.repeat(pieces.starts, pieces.lengths)
    after = np.repeat(pieces.lengths, pieces.lengths) - before
    inner = np.flatnonzero((before > 0) & ((data < FIRST_NON_ASCII) | (data >= FIRST_LEAD)))
    return JunctionFilter(data, inner, np.minimum(before, after)[inner])


@kernel
def _cut_where_safe(chunk: Chunk, junctions: JunctionFilter) -> None:
    text, ends, count = chunk.text, chunk.piece_ends, 0
    chunk.first_pieces[0] = 0
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        if token == TEXT:
            count = append_safe_cuts(junctions, text, start, end, True, ends, count)
        close_segment(chunk, segment, start, count)
    chunk.piece_count = count


@inlined
def _sample_stretch(search: _Search, dice: Dice, chunk: Chunk, start: int, end: int, at: int) -> int:
    return sampled_path(search.automaton, search.lattice, dice, chunk.text, start, end, chunk.piece_ids, at)


@kernel
def _encode_misses(chunk: Chunk, search: _Search) -> None:
    for miss in range(chunk.miss_count):
        start, end = chunk.miss_starts[miss], chunk.miss_ends[miss]
        stop = best_path(search.automaton, search.lattice, chunk.text, start, end, chunk.miss_ids, start)
        chunk.miss_counts[miss] = stop - start


@kernel
def _sample_chunk(chunk: Chunk, dice: Dice, search: _Search) -> None:
    sample_pieces(chunk, dice, search, _sample_stretch)
