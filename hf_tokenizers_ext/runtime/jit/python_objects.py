"""CPython's objects, by their `id`. Only kernels that hold the GIL may use these instructions."""

from typing import Any

from .intrinsics import Emitter, instruction
from .libraries import cgutils, ir
from .self_check import LIST_ITEMS, TYPE_FIELD


def _python(emit: Emitter, name: str, returns: Any, target: Any, *arguments: Any) -> Any:
    result = emit.call(name, returns, emit.ir.inttoptr(target, emit.address), *arguments)
    return emit.ir.ptrtoint(result, emit.i64) if returns == emit.address else result


@instruction
def type_of(emit: Emitter, item: Any) -> Any:
    field = emit.ir.add(item, emit.i64(TYPE_FIELD))
    return emit.ir.load(emit.ir.inttoptr(field, emit.i64.as_pointer()))


@instruction
def describe_str(emit: Emitter, item: Any, row: Any, at: Any) -> Any:
    """Write a string's address, length and bytes per character to `row[at:]`; tell if it is ASCII."""
    length, size, is_ascii, hashed = (
        cgutils.alloca_once(emit.ir, kind) for kind in (emit.i64, emit.i32, emit.i32, emit.i64)
    )
    address = _python(emit, "numba_extract_unicode", emit.address, item, length, size, is_ascii, hashed)
    for column, value in enumerate(
        [address, emit.ir.load(length), emit.ir.zext(emit.ir.load(size), emit.i64)]
    ):
        emit.ir.store(value, emit.pointer(row, emit.ir.add(at, emit.i64(column)), emit.i64, 8))
    return emit.ir.zext(emit.ir.load(is_ascii), emit.i64)


@instruction
def bytes_address(emit: Emitter, item: Any) -> Any:
    return _python(emit, "PyBytes_AsString", emit.address, item)


@instruction
def length_of(emit: Emitter, item: Any) -> Any:
    return _python(emit, "PyObject_Size", emit.i64, item)


@instruction
def list_item(emit: Emitter, items: Any, index: Any) -> Any:
    return _python(emit, "PyList_GetItem", emit.address, items, index)


@instruction
def new_list(emit: Emitter, length: Any) -> Any:
    """A list of unset items, or 0 if memory has run out."""
    return emit.ir.ptrtoint(emit.call("PyList_New", emit.address, length), emit.i64)


@instruction
def repeated_list(emit: Emitter, items: Any, times: Any) -> Any:
    return _python(emit, "PySequence_Repeat", emit.address, items, times)


@instruction
def give_to_list(emit: Emitter, items: Any, index: Any, item: Any) -> None:
    """Set an item, handing our reference over to the list."""
    _python(emit, "PyList_SetItem", emit.i32, items, index, emit.ir.inttoptr(item, emit.address))


@instruction
def fill_new_list(emit: Emitter, items: Any, index: Any, item: Any) -> None:
    """Set an item of a list from `new_list`, unchecked, as `PyList_SET_ITEM` does."""
    field = emit.ir.add(items, emit.i64(LIST_ITEMS))
    slots = emit.ir.load(emit.ir.inttoptr(field, emit.i64.as_pointer().as_pointer()))
    emit.ir.store(item, emit.ir.gep(slots, [index]))


@instruction
def hide_from_collector(emit: Emitter, item: Any) -> None:
    _python(emit, "PyObject_GC_UnTrack", ir.VoidType(), item)


@instruction
def new_reference(emit: Emitter, item: Any) -> Any:
    _python(emit, "Py_IncRef", ir.VoidType(), item)
    return item
