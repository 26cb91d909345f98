"""Cutting long texts into rows of their own, so that threads share them and scratch memory stays small."""

import re
from collections.abc import Callable
from itertools import pairwise, repeat
from math import ceil

import numpy as np

from ..text.batch import ADDRESS, LENGTH, RUNNING_SIZE, UNIT, UTF8, TextBatch, measure
from ..text.utf8 import LONGEST_CHARACTER
from .scheduling import SMALLEST_CHUNK, USUAL_CHUNK

SHARED_TEXT, LONG_TEXT = 2 * SMALLEST_CHUNK, 2 * USUAL_CHUNK
_PART_LENGTH = 64 << 10
# Python finds the cuts, before any other thread starts. A batch with work enough for them all gets few.
_AMPLE_BATCH, _LONGEST_PART = 16 * LONG_TEXT, 7 * LONG_TEXT // 8

# The steps are asked only about the places that these patterns find.
_WORD_END = re.compile(r"(?<=\w)(?= )|(?<=[a-zぁ-ゖ一-龥])(?=[\n、。])|(?<=[0-9])(?=,)")
_LINE_START = re.compile(r"\n(?=\w)")  # A split pattern that keeps phrases whole still splits here.
_LINE_END = re.compile(r"[.。」](?=\r?\n)")  # Even text without spaces has the ends of lines.
_NO_CHARACTER = re.compile("[\ud800-\udfff]")
_SEARCHED = 2048  # A cut is sought among so many units after the place where it is wanted.
CONTEXT = 16  # The steps see so many characters on either side of a place.
_TRIES = 32

CutTest = Callable[[str, str], bool]


def cut_long_rows(batch: TextBatch, can_cut: CutTest, threads: int = 1) -> TextBatch:
    """Cut the rows that are long, or more than a thread's share. A batch without any comes back as it is."""
    longest = min(LONG_TEXT, max(batch.size // threads, SHARED_TEXT))
    if batch.largest <= longest:
        return batch
    long_rows = np.flatnonzero(np.diff(batch.table[:, RUNNING_SIZE], prepend=0) > longest)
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
    cut.continues = np.ones(len(cut) + 1, np.uint8)
    cut.continues[first_parts] = False
    return cut


def safe_place(text: str, can_cut: CutTest, tries: int = _TRIES) -> int | None:
    """An early place at which to cut an excerpt, with `CONTEXT` characters on either side."""
    kinds = _WORD_END, _LINE_END, _LINE_START
    found = [kind.finditer(text, CONTEXT, len(text) - CONTEXT) for kind in kinds]
    # The kinds take turns, since a pipeline may refuse every place of one kind.
    for place in filter(None, map(next, found * min(tries, _TRIES), repeat(None))):
        at = place.end()
        before, after = text[at - CONTEXT : at], text[at : at + CONTEXT]
        if can_cut(_NO_CHARACTER.split(before)[-1], _NO_CHARACTER.split(after)[0]):
            return at
    return None


def _edges(batch: TextBatch, row: int, can_cut: CutTest) -> list[int]:
    total, edges = int(batch.table[row, LENGTH]), [0]
    most_bytes = min(int(batch.table[row, UNIT]) + 1, LONGEST_CHARACTER)
    longest = _LONGEST_PART // most_bytes if batch.size >= _AMPLE_BATCH else _PART_LENGTH
    part_length = ceil(total / ceil(total / longest))
    for wanted in range(part_length, total - _SEARCHED, part_length):
        text = batch.read(row, wanted, wanted + _SEARCHED)
        if at := safe_place(text, can_cut):
            is_utf8 = batch.table[row, UNIT] == UTF8
            edges.append(wanted + (len(text[:at].encode(errors="surrogateescape")) if is_utf8 else at))
    return [*edges, total]


def out_of_memory(error: MemoryError, size: int) -> MemoryError:
    """The error to raise when memory has run out on a chunk of this size."""
    if size <= LONG_TEXT:
        return error
    return MemoryError(
        f"a text has up to {size / 1e6:,.0f} MB with no place to cut it, and each byte of such a stretch "
        "reserves some 200 bytes of address space; raise the memory limit, or split the text"
    )
