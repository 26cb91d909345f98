"""A kernel's way from Python to machine code, and from machine code into this process."""

import gc
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from inspect import getfile
from threading import RLock
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from .cache import cache_lock, read_code, write_code
from .collector import paused_collector
from .fingerprints import fingerprint, globals_read_by, has_sources, source_lines
from .forks import after_fork, fork_safe
from .lazy_attributes import lazy
from .libraries import compiler_lock, numba, numba_compiler, registry, serialize
from .self_check import broken_assumption

KERNELS, STAND_IN = "kernels", "stand-in"

numba_lock = fork_safe(RLock())  # Neither a fork nor the exit may find numba at work.


class KernelsUnavailable(RuntimeError):
    """The kernels cannot run in this process, and the message gives the cause.

    It is raised under `HFTOK_ENGINE=kernels`, and for work that only the kernels can do. Other work goes to
    the stand-in.
    """


def forced_engine() -> str | None:
    if (setting := os.environ.get("HFTOK_ENGINE") or None) not in (None, KERNELS, STAND_IN):
        raise ValueError(f"HFTOK_ENGINE must be {KERNELS} or {STAND_IN}, not {setting!r}")
    return setting


def shared_module(name: str) -> ModuleType:
    """A module that all copies of this code share: cached code refers to its origin by name."""
    return sys.modules.setdefault(name, ModuleType(name))


class Helper:
    """Something that kernels call. numba's object for it is made when the first of them needs it."""

    def __init__(self, make: Callable[[], object], made_from: Sequence[Any]) -> None:
        self._make, self.made_from = make, made_from  # `made_from` is the Python that is fingerprinted.
        for part in made_from:
            source_lines(getfile(part))

    @lazy
    def for_numba(self) -> object:
        return self._make()


def compilable(function: Callable[..., Any], digest: str) -> FunctionType:
    """A copy of `function` that sees numba's helpers, and whose symbol does not depend on its file."""
    read = globals_read_by(function).items()
    helpers = {name: value.for_numba for name, value in read if isinstance(value, Helper)}
    copy = FunctionType(function.__code__, function.__globals__ | helpers)
    copy.__module__, copy.__qualname__ = (
        shared_module("hftok_kernels").__name__,
        f"{function.__name__}_{digest}",
    )
    return copy


class Build(NamedTuple):
    """A kernel for one signature, on this interpreter and this CPU."""

    function: Callable[..., Any]
    options: dict[str, object]
    signature: tuple[object, ...]
    digest: str

    @property
    def name(self) -> str:
        return f"{self.function.__name__}-{self.digest}"

    def compile(self) -> bytes:
        """The machine code, from the cache if it is there. When many processes ask at once, one compiles."""
        with _using_numba(), cache_lock(self.name):
            if (code := read_code(self.name)) is None:
                write_code(self.name, code := self._new_code())
            return code

    def load(self, code: bytes | None = None) -> Callable[..., Any] | None:
        """The function to call, found in this process, in `code` or in the cache, or else None."""
        with _using_numba():
            loaded = vars(shared_module("hftok_kernels"))
            if (compiled := loaded.get(self.digest)) is None:
                if (code := code or read_code(self.name)) is None:
                    return None
                compiled = self._dispatcher()  # Its `compile` would import all of numba's compiler.
                compiled.add_overload(
                    numba_compiler.CompileResult._rebuild(compiled.targetctx, *pickle.loads(code))
                )
                loaded[self.digest] = compiled
            # Choosing among signatures takes longer than encoding a word. Only an array's type can vary.
            if any(isinstance(kind, numba.types.Array) for kind in self.signature):
                return compiled
            return compiled.overloads[self.signature].entry_point

    def address(self) -> int:
        """Where the loaded kernel starts, for another kernel to call it."""
        with _using_numba():
            result = vars(shared_module("hftok_kernels"))[self.digest].overloads[self.signature]
            return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    def _new_code(self) -> bytes:
        (compiled := self._dispatcher()).compile(self.signature)
        return serialize.dumps(compiled.overloads[self.signature]._reduce())

    def _dispatcher(self) -> Any:
        return numba.njit(compilable(self.function, self.digest), **self.options)


def plan_build(
    function: Callable[..., Any], options: dict[str, object], arguments: Sequence[object]
) -> Build:
    if forced_engine() == STAND_IN:
        raise KernelsUnavailable(f"this needs the kernels, but HFTOK_ENGINE is {STAND_IN}; unset it")
    if not has_sources():
        raise KernelsUnavailable("their .py files cannot be read, as in a zip; install the package as files")
    if fault := broken_assumption():
        raise KernelsUnavailable(fault)
    with _using_numba():
        if (config := numba.config).DISABLE_JIT:
            raise KernelsUnavailable("NUMBA_DISABLE_JIT is set")
        signature = tuple(map(numba.typeof, arguments))
        machine = registry.cpu_target.target_context.codegen().magic_tuple()
        platform = sys.version, numba.__version__, machine, config.BOUNDSCHECK, int(config.OPT)
        digest = fingerprint(function, repr((*platform, signature, options)))
        return Build(function, options, signature, digest)


@contextmanager
def _using_numba() -> Iterator[None]:
    try:
        with numba_lock, paused_collector(), compiler_lock.global_compiler_lock:
            yield
            # A collection is due after the pause, and freeing LLVM's objects must not overlap a fork.
            gc.collect(0)
    except (KernelsUnavailable, MemoryError):
        raise
    except Exception as error:  # A numba that has changed may fail in any way.
        first_line = str(error).strip().partition("\n")[0]
        raise KernelsUnavailable(f"numba fails with {type(error).__name__}: {first_line}") from error


def _free_llvm_lock() -> None:
    """A fork may find LLVM's lock taken, because any thread's garbage collection can free an LLVM object."""
    with suppress(KeyError, AttributeError):
        sys.modules["llvmlite.binding.ffi"].lib._lock._lock = RLock()


after_fork(_free_llvm_lock)
