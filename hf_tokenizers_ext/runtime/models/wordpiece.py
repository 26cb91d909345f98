"""WordPiece: take the longest token that starts the word, then the longest that continues it, and so on.

With `un`, `##aff` and `##able`, "unaffable" is those three. A word that cannot be finished is unknown.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Self

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.structs import Bytes, Struct
from ..steps.step import Json
from ..steps.stock_library import stock_library
from ..text.chunk import Call, Chunk
from ..text.trie import NO_VALUE, Strings, Trie, longest_match
from ..text.utf8 import is_continuation
from .model import Encoder, Model, Spelling, StockModel, check_encodable, check_options, check_vocab

_OPTIONS = ("unk_token", "continuing_subword_prefix", "max_input_chars_per_word")


@dataclass(frozen=True, eq=False)
class WordPiece(Model):
    vocab: dict[str, int] = field(repr=False)
    unk_token: str = "[UNK]"
    continuing_subword_prefix: str = "##"
    max_input_chars_per_word: int = 100

    name = "WordPiece"

    def __post_init__(self) -> None:
        check_vocab(self.vocab)
        check_options(vars(self))
        prefix, longest = self.continuing_subword_prefix, self.max_input_chars_per_word
        if self.unk_token not in self.vocab:
            raise ValueError(f"the unknown token {self.unk_token!r} is not in the vocabulary")
        if not isinstance(prefix, str):
            raise ValueError(f"continuing_subword_prefix must be a string, not {prefix!r}")
        check_encodable([prefix])
        if not isinstance(longest, int) or not 0 <= longest < 1 << 63:
            raise ValueError(f"max_input_chars_per_word must be a number of characters, not {longest!r}")

    @classmethod
    def from_json(cls, table: Json, is_byte_level: bool) -> Self:
        return cls(table["vocab"], **{option: table[option] for option in _OPTIONS})

    def to_json(self, added: Mapping[str, int]) -> Json:
        return {option: getattr(self, option) for option in _OPTIONS} | {"vocab": self._vocab_for_json(added)}

    @property
    def unknown_id(self) -> int:
        return self.vocab[self.unk_token]

    def content_of(self, token: bytes) -> bytes:
        return token.removeprefix(self.continuing_subword_prefix.encode()) or token

    def stock_model(self, banned: frozenset[int]) -> StockModel:
        vocab, ids = self._without_gaps()
        table = stock_library().models.WordPiece(
            vocab,
            unk_token=self.unk_token,
            continuing_subword_prefix=self.continuing_subword_prefix,
            max_input_chars_per_word=self.max_input_chars_per_word,
        )
        return StockModel(table, ids)

    def encoder(self, spelling: Spelling, banned: frozenset[int]) -> "WordPieceEncoder":
        return WordPieceEncoder(self)


class _Words(Struct):
    openings: Trie
    continuations: Trie  # The tokens are stored without their prefix.
    unknown: int
    max_characters: int


class WordPieceEncoder(Encoder):
    def __init__(self, model: WordPiece) -> None:
        self.unknown_id = model.unknown_id

        prefix = model.continuing_subword_prefix.encode()
        tokens, ids = list(map(str.encode, model.vocab)), np.fromiter(model.vocab.values(), np.int64)
        continuing = np.array([token.startswith(prefix) for token in tokens])
        openings = Strings.of_bytes(tokens)
        continuations = Strings.of_bytes([token[len(prefix) :] for token in compress(tokens, continuing)])
        self._words = _Words(
            openings=Trie(openings, ids),
            continuations=Trie(continuations, ids[continuing]),
            unknown=self.unknown_id,
            max_characters=model.max_input_chars_per_word,
        )
        first, later = self.widths = np.zeros(model.id_count, np.int32), np.zeros(model.id_count, np.int32)
        first[ids], later[ids[continuing]] = openings.lengths, continuations.lengths

    def miss_call(self, scratch: None) -> Call:
        return _match_misses, self._words


@inlined
def _is_too_long(words: _Words, text: Bytes, start: int, end: int) -> bool:
    characters = 0
    for at in range(start, end if end - start > words.max_characters else start):
        characters += not is_continuation(text[at])
    return characters > words.max_characters


@kernel
def _match_misses(chunk: Chunk, words: _Words) -> None:
    text, ids = chunk.text, chunk.miss_ids
    for miss in range(chunk.miss_count):
        start, end = chunk.miss_starts[miss], chunk.miss_ends[miss]
        trie, at, count = words.openings, start, 0
        token = NO_VALUE if _is_too_long(words, text, start, end) else 0
        while at < end and token != NO_VALUE:
            token, at = longest_match(trie, text, at, end)
            ids[start + count] = token
            trie, count = words.continuations, count + 1
        if token == NO_VALUE:
            ids[start], count = words.unknown, 1
        chunk.miss_counts[miss] = count
