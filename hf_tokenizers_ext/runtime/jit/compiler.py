"""The decorators that make kernels and their helpers. Nothing is compiled before its first use.

Kernels allocate nothing. That frees them from reference counting, which is most of the cost of
passing an array to a helper; it also rules out `np.empty` and slice assignment inside them.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from inspect import Parameter, Signature, signature
from typing import Any, TypeVar, cast

from .background import load_kernel
from .fingerprints import fingerprint, source_lines
from .libraries import codegen, extending, numba, numba_compiler, registry
from .machine_code import Helper, compilable

Function = TypeVar("Function", bound=Callable[..., Any])
# A typer takes the types of the arguments, and gives a signature and a code generator.
Typer = Callable[..., tuple[object, Callable[..., Any]]]

ENTRY_POINTS: list[Any] = []


def kernel(function: Function) -> Function:
    """An entry point that Python calls. It runs without the GIL; keep it to one signature."""
    return _entry_point(function, nogil=True, no_rewrites=True)


def kernel_with_gil(function: Function) -> Function:
    """An entry point that touches Python objects. It may raise exceptions."""
    return _entry_point(function)


def inlined(function: Function) -> Function:
    """A helper that becomes part of the kernels that call it."""
    return _helper(function, always_inline=True)


def subroutine(function: Function) -> Function:
    """A helper too large to repeat at each call."""
    return _helper(function, always_inline=False)


def skeleton(function: Function) -> Function:
    """A loop that takes helpers as arguments, and is pasted into each kernel that supplies them."""
    helper = Helper(lambda: numba.njit(compilable(function, "skeleton"), inline="always"), [function])
    return cast(Function, helper)


def kernel_address(entry_point: Any, arguments: Sequence[object]) -> int:
    """The address at which `call_kernel` can run an entry point on arguments like `arguments`."""
    if not entry_point.address:
        load_kernel(entry_point, arguments)
    return entry_point.address


def named_intrinsic(typer: Typer, parameters: Iterable[str], made_from: Sequence[Any]) -> Any:
    """An intrinsic with the given parameters. numba reads them off the typer, which takes `*arguments`."""

    def declared(_typing_context: object, *kinds: object) -> object:
        return typer(*kinds)

    listed = [Parameter(each, Parameter.POSITIONAL_OR_KEYWORD) for each in ("_typing_context", *parameters)]
    vars(declared).update(__signature__=Signature(listed))
    declared.__name__ = made_from[0].__name__
    return Helper(lambda: extending.intrinsic(declared), made_from)


def _entry_point(function: Function, **options: bool) -> Function:
    """A `partial` that swaps in the compiled function once it exists, and so adds no Python frame."""
    source_lines(function.__code__.co_filename)

    def load_and_call(*arguments: object) -> object:
        load_kernel(caller, arguments)
        return caller(*arguments)

    caller = partial(load_and_call)
    always = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    vars(caller).update(function=function, options=always | options, address=0)
    ENTRY_POINTS.append(caller)
    return cast(Function, caller)


def _helper(function: Function, always_inline: bool) -> Function:
    """A helper is translated to LLVM once for each set of argument types, and linked into its callers."""

    @cache
    def typer(*kinds: object) -> tuple[object, Callable[..., Any]]:
        flags = numba_compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", always_inline
        typing, target = registry.cpu_target.typing_context, registry.cpu_target.target_context
        library = _link_only_library(target, function.__name__)
        named = compilable(function, fingerprint(function))
        helper = numba_compiler.compile_extra(typing, target, named, kinds, None, flags, {}, library=library)

        def call(context: Any, builder: Any, called_as: object, arguments: object) -> object:
            context.add_linking_libs([library])
            return context.call_internal(builder, helper.fndesc, called_as, arguments)

        return helper.signature, call

    return named_intrinsic(typer, signature(function).parameters, (function, _helper))


def _link_only_library(target: Any, name: str) -> Any:
    """A library that makes no machine code. numba would compile each helper alone, and again in a kernel."""

    class LinkOnlyLibrary(codegen.JITCodeLibrary):  # type: ignore[name-defined]
        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

    return LinkOnlyLibrary(target.codegen(), name)
