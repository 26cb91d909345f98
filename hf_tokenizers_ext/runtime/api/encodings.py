"""Stand-ins for `tokenizers.Encoding`, through which a `BatchEncoding` answers `word_ids` and its kin."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..folder.forks import lazy


@dataclass
class Encoding:
    """One row, with the fields and look-ups of `tokenizers.Encoding`. None means "not from the text"."""

    ids: list[int]
    tokens: list[str | None]
    type_ids: list[int]
    attention_mask: list[int]
    special_tokens_mask: list[int]
    offsets: list[tuple[int, int]]
    word_ids: list[int | None]
    sequence_ids: list[int | None]
    n_sequences: int

    def __len__(self) -> int:
        return len(self.ids)

    def token_to_sequence(self, token_index: int) -> int | None:
        return self.sequence_ids[token_index] if token_index < len(self) else None

    def token_to_word(self, token_index: int) -> int | None:
        return self.word_ids[token_index] if token_index < len(self) else None

    def token_to_chars(self, token_index: int) -> tuple[int, int] | None:
        return None if self.token_to_sequence(token_index) is None else self.offsets[token_index]

    def word_to_tokens(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None:
        return self._tokens_by_word.get((sequence_index, word_index))

    def word_to_chars(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None:
        tokens = self.word_to_tokens(word_index, sequence_index)
        return tokens and (self.offsets[tokens[0]][0], self.offsets[tokens[1] - 1][1])

    def char_to_token(self, char_pos: int, sequence_index: int = 0) -> int | None:
        return self._token_by_character[sequence_index].get(char_pos) if sequence_index in (0, 1) else None

    def char_to_word(self, char_pos: int, sequence_index: int = 0) -> int | None:
        token = self.char_to_token(char_pos, sequence_index)
        return None if token is None else self.word_ids[token]

    @lazy
    def _tokens_by_word(self) -> dict[tuple[int | None, int | None], tuple[int, int]]:
        keys = list(zip(self.sequence_ids, self.word_ids, strict=True))
        firsts = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))
        return {key: (firsts[key], stop) for stop, key in enumerate(keys, 1)}

    @lazy
    def _token_by_character(self) -> tuple[dict[int, int], ...]:
        tables: tuple[dict[int, int], ...] = ({}, {})
        for index in reversed(range(len(self))):  # so that the first token of a character stays
            if (sequence := self.sequence_ids[index]) is not None:
                tables[sequence].update(dict.fromkeys(range(*self.offsets[index]), index))
        return tables


class LazyEncodings(Sequence[Encoding]):
    """The encodings of a call. Nothing is aligned until one is read, so other calls do not pay for them.

    `rows_of(*arguments)` gives the rows. A pickle or a copy is a plain list, free of the tokenizer.
    """

    __slots__ = ("_arguments", "_count", "_made", "_rows", "_rows_of")

    def __init__(self, count: int, rows_of: Callable[..., Any], *arguments: Any) -> None:
        self._count = count
        self._rows_of = rows_of
        self._arguments = arguments
        self._rows: Any = None
        self._made: dict[int, Encoding] = {}

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        row = range(self._count)[index]
        if isinstance(row, range):
            return [self[each] for each in row]
        if row not in self._made:
            if self._rows is None:
                self._rows = self._rows_of(*self._arguments)
            self._made[row] = self._rows.encoding(row)
        return self._made[row]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)
