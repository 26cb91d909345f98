"""Collecting the chunks' ids, which finish in any order, into one array."""

from contextlib import suppress
from threading import Lock

import numpy as np
from numpy.typing import DTypeLike

from ..jit.structs import Int32s, Int64s
from ..text.chunk import Chunk
from .workspace import KEPT_IDS

_USUAL_RESERVE = 1 << 28  # Room for so many ids is reserved without a guess at the real number.
_BYTES_PER_ID = 2  # Few texts have fewer bytes than this for each id.


def flat_copy(chunk: Chunk) -> tuple[Int32s, Int64s]:
    """The ids of a chunk and the bounds of its rows, in arrays that outlive the chunk's next use."""
    offsets = chunk.row_ends[: chunk.row_count + 1].copy()
    return chunk.ids[: offsets.item(-1)].copy(), offsets


class FlatOutput:
    """A chunk is copied to its place as soon as all before it are in, so the ids never exist twice.

    A chunk that finishes early leaves its buffer here and takes a spare one. Copying it instead would
    touch fresh memory, which costs more than the copy.
    """

    def __init__(self, row_count: int, most_ids: int, spares: list[Int32s], dtype: DTypeLike) -> None:
        # Only the pages written take memory, but the system may refuse even the addresses.
        try:
            self._ids = np.empty(min(most_ids, max(_USUAL_RESERVE, most_ids // _BYTES_PER_ID)), dtype)
        except MemoryError:
            self._ids = np.empty(min(most_ids, _USUAL_RESERVE), dtype)
        self._beyond: list[tuple[int, Int32s]] = []  # These ids did not fit, and wait with their places.
        self._offsets = np.zeros(row_count + 1, np.int64)
        self._next_row = self._next_id = 0
        self._waiting: dict[int, tuple[Int32s, int, Int64s]] = {}
        self._spares = spares
        self._lock = Lock()

    def add(self, first_row: int, chunk: Chunk) -> None:
        own, ends, due = chunk.ids, chunk.row_ends[1 : chunk.row_count + 1], []
        count = chunk.row_ends.item(len(ends))
        if chunk.row_count == len(self._offsets) - 1:
            # Memory of the right size is often reused, where memory that is cut to size is always fresh.
            self._ids = np.empty(count, self._ids.dtype)
        with self._lock:
            if first_row != self._next_row:
                chunk.ids, ends = self._spare_like(own), ends.copy()
            self._waiting[first_row] = own, count, ends
            while self._next_row in self._waiting:
                buffer, count, ends = self._waiting.pop(self._next_row)
                due.append((buffer, count, ends, self._next_row + 1, self._next_id))
                self._next_row, self._next_id = self._next_row + len(ends), self._next_id + count
        for buffer, count, ends, row, start in due:
            np.add(ends, start, self._offsets[row : row + len(ends)])
            if start + count <= len(self._ids):
                # `copyto` releases the GIL.
                np.copyto(self._ids[start : start + count], buffer[:count], "unsafe")
            else:
                self._beyond.append((start, buffer[:count].copy()))
            if buffer is not own and len(buffer) <= KEPT_IDS:
                self._spares.append(buffer)

    def _spare_like(self, buffer: Int32s) -> Int32s:
        with suppress(IndexError):
            if len(spare := self._spares.pop()) >= len(buffer):
                return spare
        return np.empty_like(buffer)

    def finish(self) -> tuple[Int32s, Int64s]:
        self._ids.resize(self._next_id, refcheck=False)
        while self._beyond:
            start, ids = self._beyond.pop()
            self._ids[start : start + len(ids)] = ids
        return self._ids, self._offsets
