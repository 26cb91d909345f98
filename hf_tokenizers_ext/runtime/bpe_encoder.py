"""The tables and the stages of byte-level BPE."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from .bpe_cutting import Cutter
from .bpe_kernels import BpeScratch, merge_leftovers, merge_misses, sample_chunk
from .bpe_merging import GROUP, LOST, Merges, Symbols
from .byte_alphabet import ALPHABET
from .cpu_intrinsics import LANES
from .junction_filter import JunctionFilter
from .kernel_structs import Int32s, Int64s
from .model_encoder import Encoder, Stage
from .pattern_regex import RegexSplitter
from .pattern_scanners import scanner
from .perfect_table import HALF_KEY_BITS, MISSING, PerfectTable
from .random_pieces import Dice
from .segment_stages import add_prefix_space, digit_splitter
from .split_patterns import pattern_name
from .symbol_trie import Strings, Trie
from .text_chunk import Chunk
from .text_normalizer import unicode_normalizer
from .utf8_codec import FIRST_LEAD

if TYPE_CHECKING:
    from .bpe_model import BpeModel

_NO_BYTE = -1


class BpeEncoder(Encoder):
    def __init__(self, model: "BpeModel") -> None:
        super().__init__(model)
        ids, tokens = np.fromiter(model.vocab.values(), np.int64), _token_bytes(list(model.vocab))
        starts, widths = np.zeros((2, ids.max(initial=0) + 1), np.int64)
        starts[ids], widths[ids] = tokens.starts, tokens.lengths
        self._merges = _merge_tables(model.vocab, model.merge_ids, widths, model.dropout)
        self._cutter = Cutter(
            junctions=_junctions(tokens, starts, widths, model.merge_ids),
            byte_ids=self._merges.byte_ids,
            lacks_bytes=bool(LOST in self._merges.byte_ids),
        )
        if model.ignore_merges:
            self._add_shortcuts(tokens, ids)

        self._name, self._prefix_space = pattern_name(model.pattern), model.add_prefix_space
        self.normalizer = unicode_normalizer(model.normalizer) if model.normalizer else None
        stages: list[Stage] = []
        if model.split_digits:
            stages.append(digit_splitter(model.split_digits == "individual"))
        if model.add_prefix_space:
            stages.append(add_prefix_space)
        self.splitting = [
            *stages,
            scanner(self._name, self._cutter) if self._name else RegexSplitter(model.pattern),
        ]

    def new_scratch(self, capacity: int) -> BpeScratch:
        length = max(capacity + 1, GROUP * LANES)
        return BpeScratch(
            merges=self._merges,
            cutter=self._cutter,
            symbols=Symbols.empty(length, tree=2 * length),
            group=np.empty(GROUP, np.int32),
            leftovers=np.empty(length, np.int32),
        )

    def encode_misses(self, chunk: Chunk, scratch: BpeScratch) -> None:
        if merge_misses(chunk, scratch) and merge_leftovers(chunk, scratch):
            chunk.lossy = True
            _warn_of_lost_bytes()

    def sample(self, chunk: Chunk, dice: Dice, scratch: BpeScratch) -> None:
        if sample_chunk(chunk, dice, scratch):
            _warn_of_lost_bytes()

    def can_cut(self, before: str, after: str) -> bool:
        return self._name is not None and (after[0] == " " or not self._prefix_space)

    def token_widths(self) -> tuple[Int32s, Int32s]:
        return self._merges.widths, self._merges.widths

    def _add_shortcuts(self, tokens: Strings, ids: Int64s) -> None:
        """Merging gives almost every token from its bytes, so only the exceptions need looking up."""
        chunk, real = Chunk(), np.flatnonzero(tokens.lengths)
        chunk.reserve(len(tokens.symbols))
        chunk.text[: len(tokens.symbols)], chunk.miss_count = tokens.symbols, len(real)
        starts = tokens.starts[real]
        chunk.miss_starts[: len(real)], chunk.miss_ends[: len(real)] = starts, starts + tokens.lengths[real]
        scratch = self.new_scratch(chunk.capacity)
        merge_misses(chunk, scratch)
        merge_leftovers(chunk, scratch)
        odd = np.zeros(len(ids), bool)
        odd[real] = (chunk.miss_counts[: len(real)] != 1) | (chunk.miss_ids[starts] != ids[real])
        exceptions = Strings(tokens.symbols[np.repeat(odd, tokens.lengths)], tokens.lengths[odd])
        self._cutter.shortcuts, self._cutter.has_shortcuts = Trie(exceptions, ids[odd]), bool(odd.any())


def _warn_of_lost_bytes() -> None:
    warnings.warn("some bytes of the text have no token in this vocabulary, and were dropped", stacklevel=2)


def _token_bytes(spellings: list[str]) -> Strings:
    """A token with a character outside the alphabet is no sequence of bytes; it gets no length."""
    points, lengths = Strings.of_text(spellings)
    alphabet = Strings.of_text([ALPHABET]).symbols
    byte_of = np.full(alphabet.max() + 2, _NO_BYTE, np.int16)
    byte_of[alphabet] = np.arange(len(alphabet))
    values = byte_of.take(points, mode="clip")
    spelled = np.ones(len(lengths), bool)
    spelled[np.searchsorted(np.cumsum(lengths), np.flatnonzero(values == _NO_BYTE), side="right")] = False
    return Strings(values[np.repeat(spelled, lengths)].astype(np.uint8), lengths * spelled)


def _merge_tables(vocab: dict[str, int], merge_ids: Int64s, widths: Int64s, dropout: float) -> Merges:
    left, right, results = merge_ids.T
    # Of two equal pairs the later counts, as in the stock backend.
    pairs, from_end = np.unique((left << HALF_KEY_BITS | right)[::-1], return_index=True)
    ranks = len(results) - 1 - from_end
    byte_ids = np.array([vocab.get(character, LOST) for character in ALPHABET])
    byte_of = np.full(len(widths), _NO_BYTE)
    byte_of[byte_ids[byte_ids != LOST]] = np.flatnonzero(byte_ids != LOST)
    first, second = byte_of[left[ranks]], byte_of[right[ranks]]
    of_bytes = (first != _NO_BYTE) & (second != _NO_BYTE)
    byte_pair_ranks = np.full((256, 256), MISSING, np.int32)
    byte_pair_ranks[first[of_bytes], second[of_bytes]] = ranks[of_bytes]
    return Merges(
        byte_ids=byte_ids,
        byte_pair_ranks=byte_pair_ranks.ravel(),
        ranks=PerfectTable(pairs, ranks),
        results=results,
        widths=widths,
        dropout=[dropout],
    )


def _junctions(tokens: Strings, starts: Int64s, widths: Int64s, merge_ids: Int64s) -> JunctionFilter:
    """Where each merge joins its halves; only before a non-ASCII character, as no other cut is tried."""
    left, right, result = merge_ids[widths[merge_ids[:, 2]] > 0].T
    positions = starts[result] + widths[left]
    tried = tokens.symbols[positions] >= FIRST_LEAD
    return JunctionFilter(tokens.symbols, positions[tried], np.minimum(widths[left], widths[right])[tried])
