"""The lines of a block of plain text that are not blank, found and copied in one pass without the GIL."""

import numpy as np
import pyarrow as pa

from ...runtime.jit.background import as_allowed
from ...runtime.jit.compiler import inlined, kernel
from ...runtime.jit.intrinsics import WINDOW, bytes_in_range, copy_items, trailing_zeros, without_lowest_bit
from ...runtime.jit.structs import Bytes, Int64s, Struct
from ...runtime.text.byte_windows import white_space
from ...runtime.text.utf8 import LF, read_character
from .rows import TEXT

_LAST_SPACE = ord("\N{IDEOGRAPHIC SPACE}")
_IS_SPACE = np.fromiter(map(str.isspace, map(chr, range(_LAST_SPACE + 2))), np.uint8)
_PADDING = bytes(2 * WINDOW)  # It lets whole windows be read and copied.
_SHORTEST_ROW = len("a\n")


class _Scan(Struct):
    lines: Bytes
    is_space: Bytes  # The index is a code point, and the last entry stands for all higher ones.
    texts: Bytes
    offsets: Int64s
    row_count: int


def scan_text_lines(lines: bytes, line_ends: bool) -> tuple[pa.Array, int] | None:
    """The lines that are not blank, and the number of all. `None` for bad UTF-8, or if no kernel is ready.

    `b"one\\n \\ntwo\\n"` gives `["one", "two"]` and 3. Every line must end with a line feed.
    """
    try:
        _array(np.array([0, len(lines)], np.int64), lines).validate(full=True)
    except pa.ArrowInvalid:
        return None
    padded = np.frombuffer(b"".join((lines, _PADDING)), np.uint8)  # Unlike `+`, `join` releases the GIL.
    offsets = np.empty(len(padded) // _SHORTEST_ROW, np.int64)
    scan = _Scan(lines=padded, is_space=_IS_SPACE, texts=np.empty_like(padded), offsets=offsets)
    line_count = as_allowed(lambda: _scan_lines(scan, len(lines), int(line_ends)))
    if line_count is None:
        return None
    return _array(offsets[: scan.row_count + 1].copy(), scan.texts[: offsets[scan.row_count]]), line_count


def _array(offsets: Int64s, texts: bytes | Bytes) -> pa.Array:
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(texts)])


@kernel
def _scan_lines(scan: _Scan, size: int, line_ends: int) -> int:
    """Returns the number of lines."""
    lines, texts, offsets = scan.lines, scan.texts, scan.offsets
    start = free = line_count = row_count = offsets[0] = 0
    for window in range(0, size, WINDOW):
        line_feeds = bytes_in_range(lines, window, LF, LF)
        while line_feeds:
            end, line_feeds = window + trailing_zeros(line_feeds), without_lowest_bit(line_feeds)
            if not _is_blank(scan, start, end):
                for done in range(0, end + 1 - start, WINDOW):  # The next row writes over what is too much.
                    copy_items(texts, free + done, lines, start + done, WINDOW)
                free, row_count = free + end - start + line_ends, row_count + 1
                offsets[row_count] = free
            start, line_count = end + 1, line_count + 1
    scan.row_count = row_count
    return line_count


@inlined
def _is_blank(scan: _Scan, start: int, end: int) -> bool:
    at = start + trailing_zeros(~white_space(scan.lines, start))
    while at < end:
        point, at = read_character(scan.lines, at, end)
        if not scan.is_space[min(point, _LAST_SPACE + 1)]:
            return False
    return True
