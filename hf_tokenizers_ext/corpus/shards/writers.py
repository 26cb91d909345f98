"""Streaming rows of ids into the files of one shard."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

# Flat ids, and offsets that start at 0: row i is ids[offsets[i]:offsets[i + 1]].
Rows = tuple[np.ndarray, np.ndarray]

OFFSET_TYPE = np.dtype("<i8")
PARQUET_SCHEMA = pa.schema({"input_ids": pa.list_(pa.int32())})


def write_npy(batches: Iterable[Rows], stem: Path, dtype: str) -> list[Path]:
    paths = [stem.with_suffix(".ids.npy"), stem.with_suffix(".offsets.npy")]
    id_type = np.dtype(dtype).newbyteorder("<")
    tokens = rows = 0
    with paths[0].open("wb") as ids_file, paths[1].open("wb") as offsets_file:
        _write_header(ids_file, id_type, 0)
        _write_header(offsets_file, OFFSET_TYPE, 0)
        offsets_file.write(bytes(OFFSET_TYPE.itemsize))
        for ids, offsets in batches:
            ids_file.write(ids.astype(id_type, copy=False).data)
            offsets_file.write((offsets[1:] + tokens).astype(OFFSET_TYPE, copy=False).data)
            tokens += len(ids)
            rows += len(offsets) - 1
        _write_header(ids_file, id_type, tokens)
        _write_header(offsets_file, OFFSET_TYPE, rows + 1)
    return paths


def _write_header(file: BinaryIO, dtype: np.dtype, length: int) -> None:
    # numpy pads the header so that it can be rewritten in place once the length is known.
    file.seek(0)
    np.lib.format.write_array_header_1_0(
        file, {"descr": dtype.str, "fortran_order": False, "shape": (length,)}
    )


def write_parquet(batches: Iterable[Rows], stem: Path, dtype: str) -> list[Path]:
    path = stem.with_suffix(".parquet")
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file, PARQUET_SCHEMA, use_dictionary=False, compression="zstd", write_statistics=False
        ) as writer,
    ):
        for ids, offsets in batches:
            column = pa.ListArray.from_arrays(offsets.astype(np.int32), ids.astype(dtype, copy=False))
            writer.write_batch(pa.record_batch([column], PARQUET_SCHEMA))
    return [path]


WRITERS = {"npy": write_npy, "parquet": write_parquet}
