"""Cutting long texts into rows of their own, so that threads share them and scratch memory stays small."""

import re
from collections.abc import Callable, Iterable
from itertools import islice, pairwise

import numpy as np
from tokenizers import AddedToken

from .kernel_structs import Int64s
from .text_batch import ADDRESS, LENGTH, UNIT, UTF8, TextBatch, measure

# Every named pattern, and BERT, ends a piece at these places, whatever stands further away.
_WORD_END = re.compile(r"(?<=\w)(?= )|(?<=[a-zぁ-ゖ一-龥])(?=[\n、。])")
_SEARCHED = 2048  # units after the place where a cut is wanted
_CONTEXT = 8  # characters on either side of it
_TRIES = 32

CutTest = Callable[[str, str], bool]


def cut_long_rows(batch: TextBatch, long_rows: Int64s, length: int, can_cut: CutTest) -> TextBatch:
    """A batch with those rows in parts of about `length` units."""
    edges = {row: _edges(batch, row, length, can_cut) for row in long_rows.tolist()}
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


def spares_tokens(tokens: Iterable[AddedToken], normalize: Callable[[str], str]) -> CutTest:
    """A test that no added token could reach across a cut, by its text or by its settings."""
    forms = [(token, form) for token in tokens for form in (token.content, normalize(token.content))]
    pairs = {pair for _, form in forms for pair in pairwise(form)}
    stripping_ends = {form[-1:] for token, form in forms if token.rstrip}
    watchful_starts = {form[:1] for token, form in forms if token.single_word}

    def test(before: str, after: str) -> bool:
        sides = [(before[-1], after[0]), (normalize(before)[-1:], normalize(after)[:1])]
        return not any(
            (left, right) in pairs or left in stripping_ends or right in watchful_starts
            for left, right in sides
        )

    return test


def _edges(batch: TextBatch, row: int, length: int, can_cut: CutTest) -> list[int]:
    total, edges = int(batch.table[row, LENGTH]), [0]
    for wanted in range(length, total - _SEARCHED, length):
        text = re.sub("[\ud800-\udfff]", "?", batch.read(row, wanted, wanted + _SEARCHED))
        for place in islice(_WORD_END.finditer(text, _CONTEXT, len(text) - _CONTEXT), _TRIES):
            at = place.start()
            if can_cut(text[at - _CONTEXT : at], text[at : at + _CONTEXT]):
                edges.append(wanted + (len(text[:at].encode()) if batch.table[row, UNIT] == UTF8 else at))
                break
    return [*edges, total]
