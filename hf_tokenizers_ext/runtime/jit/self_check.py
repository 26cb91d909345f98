"""What the kernels assume of the interpreter's objects, and a check of it that cannot crash."""

import ctypes
import os
import sys
from functools import cache

POINTER_BYTES = 8
# The offsets below are in bytes from an object's `id`.
TYPE_FIELD = object.__basicsize__ - POINTER_BYTES
FIRST_SLOT = object.__basicsize__  # A class with `__slots__` keeps its first one here.
LIST_ITEMS = object.__basicsize__ + POINTER_BYTES  # The address of a list's items follows its length.


class _Slotted:
    __slots__ = ("__dict__", "slot")

    def __init__(self, slot: object) -> None:
        self.slot = slot


@cache
def broken_assumption() -> str | None:
    """Why the kernels cannot run on this interpreter, or None if they can."""
    if sys.implementation.name != "cpython" or sys.byteorder != "little" or sys.maxsize < 2**32:
        return "they need a 64-bit, little-endian CPython"
    items: list[object] = ["text", b"bytes", 1 << 40]
    holder, first_item = _Slotted(items), _word_at(id(items) + LIST_ITEMS)
    checks = {
        "an object's type": all(_word_at(id(item) + TYPE_FIELD) == id(type(item)) for item in items),
        "an object's slots": _word_at(id(holder) + FIRST_SLOT) == id(items),
        "a list's items": all(
            _word_at(first_item + index * POINTER_BYTES) == id(item) for index, item in enumerate(items)
        ),
    }
    return next(
        (f"this Python keeps {what} in another place" for what, holds in checks.items() if not holds), None
    )


def _word_at(address: int) -> int:
    """The eight bytes at an address. They pass through a pipe, so a wild address gives 0 and no crash."""
    reading, writing = os.pipe()
    try:
        os.write(writing, (ctypes.c_char * POINTER_BYTES).from_address(address))
        return int.from_bytes(os.read(reading, POINTER_BYTES), sys.byteorder)
    except OSError:
        return 0
    finally:
        os.close(reading)
        os.close(writing)
