"""One Parquet file with a list of ids in each row, as `datasets` loads it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...chats.packing import sequence_lengths
from ..manifest import Counts, Options
from .flat import Rows, find_stretch

ID_TYPES: tuple[str, ...] = ("int32",)
MAX_ROW_TOKENS = 1 << 28


def _schema(options: Options) -> pa.Schema:
    of_chats = ["labels", "position_ids", "seq_lengths"] if options.pack else ["labels"]
    return pa.schema(dict.fromkeys(["input_ids", *(of_chats if options.chats else ())], pa.list_(pa.int32())))


def write(batches: Iterable[Rows], stem: Path, options: Options) -> list[Path]:
    """The tokens of chats are records, with a field for each column."""
    path, schema = stem.with_suffix(".parquet"), _schema(options)
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file, schema, use_dictionary=False, compression="zstd", write_statistics=False
        ) as writer,
    ):
        for ids, offsets in _whole_rows(batches):
            fields = [ids[name] for name in ids.dtype.names] if ids.dtype.names else [ids]
            starts = offsets.astype(np.int32)
            columns = [
                pa.ListArray.from_arrays(starts, np.ascontiguousarray(each, np.int32)) for each in fields
            ]
            if "seq_lengths" in schema.names:
                columns.append(sequence_lengths(ids["position_ids"], offsets))
            writer.write_batch(pa.record_batch(columns, schema))
    return [path]


def _whole_rows(batches: Iterable[Rows]) -> Iterator[Rows]:
    """Parquet cannot write a row in parts, so a long one is gathered in memory."""
    begun: list[np.ndarray] = []
    for ids, offsets in batches:
        held = sum(map(len, begun))
        if len(offsets) > 1:
            end = offsets[-1]
            yield np.concatenate([*begun, ids[:end]]) if held else ids[:end], np.append(0, offsets[1:] + held)
            begun, held, ids = [], 0, ids[end:]
        if held + len(ids) > MAX_ROW_TOKENS:
            raise ValueError(
                f"a document has more than the {MAX_ROW_TOKENS:,} tokens of a Parquet row; "
                "give --pack, --unit or another --format"
            )
        begun.append(ids)


def read(paths: list[str], counts: Counts, options: Options) -> "ParquetShard":
    (path,) = paths
    return ParquetShard(path, counts, _schema(options))


class ParquetShard:
    """A row costs the decoding of its row group. The latest group is kept, for reading in order.

    The file is not held open, because forked workers would share its position.
    """

    def __init__(self, path: str, counts: Counts, schema: pa.Schema) -> None:
        self._path = path
        self._metadata = metadata = pq.read_metadata(path)
        if metadata.num_rows != counts.rows or metadata.schema.to_arrow_schema() != schema:
            raise ValueError("the table is not the one that the manifest describes")
        sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        self._group_starts = np.cumsum([0, *sizes])
        self._latest = -1, None

    def row(self, number: int) -> np.ndarray:
        group, row = find_stretch(self._group_starts, number)
        held, rows = self._latest
        if rows is None or held != group:
            with pq.ParquetFile(self._path, metadata=self._metadata) as file:
                rows = file.read_row_group(group, ["input_ids"], use_threads=False).column(0)
            self._latest = group, rows
        ids = np.from_dlpack(rows[row].values).copy()  # A view would keep the whole group alive.
        ids.flags.writeable = False
        return ids
