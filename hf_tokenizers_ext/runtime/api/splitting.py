"""Cutting a text into parts that fit a budget of tokens.

The counts of short blocks tell roughly how far a part can reach. Each part is then counted by itself, and
shortened if it is over, so the budget holds whatever the tokenizer does at the edges of a text.
"""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from numbers import Integral

import numpy as np
import regex

from ..text.errors import BadInput
from .spans import Span

Count = Callable[..., np.ndarray]  # It takes a list of texts, and `add_special_tokens`.

_STOPS, _WIDE_STOPS, _CLOSERS = ".!?…؟।", "。！？．｡", r"\"'”’»)\]」』）"
_LAST_OF_SENTENCE = f"[{_STOPS}{_WIDE_STOPS}{_CLOSERS}]"
# These are the places to cut. A space goes with the word after it, as it does in most vocabularies.
_PARAGRAPH = r"\n[ \t\r\u3000]*+\n"
# A line end counts if it ends a sentence or comes before indented code. Wrapped prose has neither.
_FULL_LINE = rf"\n(?:(?=    |\t)|(?<={_LAST_OF_SENTENCE}\n)|(?<={_LAST_OF_SENTENCE}\r\n))"
_SENTENCE = (
    rf"[{_STOPS}{_WIDE_STOPS}](?:[{_CLOSERS}]{{0,3}}(?=\s)"
    rf"|(?<=[{_WIDE_STOPS}])[{_CLOSERS}]{{0,3}}(?![{_CLOSERS}{_WIDE_STOPS}]))"
)
_WORD = r"(?:\S(?=\s)|[、，])"
# Best first, each pattern finds the last place of its kind, and matches one character beyond it.
_ENDS = [re.compile(f"(?s).*{end}.") for end in (_PARAGRAPH, _FULL_LINE, _SENTENCE, "\n", _WORD)]
_FIRST_WORD_END = re.compile(rf"\n|{_WORD}|[{_WIDE_STOPS}]")
_GRAPHEME, _LONGEST_GRAPHEME = regex.compile(r"\X"), 32
_LONGEST_BLOCK, _LONGEST_WORD = 1024, 16


def split_spans(text: str, count: Count, max_tokens: int, overlap: int) -> list[Span]:
    """The start and end of each part of `split_text`."""
    if not isinstance(text, str):
        raise BadInput(f"split_text takes one str, not {type(text).__name__}")
    if not (isinstance(max_tokens, Integral) and isinstance(overlap, Integral)):
        raise BadInput(f"max_tokens={max_tokens!r} and overlap={overlap!r} must be integers")
    special_count = int(count([""], add_special_tokens=True)[0])
    budget = f"max_tokens={max_tokens}" + f", less {special_count} special tokens," * bool(special_count)
    if (room := int(max_tokens) - special_count) < 1:
        raise BadInput(f"{budget} leaves no room for text")
    if not 0 <= overlap < room:
        raise BadInput(f"overlap={overlap} must be from 0 to {room - 1}, since {budget} has to hold new text")
    return _Splitter(text, count, room, int(overlap), budget).spans() if text else []


class _Splitter:
    def __init__(self, text: str, count: Count, room: int, overlap: int, budget: str) -> None:
        self._text, self._count, self._room, self._overlap, self._budget = text, count, room, overlap, budget
        blocks = re.findall(rf"(?s).{{1,{min(room, _LONGEST_BLOCK)}}}\S{{0,{_LONGEST_WORD}}}", text)
        try:
            counts = count(blocks)
        except BadInput:
            count([text])  # This error names the position in the text, and not in a block.
            raise
        # Block i starts at the character `_edges[i]`, after about `_totals[i]` tokens.
        self._edges, self._totals = [0, *accumulate(map(len, blocks))], [0, *accumulate(counts.tolist())]
        self._densities: list[float] = (counts / np.diff(self._edges)).tolist()

    def spans(self) -> list[Span]:
        may_fit = self._totals[-1] <= self._room + 2 * len(self._edges)  # A block's edges can add tokens.
        if may_fit and self._count([self._text])[0] <= self._room:
            return [(0, len(self._text))]
        spans = self._disjoint_spans()
        return self._with_overlaps(spans) if self._overlap else spans

    def _disjoint_spans(self) -> list[Span]:
        """Plan many parts ahead, count them at once, and accept them up to the first that is too long."""
        spans: list[Span] = []
        ends, sizes = dict[int, int](), dict[int, int]()  # These are by start, and outlast a change of plan.
        done, total, ahead = 0, len(self._text), len(self._text)
        while done < total:
            start, planned = done, list[int]()
            while start < total and len(planned) < ahead:
                planned.append(start)
                start = ends.get(start) or ends.setdefault(start, self._end(start, self._reach(start)))
            new = [start for start in planned if start not in sizes]
            counts = self._count([self._text[start : ends[start]] for start in new]).tolist()
            for start, size in zip(new, counts, strict=True):
                if size <= self._room_at(start) or ends[start] == start + 1:
                    sizes[start] = size
                else:
                    ends[start] = self._earlier_end(start, ends[start], size)
            before = len(spans)
            while done in sizes:
                if sizes[done] > self._room:
                    raise BadInput(
                        f"{self._budget} cannot hold the character {self._text[done]!r} at position {done}, "
                        f"which takes {sizes[done]} tokens"
                    )
                spans.append((done, done := ends[done]))
            # Plans that fail early get shorter, which keeps the time linear.
            ahead = max(len(planned) // 2, 2 * (len(spans) - before), 1)
        return spans

    def _room_at(self, start: int) -> int:
        return self._room - self._overlap if start else self._room

    def _reach(self, start: int) -> int:
        """The position at which a part that begins at `start` is about full."""
        return max(self._moved(start, self._room_at(start)), start + 1)

    def _end(self, start: int, limit: int) -> int:
        """The best end for a part, which is `limit` at most."""
        text = self._text
        if limit >= len(text):
            return len(text)
        for pattern in _ENDS:
            if found := pattern.match(text, start, limit + 1):
                # A short part is worth while only if it lets the next one end as well.
                if (end := found.end() - 1) >= (start + limit) // 2:
                    return end
                if (further := self._reach(end)) == len(text) or pattern.match(text, limit, further + 1):
                    return end
        return self._grapheme_edge(start, limit, -1) or limit

    def _earlier_end(self, start: int, end: int, size: int) -> int:
        """A new end for a part that is too long. Each try goes back twice as far, so a part needs few."""
        excess = (end - start) * (size - self._room_at(start)) // size
        return self._end(start, max(end - max(excess, self._reach(start) - end, 1), (start + end) // 2))

    def _with_overlaps(self, spans: list[Span]) -> list[Span]:
        """Move each start back, and then forwards again until both the overlap and the part fit."""
        text, starts, wanted = self._text, [0] * len(spans), [self._overlap] * len(spans)
        too_long = set(range(1, len(spans)))
        while too_long:
            moved = []
            for part, (start, _) in enumerate(spans[1:], 1):
                if part in too_long or starts[part] <= starts[part - 1]:
                    lowest = max(self._moved(start, -wanted[part]), starts[part - 1] + 1)
                    starts[part] = self._start(lowest, start) if wanted[part] > 0 else start
                    moved += [part] * (starts[part] < start)
            shared = self._count([text[starts[part] : spans[part][0]] for part in moved])
            sizes = self._count([text[starts[part] : spans[part][1]] for part in moved])
            too_long.clear()
            excesses = np.maximum(shared - self._overlap, sizes - self._room).tolist()
            for part, excess in zip(moved, excesses, strict=True):
                if excess > 0:
                    too_long.add(part)
                    wanted[part] -= max(excess, self._overlap - wanted[part])
        return [(start, end) for start, (_, end) in zip(starts, spans, strict=True)]

    def _start(self, lowest: int, highest: int) -> int:
        """The first start of a word in a range, or else of a grapheme."""
        if found := _FIRST_WORD_END.search(self._text, lowest - 1, highest + 1):
            return min(found.end(), highest)
        return min(self._grapheme_edge(max(lowest - _LONGEST_GRAPHEME, 0), lowest, 1) or highest, highest)

    def _grapheme_edge(self, start: int, at: int, step: int) -> int | None:
        """The nearest edge of a grapheme from `at`, in the direction of `step`."""
        # `regex` looks back a long way, so it is shown only a part of the text.
        part = self._text[start : at + _LONGEST_GRAPHEME]
        for edge in range(at - start, max(at - start + step * _LONGEST_GRAPHEME, 0), step):
            if (found := _GRAPHEME.match(part, edge - 1, edge + 1)) and found.end() == edge:
                return start + edge
        return None

    def _moved(self, at: int, tokens: float) -> int:
        """The position so many tokens after `at`, if each block's tokens were spread evenly."""
        edges, totals = self._edges, self._totals
        block = bisect_right(edges, at) - 1
        tokens += totals[block] + (at - edges[block]) * self._densities[block]
        if not 0 <= tokens < totals[-1]:
            return 0 if tokens < 0 else edges[-1]
        block = bisect_right(totals, tokens) - 1
        return edges[block] + int((tokens - totals[block]) / self._densities[block] + 0.5)
