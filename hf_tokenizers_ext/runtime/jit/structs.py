"""Named arrays and integers behind one pointer, shared by Python and the kernels.

Unpacking arrays is most of what a call into numba costs, so related arrays travel as one struct:

    class Counts(Struct):
        values: Int32s
        total: int

Python sees numpy arrays. A kernel sees *views*, which differ in two ways: every integer is read as
int64, so that signed and unsigned never mix, and a negative index is out of bounds instead of
counting from the end. `NUMBA_BOUNDSCHECK=1` checks every access.
"""

import ctypes
from functools import cache
from inspect import get_annotations
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .libraries import numba
from .numba_types import our_types

Bytes = NDArray[np.uint8]
UInt16s = NDArray[np.uint16]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Floats = NDArray[np.float64]

# An annotation is looked up whole, because what an `NDArray[...]` is made of changes with numpy.
_DTYPES: dict[object, Any] = {
    Bytes: np.uint8,
    UInt16s: np.uint16,
    Int32s: np.int32,
    Int64s: np.int64,
    Floats: np.float64,
}

_WORD = 8
_HUGE_PAGE = 2 << 20


class Struct:
    """Fields are integers, arrays or other structs. Kernels may assign to the integers."""

    __slots__ = ("__dict__", "_address")
    _layout: ClassVar[dict[str, Any]]
    _size: ClassVar[int]

    def __init_subclass__(cls) -> None:
        cls._layout, word = {}, 0
        for name, annotation in get_annotations(cls).items():
            field = cls._layout[name] = _field(name, word, annotation)
            setattr(cls, name, field)
            word += field.words
        cls._size = word

    @property
    def _numba_type_(self) -> object:
        return _pointer_type(cast(Any, type(self)))

    def __init__(self, **fields: object) -> None:
        self._words = (ctypes.c_int64 * self._size)()
        self._address = ctypes.addressof(self._words)
        for name, value in fields.items():
            setattr(self, name, value)

    @classmethod
    def empty(cls, length: int, **other_lengths: int) -> Self:
        """A struct whose arrays are scratch space."""
        arrays = cls.array_types().items()
        return cls(**{name: np.empty(other_lengths.get(name, length), dtype) for name, dtype in arrays})

    @classmethod
    def array_types(cls) -> dict[str, np.dtype[Any]]:
        return {name: field.dtype for name, field in vars(cls).items() if isinstance(field, _ArrayField)}


@cache
def _pointer_type(struct: Any) -> object:
    fields = {name: (field.word * _WORD, field.numba_type()) for name, field in struct._layout.items()}
    return our_types().StructPointer(fields)


def address_of(array: NDArray[Any]) -> int:
    return array.__array_interface__["data"][0]


def huge_page_zeros(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros for a table that is read at random. On a huge page it needs one address translation.

    numpy asks the system for huge pages only for an array that would fill two of them.
    """
    if (size := length * np.dtype(dtype).itemsize) < _HUGE_PAGE // 4:
        return np.zeros(length, dtype)
    memory = np.zeros(size + 2 * _HUGE_PAGE, np.uint8)
    return memory[-address_of(memory) % _HUGE_PAGE :][:size].view(dtype)


class _IntegerField:
    words = 1

    def __init__(self, word: int) -> None:
        self.word = word

    def numba_type(self) -> object:
        return numba.types.int64

    def __get__(self, struct: Struct, owner: type) -> int:
        return struct._words[self.word]

    def __set__(self, struct: Struct, value: int) -> None:
        struct._words[self.word] = value


class _ArrayField:
    """The array is kept in the struct's `__dict__`, so it stays alive and needs no `__get__`."""

    words = 2

    def __init__(self, name: str, word: int, annotation: object) -> None:
        self.name, self.word = name, word
        self.dtype = np.dtype(_DTYPES[annotation])

    def numba_type(self) -> object:
        return our_types().View(numba.from_dtype(self.dtype))

    def __set__(self, struct: Struct, values: object) -> None:
        array = vars(struct)[self.name] = np.ascontiguousarray(values, self.dtype)
        struct._words[self.word : self.word + 2] = [address_of(array), array.size]


class _StructField:
    words = 1

    def __init__(self, name: str, word: int, annotation: Any) -> None:
        self.name, self.word, self.struct = name, word, annotation

    def numba_type(self) -> object:
        return _pointer_type(self.struct)

    def __set__(self, struct: Struct, inner: Struct) -> None:
        vars(struct)[self.name] = inner
        struct._words[self.word] = inner._address


def _field(name: str, word: int, annotation: Any) -> _IntegerField | _ArrayField | _StructField:
    if annotation is int:
        return _IntegerField(word)
    return (_ArrayField if annotation in _DTYPES else _StructField)(name, word, annotation)
