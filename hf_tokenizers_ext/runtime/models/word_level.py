"""WordLevel: a pre-token is one token, or else the unknown one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import shift_right, wrapping_multiply
from ..jit.structs import Bytes, Int32s, Int64s, Struct
from ..steps.step import Json
from ..steps.stock_library import stock_library
from ..text.chunk import MAX_CAPACITY, Call, Chunk
from ..text.perfect_table import SPREAD
from ..text.trie import NO_VALUE, Strings
from .model import Encoder, Model, Spelling, StockModel, check_vocab


@dataclass(frozen=True, eq=False)
class WordLevel(Model):
    vocab: dict[str, int] = field(repr=False)
    unk_token: str

    name = "WordLevel"

    def __post_init__(self) -> None:
        check_vocab(self.vocab)
        if not isinstance(self.unk_token, str):
            raise ValueError(f"unk_token must be a string, not {self.unk_token!r}")

    @classmethod
    def from_json(cls, table: Json, is_byte_level: bool) -> Self:
        return cls(table["vocab"], table["unk_token"])

    def to_json(self, added: Mapping[str, int]) -> Json:
        return {"vocab": self._vocab_for_json(added), "unk_token": self.unk_token}

    def stock_model(self, banned: frozenset[int]) -> StockModel:
        vocab, ids = self._without_gaps()
        return StockModel(stock_library().models.WordLevel(vocab, self.unk_token), ids)

    def encoder(self, spelling: Spelling, banned: frozenset[int]) -> "WordLevelEncoder":
        return WordLevelEncoder(self)

    @property
    def unknown_id(self) -> int | None:
        return self.vocab.get(self.unk_token)


class _WordTable(Struct):
    """The words, sorted by hash. A trie of a million words would have too many states."""

    hashes: Int64s
    ids: Int32s
    starts: Int64s
    lengths: Int64s
    data: Bytes
    unknown: int  # The id is NO_VALUE in a model without an unknown token.


class WordLevelEncoder(Encoder):
    def __init__(self, model: WordLevel) -> None:
        words, self._unk_token = Strings.of_bytes(list(map(str.encode, model.vocab))), model.unk_token
        table = self._table = _WordTable(
            hashes=np.zeros_like(words.lengths),
            starts=words.starts,
            lengths=words.lengths,
            data=words.symbols,
            unknown=NO_VALUE if model.unknown_id is None else model.unknown_id,
        )
        _hash_words(table)
        order = np.argsort(table.hashes)
        table.hashes, table.starts, table.lengths = (
            table.hashes[order],
            table.starts[order],
            table.lengths[order],
        )
        table.ids = np.fromiter(model.vocab.values(), np.int32)[order]
        self.widths = (np.full(model.id_count, MAX_CAPACITY, np.int32),) * 2

    def miss_call(self, scratch: None) -> Call:
        return _find_words, self._table

    def report_loss(self) -> None:
        raise ValueError(f"the text needs the unknown token {self._unk_token!r}, which has no id")


@inlined
def _word_hash(text: Bytes, start: int, end: int) -> int:
    digest = 0
    for at in range(start, end):
        digest = wrapping_multiply(digest ^ text[at], SPREAD) ^ shift_right(digest, 29)
    return digest


@kernel
def _hash_words(table: _WordTable) -> None:
    for row in range(len(table.hashes)):
        table.hashes[row] = _word_hash(table.data, table.starts[row], table.starts[row] + table.lengths[row])


@kernel
def _find_words(chunk: Chunk, table: _WordTable) -> bool:
    """Encode the chunk's misses, and return whether some word has no token."""
    for miss in range(chunk.miss_count):
        start, end = chunk.miss_starts[miss], chunk.miss_ends[miss]
        digest, row, stop, token = _word_hash(chunk.text, start, end), 0, len(table.hashes), table.unknown
        while row < stop:
            middle = (row + stop) >> 1
            row, stop = (middle + 1, stop) if table.hashes[middle] < digest else (row, middle)
        while row < len(table.hashes) and table.hashes[row] == digest:
            same = table.lengths[row] == end - start
            for at in range(end - start if same else 0):
                same &= table.data[table.starts[row] + at] == chunk.text[start + at]
            token, row = table.ids[row] if same else token, row + 1
        if token == NO_VALUE:
            return True
        chunk.miss_ids[start], chunk.miss_counts[miss] = token, 1
    return False
