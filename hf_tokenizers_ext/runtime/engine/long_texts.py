"""Cutting long texts into rows of their own, so that threads share them and scratch memory stays small."""

import re
from collections.abc import Callable, Mapping
from itertools import chain, islice, pairwise

import numpy as np

from ..steps.added_tokens import Added
from ..steps.normalizers import Normalizer
from ..steps.step import Cut
from ..text.batch import ADDRESS, LENGTH, RUNNING_SIZE, UNIT, UTF8, TextBatch, measure
from ..text.gathering import rewritten
from .scheduling import USUAL_CHUNK

LONG_TEXT = 2 * USUAL_CHUNK
_PART_LENGTH = 64 << 10

# The places that the steps are asked about.
_WORD_END = re.compile(r"(?<=\w)(?= )|(?<=[a-zぁ-ゖ一-龥])(?=[\n、。])")
_LINE_START = re.compile(r"(?<=\n)(?=\w)")  # for a pattern that keeps phrases whole
_NO_CHARACTER = re.compile("[\ud800-\udfff]")
_SEARCHED = 2048  # units after the place where a cut is wanted
_CONTEXT = 16  # characters on either side of it
_TRIES = 32

CutTest = Callable[[str, str], bool]


def cut_long_rows(batch: TextBatch, can_cut: CutTest) -> TextBatch:
    """The batch itself, or one that has its long rows in parts."""
    if batch.largest <= LONG_TEXT:
        return batch
    long_rows = np.flatnonzero(np.diff(batch.table[:, RUNNING_SIZE], prepend=0) > LONG_TEXT)
    edges = {row: _edges(batch, row, can_cut) for row in long_rows.tolist()}
    parts = np.ones(len(batch), np.int64)
    parts[long_rows] = [len(row_edges) - 1 for row_edges in edges.values()]
    rows, first_parts = np.repeat(batch.table, parts, axis=0), np.append(0, np.cumsum(parts))
    for row, row_edges in edges.items():
        for part, (start, stop) in enumerate(pairwise(row_edges), first_parts[row]):
            rows[part, ADDRESS] += start * max(rows[part, UNIT], 1)
            rows[part, LENGTH] = stop - start
    measure(cut := TextBatch(rows, batch.owner))
    cut.whole, cut.first_parts = batch, first_parts
    return cut


class TokenEdges:
    """Tells where added tokens might be, by the first two and the last two characters of each."""

    def __init__(self, sought: Mapping[str, Added]) -> None:
        """`sought` gives the token for the text to look for."""
        self._pairs = {pair for text in sought for pair in pairwise(text)}
        self._heads, self._tails = {text[:2] for text in sought}, {text[-2:] for text in sought}
        self._firsts, self._lasts = {text[0] for text in sought}, {text[-1] for text in sought}
        self._strips_left = any(token.lstrip for token in sought.values())
        self._strips_right = any(token.rstrip for token in sought.values())

    def free_text(self, before: str, after: str) -> tuple[str, str]:
        """The text on each side of a cut, as far as it surely belongs to no token. It may be empty."""
        if not (before and after) or (before[-1], after[0]) in self._pairs:
            return "", ""
        start = 0 if self._lasts.isdisjoint(before) else len(before)
        stop = len(after) if self._firsts.isdisjoint(after) else 0
        while start > 1 and self._tails.isdisjoint((before[start - 1], before[start - 2 : start])):
            start -= 1
        while stop < len(after) - 1 and self._heads.isdisjoint((after[stop], after[stop : stop + 2])):
            stop += 1
        before, after = before[start:], after[:stop]
        return (
            before.lstrip() if self._strips_right else before,
            after.rstrip() if self._strips_left else after,
        )


def normalized_around(step: Normalizer, before: str, after: str) -> tuple[str, str]:
    """The text on each side of a cut after one normalizer, or nothing if the cut would change it.

    The far ends are first moved to places where the step allows a cut too. It would otherwise take them for
    the ends of the text, as `Strip` and `$` do, and the steps after it would judge a text that never occurs.
    """
    if not (before and after) or step.cut(before, after) is Cut.UNSAFE:
        return "", ""
    text, middle = before + after, len(before)
    start, stop = (
        next((at for at in places if step.cut(text[:at], text[at:]) is not Cut.UNSAFE), middle)
        for places in (range(1, middle), range(len(text) - 1, middle, -1))
    )
    stage = step.rewriter()
    left, right = rewritten([stage] if stage else [], [text[start:middle], text[middle:stop]])
    return left.decode(), right.decode()


def _edges(batch: TextBatch, row: int, can_cut: CutTest) -> list[int]:
    total, edges = int(batch.table[row, LENGTH]), [0]
    for wanted in range(_PART_LENGTH, total - _SEARCHED, _PART_LENGTH):
        text = batch.read(row, wanted, wanted + _SEARCHED)
        found = (kind.finditer(text, _CONTEXT, len(text) - _CONTEXT) for kind in (_WORD_END, _LINE_START))
        for place in chain.from_iterable(islice(places, _TRIES) for places in found):
            at = place.start()
            before, after = text[at - _CONTEXT : at], text[at : at + _CONTEXT]
            if can_cut(_NO_CHARACTER.split(before)[-1], _NO_CHARACTER.split(after)[0]):
                is_utf8 = batch.table[row, UNIT] == UTF8
                edges.append(wanted + (len(text[:at].encode(errors="surrogateescape")) if is_utf8 else at))
                break
    return [*edges, total]


def out_of_memory(error: MemoryError, size: int) -> MemoryError:
    if size <= LONG_TEXT:
        return error
    return MemoryError(
        f"a text has up to {size / 1e6:,.0f} MB with no place to cut it, and each byte of such a stretch "
        "reserves some 200 bytes of address space; raise the memory limit, or split the text"
    )
