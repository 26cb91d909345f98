"""Readers of typed tables: Parquet, Arrow, and the batches that `datasets` yields."""

import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .records import table_documents
from .rows import (
    BATCH_BYTES,
    TEXT,
    Batch,
    Extent,
    Records,
    Tally,
    batched,
    bounded,
    find_column,
    missing_column,
)
from .source import Source
from .tracing import Trace

ARROW_FILE_MAGIC = b"ARROW1"
ARROW_MESSAGE_START = b"\xff" * 4
ARROW_EMPTY_MESSAGE = bytes(4)
# Parquet's sizes understate repetitive text, so they alone cannot bound a batch.
MAX_PARQUET_BATCH_ROWS = 8192


def read_parquet(stream: BinaryIO, extent: Extent, tally: Tally) -> Iterator[Batch]:
    # With a buffer, Arrow reads page by page; without one it loads a whole row group.
    file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
    names, source, records = file.schema_arrow.names, extent.source, extent.records
    columns = records.columns(names, source.column) if records else [_column(names, source, extent.path)]
    if extent.trace:
        columns += [name for name in extent.trace.names if name in names and name not in columns]
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    chosen = range(len(groups))[extent.start : extent.stop]
    rows = sum(groups[index].num_rows for index in chosen)
    if not rows:
        return
    row_bytes = 1 + sum(groups[index].total_byte_size for index in chosen) // rows
    batch_rows = min(1 + BATCH_BYTES // row_bytes, MAX_PARQUET_BATCH_ROWS)
    tables = file.iter_batches(batch_rows, chosen, columns, use_threads=False)
    rows_before = sum(group.num_rows for group in groups[: extent.start])
    yield from read_tables(tables, source, extent.path, tally, rows_before, records, extent.trace)


def read_arrow(stream: BinaryIO, extent: Extent, tally: Tally) -> Iterator[Batch]:
    is_file = stream.read(len(ARROW_FILE_MAGIC)) == ARROW_FILE_MAGIC
    stream.seek(0)
    tables = _whole_file(stream) if is_file else _whole_stream(stream)
    yield from read_tables(
        tables, extent.source, extent.path, tally, records=extent.records, trace=extent.trace
    )


def _whole_file(stream: BinaryIO) -> Iterator[pa.RecordBatch]:
    file = pa.ipc.open_file(stream)
    return map(file.get_batch, range(file.num_record_batches))


def _whole_stream(stream: BinaryIO) -> Iterator[pa.RecordBatch]:
    """Arrow takes four zero bytes, or the end of the file after any batch, for the end of a stream."""
    # Before version 0.15, Arrow wrote no mark at the start of a message.
    is_marked = stream.read(len(ARROW_MESSAGE_START)) == ARROW_MESSAGE_START
    end = ARROW_MESSAGE_START * is_marked + ARROW_EMPTY_MESSAGE
    size = stream.seek(0, os.SEEK_END)
    stream.seek(max(size - len(end), 0))
    if stream.read() != end:
        raise EOFError("the stream has no end mark, so it is cut short, damaged, or still being written")
    stream.seek(0)
    yield from pa.ipc.open_stream(stream)
    if stream.tell() < size:
        raise EOFError(f"the stream ends at byte {stream.tell():,} of {size:,}; it is damaged, or two joined")


def read_tables(
    tables: Iterable[pa.Table | pa.RecordBatch],
    source: Source,
    place: str,
    tally: Tally,
    rows_before: int = 0,
    records: Records | None = None,
    trace: Trace | None = None,
) -> Iterator[Batch]:
    if records:
        yield from batched(table_documents(tables, records, source, place, tally, rows_before, trace))
        return
    for table in tables:
        column = _column(table.schema.names, source, place)
        cells = table[column].combine_chunks() if isinstance(table, pa.Table) else table[column]
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if not any(kind in str(cells.type) for kind in ("string", "binary", "null")) or cells.type.num_fields:
            raise ValueError(
                f"{place}: column {column!r} holds {cells.type}, not text; name another with --column"
            )
        if trace:
            trace.note_all(rows_before + np.arange(len(table)), table)
        texts = _valid_texts(cells.cast(pa.large_binary()), source, place, tally, rows_before, trace)
        rows_before += len(cells)
        yield from bounded(Batch(texts))  # The table's writer may have chosen huge batches.


def _column(names: list[str], source: Source, place: str) -> str:
    column = find_column(names, source.column)
    if column is None:
        raise ValueError(f"{place}: {missing_column(names, source.column)}")
    return column


def _valid_texts(
    cells: pa.Array, source: Source, place: str, tally: Tally, rows_before: int, trace: Trace | None
) -> pa.Array:
    cells.validate(full=True)  # The offsets of a damaged file must not reach a kernel.
    if not cells.null_count:
        try:
            return cells.cast(TEXT)
        except pa.ArrowInvalid:
            pass
    texts = []
    for row, cell in enumerate(cells.to_pylist(), rows_before + 1):
        try:
            texts.append(cell.decode())
        except (AttributeError, UnicodeDecodeError):
            tally.reject(source, f"{place}, row {row}: the text is {'null' if cell is None else 'not UTF-8'}")
            if trace:
                trace.withdraw(row - 1)
    return pa.array(texts, TEXT)
