"""Cutting long texts into rows of their own, so that threads share them and scratch memory stays small."""

import re
from collections.abc import Callable, Sequence
from itertools import chain, islice, pairwise

import numpy as np

from ..steps.added_tokens import Added
from ..text.batch import ADDRESS, LENGTH, RUNNING_SIZE, UNIT, UTF8, TextBatch, measure
from .scheduling import USUAL_CHUNK

LONG_TEXT = 2 * USUAL_CHUNK
_PART_LENGTH = 64 << 10

# The places that the steps are asked about.
_WORD_END = re.compile(r"(?<=\w)(?= )|(?<=[a-zぁ-ゖ一-龥])(?=[\n、。])")
_LINE_START = re.compile(r"(?<=\n)(?=\w)")  # for a pattern that keeps phrases whole
_SEARCHED = 2048  # units after the place where a cut is wanted
_CONTEXT = 8  # characters on either side of it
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


def spares_tokens(tokens: Sequence[Added], normalized: Sequence[bytes]) -> CutTest:
    """A test that no added token could reach across a cut, by either of its forms or by its settings."""
    forms = [
        (token, form)
        for token, other in zip(tokens, normalized, strict=True)
        for form in (token.content, other.decode())
    ]
    pairs = {pair for _, form in forms for pair in pairwise(form)}
    stripping_ends = {form[-1:] for token, form in forms if token.rstrip}
    watchful_starts = {form[:1] for token, form in forms if token.single_word}
    return lambda before, after: (
        not ((before[-1], after[0]) in pairs or before[-1] in stripping_ends or after[0] in watchful_starts)
    )


def _edges(batch: TextBatch, row: int, can_cut: CutTest) -> list[int]:
    total, edges = int(batch.table[row, LENGTH]), [0]
    for wanted in range(_PART_LENGTH, total - _SEARCHED, _PART_LENGTH):
        text = re.sub("[\ud800-\udfff]", "?", batch.read(row, wanted, wanted + _SEARCHED))
        found = (kind.finditer(text, _CONTEXT, len(text) - _CONTEXT) for kind in (_WORD_END, _LINE_START))
        for place in chain.from_iterable(islice(places, _TRIES) for places in found):
            at = place.start()
            if can_cut(text[at - _CONTEXT : at], text[at : at + _CONTEXT]):
                edges.append(wanted + (len(text[:at].encode()) if batch.table[row, UNIT] == UTF8 else at))
                break
    return [*edges, total]


def out_of_memory(error: MemoryError, size: int) -> MemoryError:
    if size <= LONG_TEXT:
        return error
    return MemoryError(
        f"a text has up to {size / 1e6:,.0f} MB with no place to cut it, and each byte of such a stretch "
        "reserves some 200 bytes of address space; raise the memory limit, or split the text"
    )
