"""The two types that we teach numba: a view of an array, and a pointer to a struct of views and integers."""

import operator
from functools import cache
from types import ModuleType
from typing import Any

from .fingerprints import fingerprint
from .libraries import cgutils, extending, ir, numba, typing_templates
from .machine_code import shared_module
from .self_check import FIRST_SLOT


def element_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, size: int) -> Any:
    """The address of `array[index]`, where `size` bytes will be accessed; also for numpy arrays."""
    fields = cgutils.create_struct_proxy(array_type)(context, builder, value=array)
    if context.enable_boundscheck:
        last = builder.add(index, index.type(max(size * 8 // array_type.dtype.bitwidth - 1, 0)))
        outside = [builder.icmp_unsigned(">=", end, fields.nitems) for end in (index, last)]
        with cgutils.if_unlikely(builder, builder.or_(*outside)):
            context.call_conv.return_user_exc(builder, IndexError, ("a kernel went out of bounds",))
    return builder.gep(fields.data, [index], inbounds=True)


def _define_view(home: ModuleType) -> type:
    class View(numba.types.Type):  # type: ignore[name-defined]
        def __init__(self, dtype: Any) -> None:
            self.dtype = dtype
            self.value_type = numba.types.int64 if isinstance(dtype, numba.types.Integer) else dtype
            super().__init__(f"{home.__name__}.View({dtype})")

    @extending.register_model(View)
    class Layout(extending.models.StructModel):  # type: ignore[name-defined]
        def __init__(self, manager: object, view: View) -> None:
            super().__init__(
                manager, view, [("data", numba.types.CPointer(view.dtype)), ("nitems", numba.types.int64)]
            )

    def declare(operation: object, signature_for: Any) -> None:
        def generic(self: object, arguments: tuple[Any, ...], _keywords: object) -> object:
            return signature_for(arguments[0]) if isinstance(arguments[0], View) else None

        typing_templates.infer_global(operation)(
            type("Typing", (typing_templates.AbstractTemplate,), {"generic": generic, "key": operation})
        )

    declare(len, lambda view: numba.types.int64(view))
    declare(operator.getitem, lambda view: view.value_type(view, numba.types.int64))
    declare(operator.setitem, lambda view: numba.types.none(view, numba.types.int64, view.value_type))

    @extending.lower_builtin(len, View)
    def length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(arguments[0], 1)

    @extending.lower_builtin(operator.getitem, View, numba.types.int64)
    def read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = signature.args[0]
        value = builder.load(element_pointer(context, builder, view, arguments[0], arguments[1], 1))
        return context.cast(builder, value, view.dtype, view.value_type)

    @extending.lower_builtin(operator.setitem, View, numba.types.int64, numba.types.Number)
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = signature.args[0]
        value = context.cast(builder, arguments[2], view.value_type, view.dtype)
        builder.store(value, element_pointer(context, builder, view, arguments[0], arguments[1], 1))
        return context.get_dummy_value()

    return View


def _define_struct_pointer(home: ModuleType) -> type:
    class StructPointer(numba.types.Type):  # type: ignore[name-defined]
        def __init__(self, fields: dict[str, tuple[int, Any]]) -> None:
            self.fields = fields  # Each name has a byte offset and a type.
            super().__init__(f"{home.__name__}.Struct({fields})")

        @property
        def mangling_args(self) -> tuple[str, tuple[int]]:
            return "Struct", (len(self.fields),)

    extending.register_model(StructPointer)(extending.models.OpaqueModel)

    @typing_templates.infer_getattr
    class Fields(typing_templates.AttributeTemplate):  # type: ignore[name-defined]
        key = StructPointer

        def generic_resolve(self, struct: StructPointer, name: str) -> Any:
            return struct.fields[name][1] if name in struct.fields else None

    def field_pointer(context: Any, builder: Any, struct: StructPointer, base: Any, name: str) -> Any:
        offset, kind = struct.fields[name]
        address = builder.gep(base, [ir.IntType(64)(offset)], inbounds=True)
        return builder.bitcast(address, context.get_value_type(kind).as_pointer())

    @extending.lower_getattr_generic(StructPointer)
    def read(context: Any, builder: Any, struct: StructPointer, base: Any, name: str) -> Any:
        return builder.load(field_pointer(context, builder, struct, base, name))

    @extending.lower_setattr_generic(StructPointer)
    def write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
        value = context.cast(builder, arguments[1], signature.args[1], numba.types.int64)
        builder.store(value, field_pointer(context, builder, signature.args[0], arguments[0], name))

    @extending.unbox(StructPointer)
    def from_python(struct: StructPointer, python_object: Any, call: Any) -> Any:
        """Read the pointer from a `Struct`, which keeps the address in its only slot."""
        slot = call.builder.gep(python_object, [ir.IntType(64)(FIRST_SLOT)])
        address = call.builder.load(call.builder.bitcast(slot, python_object.type.as_pointer()))
        pointer = call.pyapi.long_as_voidptr(address)
        return extending.NativeValue(pointer)

    return StructPointer


@cache
def our_types() -> ModuleType:
    """A module with both types. Cached kernels name them, so all copies of this file share one module."""
    home = shared_module(f"hftok_types_{fingerprint(_define_view, _define_struct_pointer)}")
    if not hasattr(home, "View"):
        for defined in _define_struct_pointer(home), _define_view(home):
            defined.__module__, defined.__qualname__ = home.__name__, defined.__name__
            setattr(home, defined.__name__, defined)
    return home
