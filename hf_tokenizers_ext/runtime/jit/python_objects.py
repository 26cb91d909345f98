"""CPython's objects, by their `id`. Only for kernels that hold the GIL."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .intrinsics import I32, I64, POINTER, Emitter, instruction


def _python(emit: Emitter, name: str, returns: ir.Type, target: Any, *arguments: Any) -> Any:
    result = emit.call(name, returns, emit.ir.inttoptr(target, POINTER), *arguments)
    return emit.ir.ptrtoint(result, I64) if returns == POINTER else result


@instruction
def type_of(emit: Emitter, item: Any) -> Any:
    """The type is the last word of every object's header."""
    field = emit.ir.add(item, I64(object.__basicsize__ - 8))
    return emit.ir.load(emit.ir.inttoptr(field, I64.as_pointer()))


@instruction
def describe_str(emit: Emitter, item: Any, row: Any, at: Any) -> Any:
    """Write a string's address, length and bytes per character to `row[at:]`; tell if it is ASCII."""
    length, size, is_ascii, hashed = (cgutils.alloca_once(emit.ir, kind) for kind in (I64, I32, I32, I64))
    address = _python(emit, "numba_extract_unicode", POINTER, item, length, size, is_ascii, hashed)
    for column, value in enumerate([address, emit.ir.load(length), emit.ir.zext(emit.ir.load(size), I64)]):
        emit.ir.store(value, emit.pointer(row, emit.ir.add(at, I64(column)), I64, 8))
    return emit.ir.zext(emit.ir.load(is_ascii), I64)


@instruction
def bytes_address(emit: Emitter, item: Any) -> Any:
    return _python(emit, "PyBytes_AsString", POINTER, item)


@instruction
def length_of(emit: Emitter, item: Any) -> Any:
    return _python(emit, "PyObject_Size", I64, item)


@instruction
def list_item(emit: Emitter, items: Any, index: Any) -> Any:
    return _python(emit, "PyList_GetItem", POINTER, items, index)


@instruction
def new_list(emit: Emitter, length: Any) -> Any:
    """A list of unset items, or 0 if memory has run out."""
    return emit.ir.ptrtoint(emit.call("PyList_New", POINTER, length), I64)


@instruction
def repeated_list(emit: Emitter, items: Any, times: Any) -> Any:
    return _python(emit, "PySequence_Repeat", POINTER, items, times)


@instruction
def give_to_list(emit: Emitter, items: Any, index: Any, item: Any) -> None:
    """Set an item, handing our reference over to the list."""
    _python(emit, "PyList_SetItem", I32, items, index, emit.ir.inttoptr(item, POINTER))


@instruction
def fill_new_list(emit: Emitter, items: Any, index: Any, item: Any) -> None:
    """`PyList_SET_ITEM`: a list's header is followed by its length, then by the address of its items."""
    field = emit.ir.add(items, I64(object.__basicsize__ + 8))
    slots = emit.ir.load(emit.ir.inttoptr(field, I64.as_pointer().as_pointer()))
    emit.ir.store(item, emit.ir.gep(slots, [index]))


@instruction
def hide_from_collector(emit: Emitter, item: Any) -> None:
    _python(emit, "PyObject_GC_UnTrack", ir.VoidType(), item)


@instruction
def new_reference(emit: Emitter, item: Any) -> Any:
    _python(emit, "Py_IncRef", ir.VoidType(), item)
    return item
