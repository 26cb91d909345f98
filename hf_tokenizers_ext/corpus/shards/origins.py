"""Where each document came from. A record of that travels beside its text, from the reader to the shard.

Every job knows a document's source. A traced job also knows its file, its row and its kept columns.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..reading.rows import Extent
from ..reading.tracing import ROW

SOURCE, FILE = pa.field("origin_source", pa.int32()), pa.field("origin_file", pa.int32())
PLACE_NAMES = (SOURCE.name, FILE.name, ROW.name)
RESERVED_NAMES = (*PLACE_NAMES, "input_ids", "labels")
ORIGINS_SUFFIX = ".origins.parquet"


class Origin(NamedTuple):
    """`source` counts the job's sources, `file` the files of that source, and `row` its rows, all from 0.

    In a file of lines, the row is the line on which the document starts. `columns` has the kept values.
    """

    source: int
    file: int
    file_name: str | None
    row: int
    columns: dict[str, Any]


def of_source(source: int, count: int) -> pa.Array:
    return pa.StructArray.from_arrays([_repeated(source, count)], fields=[SOURCE])


def origins_in(extent: Extent, count: int) -> pa.Array:
    """The origins of the batch that was last read from the extent."""
    if extent.trace is None:
        return of_source(extent.source_number, count)
    rows = extent.trace.latest
    places = [_repeated(number, count) for number in (extent.source_number, extent.file_number)]
    return pa.StructArray.from_arrays([*places, *rows.flatten()], fields=[SOURCE, FILE, *rows.type])


def traced_schema(kept: pa.Schema) -> pa.Schema:
    return pa.schema([SOURCE, FILE, ROW, *kept])


def sources_of(origins: pa.Array) -> np.ndarray:
    return np.from_dlpack(origins.field(SOURCE.name))


def is_traced(origins: pa.Array) -> bool:
    return origins.type.num_fields > 1


def checked_names(keep: str | Sequence[str], is_packed: bool) -> tuple[str, ...]:
    names = tuple(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    if is_packed:
        raise ValueError("a packed row is not one document, so it cannot be traced; leave out --pack")
    for name in names:
        if name in RESERVED_NAMES:
            raise ValueError(f"--keep {name}: the shards have a column of their own by that name")
    return names


def _repeated(number: int, count: int) -> pa.Array:
    return pa.Array.from_buffers(pa.int32(), count, [None, pa.py_buffer(np.full(count, number, np.int32))])
