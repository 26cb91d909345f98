"""Stand-ins for `tokenizers.Encoding`, through which a `BatchEncoding` answers `word_ids` and its kin."""

import operator
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from ..engine.codec import Codec
from ..jit.lazy_attributes import lazy
from .call_inputs import Inputs
from .call_options import CallOptions
from .encoded_texts import EncodedTexts, KnownIds
from .rows import Rows
from .shortening import shortened

SCANNED_TOKENS = 32  # A shorter row is searched sooner than it is indexed.


@dataclass(init=False)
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

    def __init__(self, rows: Rows, row: int) -> None:
        self._rows, self._row = rows, row

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __len__(self) -> int:
        return len(self.ids)

    def token_to_sequence(self, token_index: int) -> int | None:
        return self.sequence_ids[token_index] if token_index < len(self) else None

    def token_to_word(self, token_index: int) -> int | None:
        return self.word_ids[token_index] if token_index < len(self) else None

    def token_to_chars(self, token_index: int) -> tuple[int, int] | None:
        return None if self.token_to_sequence(token_index) is None else self.offsets[token_index]

    def word_to_tokens(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None:
        return self._tokens_by_word.get((operator.index(sequence_index), operator.index(word_index)))

    def word_to_chars(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None:
        tokens = self.word_to_tokens(word_index, sequence_index)
        return tokens and (self.offsets[tokens[0]][0], self.offsets[tokens[1] - 1][1])

    def char_to_token(self, char_pos: int, sequence_index: int = 0) -> int | None:
        char_pos, sequence_index = operator.index(char_pos), operator.index(sequence_index)
        is_short = len(offsets := self.offsets) <= SCANNED_TOKENS
        for index in range(len(offsets)) if is_short else self._tokens_near(char_pos, sequence_index):
            start, end = offsets[index]
            if start <= char_pos < end and self.sequence_ids[index] == sequence_index:
                return index
        return None

    def char_to_word(self, char_pos: int, sequence_index: int = 0) -> int | None:
        token = self.char_to_token(char_pos, sequence_index)
        return None if token is None else self.word_ids[token]

    def _tokens_near(self, char_pos: int, sequence: int) -> range:
        first, starts, ends = self._reaches.get(sequence, (0, [], []))
        return range(first + bisect_right(ends, char_pos), first + bisect_right(starts, char_pos))

    @lazy
    def _tokens_by_word(self) -> dict[tuple[int | None, int | None], tuple[int, int]]:
        keys = list(zip(self.sequence_ids, self.word_ids, strict=True))
        firsts = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))
        return {key: (firsts[key], stop) for stop, key in enumerate(keys, 1)}

    @lazy
    def _reaches(self) -> dict[int, tuple[int, list[int], list[int]]]:
        """For each text: its first token, the least start from each token on, and the greatest end up to it.

        The two lists are sorted, which the spans themselves need not be.
        """
        reaches, sequences = {}, self.sequence_ids
        for sequence in 0, 1:
            if count := sequences.count(sequence):
                first = sequences.index(sequence)
                starts, ends = zip(*self.offsets[first : first + count], strict=True)
                reaches[sequence] = first, [*accumulate(starts[::-1], min)][::-1], [*accumulate(ends, max)]
        return reaches


class _Field:
    """A field of `Encoding`. The first row to read it has it made for all the rows of the call."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, encoding: Encoding | None, owner: type) -> Any:
        if encoding is None:
            return self
        setattr(encoding, self._name, value := encoding._rows.kept_column(self._name)[encoding._row])
        return value


for _name in Encoding.__dataclass_fields__:
    setattr(Encoding, _name, _Field(_name))


@dataclass(eq=False, repr=False, slots=True)
class LazyEncodings(Sequence[Encoding]):
    """The encodings of a call. Nothing is aligned until one is read, so other calls do not pay for them.

    A pickle or a copy is a plain list, free of the tokenizer.
    """

    row_count: int
    codec: Codec
    inputs: Inputs
    options: CallOptions
    known: Rows | KnownIds  # The call may have made its rows, or the ids of each whole text.
    _made: list[Encoding] | None = None

    def __len__(self) -> int:
        return self.row_count

    def __getitem__(self, index: Any) -> Any:
        if self._made is None:
            codec, options, rows = self.codec, self.options, self.known
            if not isinstance(rows, Rows):
                plain = options.plain_ids(codec)
                inputs = shortened(codec, self.inputs, options, plain, keep_starts=True)
                rows = Rows(EncodedTexts(codec, inputs, plain, list, align=True, known=rows), options)
            self._made = [Encoding(rows, row) for row in range(self.row_count)]
        return self._made[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)
