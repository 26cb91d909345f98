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
import operator
from typing import Any, ClassVar, get_args

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model
from numpy.typing import NDArray

from .kernel_compiler import shared_module

Bytes = NDArray[np.uint8]
UInt16s = NDArray[np.uint16]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Floats = NDArray[np.float64]

_WORD = 8
_CACHE_LINE = 64


class Struct(bytearray):
    """The memory that a kernel reads: a word for an integer, an address and a length for an array."""

    _numba_type_: ClassVar[types.Record]

    def __init_subclass__(cls) -> None:
        layout, word = [], 0
        for name, annotation in cls.__annotations__.items():
            field = _IntegerField(word) if annotation is int else _ArrayField(name, word, annotation)
            setattr(cls, name, field)
            layout.append((name, {"type": field.numba_type, "offset": word * _WORD}))
            word += field.words
        cls._numba_type_ = types.Record(layout, word * _WORD, aligned=True)

    def __init__(self, **fields: object) -> None:
        super().__init__(self._numba_type_.size)
        self._words = (ctypes.c_int64 * (len(self) // _WORD)).from_address(address_of(np.asarray(self)))
        for name, value in fields.items():
            setattr(self, name, value)


def address_of(array: NDArray[Any]) -> int:
    return array.__array_interface__["data"][0]


def aligned_zeros(length: int, dtype: type) -> NDArray[Any]:
    """Zeros that start on a cache line."""
    size = length * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return memory[-address_of(memory) % _CACHE_LINE :][:size].view(dtype)


class _IntegerField:
    words = 1
    numba_type = types.int64

    def __init__(self, word: int) -> None:
        self.word = word

    def __get__(self, struct: Struct | None, owner: type) -> Any:
        return self if struct is None else struct._words[self.word]

    def __set__(self, struct: Struct, value: int) -> None:
        struct._words[self.word] = value


class _ArrayField:
    """Reading finds the array in the struct's `__dict__`, which also keeps it alive."""

    words = 2

    def __init__(self, name: str, word: int, annotation: object) -> None:
        self.name, self.word = name, word
        self.dtype = np.dtype(get_args(get_args(annotation)[-1])[0])
        self.numba_type = View(from_dtype(self.dtype))

    def __set__(self, struct: Struct, values: object) -> None:
        array = vars(struct)[self.name] = np.ascontiguousarray(values, self.dtype)
        struct._words[self.word : self.word + 2] = address_of(array), array.size


def element_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, size: int) -> Any:
    """The address of `array[index]`, where `size` bytes will be accessed; also for numpy arrays."""
    fields = cgutils.create_struct_proxy(array_type)(context, builder, value=array)
    if context.enable_boundscheck:
        further = index.type(max(size * 8 // array_type.dtype.bitwidth - 1, 0))
        outside = [builder.icmp_unsigned(">=", i, fields.nitems) for i in (index, builder.add(index, further))]
        with cgutils.if_unlikely(builder, builder.or_(*outside)):
            context.call_conv.return_user_exc(builder, IndexError, ("a kernel went out of bounds",))
    return builder.gep(fields.data, [index], inbounds=True)


def _teach_numba_views(home: str) -> type:
    class View(types.Type):
        def __init__(self, dtype: types.Number) -> None:
            self.dtype = dtype
            self.value_type = types.int64 if isinstance(dtype, types.Integer) else dtype
            super().__init__(f"{home}.View({dtype})")

    View.__module__, View.__qualname__ = home, "View"

    @register_model(View)
    class Layout(models.StructModel):
        def __init__(self, manager: object, view: View) -> None:
            super().__init__(manager, view, [("data", types.CPointer(view.dtype)), ("nitems", types.int64)])

    def declare(operation: object, signature_for: Any) -> None:
        def generic(self: object, arguments: tuple[Any, ...], _keywords: object) -> object:
            return signature_for(arguments[0]) if isinstance(arguments[0], View) else None

        infer_global(operation)(type("Typing", (AbstractTemplate,), {"generic": generic, "key": operation}))

    declare(len, lambda view: types.int64(view))
    declare(operator.getitem, lambda view: view.value_type(view, types.int64))
    declare(operator.setitem, lambda view: types.none(view, types.int64, view.value_type))

    @lower_builtin(len, View)
    def length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(arguments[0], 1)

    @lower_builtin(operator.getitem, View, types.int64)
    def read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = signature.args[0]
        value = builder.load(element_pointer(context, builder, view, *arguments, size=1))
        return context.cast(builder, value, view.dtype, view.value_type)

    @lower_builtin(operator.setitem, View, types.int64, types.Number)
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = signature.args[0]
        value = context.cast(builder, arguments[2], view.value_type, view.dtype)
        builder.store(value, element_pointer(context, builder, view, *arguments[:2], size=1))
        return context.get_dummy_value()

    return View


# Cached kernels name the type, so all copies of this file in a process must agree on one class.
_home = shared_module(__file__)
if not hasattr(_home, "View"):
    vars(_home)["View"] = _teach_numba_views(_home.__name__)
View = _home.View
