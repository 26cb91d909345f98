"""Building the lists that a call returns. They share their ints, where `tolist` would make one for each id.

The rows are hidden from the cycle collector, which would otherwise visit every id and take longer than the
encoding. They are ordinary lists, freed when their last reference goes; only a row that a caller makes part
of a reference cycle would stay in memory.
"""

from threading import get_ident

import numpy as np

from ..jit.compiler import kernel_with_gil
from ..jit.intrinsics import prefetch, prefetch_address
from ..jit.python_objects import (
    fill_new_list,
    give_to_list,
    hide_from_collector,
    length_of,
    list_item,
    new_list,
    new_reference,
    repeated_list,
)
from ..jit.structs import Int64s, Struct
from ..text.chunk import Chunk
from .flat_output import flat_copy

_ONE = [1]
_IDS_AHEAD = 16


class IntPool(Struct):
    addresses: Int64s

    def __init__(self, count: int) -> None:
        self._ints = list(range(count))
        super().__init__(addresses=np.fromiter(map(id, self._ints), np.int64, count))


class ListOutput:
    """Collects chunks as rows of ints, all built by the thread that asked for them.

    Building needs the GIL anyway, and the ints' reference counts then stay in one core's cache. Other
    threads leave a copy of their ids and go on encoding.
    """

    def __init__(self, row_count: int, ints: IntPool) -> None:
        self._rows: list[list[int]] = [[]] * row_count
        self._ints, self._builder = ints, get_ident()
        self._waiting: list[tuple[int, Chunk]] = []

    def add(self, first_row: int, chunk: Chunk) -> None:
        if get_ident() == self._builder:
            fill_rows(self._ints, id(self._rows), first_row, chunk)
            self.finish()
        else:
            ids, ends = flat_copy(chunk)
            self._waiting.append((first_row, Chunk(ids=ids, row_ends=ends, row_count=chunk.row_count)))

    def finish(self) -> list[list[int]]:
        while self._waiting:
            fill_rows(self._ints, id(self._rows), *self._waiting.pop())
        return self._rows


def ones_like_lists(rows: list[list[int]]) -> list[list[int]]:
    """`[[1] * len(row) for row in rows]`."""
    masks = rows.copy()
    _replace_by_ones(id(masks), len(masks), id(_ONE))
    return masks


@kernel_with_gil
def fill_rows(pool: IntPool, rows: int, first_row: int, chunk: Chunk) -> None:
    """Replace the items of the list `rows`, from `first_row` on, by the chunk's rows of ids."""
    ints, ids, last = pool.addresses, chunk.ids, chunk.row_ends[chunk.row_count] - 1
    for row in range(chunk.row_count):
        start, end = chunk.row_ends[row], chunk.row_ends[row + 1]
        items = new_list(end - start)
        if not items:
            raise MemoryError
        for at in range(start, end):
            # Encoding has pushed both the address of an int and the int itself out of the CPU's cache.
            prefetch(ints, ids[min(at + 2 * _IDS_AHEAD, last)])
            prefetch_address(ints[ids[min(at + _IDS_AHEAD, last)]])
            fill_new_list(items, at - start, new_reference(ints[ids[at]]))
        hide_from_collector(items)
        give_to_list(rows, first_row + row, items)


@kernel_with_gil
def _replace_by_ones(rows: int, count: int, one: int) -> None:
    for row in range(count):
        ones = repeated_list(one, length_of(list_item(rows, row)))
        if not ones:
            raise MemoryError
        hide_from_collector(ones)
        give_to_list(rows, row, ones)
