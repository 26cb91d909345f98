"""Collecting the chunks' ids, which finish in any order, into one array."""

from threading import Lock

import numpy as np

from .kernel_structs import Int32s, Int64s
from .text_chunk import Chunk

_MAX_RESERVED = 1 << 28


class FlatOutput:
    """Each chunk is copied to its place as soon as all before it are in, so the ids never exist twice."""

    def __init__(self, row_count: int, most_ids: int) -> None:
        self._ids = np.empty(min(most_ids, _MAX_RESERVED), np.int32)  # only the pages written take memory
        self._offsets = np.zeros(row_count + 1, np.int64)
        self._next_row = 0
        self._early: dict[int, tuple[Int32s, Int64s]] = {}
        self._lock = Lock()

    def add(self, first_row: int, chunk: Chunk, count: int) -> None:
        ids, ends = chunk.ids[:count], chunk.row_ends[1 : chunk.row_count + 1]
        with self._lock:
            if first_row != self._next_row:
                self._early[first_row] = ids.copy(), ends.copy()
                return
            self._append(ids, ends)
            while self._next_row in self._early:
                self._append(*self._early.pop(self._next_row))

    def finish(self) -> tuple[Int32s, Int64s]:
        self._ids.resize(self._offsets[-1], refcheck=False)
        return self._ids, self._offsets

    def _append(self, ids: Int32s, ends: Int64s) -> None:
        row, start = self._next_row, int(self._offsets[self._next_row])
        stop = start + len(ids)
        if stop > len(self._ids):
            self._ids.resize(stop + stop // 4, refcheck=False)
        self._ids[start:stop] = ids
        self._offsets[row + 1 : row + 1 + len(ends)] = ends + start
        self._next_row += len(ends)
