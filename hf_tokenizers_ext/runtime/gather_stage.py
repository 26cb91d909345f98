"""The first stage, which copies some rows of a batch into a chunk as UTF-8.

Later stages read only the chunk, so their vector loads never stray outside a caller's buffer.
"""

from .cpu_intrinsics import copy_ascii_units, copy_from_address, read_unit
from .kernel_compiler import inlined, kernel
from .text_batch import ADDRESS, COLUMNS, LENGTH, UNIT, UTF8, TextBatch
from .text_chunk import MARGIN, TEXT, Chunk, adopt_draft, draft_segment
from .utf8_codec import FIRST_NON_ASCII, FIRST_SURROGATE, LAST_SURROGATE, write_character

NO_ROW = -1
_UNITS_AT_ONCE = 16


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
        else:
            at, address = write_character(text, at, point), address + unit
    return at


@kernel
def gather(chunk: Chunk, batch: TextBatch, first_row: int, stop_row: int) -> int:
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
    chunk.text_end, chunk.row_count = at, stop_row - first_row
    adopt_draft(chunk)
    return NO_ROW
