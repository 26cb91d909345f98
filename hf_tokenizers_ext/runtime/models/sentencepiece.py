"""Unigram and BPE by the rules of sentencepiece 0.2.3, where the stock backend has others.

Each model is the nearest stock model, and what that lacks. Only normal and user-defined pieces match text.

Unigram sums scores in 32 bits from the start of the text, so all that came before can decide a tie.
BPE first takes out the user-defined pieces. Of pairs whose pieces have one score, it merges the leftmost.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.structs import Int32s, Struct
from ..steps.safe_cuts import SafeCuts
from ..steps.step import Json
from ..text.chunk import Call, Chunk
from ..text.perfect_table import HALF_KEY_BITS, MISSING, PerfectTable, look_up
from ..text.trie import NO_VALUE, Strings, Trie, longest_match
from ..text.utf8 import read_character
from .bpe import read_merges
from .bpe_merging import Merges, Symbols, best_pair, join_at, plant_symbols
from .character_bpe import CharacterBpe, add_symbol, keep_tree
from .model import BYTE_TOKENS, Encoder, Model, Spelling
from .plamo_search import CHARACTERS, PIECE, SCORE, SHORTER
from .unigram import Unigram, UnigramEncoder, Viterbi, offer, segment_misses

_KINDS = ("BYTE", "CONTROL", "UNKNOWN", "UNUSED", "USER_DEFINED")
_LARGEST_TOTAL = 100_000.0  # When a total passes this size, sentencepiece counts from zero again.
_LARGEST_32_BIT_SCORE = 1e37  # Below this score, no total overflows 32 bits.


class _SentencePieceModel(Model):
    piece_kinds: Mapping[str, str]  # Only the pieces that are not normal are listed.

    has_stock_twin = False
    has_own_spaces = True

    def _check_kinds(self) -> None:
        if not all(kind in _KINDS for kind in self.piece_kinds.values()):
            raise ValueError(f"the kind of a piece must be one of {', '.join(_KINDS)}")
        if self.unknown_id is None:
            raise ValueError("a sentencepiece model needs an unknown piece")
        if self.byte_fallback and len(self.byte_rows) < len(BYTE_TOKENS):
            raise ValueError("a sentencepiece model with byte fallback needs a piece for every byte")

    def matches(self, piece: str) -> bool:
        """Whether text can give this piece."""
        return piece in self.vocab and self.piece_kinds.get(piece) in (None, "USER_DEFINED")

    def can_fold(self, spelling: Spelling) -> bool:
        return not spelling.is_byte_level and self.matches(spelling.space)

    def renamed(self, names: Mapping[str, str]) -> Self:
        kinds = {names.get(piece, piece): kind for piece, kind in self.piece_kinds.items()}
        return replace(super().renamed(names), piece_kinds=kinds)


@dataclass(frozen=True, eq=False)
class SentencePieceUnigram(_SentencePieceModel, Unigram):
    piece_kinds: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_kinds()
        if max(map(abs, self.scores)) > _LARGEST_32_BIT_SCORE:
            raise ValueError("the scores of a sentencepiece model must be within ±1e37")

    @classmethod
    def from_json(cls, table: Json, is_byte_level: bool) -> Self:
        pieces, scores = zip(*table["vocab"], strict=True)
        return cls(pieces, scores, table["unk_id"], table["byte_fallback"], piece_kinds=table["piece_kinds"])

    def own_entries(self) -> Json:
        return {"type": "SentencePieceUnigram", "piece_kinds": dict(self.piece_kinds)}

    def encoder(self, spelling: Spelling, banned: frozenset[int]) -> "_UnigramEncoder":
        return _UnigramEncoder(self, spelling)


class _UnigramEncoder(UnigramEncoder):
    has_words = False

    def __init__(self, model: SentencePieceUnigram, spelling: Spelling) -> None:
        scores = np.array(model.scores, np.float32)
        normal = scores[[piece not in model.piece_kinds for piece in model.pieces]]
        vocab = {piece: id_ for piece, id_ in model.vocab.items() if model.matches(piece)}
        self._build(model, spelling, vocab, scores, normal.min() if len(normal) else 0.0)

    def miss_call(self, scratch: Viterbi) -> Call:
        return _segment_in_32_bits, scratch


@inlined
def _rounded(total: float) -> Any:
    return np.float64(np.float32(total))


@inlined
def _find_ways_in_32_bits(search: Viterbi, first: int, last: int, count: int) -> bool:
    pieces, totals, reached = search.automaton.pieces, search.totals, first
    for at in range(first, last):
        if abs(totals[at]) > _LARGEST_TOTAL:
            offset = totals[at]
            for ahead in range(at, reached + 1):
                totals[ahead] = _rounded(totals[ahead] - offset)
        piece, length = search.lattice.longest[at], 0
        while piece != NO_VALUE:
            length = pieces[piece * PIECE + CHARACTERS]
            offer(search, at, at + length, _rounded(search.scores[piece * PIECE + SCORE] + totals[at]), piece)
            piece, reached = pieces[piece * PIECE + SHORTER], max(reached, at + length)
        if length != 1:
            offer(
                search, at, at + 1, _rounded(_rounded(search.unknown_score[0]) + totals[at]), search.unknown
            )
            reached = max(reached, at + 1)
    return True


@kernel
def _segment_in_32_bits(chunk: Chunk, search: Viterbi) -> bool:
    return segment_misses(chunk, search, _find_ways_in_32_bits)


@dataclass(frozen=True, eq=False)
class SentencePieceBpe(_SentencePieceModel, CharacterBpe):
    piece_kinds: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Neighbouring merges have one rank if their results have one number here.
    ties: Mapping[str, int] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_kinds()
        if not set(map(type, self.ties.values())) <= {int}:
            raise ValueError("the ties of a sentencepiece model must be numbered with integers")
        for option in "dropout", "ignore_merges", "continuing_subword_prefix", "end_of_word_suffix":
            if getattr(self, option):
                raise ValueError(f"{option} is not supported under sentencepiece's own rule for BPE")

    @classmethod
    def from_json(cls, table: Json, is_byte_level: bool) -> Self:
        options = {name: value for name, value in table.items() if name not in ("type", "merges")}
        options["dropout"] = table["dropout"] or 0.0
        return cls(merges=read_merges(table["merges"]), **options)

    def own_entries(self) -> Json:
        return {"type": "SentencePieceBPE", "piece_kinds": dict(self.piece_kinds), "ties": dict(self.ties)}

    @property
    def whole_pieces(self) -> list[str]:
        return [piece for piece in self.piece_kinds if len(piece) > 1 and self.matches(piece)]

    def ranks(self) -> list[int]:
        """The rank of each merge."""
        ranks: list[int] = []
        last = None
        for index, merge in enumerate(self.merges):
            tie = self.ties.get("".join(merge))
            ranks.append(ranks[-1] if tie is not None and tie == last else index)
            last = tie
        return ranks

    def encoder(self, spelling: Spelling, banned: frozenset[int]) -> Any:
        return _BpeEncoder(self, spelling)


class _BpeScratch(Struct):
    first_symbols: Trie  # The trie holds single characters and user-defined pieces.
    fallbacks: Int32s  # Each byte has its id here, if the model has byte fallback.
    unknown: int
    merges: Merges  # Only `merges.ranks` is filled in.
    results: PerfectTable  # One rank can have several results, so the key is a pair of ids.
    symbols: Symbols


class _BpeEncoder(Encoder):
    def __init__(self, model: SentencePieceBpe, spelling: Spelling) -> None:
        texts = {
            piece: data for piece in model.vocab if model.matches(piece) and (data := spelling.text_of(piece))
        }
        first = [piece for piece in texts if len(piece) == 1 or piece in model.piece_kinds]
        left, right, results = model.merge_ids.T
        pairs, merges = np.unique(left << HALF_KEY_BITS | right, return_index=True)
        self._tables = {
            "first_symbols": Trie(
                Strings.of_bytes([texts[piece] for piece in first]), [model.vocab[piece] for piece in first]
            ),
            "fallbacks": model.byte_rows,
            "unknown": model.unknown_id,
            "merges": Merges(ranks=PerfectTable(pairs, np.array(model.ranks(), np.int64)[merges])),
            "results": PerfectTable(pairs, results[merges]),
        }
        # Without byte fallback a cut could part two unknown characters, which are one token.
        if model.byte_fallback:
            self.cuts = SafeCuts.between(Strings.of_bytes(list(texts.values())))
            self.cuts.spares_words = True

    def new_scratch(self, capacity: int) -> _BpeScratch:
        return _BpeScratch(**self._tables, symbols=Symbols.for_capacity(capacity))

    def miss_call(self, scratch: _BpeScratch) -> Call:
        return _merge_leftmost, scratch


@inlined
def _spell_with_user_pieces(scratch: _BpeScratch, chunk: Chunk, start: int, end: int) -> int:
    """Write a pre-token's first symbols to `miss_ids`, and return their number."""
    at, count = start, 0
    while at < end:
        symbol, after = longest_match(scratch.first_symbols, chunk.text, at, end)
        if symbol == NO_VALUE and len(scratch.fallbacks):
            symbol, after = scratch.fallbacks[chunk.text[at]], at + 1
        elif symbol == NO_VALUE:
            symbol, after = scratch.unknown, read_character(chunk.text, at, end)[1]
        if count and symbol == scratch.unknown and chunk.miss_ids[start + count - 1] == symbol:
            chunk.token_ends[start + count - 1] = after
        else:
            count = add_symbol(chunk, start, count, symbol, after - at)
        at = after
    return count


@kernel
def _merge_leftmost(chunk: Chunk, scratch: _BpeScratch) -> None:
    merges, symbols = scratch.merges, scratch.symbols
    for miss in range(chunk.miss_count):
        start = chunk.miss_starts[miss]
        length = _spell_with_user_pieces(scratch, chunk, start, chunk.miss_ends[miss])
        plant_symbols(merges, symbols, chunk.miss_ids, start, length)
        rank, left = best_pair(symbols)
        while rank != MISSING:
            merged = look_up(scratch.results, symbols.ids[left], symbols.ids[symbols.following[left]])
            join_at(merges, symbols, length, left, merged)
            rank, left = best_pair(symbols)
        chunk.miss_counts[miss] = keep_tree(symbols, chunk, start, length)
