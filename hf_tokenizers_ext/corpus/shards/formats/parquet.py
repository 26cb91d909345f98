"""One Parquet file with a list of ids in each row, as `datasets` loads it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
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
    return write_with(batches, stem, options, pa.schema([]), list)


def write_with(
    batches: Iterable[Rows],
    stem: Path,
    options: Options,
    others: pa.Schema,
    next_others: Callable[[], list[pa.Array]],
) -> list[Path]:
    """Write the ids and the columns `others`, which `next_others` gives for each batch that ends a row.

    The tokens of chats are records, with a field for each column.
    """
    path, schema = stem.with_suffix(".parquet"), pa.schema([*_schema(options), *others])
    with table_writer(path, schema) as writer:
        for ids, offsets in _whole_rows(batches):
            fields = [ids[name] for name in ids.dtype.names] if ids.dtype.names else [ids]
            starts = offsets.astype(np.int32)
            columns = [
                pa.ListArray.from_arrays(starts, np.ascontiguousarray(each, np.int32)) for each in fields
            ]
            if options.chats and options.pack:
                columns.append(sequence_lengths(ids["position_ids"], offsets))
            writer.write_batch(pa.record_batch([*columns, *next_others()], schema))
    return [path]


@contextmanager
def table_writer(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file, schema, use_dictionary=False, compression="zstd", write_statistics=False
        ) as writer,
    ):
        yield writer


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
    stored = list(pq.read_schema(path))
    if not all(field in stored for field in _schema(options)):
        raise ValueError("the columns are not those that the manifest describes")
    return ParquetShard(ParquetRows(path, counts, ["input_ids"]))


class ParquetRows:
    """The rows of a Parquet file. Each costs the decoding of its row group, so the latest group is kept.

    The file is not held open, because forked workers would share its position.
    """

    def __init__(self, path: str, counts: Counts, columns: list[str]) -> None:
        self._path, self._columns = path, columns
        self._metadata = metadata = pq.read_metadata(path)
        if metadata.num_rows != counts.rows:
            raise ValueError("the table is not the one that the manifest describes")
        sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        self._group_starts = np.cumsum([0, *sizes])
        self._latest = -1, None

    def __getitem__(self, number: int) -> pa.Table:
        group, row = find_stretch(self._group_starts, number)
        held, rows = self._latest
        if rows is None or held != group:
            with pq.ParquetFile(self._path, metadata=self._metadata) as file:
                rows = file.read_row_group(group, self._columns, use_threads=False)
            self._latest = group, rows
        return rows.slice(row, 1)


class ParquetShard:
    def __init__(self, rows: ParquetRows) -> None:
        self._rows = rows

    def row(self, number: int) -> np.ndarray:
        ids = np.from_dlpack(self._rows[number][0][0].values).copy()  # A view would keep the group alive.
        ids.flags.writeable = False
        return ids
