"""The CPU instructions that the kernels use, behind plain names.

The vector code is generic, so LLVM maps it to AVX2, AVX-512, NEON or plain words. Arrays may be numpy
arrays or struct views, an index counts elements, and every integer is an int64.
"""

from collections.abc import Callable
from inspect import signature
from typing import Any

from .compiler import named_intrinsic
from .libraries import cgutils, ir, numba
from .numba_types import element_pointer

WINDOW = 64  # `bytes_in_range` compares this many bytes at once.
CALL = 5  # A call is described by this many numbers: a kernel's address, and up to four arguments.
LANES = 32  # `lowest_lane` compares this many values.


class Emitter:
    """What the definitions below need from numba's code generator."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.ir = context, builder
        self.i1, self.i8, self.i32, self.i64 = map(ir.IntType, (1, 8, 32, 64))
        self.address = self.i8.as_pointer()

    def pointer(self, array: Any, index: Any, pointee: Any, size: int) -> Any:
        kind, value = array
        return self.ir.bitcast(
            element_pointer(self.context, self.ir, kind, value, index, size), pointee.as_pointer()
        )

    def load(self, array: Any, index: Any, pointee: Any, size: int) -> Any:
        return self.ir.load(self.pointer(array, index, pointee, size), align=1)

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        prototype = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, prototype, name), arguments)

    def prefetch(self, pointer: Any) -> None:
        for_reading, keep_in_all_levels, as_data = self.i32(0), self.i32(3), self.i32(1)
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, keep_in_all_levels, as_data)

    def repeat(self, value: Any, vector: Any) -> Any:
        first = self.ir.insert_element(
            vector(ir.Undefined), self.ir.trunc(value, vector.element), self.i32(0)
        )
        return self.ir.shuffle_vector(first, first, ir.VectorType(self.i32, vector.count)(None))


def instruction(define: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function that emits LLVM into one that kernels call. It returns an int64."""

    def typer(*given: Any) -> tuple[object, Callable[..., Any]]:
        taken = [
            numba.types.int64 if isinstance(kind, numba.types.Integer | numba.types.Boolean) else kind
            for kind in given
        ]

        def generate(context: Any, builder: Any, _signature: object, values: Any) -> Any:
            typed = (
                v if kind == numba.types.int64 else (kind, v) for kind, v in zip(taken, values, strict=True)
            )
            result = define(emit := Emitter(context, builder), *typed)
            return emit.i64(0) if result is None else result

        return numba.types.int64(*taken), generate

    _emit, *parameters = signature(define).parameters
    return named_intrinsic(typer, parameters, (define, Emitter, instruction))


@instruction
def call_kernel(emit: Emitter, calls: Any, at: Any) -> Any:
    """Make the call in `calls[at:][:CALL]`. The result is the kernel's: 0 for None, 1 for an error.

    numba's functions first take places for a result and an exception, and they return a status.
    """
    address, *arguments = (
        emit.load(calls, emit.ir.add(at, emit.i64(word)), emit.i64, 8) for word in range(CALL)
    )
    result, exception = (cgutils.alloca_once_value(emit.ir, emit.i64(0)) for _ in range(2))
    arguments = [result, exception, *arguments]
    prototype = ir.FunctionType(emit.i32, [argument.type for argument in arguments])
    status = emit.ir.call(emit.ir.inttoptr(address, prototype.as_pointer()), arguments)
    return emit.ir.select(emit.ir.icmp_signed(">", status, emit.i32(0)), emit.i64(1), emit.ir.load(result))


@instruction
def write_bit_positions(emit: Emitter, positions: Any, at: Any, base: Any, byte: Any) -> None:
    """Write eight int32 values, of which the first are `base + i` for each set bit i of a byte."""
    lists = (bytes(bit for bit in range(8) if value >> bit & 1).ljust(8, b"\0") for value in range(256))
    table = emit.context.insert_unique_const(
        emit.ir.module, "bit_positions", cgutils.make_bytearray(b"".join(lists))
    )
    narrow, wide = ir.VectorType(emit.i8, 8), ir.VectorType(emit.i32, 8)
    listed = emit.ir.load(emit.ir.gep(emit.ir.bitcast(table, narrow.as_pointer()), [byte]), align=1)
    moved = emit.ir.add(emit.ir.zext(listed, wide), emit.repeat(base, wide))
    emit.ir.store(moved, emit.pointer(positions, at, wide, 32), align=1)


@instruction
def bytes_in_range(emit: Emitter, text: Any, at: Any, low: Any, high: Any) -> Any:
    """Bit i is set if `low <= text[at + i] <= high`, for a whole window."""
    window = emit.load(text, at, ir.VectorType(emit.i8, WINDOW), WINDOW)
    above_low = emit.ir.sub(window, emit.repeat(low, window.type))
    inside = emit.ir.icmp_unsigned("<=", above_low, emit.repeat(emit.ir.sub(high, low), window.type))
    return emit.ir.bitcast(inside, emit.i64)


@instruction
def lowest_lane(emit: Emitter, values: Any, at: Any) -> Any:
    """The lowest of `LANES` int32 values."""
    lanes = emit.load(values, at, ir.VectorType(emit.i32, LANES), 4 * LANES)
    return emit.ir.sext(emit.call(f"llvm.vector.reduce.smin.v{LANES}i32", emit.i32, lanes), emit.i64)


@instruction
def load_u64(emit: Emitter, array: Any, at: Any) -> Any:
    """Eight bytes from any position, the first one lowest."""
    return emit.load(array, at, emit.i64, 8)


@instruction
def store_u64(emit: Emitter, array: Any, at: Any, value: Any) -> None:
    emit.ir.store(value, emit.pointer(array, at, emit.i64, 8), align=1)


@instruction
def copy_items(emit: Emitter, target: Any, target_at: Any, source: Any, source_at: Any, count: Any) -> None:
    """`target[target_at:][:count] = source[source_at:][:count]`, for arrays of one type."""
    with emit.ir.if_then(emit.ir.icmp_signed(">", count, emit.i64(0))):
        ends = []
        for array, at in (target, target_at), (source, source_at):
            last = emit.ir.add(at, emit.ir.sub(count, emit.i64(1)))
            emit.pointer(array, last, emit.i8, 1)  # Taking the pointer checks the bounds.
            ends.append(emit.pointer(array, at, emit.i8, 1))
        cgutils.raw_memmove(emit.ir, *ends, count, target[0].dtype.bitwidth // 8)


@instruction
def copy_two_words(emit: Emitter, target: Any, at: Any, source: Any, source_at: Any, mask: Any) -> None:
    """Copy 16 bytes in one move, between arrays of any types. The mask applies to the second word."""
    pair = ir.VectorType(emit.i64, 2)
    masks = emit.ir.insert_element(pair([-1, -1]), mask, emit.i32(1))
    words = emit.ir.and_(emit.load(source, source_at, pair, 16), masks)
    emit.ir.store(words, emit.pointer(target, at, pair, 16), align=1)


@instruction
def prefetch(emit: Emitter, array: Any, at: Any) -> None:
    emit.prefetch(emit.pointer(array, at, emit.i8, 1))


@instruction
def prefetch_address(emit: Emitter, address: Any) -> None:
    emit.prefetch(emit.ir.inttoptr(address, emit.address))


@instruction
def trailing_zeros(emit: Emitter, bits: Any) -> Any:
    """The position of the lowest set bit, or 64."""
    return emit.ir.cttz(bits, emit.i1(0))


@instruction
def bit_length(emit: Emitter, bits: Any) -> Any:
    return emit.ir.sub(emit.i64(64), emit.ir.ctlz(bits, emit.i1(0)))


@instruction
def count_ones(emit: Emitter, bits: Any) -> Any:
    return emit.ir.ctpop(bits)


@instruction
def low_bits(emit: Emitter, count: Any) -> Any:
    """A mask of the lowest `count` bits, fewer than 64."""
    return emit.ir.not_(emit.ir.shl(emit.i64(-1), count))


@instruction
def without_lowest_bit(emit: Emitter, bits: Any) -> Any:
    return emit.ir.and_(bits, emit.ir.sub(bits, emit.i64(1)))


@instruction
def shift_right(emit: Emitter, bits: Any, count: Any) -> Any:
    """A shift that brings in zeros, where `>>` repeats the sign."""
    return emit.ir.lshr(bits, count)


@instruction
def shift_out(emit: Emitter, bits: Any, count: Any) -> Any:
    """`shift_right` for any count. A count below 0 or above 63 gives 0."""
    is_within = emit.ir.icmp_unsigned("<", count, emit.i64(64))
    return emit.ir.select(is_within, emit.ir.lshr(bits, count), emit.i64(0))


@instruction
def wrapping_multiply(emit: Emitter, left: Any, right: Any) -> Any:
    return emit.ir.mul(left, right)


@instruction
def choose(emit: Emitter, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional move, for a choice that the branch predictor cannot learn."""
    choice = emit.ir.select(emit.ir.icmp_signed("!=", condition, emit.i64(0)), if_true, if_false)
    choice.set_metadata("unpredictable", emit.ir.module.add_metadata([]))
    return choice


@instruction
def read_unit(emit: Emitter, address: Any, size: Any) -> Any:
    """The unsigned integer of 1, 2 or 4 bytes at an address in memory that Python owns."""
    result = cgutils.alloca_once_value(emit.ir, emit.i64(0))
    for known_size in 1, 2, 4:
        with emit.ir.if_then(emit.ir.icmp_signed("==", size, emit.i64(known_size))):
            pointer = emit.ir.inttoptr(address, ir.IntType(8 * known_size).as_pointer())
            emit.ir.store(emit.ir.zext(emit.ir.load(pointer), emit.i64), result)
    return emit.ir.load(result)


@instruction
def copy_from_address(emit: Emitter, text: Any, at: Any, address: Any, count: Any) -> None:
    emit.pointer(text, emit.ir.add(at, count), emit.i8, 1)  # Taking the pointer checks the bounds.
    cgutils.raw_memcpy(
        emit.ir, emit.pointer(text, at, emit.i8, 1), emit.ir.inttoptr(address, emit.address), count, 1
    )


@instruction
def copy_ascii_units(emit: Emitter, text: Any, at: Any, address: Any, size: Any) -> Any:
    """Narrow 16 characters of `size` bytes each into `text`; count how many in front were ASCII."""
    result = cgutils.alloca_once_value(emit.ir, emit.i64(0))
    narrow = ir.VectorType(emit.i8, 16)
    for known_size in 1, 2, 4:
        with emit.ir.if_then(emit.ir.icmp_signed("==", size, emit.i64(known_size))):
            wide = ir.VectorType(ir.IntType(8 * known_size), 16)
            units = emit.ir.load(emit.ir.inttoptr(address, wide.as_pointer()), align=1)
            narrowed = units if wide == narrow else emit.ir.trunc(units, narrow)
            emit.ir.store(narrowed, emit.pointer(text, at, narrow, 16), align=1)
            beyond = emit.ir.bitcast(emit.ir.icmp_unsigned(">", units, wide([0x7F] * 16)), ir.IntType(16))
            emit.ir.store(emit.ir.zext(emit.ir.cttz(beyond, emit.i1(0)), emit.i64), result)
    return emit.ir.load(result)


@instruction
def copy_three_byte_units(emit: Emitter, text: Any, at: Any, address: Any) -> Any:
    """Write 16 two-byte characters as three UTF-8 bytes each; count how many in front really need three."""
    wide, build = ir.VectorType(ir.IntType(16), 16), emit.ir

    def each(value: int) -> Any:
        return wide([value] * 16)

    units = build.load(build.inttoptr(address, wide.as_pointer()), align=1)
    first, second, third = (
        build.trunc(
            build.or_(build.and_(build.lshr(units, each(shift)), each(0x3F)), each(mark)),
            ir.VectorType(emit.i8, 16),
        )
        for shift, mark in ((12, 0xE0), (6, 0x80), (0, 0x80))
    )
    side_by_side = ir.VectorType(emit.i32, 32)(list(range(32)))
    in_turns = ir.VectorType(emit.i32, 48)([16 * byte + unit for unit in range(16) for byte in range(3)])
    halves = (
        build.shuffle_vector(first, second, side_by_side),
        build.shuffle_vector(third, third, side_by_side),
    )
    written = build.shuffle_vector(*halves, in_turns)
    build.store(written, emit.pointer(text, at, written.type, 48), align=1)
    top = build.lshr(units, each(11))
    others = build.or_(
        *(build.icmp_unsigned("==", top, each(first_point >> 11)) for first_point in (0, 0xD800))
    )
    return build.zext(build.cttz(build.bitcast(others, ir.IntType(16)), emit.i1(0)), emit.i64)
