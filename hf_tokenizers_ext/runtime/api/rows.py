"""The rows of a call: windows of text, set into the template and padded."""

from collections.abc import Callable, Sequence
from itertools import repeat
from operator import add
from typing import Any, NamedTuple

from ..steps.templates import Slot, Template
from .encoded_texts import EncodedTexts, tokens_of
from .tensors import Kind
from .truncation import Truncation, Window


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
    """A row is one run of tokens for each slot of the template, and one for padding.

    Each public method makes a new column: a list with the field of that name of every row's `Encoding`.
    """

    def __init__(self, texts: EncodedTexts, layout: Layout) -> None:
        self._texts, (self._template, add_special_tokens, truncation, padding) = texts, layout
        self._slots = self._template.slots(texts.inputs.is_pair, add_special_tokens)
        self.samples: Sequence[int] = range(texts.inputs.samples)
        self._windows: list[tuple[Window, ...]] | None = None  # by row, unless all show their whole texts
        special_count = len(self._slots) - 1 - texts.inputs.is_pair
        if truncation:
            self._truncate(truncation, truncation.room(special_count))
        self._ids = self._cut(texts.ids)
        self._sizes = [list(map(len, side)) for side in self._ids]
        self.lengths = [size + special_count for size in _totals(self._sizes)]
        self._padding = padding and padding.slot
        if padding:
            width = padding.width(max(self.lengths, default=0))
            self._missing = [width - length for length in self.lengths]
            self.lengths = list(map(max, self.lengths, repeat(width)))
            is_left = padding.side == "left"
            self._slots = (padding.slot, *self._slots) if is_left else (*self._slots, padding.slot)

    def ids(self, kind: Kind = list) -> list[Any]:
        return self._column(kind, lambda slot: slot.id, self._ids)

    def type_ids(self, kind: Kind = list) -> list[Any]:
        return self._column(kind, lambda slot: slot.type_id)

    def attention_mask(self, kind: Kind = list) -> list[Any]:
        return self._column(kind, lambda slot: int(slot is not self._padding))

    def special_tokens_mask(self, kind: Kind = list) -> list[Any]:
        return self._column(kind, lambda slot: int(slot.sequence is None))

    def offsets(self) -> list[Any]:
        trim, keep_prefix_space = self._template.trim_offsets, self._template.keep_prefix_space
        sides = self._cut(self._texts.spans(trim, keep_prefix_space))
        if trim and keep_prefix_space:
            self._reopen(sides)
        return self._column(list, lambda slot: (0, 0), sides)

    def word_ids(self) -> list[Any]:
        return self._column(list, lambda slot: None, self._cut(self._texts.words()))

    def sequence_ids(self) -> list[Any]:
        return self._column(list, lambda slot: slot.sequence)

    def tokens(self) -> list[Any]:
        return [tokens_of(self._texts.vocabulary, ids) for ids in self.ids()]

    def n_sequences(self) -> list[int]:
        return [len(self._ids)] * len(self.lengths)

    def _truncate(self, truncation: Truncation, room: int) -> None:
        sizes = self._cut(list(map(len, self._texts.ids)))
        if max(_totals(sizes), default=0) > room:
            samples = enumerate(zip(*sizes, strict=True))
            windows = [truncation.windows(lengths, room, sample) for sample, lengths in samples]
            self.samples = [sample for sample, rows in enumerate(windows) for _ in rows]
            self._windows = [row for rows in windows for row in rows]

    def _cut(self, texts: list[Any]) -> list[list[Any]]:
        """What each row shows of the first text, and in a second list what it shows of the second."""
        count = self._texts.inputs.samples
        sides = [texts[:count], texts[count:]] if len(texts) > count else [texts]
        if self._windows is None:
            return sides
        return [
            [side[sample][start:stop] for sample, (start, stop) in zip(self.samples, windows, strict=True)]
            for side, windows in zip(sides, zip(*self._windows, strict=True), strict=True)
        ]

    def _column(self, kind: Kind, value: Callable[[Slot], Any], sides: list[list[Any]] | None = None) -> Any:
        """Each run repeats the value of its slot, unless `sides` gives the texts a value for each token."""
        rows = [kind(()) for _ in self.lengths]
        for slot in self._slots:
            runs: Any
            if slot.sequence is None:
                unit = kind([value(slot)])
                runs = map(unit.__mul__, self._missing) if slot is self._padding else repeat(unit)
            elif sides is None:
                runs = map(kind([value(slot)]).__mul__, self._sizes[slot.sequence])
            else:
                runs = sides[slot.sequence]
            for row, run in zip(rows, runs):  # noqa: B905
                row += run
        return rows

    def _reopen(self, sides: list[list[Any]]) -> None:
        """The token that opens a window keeps its space, wherever in the text it stands."""
        openings = {}
        for side, windows in enumerate(sides):
            for row, (sample, spans) in enumerate(zip(self.samples, windows, strict=True)):
                if spans:
                    start = self._windows[row][side][0] if self._windows else 0
                    openings[side, row] = side * self._texts.inputs.samples + sample, start
        for (side, row), span in zip(openings, self._texts.opening_spans([*openings.values()]), strict=True):
            sides[side][row][0] = span


def _totals(sizes: list[list[int]]) -> list[int]:
    return sizes[0] if len(sizes) == 1 else list(map(add, *sizes))
