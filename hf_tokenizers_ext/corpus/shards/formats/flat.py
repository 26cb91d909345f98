"""Rows of ids as one flat array and their offsets: how batches arrive, and how most formats store them."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from ..manifest import Counts

# Rows are flat ids, and offsets that start at 0: row i is ids[offsets[i]:offsets[i + 1]].
# Any ids after the last offset begin a row that goes on in the next batch.
Rows = tuple[np.ndarray, np.ndarray]


def append(file: BinaryIO, values: np.ndarray, dtype: str) -> None:
    file.write(values.astype(little_endian(dtype), copy=False).data)


def append_ids(file: BinaryIO, batches: Iterable[Rows], dtype: str) -> Iterator[np.ndarray]:
    """Write the ids of each batch, and yield its offsets as counted from the start of the shard."""
    tokens = row_start = 0
    for ids, offsets in batches:
        append(file, ids, dtype)
        offsets = offsets + tokens
        offsets[0], tokens = row_start, tokens + len(ids)
        row_start = offsets[-1]
        yield offsets


def little_endian(dtype: str) -> np.dtype:
    return np.dtype(dtype).newbyteorder("<")


def mapped(path: str, dtype: str, offset: int = 0) -> np.ndarray:
    """The file from `offset` on, as a read-only array. Unlike numpy's maps, it keeps no file open."""
    with pa.memory_map(path) as file:
        array = np.frombuffer(file.read_buffer(), little_endian(dtype), offset=offset)
    array.flags.writeable = False
    return array


class FlatShard:
    """Memory-mapped ids and the end of each row among them, so that a row is a view."""

    def __init__(self, ids: np.ndarray, ends: np.ndarray, counts: Counts) -> None:
        if (ids.shape, ends.shape) != ((counts.tokens,), (counts.rows,)):
            raise ValueError("the arrays are not as long as the manifest says")
        self.ids, self.ends = ids, ends

    def row(self, number: int) -> np.ndarray:
        return self.ids[self.ends[number - 1] if number else 0 : self.ends[number]]


def find_stretch(starts: np.ndarray, position: int) -> tuple[int, int]:
    """Which of consecutive stretches holds a position, passing over empty ones, and where in it."""
    number = int(starts.searchsorted(position, side="right")) - 1
    return number, position - int(starts[number])
