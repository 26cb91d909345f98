"""The first stage, which copies some rows of a batch into a chunk as UTF-8.

Later stages read only the chunk, so their vector loads never stray outside a caller's buffer.
"""

from collections.abc import Sequence

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import copy_ascii_units, copy_from_address, copy_three_byte_units, read_unit
from .batch import ADDRESS, COLUMNS, LENGTH, UNIT, UTF8, TextBatch, locate_texts
from .chunk import MARGIN, TEXT, Chunk, Stage, adopt_draft, draft_segment
from .utf8 import FIRST_NON_ASCII, FIRST_SURROGATE, LAST_SURROGATE, write_character

NO_ROW = -1
_UNITS_AT_ONCE = 16
_FIRST_OF_THREE_BYTES = 0x800


@inlined
def _transcode(chunk: Chunk, at: int, address: int, length: int, unit: int) -> int:
    """Write a Python string as UTF-8. Returns its end, or -1 for a surrogate."""
    text, stop = chunk.text, address + length * unit
    while address < stop:
        point = read_unit(address, unit)
        if point < FIRST_NON_ASCII and address + _UNITS_AT_ONCE * unit <= stop:
            copied = copy_ascii_units(text, at, address, unit)
            while copied == _UNITS_AT_ONCE and address + 2 * _UNITS_AT_ONCE * unit <= stop:
                at, address = at + _UNITS_AT_ONCE, address + _UNITS_AT_ONCE * unit
                copied = copy_ascii_units(text, at, address, unit)
            at, address = at + copied, address + copied * unit
        elif FIRST_SURROGATE <= point <= LAST_SURROGATE:
            return -1
        elif point >= _FIRST_OF_THREE_BYTES and unit == 2 and address + _UNITS_AT_ONCE * unit <= stop:
            copied = copy_three_byte_units(text, at, address)
            at, address = at + 3 * copied, address + copied * unit
        else:
            at, address = write_character(text, at, point), address + unit
    return at


@inlined
def gather_rows(chunk: Chunk, batch: TextBatch, first_row: int, stop_row: int) -> int:
    """Make each row one segment of the chunk. Returns the first row with a surrogate, or NO_ROW."""
    rows, at = batch.rows, MARGIN
    chunk.draft_count = 0
    for row in range(first_row, stop_row):
        address, length = rows[row * COLUMNS + ADDRESS], rows[row * COLUMNS + LENGTH]
        unit = rows[row * COLUMNS + UNIT]
        if unit == UTF8:
            copy_from_address(chunk.text, at, address, length)
            end = at + length
        else:
            end = _transcode(chunk, at, address, length, unit)
            if end < 0:
                return row
        draft_segment(chunk, at, end, TEXT, row - first_row)
        at = end
    for row in range(first_row, stop_row + 1):
        chunk.continues[row - first_row] = batch.continues[row] if len(batch.continues) else 0
    chunk.text_end, chunk.row_count = at, stop_row - first_row
    adopt_draft(chunk)
    return NO_ROW


@kernel
def _gather(chunk: Chunk, batch: TextBatch, first_row: int, stop_row: int) -> int:
    return gather_rows(chunk, batch, first_row, stop_row)


def load_chunk(chunk: Chunk, batch: TextBatch, first_row: int, stop_row: int, size: int) -> None:
    """Gather some rows, which take at most `size` bytes with their frames."""
    if size >= chunk.capacity:
        chunk.reserve(max(size + size // 4, 1024))
    if (row := _gather(chunk, batch, first_row, stop_row)) != NO_ROW:
        raise batch.surrogate_error(row)


def rewritten(stages: Sequence[Stage], texts: Sequence[str], chunk: Chunk | None = None) -> list[bytes]:
    """The UTF-8 of each text after stages that rewrite text and do not split it."""
    if not stages:
        return list(map(str.encode, texts))
    chunk, batch, results = chunk or Chunk(), locate_texts(texts), [b""] * len(texts)
    load_chunk(chunk, batch, 0, len(batch), 2 * batch.size + len(batch) + MARGIN)
    for stage in stages:
        stage(chunk)
    data = chunk.text[: chunk.text_end].tobytes()
    for start, end, _, row in chunk.segment_list():
        results[row] = data[start:end]
    return results
