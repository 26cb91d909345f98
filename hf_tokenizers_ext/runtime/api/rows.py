"""The rows of a call: windows of text, set into the template and padded."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from operator import add, iadd
from typing import Any

from ..steps.templates import Slot
from .call_options import CallOptions
from .encoded_texts import EncodedTexts
from .spans import Span
from .tensors import Kind
from .truncation import Truncation


class Rows:
    """A row is one run of tokens for each slot of the template, and one for padding.

    A method that is named after a field of `Encoding` makes a new column: a list of that field for every row.
    """

    lengths: list[int]
    _kept: dict[str, list[Any]]

    def __init__(self, texts: EncodedTexts, options: CallOptions) -> None:
        self._texts, self._template, self._kept = texts, texts.codec.template, {}
        truncation, padding = options.truncation, options.padding
        count, is_pair = texts.inputs.samples, texts.inputs.is_pair
        self._slots = self._template.slots(is_pair, options.add_special_tokens)
        special_count = len(self._slots) - 1 - is_pair
        whole = list(map(slice, texts.bounds, texts.bounds[1:]))
        self._show(range(count), [whole[:count], whole[count:]] if is_pair else [whole], special_count)
        if truncation:
            self._truncate(truncation, special_count)
        self._padding = padding and padding.slot
        if padding:
            width = padding.width(max(self.lengths, default=0))
            self._missing = [width - length for length in self.lengths]
            self.lengths = list(map(max, self.lengths, repeat(width)))
            is_left = padding.side == "left"
            self._slots = (padding.slot, *self._slots) if is_left else (*self._slots, padding.slot)

    def _truncate(self, truncation: Truncation, special_count: int) -> None:
        room = truncation.room(special_count)
        if max(self.lengths, default=0) > truncation.max_length:
            rows = [
                (sample, *windows)
                for sample, texts in enumerate(zip(*self._windows, strict=True))
                for windows in truncation.windows(texts, room, sample)
            ]
            samples, *windows = zip(*rows, strict=True)
            self._show(samples, windows, special_count)

    def _show(self, samples: Sequence[int], windows: Sequence[Sequence[slice]], special_count: int) -> None:
        """Row r shows the tokens `windows[s][r]`, of text s of the sample `samples[r]`."""
        self.samples, self._windows = samples, windows
        self._sizes, self.lengths = [], [special_count] * len(samples)
        for side in windows:
            self._sizes.append(sizes := [window.stop - window.start for window in side])
            self.lengths = list(map(add, self.lengths, sizes))

    def ids(self, kind: Kind = list) -> list[Any]:
        return self._column(kind, lambda slot: slot.id, self._texts.ids)

    def type_ids(self, kind: Kind = list) -> list[Any]:
        return self._column(kind, lambda slot: slot.type_id)

    def attention_mask(self, kind: Kind = list) -> list[Any]:
        return self._column(kind, lambda slot: int(slot is not self._padding))

    def special_tokens_mask(self, kind: Kind = list) -> list[Any]:
        return self._column(kind, lambda slot: int(slot.sequence is None))

    def offsets(self) -> list[Any]:
        rows = self._column(list, lambda slot: (0, 0), self._texts.spans())
        if self._template.trim_offsets and self._template.keep_prefix_space:
            self._restore_opening_spaces(rows)
        return rows

    def word_ids(self) -> list[Any]:
        return self._column(list, lambda slot: None, self._texts.words())

    def sequence_ids(self) -> list[Any]:
        return self._column(list, lambda slot: slot.sequence)

    def tokens(self) -> list[Any]:
        return list(map(self._texts.codec.tokens_of, self.ids()))

    def n_sequences(self) -> list[int]:
        return [len(self._windows)] * len(self.lengths)

    def kept_column(self, name: str) -> list[Any]:
        """The column of this name that all the `Encoding`s share. It is made only once."""
        return self._kept.get(name) or self._kept.setdefault(name, getattr(self, name)())

    def _column(self, kind: Kind, value: Callable[[Slot], Any], tokens: Any = None) -> list[Any]:
        """Each run repeats the value of its slot, unless `tokens` has a value for each token of the texts."""
        if len(self.lengths) == 1:
            return [self._only_row(kind, value, tokens)]
        rows = [kind(()) for _ in self.lengths]
        for slot in self._slots:
            runs: Iterable[Any]
            if slot.sequence is None:
                unit = kind([value(slot)])
                runs = map(unit.__mul__, self._missing) if slot is self._padding else repeat(unit)
            elif tokens is None:
                runs = map(kind([value(slot)]).__mul__, self._sizes[slot.sequence])
            else:
                runs = map(tokens.__getitem__, self._windows[slot.sequence])
            rows = list(map(iadd, rows, runs))
        return rows

    def _only_row(self, kind: Kind, value: Callable[[Slot], Any], tokens: Any) -> Any:
        """For one row, setting up the iterators of `_column` would take longer than this loop."""
        row = []
        for slot in self._slots:
            if (text := slot.sequence) is None:
                row += [value(slot)] * (self._missing[0] if slot is self._padding else 1)
            else:
                row += (
                    [value(slot)] * self._sizes[text][0] if tokens is None else tokens[self._windows[text][0]]
                )
        return row if kind is list else kind(row)

    def _restore_opening_spaces(self, rows: list[list[Span]]) -> None:
        """The token that opens a window keeps its space, wherever in the text it stands."""
        places, tokens = [], []
        for row, sequences in enumerate(self.sequence_ids()):
            for side, windows in enumerate(self._windows):
                if self._sizes[side][row]:
                    places.append((row, sequences.index(side)))
                    tokens.append(windows[row].start)
        for (row, place), span in zip(places, self._texts.opening_spans(tokens), strict=True):
            rows[row][place] = span
