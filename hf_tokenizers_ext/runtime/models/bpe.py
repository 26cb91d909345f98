"""Byte-level BPE: a vocabulary, its merges, and the tables that the kernels read."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, starmap
from typing import Any, Self

import numpy as np

from ..jit.background import is_rehearsal
from ..jit.lazy_attributes import lazy
from ..jit.structs import Bytes, Int64s
from ..steps.safe_cuts import SafeCuts
from ..steps.step import Json
from ..steps.stock_library import stock_library
from ..text.byte_alphabet import ALPHABET, unspell
from ..text.chunk import Call, Chunk
from ..text.perfect_table import HALF_KEY_BITS, MISSING, PerfectTable
from ..text.rng import Rng
from ..text.trie import Strings, Trie
from .bpe_kernels import BpeScratch, merge_misses, sample_chunk
from .bpe_merging import GROUP, LOST, MAX_MERGES, Merges, Symbols
from .model import LOSS, Encoder, Model, Spelling, StockModel, check_options, check_vocab
from .superwords import Phrases, first_late_merge, late_junctions, merge_phrases, note_phrases


@dataclass(frozen=True, eq=False)
class Bpe(Model):
    vocab: dict[str, int] = field(repr=False)  # Tokens are spelled in the byte-level alphabet.
    merges: Sequence[Sequence[str]] = field(repr=False)  # The index of a pair of tokens is its rank.
    # With `ignore_merges`, a pre-token that is in the vocabulary is one token, whatever the merges say.
    ignore_merges: bool = False
    dropout: float = 0.0
    seed: int | None = None
    merge_ids: Int64s = field(init=False, repr=False)  # Each row holds the left, right and result of a merge.

    name = "BPE"
    has_own_spaces = needs_byte_level = True

    def __post_init__(self) -> None:
        check_vocab(self.vocab)
        check_options(vars(self))
        if not isinstance(self.dropout, int | float) or not 0 <= self.dropout <= 1:
            raise ValueError(f"dropout must be a probability from 0 to 1, not {self.dropout!r}")
        object.__setattr__(self, "merge_ids", _merge_ids(self))

    def to_json(self, added: Mapping[str, int]) -> Json:
        return {
            "dropout": self.dropout or None,
            **{name: getattr(self, name, default) for name, default in CHARACTER_OPTIONS.items()},
            "ignore_merges": self.ignore_merges,
            "vocab": self._vocab_for_json(added),
            "merges": [list(merge) for merge in self.merges],
        }

    def encoder(self, spelling: Spelling, banned: frozenset[int]) -> Encoder:
        tokens = _token_bytes(list(self.vocab))
        late = (
            None
            if self.dropout or self.ignore_merges
            else first_late_merge(self.merge_ids, *_edge_bytes(self, tokens))
        )
        return (
            BpeEncoder(self, tokens, self.merge_ids) if late is None else SuperwordEncoder(self, tokens, late)
        )

    def stock_model(self, banned: frozenset[int]) -> StockModel:
        models, (vocab, ids) = stock_library().models, self._without_gaps()
        options = {name: value for name in CHARACTER_OPTIONS if (value := getattr(self, name, None))}
        merges: list[Any] = list(map(tuple, self.merges))
        table = models.BPE(vocab, merges, ignore_merges=self.ignore_merges, **options)
        if not self._may_drop_text:
            return StockModel(table, ids)
        unknown = "\0" * max(map(len, vocab), default=0) + "\0"
        options |= {"unk_token": unknown, "ignore_merges": self.ignore_merges}
        finder = StockModel(models.BPE(vocab | {unknown: len(ids)}, [], **options), [*ids, LOSS])
        return StockModel(table, ids, loss_finder=finder, report_loss=self._loss_report)

    @property
    def _may_drop_text(self) -> bool:
        return not all(character in self.vocab for character in ALPHABET)

    @property
    def _loss_report(self) -> Callable[[], None]:
        return warn_of_loss

    def bytes_of(self, token: str) -> bytes:
        return unspell(token)

    def spells_other_bytes(self, text: str) -> bool:
        return not text.isascii() and text in self.vocab and text in self._made_by_text

    @lazy
    def _made_by_text(self) -> frozenset[str]:
        return frozenset([*ALPHABET, *map("".join, self.merges)])

    def can_fold(self, spelling: Spelling) -> bool:
        return spelling.is_byte_level

    def merged(self, left: str, right: str) -> str:
        return left + right

    def symbols_of(self, text: str, is_word: bool = False) -> list[str]:
        """The symbols from which merging builds a token, or a whole pre-token if `is_word`."""
        return list(text)

    @property
    def sampling(self) -> str | None:
        return f"dropout {self.dropout}" if self.dropout else None

    def without_sampling(self) -> Self:
        return replace(self, dropout=0.0) if self.dropout else self

    def renamed(self, names: Mapping[str, str]) -> Self:
        if built_on := names.keys() & {
            token for pair in self.merges for token in (*pair, self.merged(*pair))
        }:
            raise ValueError(f"{min(built_on)!r} takes part in a merge, so it is not reserved")
        return super().renamed(names)

    def keeping(self, new_ids: Mapping[int, int]) -> Self:
        vocab = {token: new_ids[old] for token, old in self.vocab.items() if old in new_ids}
        merges = [(a, b) for a, b in self.merges if self.merged(a, b) in vocab and a in vocab and b in vocab]
        return replace(self, vocab=vocab, merges=merges)


def read_merges(entries: object) -> list[tuple[str, ...]]:
    if not isinstance(entries, list):
        raise ValueError("the merges are not a list")
    # Tuples of strings, unlike lists, cost the garbage collector nothing for as long as the model lives.
    if set(map(type, entries)) == {list}:
        return list(map(tuple, entries))
    return [
        tuple(merge.split(" ") if isinstance(merge, str) else merge)
        for merge in entries
        if not (isinstance(merge, str) and merge.startswith("#version"))
    ]


def _merge_ids(model: Bpe) -> Int64s:
    vocab, merges = model.vocab, model.merges
    # Plain concatenation is quicker than a method.
    join = model.merged if (prefix := _prefix_of(model)) else str.__add__
    if not isinstance(merges, list | tuple) or len(merges) > MAX_MERGES:
        raise ValueError(f"the merges must be a list of at most {MAX_MERGES:,} pairs")
    try:
        results = np.fromiter(map(vocab.__getitem__, starmap(join, merges)), np.int64)
        sides = np.fromiter(map(vocab.__getitem__, chain.from_iterable(merges)), np.int64).reshape(-1, 2)
        has_prefixes = not prefix or all(right.startswith(prefix) for _, right in merges)
        if has_prefixes and ("" not in vocab or vocab[""] not in sides):
            return np.column_stack([sides, results])
    except (KeyError, TypeError):
        pass
    raise ValueError(next(filter(None, (_fault(model, rank, merge) for rank, merge in enumerate(merges)))))


def _prefix_of(model: Bpe) -> str:
    return getattr(model, "continuing_subword_prefix", None) or ""


def _fault(model: Bpe, rank: int, merge: object) -> str | None:
    match merge:
        case [str(left), str(right)] if left and right:
            if not right.startswith(prefix := _prefix_of(model)):
                return f"merge {rank}, {merge!r}, does not fit the continuing_subword_prefix {prefix!r}"
            for token in left, right, model.merged(left, right):
                if token not in model.vocab:
                    return f"merge {rank}, {merge!r}, needs {token!r}, which the vocabulary lacks"
            return None
    return f"merge {rank}, {merge!r}, is not a pair of tokens"


_NO_BYTE = -1
# tokenizer.json has these options beside a plain table, and only `CharacterBpe` obeys them.
CHARACTER_OPTIONS = {
    **dict.fromkeys(("unk_token", "continuing_subword_prefix", "end_of_word_suffix")),
    **dict.fromkeys(("fuse_unk", "byte_fallback"), False),
}


class BpeEncoder(Encoder):
    cuts: SafeCuts

    def __init__(self, model: Bpe, tokens: Strings, merge_ids: Int64s, in_ascii: bool = False) -> None:
        ids = np.fromiter(model.vocab.values(), np.int64)
        widths = np.zeros(max(model.id_count, 1), np.int64)
        widths[ids] = tokens.lengths
        self._merges = merge_tables(model.vocab, merge_ids, widths, model.dropout)
        self.widths = self._merges.widths, self._merges.widths
        self.cuts = cuts_between_merges(model, tokens, merge_ids, in_ascii)
        if (lost := self._merges.byte_ids == LOST).any():
            self.cuts.lost = lost
        if model.ignore_merges:
            self._add_wholes(tokens, ids)

    def new_scratch(self, capacity: int) -> BpeScratch:
        return BpeScratch(
            merges=self._merges,
            cuts=self.cuts,
            symbols=Symbols.for_capacity(capacity),
            group=np.empty(GROUP, np.int32),
            leftovers=np.empty(capacity, np.int32),
        )

    def miss_call(self, scratch: BpeScratch) -> Call:
        return merge_misses, scratch

    def report_loss(self) -> None:
        warn_of_loss()

    def sample(self, chunk: Chunk, rng: Rng, scratch: BpeScratch) -> None:
        if sample_chunk(chunk, rng, scratch):
            warn_of_loss()

    def _add_wholes(self, tokens: Strings, ids: Int64s) -> None:
        """Note the tokens that `ignore_merges` must look up: the few that merging does not give."""
        chunk, real = Chunk(), np.flatnonzero(tokens.lengths)
        chunk.reserve(len(tokens.symbols))
        chunk.text[: len(tokens.symbols)], chunk.miss_count = tokens.symbols, len(real)
        starts = tokens.starts[real]
        chunk.miss_starts[: len(real)], chunk.miss_ends[: len(real)] = starts, starts + tokens.lengths[real]
        scratch = self.new_scratch(chunk.capacity)
        merge_misses(chunk, scratch)
        odd = np.zeros(len(ids), bool)
        odd[real] = (chunk.miss_counts[: len(real)] != 1) | (chunk.miss_ids[starts] != ids[real])
        exceptions = Strings(tokens.symbols[np.repeat(odd, tokens.lengths)], tokens.lengths[odd])
        self.cuts.wholes, self.cuts.has_wholes = Trie(exceptions, ids[odd]), bool(odd.any())


class SuperwordEncoder(Encoder):
    """Encodes in the two steps of superwords.py. The cache sees only words and the early merges."""

    def __init__(self, model: Bpe, tokens: Strings, late: int) -> None:
        self._early = BpeEncoder(model, tokens, model.merge_ids[:late], in_ascii=True)
        self._early.cuts.is_needed = True
        self.widths = self._early.widths
        self._merges = merge_tables(
            model.vocab, model.merge_ids[late:], np.zeros(model.id_count, np.int64), 0
        )
        self._junctions = late_junctions(model.merge_ids[late:])

    def new_scratch(self, capacity: int) -> tuple[BpeScratch, Phrases]:
        words, phrases = self._early.new_scratch(capacity), Phrases.empty(capacity + 1)
        phrases.merges, phrases.junctions, phrases.symbols = self._merges, self._junctions, words.symbols
        return words, phrases

    def miss_call(self, scratch: tuple[BpeScratch, Phrases]) -> Call:
        return merge_misses, scratch[0]

    def report_loss(self) -> None:
        warn_of_loss()

    def calls_around_cache(self, scratch: tuple[BpeScratch, Phrases]) -> tuple[list[Call], list[Call]]:
        return [(note_phrases, scratch[1]), *self._early.cuts.calls()], [(merge_phrases, scratch[1])]


def _edge_bytes(model: Bpe, tokens: Strings) -> tuple[Bytes, Bytes]:
    """The first and the last byte of each id's token."""
    edges, real = np.zeros((2, max(model.id_count, 1)), np.uint8), np.flatnonzero(tokens.lengths)
    ids, starts = np.fromiter(model.vocab.values(), np.int64)[real], tokens.starts[real]
    edges[:, ids] = tokens.symbols[starts], tokens.symbols[starts + tokens.lengths[real] - 1]
    return edges[0], edges[1]


def cuts_between_merges(model: Bpe, tokens: Strings, merge_ids: Int64s, in_ascii: bool) -> SafeCuts:
    """The cuts that no merge spans. `tokens` has the text of each token, in the vocabulary's order."""
    starts, widths = np.zeros((2, max(model.id_count, 1)), np.int64)
    ids = np.fromiter(model.vocab.values(), np.int64)
    starts[ids], widths[ids] = tokens.starts, tokens.lengths
    left, right, result = merge_ids[widths[merge_ids[:, 2]] > 0].T
    reaches = np.minimum(widths[left], widths[right])
    cuts = SafeCuts.at_junctions(tokens.symbols, starts[result] + widths[left], reaches, in_ascii)
    cuts.spares_words = True
    return cuts


def warn_of_loss(symbols: str = "bytes of the text") -> None:
    if not is_rehearsal():
        warnings.warn(f"some {symbols} have no token in this vocabulary, and were dropped", stacklevel=2)


def _token_bytes(spellings: list[str]) -> Strings:
    """The bytes of each token, which are none if it has a character outside the alphabet."""
    points, lengths = Strings.of_text(spellings)
    alphabet = Strings.of_text([ALPHABET]).symbols
    byte_of = np.full(alphabet.max() + 2, _NO_BYTE, np.int16)
    byte_of[alphabet] = np.arange(len(alphabet))
    values = byte_of.take(points, mode="clip")
    spelled = np.ones(len(lengths), bool)
    spelled[np.searchsorted(np.cumsum(lengths), np.flatnonzero(values == _NO_BYTE), side="right")] = False
    return Strings(values[np.repeat(spelled, lengths)].astype(np.uint8), lengths * spelled)


def merge_tables(vocab: dict[str, int], merge_ids: Int64s, widths: Int64s, dropout: float) -> Merges:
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
