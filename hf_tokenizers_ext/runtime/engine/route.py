"""Taking a run of rows through all the stages without returning to Python.

Between two kernels a thread needs the GIL, and on many cores the threads would queue for it. A route lists a
plan's kernels by their addresses, so that one more kernel can call them in turn. A chunk then costs nothing
to start, and can be small enough to stay in the core's own cache from its text to its ids.
"""

from collections.abc import Sequence

import numpy as np

from ..jit.compiler import inlined, kernel, kernel_address
from ..jit.intrinsics import CALL, call_kernel
from ..jit.structs import Int64s, Struct
from ..text.batch import COLUMNS, RUNNING_SIZE, TextBatch
from ..text.chunk import MARGIN, Call, Chunk, Frame, lacking_capacity, lay_out_rows
from ..text.gathering import NO_ROW, gather_rows
from .cache import PreTokenCache, forget_misses

ROUTE_CHUNK = 32 << 10


class Route(Struct):
    calls: Int64s
    chunk: Chunk
    cache: PreTokenCache
    chunk_size: int

    def __init__(self, calls: Sequence[Call], chunk: Chunk, cache: PreTokenCache) -> None:
        table = np.zeros((len(calls), CALL), np.int64)
        for row, (entry_point, *tables) in zip(table, calls, strict=True):
            arguments = [chunk, *tables]
            words = [each._address if isinstance(each, Struct) else each for each in arguments]
            row[: 1 + len(words)] = kernel_address(entry_point, arguments), *words
        super().__init__(calls=table.ravel(), chunk=chunk, cache=cache, chunk_size=ROUTE_CHUNK)
        self._owner = calls  # The reference keeps the addresses valid.


@inlined
def _size_before(batch: TextBatch, row: int, extra: int) -> int:
    return batch.rows[(row - 1) * COLUMNS + RUNNING_SIZE] + extra * row if row else 0


@inlined
def _encode_chunk(route: Route, batch: TextBatch, first_row: int, stop_row: int, size: int) -> bool:
    """Take some rows as far as the ids of their pre-tokens. Tells whether the kernels could."""
    chunk = route.chunk
    chunk.text_end, chunk.miss_count, chunk.aligned = MARGIN, 0, False
    if lacking_capacity(chunk, size) or gather_rows(chunk, batch, first_row, stop_row) != NO_ROW:
        return False
    for at in range(0, len(route.calls), CALL):
        if call_kernel(route.calls, at):
            forget_misses(chunk, route.cache)
            return False
    return True


@kernel
def follow_route(route: Route, batch: TextBatch, frame: Frame, first_row: int, stop_row: int) -> int:
    """Encode rows up to the first chunk that needs Python, and return the row with which that chunk begins.

    The chunk's `ids`, `row_ends` and `row_count` are then those of all the rows that were done.
    """
    chunk, extra, row = route.chunk, len(frame.before) + len(frame.after) + 1, first_row
    count = chunk.row_ends[0] = 0
    while row < stop_row:
        start, stop = _size_before(batch, row, extra), row + 1
        while stop < stop_row and _size_before(batch, stop + 1, extra) - start <= route.chunk_size:
            stop += 1
        if not _encode_chunk(route, batch, row, stop, _size_before(batch, stop, extra) - start):
            break
        most = chunk.id_offsets[chunk.pre_token_count] + chunk.segment_count + extra * chunk.row_count
        if count + most > len(chunk.ids):
            break
        count, row = lay_out_rows(chunk, frame, row - first_row), stop
    chunk.row_count = row - first_row
    return row
