"""Reading rows whose document is made of several columns, or of one that is not text."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from .rows import Records, Tally
from .source import Source
from .tracing import Trace


def document_of(record: object, records: Records, source: Source) -> bytes:
    if not isinstance(record, dict):
        raise ValueError(f"a record is an object, not {record!r:.40}")
    return records.text_of(record, source.column)


def table_documents(
    tables: Iterable[pa.Table | pa.RecordBatch],
    records: Records,
    source: Source,
    place: str,
    tally: Tally,
    row: int,
    trace: Trace | None = None,
) -> Iterator[bytes]:
    """The document of each good row. `row` is the number of rows in the file before these tables."""
    for table in tables:
        if trace:
            trace.note_all(row + np.arange(len(table)), table)
        table = table.select(records.columns(table.schema.names, source.column))
        table.validate(full=True)
        as_written = _restorer(pa.struct(table.schema))
        for record in table.to_pylist():
            row += 1
            try:
                yield document_of(as_written(record), records, source)
            except (ValueError, RecursionError) as error:
                tally.reject(source, f"{place}, row {row}: {error}")
                if trace:
                    trace.withdraw(row - 1)


def _restorer(kind: pa.DataType) -> Callable[[Any], Any]:
    """A function that turns a value of this type back into the JSON data that it was made from.

    Arrow gives every object the keys of all the others, as nulls, and `datasets` stores some as JSON.
    """
    if pa.types.is_struct(kind):
        fields = {field.name: _restorer(field.type) for field in kind}
        return lambda value: (
            value and {key: fields[key](item) for key, item in value.items() if item is not None}
        )
    if pa.types.is_map(kind):
        restore = _restorer(kind.item_type)
        return lambda value: value and {key: restore(item) for key, item in value}
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        restore = _restorer(kind.value_type)
        return lambda value: value and list(map(restore, value))
    if getattr(kind, "extension_name", None) == "arrow.json":
        return lambda value: value and json.loads(value)
    return lambda value: value
