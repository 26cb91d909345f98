"""The texts of a block of JSON Lines, found and unescaped in one pass without the GIL.

The kernel checks all of a line's syntax, but explains nothing. It gives up on a block that has anything
wrong or unusual in it, and leaves that block to the parsers that can name a bad row.
"""

import numpy as np
import pyarrow as pa

from ...runtime.jit.background import as_allowed
from ...runtime.jit.compiler import inlined, kernel, subroutine
from ...runtime.jit.intrinsics import (
    WINDOW,
    bytes_in_range,
    copy_items,
    load_u64,
    low_bits,
    trailing_zeros,
    without_lowest_bit,
)
from ...runtime.jit.structs import Bytes, Int64s, Struct
from ...runtime.text.utf8 import (
    CASE_BIT,
    CR,
    FIRST_NON_ASCII,
    FIRST_SURROGATE,
    LAST_SURROGATE,
    LF,
    NOT_A_CHARACTER,
    SPACE,
    read_character,
    write_character,
)
from .rows import TEXT

TAB, QUOTE, BACKSLASH, COLON, COMMA, PLUS, MINUS, DOT = b'\t"\\:,+-.'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
ZERO, NINE, SMALL_A, SMALL_E, SMALL_F, SMALL_U = b"09aefu"
TRUE, FALSE, NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))

GIVE_UP = -1  # A kernel returns this in place of a position.
_FIRST_LOW_SURROGATE = 0xDC00
_MAX_DEPTH = 60  # One integer has a bit for each open bracket.
_MAX_NUMBER_LENGTH = 100  # Python refuses an integer of very many digits.
_SHORTEST_ROW = len('{"":""}\n')
# The line feed ends an open last line and any open string. The rest lets whole windows be read and copied.
_PADDING = b"\n" + bytes(3 * WINDOW)

_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')


class _Scan(Struct):
    lines: Bytes
    key: Bytes
    unescaped: Bytes  # Each letter has the byte that it stands for after a backslash, or 0.
    texts: Bytes
    offsets: Int64s
    row_count: int
    line_count: int


def scan_json_lines(lines: bytes, key: str) -> tuple[pa.Array, int] | None:
    """The text under `key` in each line that is not blank, and the number of lines. `None` if in doubt.

    `b'{"id": 1, "text": "a\\\\tb"}\\n\\n'` gives `["a\\tb"]` and 2.
    """
    # Arrow's pool reuses these buffers, where `malloc` would touch fresh pages for every block.
    room = len(lines) + len(_PADDING)
    texts, offsets = pa.allocate_buffer(room), pa.allocate_buffer(8 * (room // _SHORTEST_ROW))
    scan = _Scan(
        key=np.frombuffer(key.encode(errors="surrogatepass"), np.uint8),
        unescaped=_UNESCAPED,
        texts=np.frombuffer(texts, np.uint8),
        offsets=np.frombuffer(offsets, np.int64),
    )
    scan.offsets[0] = 0

    def scan_all() -> bool:
        """Only the last lines are copied to be padded. For the others, the last lines are the padding."""
        last = lines.rfind(b"\n", 0, -len(_PADDING)) + 1
        for stretch, end in (lines, last), (lines[last:] + _PADDING, len(lines) - last):
            scan.lines = np.frombuffer(stretch, np.uint8)
            if not _scan_lines(scan, end):
                return False
        return True

    if not as_allowed(scan_all):
        return None
    buffers = [None, pa.py_buffer(scan.offsets[: scan.row_count + 1].copy()), texts]
    return pa.Array.from_buffers(TEXT, scan.row_count, buffers), scan.line_count


@kernel
def _scan_lines(scan: _Scan, end: int) -> bool:
    """Add the lines that begin before `end` to those that were scanned before."""
    lines, at = scan.lines, 0
    if not _is_utf8(lines, end):
        return False
    while at < end:
        at = _skip_spaces(lines, at)
        if lines[at] == OPEN_OBJECT:
            at = _read_record(scan, at)
            if at == GIVE_UP:
                return False
        at += lines[at] == CR
        if lines[at] != LF:
            return False
        at += 1
        scan.line_count += 1
    return True


@inlined
def _is_utf8(text: Bytes, end: int) -> bool:
    at = 0
    while at < end:
        if text[at] >= FIRST_NON_ASCII:
            point, at = read_character(text, at, end)
            if point == NOT_A_CHARACTER:
                return False
        else:
            others = bytes_in_range(text, at, FIRST_NON_ASCII, 0xFF)
            if others:
                at += trailing_zeros(others)
            else:
                at += WINDOW
    return True


@subroutine
def _read_record(scan: _Scan, at: int) -> int:
    """Add the text of the object at `at` as a row. Returns the place after the object and any spaces.

    Every string is unescaped to `free`, the end of the texts, which only the wanted string moves on.
    """
    lines, free = scan.lines, scan.offsets[scan.row_count]
    depth = in_object = found = 0  # The lowest bit of `in_object` is for the innermost bracket.
    while True:
        is_wanted = False
        if in_object & 1:
            at, key_end = _read_string(scan, at, free)
            if at == GIVE_UP:
                return GIVE_UP
            at = _skip_spaces(lines, at)
            if lines[at] != COLON:
                return GIVE_UP
            at, is_wanted = _skip_spaces(lines, at + 1), depth == 1 and _is_key(scan, free, key_end)

        if is_wanted or lines[at] == QUOTE:
            at, text_end = _read_string(scan, at, free)
            if is_wanted:
                free, found = text_end, found + 1
        elif lines[at] == OPEN_OBJECT or lines[at] == OPEN_ARRAY:
            depth, in_object = depth + 1, in_object << 1 | (lines[at] == OPEN_OBJECT)
            at = _skip_spaces(lines, at + 1)
            if depth > _MAX_DEPTH:
                return GIVE_UP
            if lines[at] != _closer(in_object):
                continue
        else:
            at = _skip_literal(lines, at)
        if at == GIVE_UP:
            return GIVE_UP

        at = _skip_spaces(lines, at)
        while depth and lines[at] == _closer(in_object):
            at, depth, in_object = _skip_spaces(lines, at + 1), depth - 1, in_object >> 1
        if not depth and found == 1:
            scan.row_count += 1
            scan.offsets[scan.row_count] = free
            return at
        if not depth or lines[at] != COMMA:
            return GIVE_UP
        at = _skip_spaces(lines, at + 1)


@inlined
def _closer(in_object: int) -> int:
    return CLOSE_OBJECT if in_object & 1 else CLOSE_ARRAY


@inlined
def _is_key(scan: _Scan, start: int, end: int) -> bool:
    same = 0
    while same < min(end - start, len(scan.key)) and scan.texts[start + same] == scan.key[same]:
        same += 1
    return same == end - start == len(scan.key)


@subroutine
def _read_string(scan: _Scan, at: int, free: int) -> tuple[int, int]:
    """Unescape the string at `at` to `free`. Returns the places after it, in the lines and in the texts.

    A whole window is copied each time, and what lay past the next stop is then written over.
    """
    lines, texts, unescaped = scan.lines, scan.texts, scan.unescaped
    if lines[at] != QUOTE:
        return GIVE_UP, free
    at += 1
    while True:
        window = at
        stops = (
            bytes_in_range(lines, window, 0, SPACE - 1)
            | bytes_in_range(lines, window, QUOTE, QUOTE)
            | bytes_in_range(lines, window, BACKSLASH, BACKSLASH)
        )
        while stops:
            stop, stops = window + trailing_zeros(stops), without_lowest_bit(stops)
            if stop < at:  # It was part of an escape.
                continue
            copy_items(texts, free, lines, at, WINDOW)
            free += stop - at
            if lines[stop] != BACKSLASH:
                return (stop + 1 if lines[stop] == QUOTE else GIVE_UP), free
            character = unescaped[lines[stop + 1]]
            if character:
                texts[free] = character
                at, free = stop + 2, free + 1
            else:
                point, at = _read_escaped_point(lines, stop)
                if at == GIVE_UP:
                    return GIVE_UP, free
                free = write_character(texts, free, point)
        if at < window + WINDOW:
            copy_items(texts, free, lines, at, WINDOW)
            at, free = window + WINDOW, free + window + WINDOW - at


@inlined
def _read_escaped_point(lines: Bytes, at: int) -> tuple[int, int]:
    """The code point of one `\\uXXXX`, or of two that are a surrogate pair, and the place after it."""
    high = _read_unit(lines, at)
    if not FIRST_SURROGATE <= high <= LAST_SURROGATE:
        return high, (GIVE_UP if high < 0 else at + 6)
    low = _read_unit(lines, at + 6)
    if not high < _FIRST_LOW_SURROGATE <= low <= LAST_SURROGATE:
        return high, GIVE_UP
    return 0x10000 + (high - FIRST_SURROGATE << 10) + low - _FIRST_LOW_SURROGATE, at + 12


@inlined
def _read_unit(lines: Bytes, at: int) -> int:
    """The number in `\\uXXXX`, or else -1."""
    unit, is_sound = 0, (lines[at] == BACKSLASH) & (lines[at + 1] == SMALL_U)
    for place in range(at + 2, at + 6):
        byte = lines[place]
        is_letter = (byte | CASE_BIT >= SMALL_A) & (byte | CASE_BIT <= SMALL_F)
        is_sound &= is_letter | (byte >= ZERO) & (byte <= NINE)
        unit = unit << 4 | (byte & 0xF) + 9 * is_letter
    return unit if is_sound else -1


@inlined
def _skip_literal(lines: Bytes, at: int) -> int:
    """The place after a number, `true`, `false` or `null`."""
    word, start = load_u64(lines, at), at
    if word & low_bits(32) == TRUE or word & low_bits(32) == NULL:
        return at + 4
    if word & low_bits(40) == FALSE:
        return at + 5
    at += lines[at] == MINUS
    at = at + 1 if lines[at] == ZERO else _skip_digits(lines, at)
    if at != GIVE_UP and lines[at] == DOT:
        at = _skip_digits(lines, at + 1)
    if at != GIVE_UP and lines[at] | CASE_BIT == SMALL_E:
        at = _skip_digits(lines, at + 1 + (lines[at + 1] == PLUS or lines[at + 1] == MINUS))
    return at if at - start <= _MAX_NUMBER_LENGTH else GIVE_UP


@inlined
def _skip_digits(lines: Bytes, start: int) -> int:
    at = start
    while ZERO <= lines[at] <= NINE:
        at += 1
    return at if at > start else GIVE_UP


@inlined
def _skip_spaces(lines: Bytes, at: int) -> int:
    while lines[at] == SPACE or lines[at] == TAB:
        at += 1
    return at
