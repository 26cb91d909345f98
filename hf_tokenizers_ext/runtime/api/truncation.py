"""Truncation and overflow, worked out on lengths alone."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from ..text.errors import BadInput


class Truncation(NamedTuple):
    strategy: str  # It is "longest_first", "only_first" or "only_second".
    max_length: int
    side: str
    stride: int
    overflow: bool

    def room(self, special_count: int) -> int:
        """How many tokens of text fit in a row beside those of the template."""
        if self.max_length < special_count:
            raise BadInput(f"max_length={self.max_length} leaves no room for {special_count} special tokens")
        return self.max_length - special_count

    def shown(self, length: int, special_count: int) -> slice:
        """The tokens that a row keeps of a single text of this length."""
        whole, room = slice(0, length), self.room(special_count)
        return whole if length <= room else self._window(whole, self._kept([length], room, 0)[0])

    def cut(self, row: list[int], before: int, after: int) -> list[int]:
        """Truncate a single text's row, which has `before` and `after` special tokens at its two ends."""
        if len(row) <= self.max_length:
            return row
        stop = len(row) - after
        return row[:before] + row[before:stop][self.shown(stop - before, before + after)] + row[stop:]

    def windows(self, texts: Sequence[slice], room: int, sample: int) -> list[tuple[slice, ...]]:
        """The rows for one text or a pair, each with a window on either text. All are slices of the ids."""
        lengths = [text.stop - text.start for text in texts]
        if sum(lengths) <= room:
            return [tuple(texts)]
        kept = self._kept(lengths, room, sample)
        if not self.overflow:
            return [tuple(map(self._window, texts, kept))]
        first, *second = map(self._slide, texts, kept)
        # Every window of one text meets every window of the other, in the stock backend's order.
        head, *rest = product(first[:1], *second)
        return [head, *product(first[1:], *second), *rest]

    def _kept(self, lengths: Sequence[int], room: int, sample: int) -> Sequence[int]:
        """How many tokens each text keeps. `sample` is the number of the row, for an error message."""
        if room == 0:
            return [0] * len(lengths)
        if len(lengths) == 1:
            if self.strategy == "only_second":
                raise BadInput("truncation='only_second' needs a second text")
            return [room]
        first, second = lengths
        if self.strategy == "longest_first":
            # Each text may take half of the room, or all that the other leaves. The odd token goes to the
            # longer text, and to the second of two equals.
            first = min(first, max((room + (first > second)) // 2, room - second))
            return first, room - first
        cuts_first = self.strategy == "only_first"
        if (second if cuts_first else first) >= room:
            raise BadInput(
                f"truncation={self.strategy!r} cannot fit row {sample}: the other text alone fills max_length"
            )
        return (room - second, second) if cuts_first else (first, room - first)

    def _window(self, text: slice, width: int, skipped: int = 0) -> slice:
        if self.side == "left":
            return slice(max(text.stop - skipped - width, text.start), text.stop - skipped)
        return slice(text.start + skipped, min(text.start + skipped + width, text.stop))

    def _slide(self, text: slice, width: int) -> list[slice]:
        """The windows that cover a text, each sharing `stride` tokens with the last."""
        if width == (length := text.stop - text.start):
            return [text]
        if width == 0:
            return [slice(0, 0), text]
        if not 0 <= self.stride < width:
            raise BadInput(f"stride={self.stride} must be between 0 and {width - 1}, below a row's text")
        return [self._window(text, width, at) for at in range(0, length - self.stride, width - self.stride)]
