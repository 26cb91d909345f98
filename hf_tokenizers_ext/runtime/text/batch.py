"""Texts where they lie in memory.

Asking Python for a string's UTF-8 would hold the GIL and leave a copy on the string. Instead one quick
pass notes each text's address, and the threads transcode for themselves.
"""

import ctypes
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..jit.compiler import inlined, kernel, kernel_with_gil
from ..jit.intrinsics import prefetch_address
from ..jit.python_objects import (
    bytes_address,
    describe_str,
    hide_from_collector,
    length_of,
    list_item,
    type_of,
)
from ..jit.structs import Bytes, Int64s, Struct
from .errors import BadInput
from .utf8 import FIRST_SURROGATE, LAST_SURROGATE, LONGEST_CHARACTER

# A row is four numbers. Its unit is the bytes per character of a Python string, or UTF8. Its length counts
# units. Its running size is the most bytes that the UTF-8 of the rows so far can take.
ADDRESS, LENGTH, UNIT, RUNNING_SIZE, COLUMNS = range(5)
UTF8 = 0

Texts = Iterable[str | bytes]

_PREFETCH_DISTANCE = 16  # The distance is counted in texts.
_NO_PARTS = np.empty(0, np.int64)
_CODECS = {UTF8: "utf-8", 1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}


class TextBatch(Struct):
    rows: Int64s
    size: int  # All rows together take at most this many bytes of UTF-8.
    largest: int
    # A batch whose texts were cut has `Chunk.continues` for its rows. Any other leaves it empty.
    continues: Bytes

    def __init__(self, rows: Int64s, owner: object) -> None:
        super().__init__(rows=rows.ravel())
        self.table = rows
        self.owner = owner  # The reference keeps the addresses valid.
        self.whole: TextBatch | None = None  # A batch of cut texts remembers the batch that it came from.
        self.first_parts = _NO_PARTS  # Row i of `whole` begins at our row `first_parts[i]`.

    def __len__(self) -> int:
        return len(self.table)

    def read(self, row: int, start: int, stop: int) -> str:
        """The text of a row between two units, with surrogates for the bytes that are not UTF-8."""
        address, length, unit, _ = self.table[row].tolist()
        size = max(unit, 1)
        data = ctypes.string_at(address + start * size, (min(stop, length) - start) * size)
        if unit == 2:  # The units are widened, or else two lone surrogates would read as one character.
            data, unit = np.frombuffer(data, np.uint16).astype(np.uint32).tobytes(), 4
        return data.decode(_CODECS[unit], "surrogateescape" if unit == UTF8 else "surrogatepass")

    def characters(self, row: int) -> int:
        address, length, unit, _ = self.table[row].tolist()
        if unit != UTF8:
            return length
        return int(np.count_nonzero(np.frombuffer(ctypes.string_at(address, length), np.uint8) >> 6 != 0b10))

    def surrogate_error(self, row: int) -> BadInput:
        if self.whole is not None:
            return self.whole.surrogate_error(int(np.searchsorted(self.first_parts, row, "right")) - 1)
        return lone_surrogate_error(row, self.read(row, 0, self.table[row, LENGTH]))


def lone_surrogate_error(row: int, text: str) -> BadInput:
    at = next(i for i, char in enumerate(text) if FIRST_SURROGATE <= ord(char) <= LAST_SURROGATE)
    return BadInput(f"row {row} has a lone surrogate, U+{ord(text[at]):04X}, at position {at}")


def checked_texts(texts: Texts) -> Any:
    """The texts as a new list, which no other thread can change, or as an Arrow array that is sound."""
    if isinstance(texts, str | bytes):
        raise TypeError(f"expected a sequence of texts, but got one {type(texts).__name__}; put it in a list")
    if isinstance(texts, Mapping) or hasattr(type(texts), "columns") or hasattr(type(texts), "column_names"):
        raise TypeError(
            f"expected a sequence of texts, but got a {type(texts).__name__}; pass one column of it"
        )
    return _checked_arrow(texts) if type(texts).__module__.startswith("pyarrow") else list(texts)


def locate_texts(texts: Texts | TextBatch) -> TextBatch:
    """Find a sequence of `str` or `bytes`, or an Arrow array of either, without copying any text."""
    if isinstance(texts, TextBatch):
        return texts
    if not isinstance(items := checked_texts(texts), list):
        return _locate_arrow(items)
    batch = TextBatch(np.empty((len(items), COLUMNS), np.int64), items)
    if not locate_items(batch, id(items), id(str), id(bytes)):
        items[:] = (exact_text(item, row) for row, item in enumerate(items))
        locate_items(batch, id(items), id(str), id(bytes))
    return batch


def exact_text(item: object, row: int) -> str | bytes:
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    raise BadInput(f"row {row} is {type(item).__name__}, not str or bytes")


def _checked_arrow(column: Any) -> Any:
    if str(column.type) in ("string_view", "binary_view"):
        column = column.cast("large_binary")
    if str(column.type).removeprefix("large_") not in ("string", "binary"):
        raise TypeError(f"expected an Arrow array of strings or bytes, but got {column.type}")
    if column.null_count:
        raise ValueError(f"row {column.is_null().index(True).as_py()} is null, not text")
    for array, offsets in _arrow_chunks(column):
        if offsets[0] < 0 or (offsets[1:] < offsets[:-1]).any() or offsets[-1] > array.buffers()[2].size:
            raise ValueError("the Arrow array is damaged: its offsets lie outside its data")
    return column


def _arrow_chunks(column: Any) -> Iterator[tuple[Any, Any]]:
    offset_type: type[np.integer[Any]] = np.int64 if str(column.type).startswith("large_") else np.int32
    for array in filter(len, getattr(column, "chunks", [column])):
        yield (
            array,
            np.frombuffer(array.buffers()[1], offset_type, array.offset + len(array) + 1)[array.offset :],
        )


def _locate_arrow(column: Any) -> TextBatch:
    rows, row = np.zeros((len(column), COLUMNS), np.int64), 0  # Zero is the unit UTF8.
    for array, offsets in _arrow_chunks(column):
        own, row = rows[row : row + len(array)], row + len(array)
        np.add(offsets[:-1], np.int64(array.buffers()[2].address), out=own[:, ADDRESS], dtype=np.int64)
        np.subtract(offsets[1:], offsets[:-1], out=own[:, LENGTH])
    measure(batch := TextBatch(rows, column))
    return batch


@inlined
def _measure(batch: TextBatch) -> None:
    rows, size, largest = batch.rows, 0, 0
    for at in range(0, len(rows), COLUMNS):
        own = rows[at + LENGTH] * min(rows[at + UNIT] + 1, LONGEST_CHARACTER)
        size, largest = size + own, max(largest, own)
        rows[at + RUNNING_SIZE] = size
    batch.size, batch.largest = size, largest


@kernel
def measure(batch: TextBatch) -> None:
    """Work out the sizes from the other columns."""
    _measure(batch)


@kernel_with_gil
def locate_items(batch: TextBatch, items: int, str_type: int, bytes_type: int) -> bool:
    """Fill in the rows from the list at address `items`. Returns False if an item is of another type."""
    rows, count = batch.rows, len(batch.rows) // COLUMNS
    for row in range(count):
        prefetch_address(list_item(items, min(row + _PREFETCH_DISTANCE, count - 1)))
        item, at = list_item(items, row), row * COLUMNS
        if type_of(item) == str_type:
            if describe_str(item, rows, at):
                rows[at + UNIT] = UTF8
        elif type_of(item) == bytes_type:
            rows[at + ADDRESS], rows[at + LENGTH] = bytes_address(item), length_of(item)
            rows[at + UNIT] = UTF8
        else:
            return False
    hide_from_collector(items)  # The collector would otherwise visit every text.
    _measure(batch)
    return True
