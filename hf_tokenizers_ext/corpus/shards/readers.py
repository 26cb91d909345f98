"""Looking up rows of ids in the files of one shard, which must agree with the manifest."""

import numpy as np
import pyarrow.parquet as pq

from .folder import ShardFolder
from .manifest import Shard
from .writers import PARQUET_SCHEMA


class NpyShard:
    """Memory-mapped, so a row is a view."""

    def __init__(self, folder: ShardFolder, shard: Shard) -> None:
        self.ids, self._offsets = (
            np.asarray(np.load(f"{folder.path}/{file.name}", mmap_mode="r")) for file in shard.files
        )
        if (self.ids.shape, self._offsets.shape) != ((shard.counts.tokens,), (shard.counts.rows + 1,)):
            raise ValueError("the arrays are not as long as the manifest says")

    def row(self, number: int) -> np.ndarray:
        return self.ids[self._offsets[number] : self._offsets[number + 1]]


class ParquetShard:
    """A row costs the decoding of its row group. The latest group is kept, for reading in order.

    The file is not held open, because forked workers would share its position.
    """

    def __init__(self, folder: ShardFolder, shard: Shard) -> None:
        (file,) = shard.files
        self._path = f"{folder.path}/{file.name}"
        self._metadata = metadata = pq.read_metadata(self._path)
        if metadata.num_rows != shard.counts.rows or metadata.schema.to_arrow_schema() != PARQUET_SCHEMA:
            raise ValueError("the table is not the one that the manifest describes")
        sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        self._group_starts = np.cumsum([0, *sizes])
        self._latest = -1, None

    def row(self, number: int) -> np.ndarray:
        group, row = find_stretch(self._group_starts, number)
        held, rows = self._latest
        if rows is None or held != group:
            with pq.ParquetFile(self._path, metadata=self._metadata) as file:
                rows = file.read_row_group(group, use_threads=False).column(0)
            self._latest = group, rows
        ids = np.from_dlpack(rows[row].values).copy()  # A view would keep the whole group alive.
        ids.flags.writeable = False
        return ids


def find_stretch(starts: np.ndarray, position: int) -> tuple[int, int]:
    """Which of consecutive stretches holds a position, passing over empty ones, and where in it."""
    number = int(starts.searchsorted(position, side="right")) - 1
    return number, position - int(starts[number])


READERS = {"npy": NpyShard, "parquet": ParquetShard}
