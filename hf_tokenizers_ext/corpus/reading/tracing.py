"""The row of each text that is read, and the other columns of that row that are to be kept."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

ROW = pa.field("origin_row", pa.int64())
JSON_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.large_string()}
FLOAT, STRING = JSON_TYPES[float], JSON_TYPES[str]


class Trace:
    """A reader notes each row before it yields that row's text, and `advance` pairs the notes with a batch.

    `latest` then has a record for each text of the batch: its `ROW`, and the kept columns. A column that a
    row lacks is null. A reader of plain paragraphs notes nothing, and its texts are numbered as they come.
    """

    def __init__(self, kept: pa.Schema) -> None:
        self.names: list[str] = kept.names
        self._kept, self._schema = kept, kept.insert(0, ROW)
        self._tables: list[pa.Table] = []
        self._records: list[list[Any]] = []
        self._withdrawn: list[int] = []
        self._passed = 0
        self.latest: pa.Array = None

    def note(self, row: int, record: Mapping[str, Any]) -> None:
        """A value of the wrong type raises a `ValueError`, which makes the row a bad one."""
        self._records.append([row, *(_fitted(record.get(field.name), field) for field in self._kept)])

    def note_all(self, rows: np.ndarray, table: pa.Table | pa.RecordBatch | None = None) -> None:
        present = [] if table is None else table.schema.names
        columns = [
            _cast(table[field.name], field)  # type: ignore[index]
            if field.name in present
            else pa.nulls(len(rows), field.type)
            for field in self._kept
        ]
        self._tables.append(pa.table([rows, *columns], schema=self._schema))

    def note_json_lines(self, rows: np.ndarray, lines: bytes) -> None:
        """Raises a `ValueError`, and notes nothing, if the lines have to be noted one by one."""
        if not self.names:
            self.note_all(rows)
            return
        if not set(self._kept.types) <= set(JSON_TYPES.values()):
            raise ValueError("JSON has no such type")
        table = pyarrow.json.read_json(
            pa.BufferReader(lines),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines)),
            pyarrow.json.ParseOptions(self._kept, unexpected_field_behavior="ignore"),
        )
        if any((abs(cells.to_numpy()) >= 2**53).any() for cells in table.columns if cells.type == FLOAT):
            raise ValueError("Arrow's parser may have rounded an integer")
        self.note_all(rows, table)

    def withdraw(self, row: int) -> None:
        """Forget a row of `note_all` that has turned out to be bad."""
        self._withdrawn.append(row)

    def advance(self, is_document: np.ndarray) -> None:
        """`is_document` has an entry for each text of the next batch, and is false for a blank one."""
        count = len(is_document)
        if self._records:
            self._tables.append(pa.table(list(zip(*self._records, strict=True)), schema=self._schema))
        if not self._tables:
            self.note_all(np.arange(self._passed, self._passed + count))
        noted = pa.concat_tables(self._tables)
        if self._withdrawn:
            noted = noted.filter(~np.isin(noted[ROW.name].to_numpy(), self._withdrawn))
        columns = [column.combine_chunks() for column in noted[:count].filter(is_document).columns]
        self.latest = pa.StructArray.from_arrays(columns, fields=list(self._schema))
        self._tables, self._records, self._withdrawn = [noted[count:]] * (len(noted) > count), [], []
        self._passed += count


class TypeSurvey(Trace):
    """Keeps nothing, but sees which types the columns have. All shards must give a column one type."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(pa.schema([]))
        self.names = list(names)
        self.types: dict[str, set[pa.DataType]] = {}

    def note(self, row: int, record: Mapping[str, Any]) -> None:
        for name in record.keys() & self.names:
            self.types.setdefault(name, set()).add(_type_of(record[name]))
        super().note(row, record)

    def note_all(self, rows: np.ndarray, table: pa.Table | pa.RecordBatch | None = None) -> None:
        for field in () if table is None else table.schema:
            self.types.setdefault(field.name, set()).add(_plain(field.type))
        super().note_all(rows)

    def note_json_lines(self, rows: np.ndarray, lines: bytes) -> None:
        raise ValueError("Arrow's parser would take some strings for dates")


def common_type(types: set[pa.DataType]) -> pa.DataType:
    """One type for a column of several. Strings are the last resort, and hold other values as JSON."""
    types = types - {pa.null()}
    if len(types) == 1:
        return next(iter(types))
    if not types or not all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types):
        return STRING
    return pa.int64() if all(map(pa.types.is_integer, types)) else FLOAT


def _type_of(value: Any) -> pa.DataType:
    if type(value) is int and not -(2**63) <= value < 2**63:
        return STRING
    return pa.null() if value is None else JSON_TYPES.get(type(value), STRING)


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    return STRING if kind in (pa.string(), pa.string_view()) else kind


def _fitted(value: Any, field: pa.Field) -> Any:
    if value is None:
        return None
    if field.type == STRING:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        return text.encode()
    if (kind := _type_of(value)) == field.type:
        return value
    if (kind, field.type) == (pa.int64(), FLOAT) and float(value) == value:
        return float(value)
    raise ValueError(f"{field.name!r} holds {value!r:.40}, but its first rows hold {field.type}")


def _cast(cells: pa.Array | pa.ChunkedArray, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    cells.validate(full=True)
    if field.type == STRING and cells.type.num_fields:
        return pa.array([_fitted(value, field) for value in cells.to_pylist()], STRING)
    try:
        return cells.cast(field.type)
    except pa.ArrowException:
        raise pa.ArrowInvalid(
            f"{field.name!r} holds {cells.type}, but its first rows hold {field.type}"
        ) from None
