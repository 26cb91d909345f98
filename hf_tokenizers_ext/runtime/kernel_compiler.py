"""Compiling kernels: on first use, once per machine.

numba files its cache beside a function's source and checks only that one file. Here the same source
arrives again with every saved tokenizer, and kernels inline helpers from other files. So each kernel
is given a home named after the *contents* of its file and of all that the file imports: copies share
their machine code, and an edit anywhere leads to a new home.

Kernels allocate nothing. That frees them from reference counting, which is most of the cost of
passing an array to a helper; it also rules out `np.empty` and slice assignment inside them.
"""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

_SIBLING_IMPORT = re.compile(r"^from (\.+)([\w.]+) import", re.MULTILINE)
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """An entry point that Python calls. It runs without the GIL; keep it to one signature."""
    return cast(Function, _Kernel(function, nogil=True))


def kernel_with_gil(function: Function) -> Function:
    """An entry point that touches Python objects."""
    return cast(Function, _Kernel(function, nogil=False))


def inlined(function: Function) -> Function:
    """A helper that becomes part of the kernels that call it."""
    return _helper(function, forceinline=True)


def subroutine(function: Function) -> Function:
    """A helper too large to repeat at each call."""
    return _helper(function)


def skeleton(function: Function) -> Function:
    """A loop that takes helpers as arguments, and is pasted into each kernel that supplies them."""
    return _helper(function, inline="always")


def shared_module(source_file: str) -> ModuleType:
    """The module that every copy of this source shares: cached code refers to its origin by name."""
    path = Path(source_file)
    name = f"hftok_{path.stem}_{_fingerprint(path)}"
    return sys.modules.setdefault(name, ModuleType(name))


def _helper(function: Function, **options: object) -> Function:
    function.__module__ = shared_module(function.__code__.co_filename).__name__
    helper = numba.njit(function, no_cpython_wrapper=True, **_OPTIONS, **options)
    # Or else numba compiles the helper once more for each argument that starts out as a constant.
    helper.get_call_template = lambda arguments, keywords: type(helper).get_call_template(
        helper, tuple(map(numba.types.unliteral, arguments)), keywords
    )
    return helper


class _Kernel(partial):
    """Calls the compiled function directly once it exists: `partial` adds no Python frame."""

    def __new__(cls, function: Callable[..., Any], nogil: bool) -> "_Kernel":
        def compile_and_call(*arguments: object) -> object:
            signature = tuple(map(numba.typeof, arguments))
            compiled = _compile(function, nogil, signature)
            # Choosing among signatures takes longer than encoding a word. Only an array's type can vary.
            if not any(isinstance(kind, numba.types.Array) for kind in signature):
                compiled = compiled.overloads[signature].entry_point
            self.__setstate__((compiled, (), None, None))  # type: ignore[attr-defined]
            return compiled(*arguments)

        self = super().__new__(cls, compile_and_call)
        return self


@cache
def _compile(function: Callable[..., Any], nogil: bool, signature: tuple[object, ...]) -> Any:
    home = shared_module(function.__code__.co_filename).__name__
    code = function.__code__
    try:
        code = code.replace(co_filename=_cache_anchor(home))
        cached = True
    except (OSError, RuntimeError):  # nothing is writable, or there is no home folder
        cached = False
    rehomed = FunctionType(code, function.__globals__)
    rehomed.__module__ = home
    build = partial(numba.njit, rehomed, nogil=nogil, **_OPTIONS)
    if cached:
        with suppress(OSError, RuntimeError):  # the cache is read-only, or the disk is full
            return _load_or_compile(build(cache=True), signature)
    compiled = build()
    compiled.compile(signature)
    return compiled


def _load_or_compile(compiled: Any, signature: tuple[object, ...]) -> Any:
    # `compile` first imports all of numba's compiler: time and memory that cached code can do without.
    with suppress(AttributeError, TypeError), global_compiler_lock:  # a numba that works otherwise
        try:
            if found := compiled._cache._load_overload(signature, compiled.targetctx):
                compiled.add_overload(found)
                return compiled
        except (EOFError, UnpicklingError):  # cut short, as by a power failure
            compiled._cache.flush()
    compiled.compile(signature)
    return compiled


def _cache_anchor(home: str) -> str:
    """An empty file for numba to take as the source, and to keep its cache beside."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    root = Path(numba.config.CACHE_DIR or user_cache) / "hf_tokenizers_ext"
    anchor = root / f"{home}.py"
    if not anchor.exists():
        root.mkdir(parents=True, exist_ok=True)
        anchor.touch()
    return str(anchor)


@cache
def _fingerprint(path: Path) -> str:
    """A digest of a source file, of the files it imports, and of the settings that change machine code."""
    source = path.read_text(encoding="utf-8")
    config = numba.config
    parts = [source, repr((numba.__version__, config.BOUNDSCHECK, config.CPU_NAME, config.CPU_FEATURES))]
    for dots, module in _SIBLING_IMPORT.findall(source):
        imported = path.parents[len(dots) - 1].joinpath(*module.split(".")).with_suffix(".py")
        if imported.is_file():
            parts.append(_fingerprint(imported))
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
