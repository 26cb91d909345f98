"""Every piece of LLVM that the kernels use, behind plain names.

The vector code is generic, so LLVM maps it to AVX2, AVX-512, NEON or plain words. Arrays may be numpy
arrays or struct views, an index counts elements, and every integer is an int64.
"""

from collections.abc import Callable
from inspect import signature
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .kernel_compiler import named_intrinsic
from .kernel_types import element_pointer

WINDOW = 64  # bytes compared at once
LANES = 32  # values that `lowest_lane` compares

_I1, _I8, _I32, _I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
_POINTER = _I8.as_pointer()


class _Emitter:
    """What the definitions below need from numba's code generator."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.ir = context, builder

    def pointer(self, array: Any, index: Any, pointee: ir.Type, size: int) -> Any:
        kind, value = array
        return self.ir.bitcast(
            element_pointer(self.context, self.ir, kind, value, index, size), pointee.as_pointer()
        )

    def load(self, array: Any, index: Any, pointee: ir.Type, size: int) -> Any:
        return self.ir.load(self.pointer(array, index, pointee, size), align=1)

    def call(self, name: str, returns: ir.Type, *arguments: Any) -> Any:
        prototype = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, prototype, name), arguments)

    def prefetch(self, pointer: Any) -> None:
        for_reading, keep_in_all_levels, as_data = _I32(0), _I32(3), _I32(1)
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, keep_in_all_levels, as_data)

    def repeat_byte(self, value: Any) -> Any:
        vector = ir.VectorType(_I8, WINDOW)(ir.Undefined)
        first = self.ir.insert_element(vector, self.ir.trunc(value, _I8), _I32(0))
        return self.ir.shuffle_vector(first, vector, ir.VectorType(_I32, WINDOW)(None))


def _instruction(define: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function that emits LLVM into one that kernels call. It returns an int64."""

    def typer(*given: Any) -> tuple[object, Callable[..., Any]]:
        taken = [types.int64 if isinstance(kind, types.Integer | types.Boolean) else kind for kind in given]

        def generate(context: Any, builder: ir.IRBuilder, _signature: object, values: Any) -> Any:
            typed = (v if kind == types.int64 else (kind, v) for kind, v in zip(taken, values, strict=True))
            result = define(_Emitter(context, builder), *typed)
            return _I64(0) if result is None else result

        return types.int64(*taken), generate

    _emit, *parameters = signature(define).parameters
    return named_intrinsic(typer, define.__name__, parameters)


@_instruction
def bytes_in_range(emit: _Emitter, text: Any, at: Any, low: Any, high: Any) -> Any:
    """Bit i is set if `low <= text[at + i] <= high`, for a whole window."""
    window = emit.load(text, at, ir.VectorType(_I8, WINDOW), WINDOW)
    above_low = emit.ir.sub(window, emit.repeat_byte(low))
    inside = emit.ir.icmp_unsigned("<=", above_low, emit.repeat_byte(emit.ir.sub(high, low)))
    return emit.ir.bitcast(inside, _I64)


@_instruction
def lowest_lane(emit: _Emitter, values: Any, at: Any) -> Any:
    """The lowest of `LANES` int32 values."""
    lanes = emit.load(values, at, ir.VectorType(_I32, LANES), 4 * LANES)
    return emit.ir.sext(emit.call(f"llvm.vector.reduce.smin.v{LANES}i32", _I32, lanes), _I64)


@_instruction
def load_u64(emit: _Emitter, array: Any, at: Any) -> Any:
    """Eight bytes from any position, the first one lowest."""
    return emit.load(array, at, _I64, 8)


@_instruction
def store_u64(emit: _Emitter, array: Any, at: Any, value: Any) -> None:
    emit.ir.store(value, emit.pointer(array, at, _I64, 8), align=1)


@_instruction
def copy_items(emit: _Emitter, target: Any, target_at: Any, source: Any, source_at: Any, count: Any) -> None:
    """`target[target_at:][:count] = source[source_at:][:count]`, for arrays of one type."""
    with emit.ir.if_then(emit.ir.icmp_signed(">", count, _I64(0))):
        ends = []
        for array, at in (target, target_at), (source, source_at):
            emit.pointer(array, emit.ir.add(at, emit.ir.sub(count, _I64(1))), _I8, 1)  # for its bounds check
            ends.append(emit.pointer(array, at, _I8, 1))
        cgutils.raw_memmove(emit.ir, *ends, count, target[0].dtype.bitwidth // 8)


@_instruction
def prefetch(emit: _Emitter, array: Any, at: Any) -> None:
    emit.prefetch(emit.pointer(array, at, _I8, 1))


@_instruction
def prefetch_address(emit: _Emitter, address: Any) -> None:
    emit.prefetch(emit.ir.inttoptr(address, _POINTER))


@_instruction
def trailing_zeros(emit: _Emitter, bits: Any) -> Any:
    """The position of the lowest set bit, or 64."""
    return emit.ir.cttz(bits, _I1(0))


@_instruction
def bit_length(emit: _Emitter, bits: Any) -> Any:
    return emit.ir.sub(_I64(64), emit.ir.ctlz(bits, _I1(0)))


@_instruction
def count_ones(emit: _Emitter, bits: Any) -> Any:
    return emit.ir.ctpop(bits)


@_instruction
def low_bits(emit: _Emitter, count: Any) -> Any:
    """A mask of the lowest `count` bits, fewer than 64."""
    return emit.ir.not_(emit.ir.shl(_I64(-1), count))


@_instruction
def without_lowest_bit(emit: _Emitter, bits: Any) -> Any:
    return emit.ir.and_(bits, emit.ir.sub(bits, _I64(1)))


@_instruction
def shift_right(emit: _Emitter, bits: Any, count: Any) -> Any:
    """A shift that brings in zeros, where `>>` repeats the sign."""
    return emit.ir.lshr(bits, count)


@_instruction
def wrapping_multiply(emit: _Emitter, left: Any, right: Any) -> Any:
    return emit.ir.mul(left, right)


@_instruction
def choose(emit: _Emitter, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional move, for a choice that the branch predictor cannot learn."""
    choice = emit.ir.select(emit.ir.icmp_signed("!=", condition, _I64(0)), if_true, if_false)
    choice.set_metadata("unpredictable", emit.ir.module.add_metadata([]))
    return choice


@_instruction
def read_unit(emit: _Emitter, address: Any, size: Any) -> Any:
    """The unsigned integer of 1, 2 or 4 bytes at an address in memory that Python owns."""
    result = cgutils.alloca_once_value(emit.ir, _I64(0))
    for known_size in 1, 2, 4:
        with emit.ir.if_then(emit.ir.icmp_signed("==", size, _I64(known_size))):
            pointer = emit.ir.inttoptr(address, ir.IntType(8 * known_size).as_pointer())
            emit.ir.store(emit.ir.zext(emit.ir.load(pointer), _I64), result)
    return emit.ir.load(result)


@_instruction
def copy_from_address(emit: _Emitter, text: Any, at: Any, address: Any, count: Any) -> None:
    emit.pointer(text, emit.ir.add(at, count), _I8, 1)  # for its bounds check
    cgutils.raw_memcpy(emit.ir, emit.pointer(text, at, _I8, 1), emit.ir.inttoptr(address, _POINTER), count, 1)


@_instruction
def copy_ascii_units(emit: _Emitter, text: Any, at: Any, address: Any, size: Any) -> Any:
    """Narrow 16 characters of `size` bytes each into `text`; count how many in front were ASCII."""
    result = cgutils.alloca_once_value(emit.ir, _I64(0))
    narrow = ir.VectorType(_I8, 16)
    for known_size in 1, 2, 4:
        with emit.ir.if_then(emit.ir.icmp_signed("==", size, _I64(known_size))):
            wide = ir.VectorType(ir.IntType(8 * known_size), 16)
            units = emit.ir.load(emit.ir.inttoptr(address, wide.as_pointer()), align=1)
            narrowed = units if wide == narrow else emit.ir.trunc(units, narrow)
            emit.ir.store(narrowed, emit.pointer(text, at, narrow, 16), align=1)
            beyond = emit.ir.bitcast(emit.ir.icmp_unsigned(">", units, wide([0x7F] * 16)), ir.IntType(16))
            emit.ir.store(emit.ir.zext(emit.ir.cttz(beyond, _I1(0)), _I64), result)
    return emit.ir.load(result)


# CPython's objects, by their `id`. Only for kernels that hold the GIL.


def _python(emit: _Emitter, name: str, returns: ir.Type, target: Any, *arguments: Any) -> Any:
    result = emit.call(name, returns, emit.ir.inttoptr(target, _POINTER), *arguments)
    return emit.ir.ptrtoint(result, _I64) if returns == _POINTER else result


@_instruction
def type_of(emit: _Emitter, item: Any) -> Any:
    """The type is the last word of every object's header."""
    field = emit.ir.add(item, _I64(object.__basicsize__ - 8))
    return emit.ir.load(emit.ir.inttoptr(field, _I64.as_pointer()))


@_instruction
def describe_str(emit: _Emitter, item: Any, row: Any, at: Any) -> Any:
    """Write a string's address, length and bytes per character to `row[at:]`; tell if it is ASCII."""
    length, size, is_ascii, hashed = (cgutils.alloca_once(emit.ir, kind) for kind in (_I64, _I32, _I32, _I64))
    address = _python(emit, "numba_extract_unicode", _POINTER, item, length, size, is_ascii, hashed)
    for column, value in enumerate([address, emit.ir.load(length), emit.ir.zext(emit.ir.load(size), _I64)]):
        emit.ir.store(value, emit.pointer(row, emit.ir.add(at, _I64(column)), _I64, 8))
    return emit.ir.zext(emit.ir.load(is_ascii), _I64)


@_instruction
def bytes_address(emit: _Emitter, item: Any) -> Any:
    return _python(emit, "PyBytes_AsString", _POINTER, item)


@_instruction
def length_of(emit: _Emitter, item: Any) -> Any:
    return _python(emit, "PyObject_Size", _I64, item)


@_instruction
def list_item(emit: _Emitter, items: Any, index: Any) -> Any:
    return _python(emit, "PyList_GetItem", _POINTER, items, index)


@_instruction
def new_list(emit: _Emitter, length: Any) -> Any:
    """A list of unset items, or 0 if memory has run out."""
    return emit.ir.ptrtoint(emit.call("PyList_New", _POINTER, length), _I64)


@_instruction
def repeated_list(emit: _Emitter, items: Any, times: Any) -> Any:
    return _python(emit, "PySequence_Repeat", _POINTER, items, times)


@_instruction
def give_to_list(emit: _Emitter, items: Any, index: Any, item: Any) -> None:
    """Set an item, handing our reference over to the list."""
    _python(emit, "PyList_SetItem", _I32, items, index, emit.ir.inttoptr(item, _POINTER))


@_instruction
def fill_new_list(emit: _Emitter, items: Any, index: Any, item: Any) -> None:
    """`PyList_SET_ITEM`: a list's header is followed by its length, then by the address of its items."""
    field = emit.ir.add(items, _I64(object.__basicsize__ + 8))
    slots = emit.ir.load(emit.ir.inttoptr(field, _I64.as_pointer().as_pointer()))
    emit.ir.store(item, emit.ir.gep(slots, [index]))


@_instruction
def hide_from_collector(emit: _Emitter, item: Any) -> None:
    _python(emit, "PyObject_GC_UnTrack", ir.VoidType(), item)


@_instruction
def new_reference(emit: _Emitter, item: Any) -> Any:
    _python(emit, "Py_IncRef", ir.VoidType(), item)
    return item
