"""Megatron's indexed data set: bare ids in `.bin`, and where each document lies in `.idx`.

Each document is one of Megatron's sequences. After its header, the index has the length of each sequence
(int32), the byte at which each starts (int64), and the sequence at which each document starts (int64).
"""

import shutil
import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ...reading.rows import BATCH_ROWS
from ..manifest import Counts, Options
from .flat import Rows, append, append_ids, mapped

TYPE_CODES = {"uint16": 8, "int32": 4}
ID_TYPES = tuple(TYPE_CODES)
HEADER = struct.Struct("<9sQBQQ")
MAX_ROW_TOKENS = 2**31 - 1


def _header(rows: int, dtype: str) -> bytes:
    return HEADER.pack(b"MMIDIDX", 1, TYPE_CODES[dtype], rows, rows + 1)


def write(batches: Iterable[Rows], stem: Path, options: Options) -> list[Path]:
    paths = [stem.with_suffix(".bin"), stem.with_suffix(".idx")]
    id_bytes, rows = np.dtype(options.dtype).itemsize, 0
    with (
        paths[0].open("wb") as ids,
        paths[1].open("wb") as index,
        stem.with_suffix(".starts").open("w+b") as starts,  # The starts wait here for the last length.
    ):
        index.seek(HEADER.size)
        for offsets in append_ids(ids, batches, options.dtype):
            lengths = np.diff(offsets)
            if lengths.max(initial=0) > MAX_ROW_TOKENS:
                raise ValueError(
                    f"a document has more than the {MAX_ROW_TOKENS:,} tokens that Megatron can count; "
                    "divide its file with --unit paragraph or line"
                )
            append(index, lengths, "int32")
            append(starts, offsets[:-1] * id_bytes, "int64")
            rows += len(offsets) - 1
        starts.seek(0)
        shutil.copyfileobj(starts, index)
        for first in range(0, rows + 1, BATCH_ROWS):
            append(index, np.arange(first, min(first + BATCH_ROWS, rows + 1)), "int64")
        index.seek(0)
        index.write(_header(rows, options.dtype))
    return paths


def read(paths: list[str], counts: Counts, options: Options) -> "MegatronShard":
    ids, index = paths
    return MegatronShard(mapped(ids, options.dtype), mapped(index, "uint8"), counts)


class MegatronShard:
    def __init__(self, ids: np.ndarray, index: np.ndarray, counts: Counts) -> None:
        if len(ids) != counts.tokens or index[: HEADER.size].tobytes() != _header(
            counts.rows, ids.dtype.name
        ):
            raise ValueError("the files are not those that the manifest describes")
        self.ids = ids
        self._lengths = np.frombuffer(index, "<i4", counts.rows, HEADER.size)
        self._starts = np.frombuffer(index, "<i8", counts.rows, HEADER.size + self._lengths.nbytes)

    @property
    def ends(self) -> np.ndarray:
        return self._starts // self.ids.itemsize + self._lengths

    def row(self, number: int) -> np.ndarray:
        start = self._starts[number] // self.ids.itemsize
        return self.ids[start : start + self._lengths[number]]
