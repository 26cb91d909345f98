"""The rows of a call: windows of text set into the template and padded, as flat columns."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..folder.forks import lazy
from ..steps.templates import Slot, Template
from .encoded_texts import EncodedTexts
from .encodings import Encoding
from .truncation import Truncation, choose_windows

_NONE = -1


class Padding(NamedTuple):
    slot: Slot
    side: str
    length: int | None  # None: the longest row
    multiple: int | None

    def width(self, longest: int) -> int:
        length = longest if self.length is None else self.length
        return length + -length % (self.multiple or 1)


class Layout(NamedTuple):
    template: Template
    add_special_tokens: bool
    truncation: Truncation | None = None
    padding: Padding | None = None


class Rows:
    """Row r is `column[bounds[r]:bounds[r + 1]]` of any column. A column is computed when first read.

    A row is one run of tokens for each slot of the template, and one for padding. With the runs'
    lengths in a [rows, slots] table, a column is a `numpy.repeat`, without a loop over rows.
    """

    def __init__(self, texts: EncodedTexts, layout: Layout) -> None:
        template, add_special_tokens, truncation, padding = layout
        self._texts = texts
        self._template = template
        self.n_sequences = 1 + texts.inputs.is_pair
        slots = template.slots(texts.inputs.is_pair, add_special_tokens)
        special_count = len(slots) - self.n_sequences
        text_starts = texts.bounds[:-1].reshape(self.n_sequences, -1).T
        text_lengths = np.diff(texts.bounds).reshape(self.n_sequences, -1).T
        self.samples, starts, lengths = choose_windows(text_lengths, special_count, truncation)

        order = [slot.sequence for slot in slots if slot.sequence is not None]
        self._window_starts = (text_starts[self.samples] + starts)[:, order].ravel()
        self._window_lengths = lengths[:, order].ravel()

        unpadded = lengths.sum(axis=1) + special_count
        self.lengths = (
            np.maximum(unpadded, padding.width(int(unpadded.max(initial=0)))) if padding else unpadded
        )
        self.bounds = [0, *np.cumsum(self.lengths).tolist()]

        self._padding_column = 0 if padding and padding.side == "left" else len(slots)
        self._slots = list(slots)
        self._slots.insert(self._padding_column, padding.slot if padding else Slot())
        self._runs = np.ones((len(self.samples), len(self._slots)), np.int64)
        self._runs[:, self._padding_column] = self.lengths - unpadded
        for column, slot in enumerate(self._slots):
            if slot.sequence is not None:
                self._runs[:, column] = lengths[:, slot.sequence]

    @lazy
    def ids(self) -> np.ndarray:
        return self._filled(self._by_slot([slot.id for slot in self._slots]), self._texts.ids[self._sources])

    @lazy
    def type_ids(self) -> np.ndarray:
        return self._by_slot([slot.type_id for slot in self._slots])

    @lazy
    def attention_mask(self) -> np.ndarray:
        return self._by_slot([column != self._padding_column for column in range(len(self._slots))])

    @lazy
    def special_tokens_mask(self) -> np.ndarray:
        return self._by_slot([slot.sequence is None for slot in self._slots])

    @lazy
    def offsets(self) -> np.ndarray:
        spans = self._texts.spans[self._sources]
        if self._template.trim_offsets:
            spans = self._trimmed(spans)
        return self._filled(np.zeros((self.bounds[-1], 2), np.int64), spans)

    def as_lists(self, column: np.ndarray) -> list[list[Any]]:
        values = _column_list(column)
        return [values[start:end] for start, end in pairwise(self.bounds)]

    def as_matrix(self, column: np.ndarray) -> Any:
        """An array if the rows have one length. Otherwise lists, which transformers knows how to report."""
        if not self.bounds[-1] or self.lengths.min() != self.lengths.max():
            return self.as_lists(column)
        return column.reshape(len(self.lengths), -1, *column.shape[1:]).copy()

    def encoding(self, row: int) -> Encoding:
        part = slice(self.bounds[row], self.bounds[row + 1])
        ids = self.ids[part].tolist()
        return Encoding(
            ids=ids,
            tokens=list(map(self._texts.vocabulary.token_of, ids)),
            type_ids=self.type_ids[part].tolist(),
            attention_mask=self.attention_mask[part].tolist(),
            special_tokens_mask=self.special_tokens_mask[part].tolist(),
            offsets=_column_list(self.offsets[part]),
            word_ids=_with_none(self._word_ids[part]),
            sequence_ids=_with_none(self._sequence_ids[part]),
            n_sequences=self.n_sequences,
        )

    @lazy
    def _word_ids(self) -> np.ndarray:
        return self._filled(np.full(self.bounds[-1], _NONE), self._texts.words[self._sources])

    @lazy
    def _sequence_ids(self) -> np.ndarray:
        return self._by_slot([_NONE if slot.sequence is None else slot.sequence for slot in self._slots])

    @lazy
    def _sources(self) -> np.ndarray:
        """For each token of text in the rows, in order, its index among the tokens of the texts."""
        ends = np.cumsum(self._window_lengths)
        shifts = np.repeat(self._window_starts + self._window_lengths - ends, self._window_lengths)
        return shifts + np.arange(len(shifts))

    def _by_slot(self, values: Sequence[int]) -> np.ndarray:
        table = np.empty_like(self._runs)
        table[:] = values
        return table.ravel().repeat(self._runs.ravel())

    def _filled(self, column: np.ndarray, text_values: np.ndarray) -> np.ndarray:
        if len(text_values) == len(column):
            return text_values.astype(np.int64, copy=False)
        column[self.special_tokens_mask == 0] = text_values
        return column

    def _trimmed(self, spans: np.ndarray) -> np.ndarray:
        """The spans without the spaces that byte-level tokens carry, by the stock backend's rule."""
        starts, ends = spans.T
        leading, trailing = self._texts.edge_spaces()[self._sources].T
        if self._template.keep_prefix_space:
            opens_window = self._sources == np.repeat(self._window_starts, self._window_lengths)
            leading = np.where((opens_window | (starts == 0)) & (leading == 1), 0, leading)
        starts = np.minimum(starts + leading, ends)
        return np.column_stack(
            [starts, np.where(ends >= trailing, np.maximum(ends - trailing, starts), ends)]
        )


def _column_list(column: np.ndarray) -> list[Any]:
    return column.tolist() if column.ndim == 1 else list(zip(*column.T.tolist(), strict=True))


def _with_none(column: np.ndarray) -> list[int | None]:
    return [None if value == _NONE else value for value in column.tolist()]


def single_row(texts: list[list[int]], layout: Layout) -> dict[str, list[int]]:
    """The columns for the ids of one text or one pair, under the names that `Rows` gives them."""
    template, add_special_tokens, truncation, padding = layout
    slots = template.slots(len(texts) == 2, add_special_tokens)
    special_count = len(slots) - len(texts)
    if truncation and sum(map(len, texts)) + special_count > truncation.max_length:
        _, starts, lengths = choose_windows(np.array([[*map(len, texts)]]), special_count, truncation)
        windows = zip(texts, starts[0], lengths[0], strict=True)
        texts = [text[start : start + length] for text, start, length in windows]

    runs = [(slot, [slot.id] if slot.sequence is None else texts[slot.sequence], 1) for slot in slots]
    if padding:
        length = sum(map(len, texts)) + special_count
        filler = (padding.slot, [padding.slot.id] * (padding.width(length) - length), 0)
        runs.insert(0 if padding.side == "left" else len(runs), filler)

    ids, type_ids, attention_mask, special_tokens_mask = [], [], [], []
    for slot, run, is_attended in runs:
        ids += run
        type_ids += [slot.type_id] * len(run)
        attention_mask += [is_attended] * len(run)
        special_tokens_mask += [int(slot.sequence is None)] * len(run)
    return {
        "ids": ids,
        "type_ids": type_ids,
        "attention_mask": attention_mask,
        "special_tokens_mask": special_tokens_mask,
    }
