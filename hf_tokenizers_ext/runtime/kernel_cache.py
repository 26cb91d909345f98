"""Machine code on disk: each kernel is compiled once per machine.

numba files its cache beside a function's source and checks only that one file. Here the same source
arrives again with every saved tokenizer, and kernels inline helpers from other files. So each kernel
is given a home named after the *contents* of its file and of all that the file imports: copies share
their machine code, and an edit anywhere leads to a new home.
"""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType, ModuleType
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from .paused_collector import paused_collector

_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]+) import", re.MULTILINE)

if hasattr(os, "register_at_fork"):  # a child forked in mid-compilation would wait for the lock for ever
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def shared_module(source_file: str) -> ModuleType:
    """The module that every copy of this source shares: cached code refers to its origin by name."""
    path = Path(source_file)
    name = f"hftok_{path.stem}_{_fingerprint(path)}"
    return sys.modules.setdefault(name, ModuleType(name))


def move_home(function: Callable[..., Any]) -> None:
    """Call this as the function is defined: by its first use, an upgrade may have changed the file."""
    function.__module__ = shared_module(function.__code__.co_filename).__name__


@cache
@global_compiler_lock
@paused_collector()
def load_or_compile(function: Callable[..., Any], signature: tuple[object, ...], **options: object) -> Any:
    """numba's dispatcher for a function that has moved home, with the code for this signature in it."""

    def dispatcher(source_file: str, cached: bool) -> Any:
        anchored = FunctionType(function.__code__.replace(co_filename=source_file), function.__globals__)
        anchored.__module__ = function.__module__
        return numba.njit(anchored, cache=cached, **options)

    with suppress(OSError, RuntimeError):  # nothing is writable, the disk is full, or there is no home folder
        compiled = dispatcher(_anchor(function.__module__), cached=True)
        _load(compiled, signature)
        compiled.compile(signature)
        return compiled
    compiled = dispatcher(function.__code__.co_filename, cached=False)
    compiled.compile(signature)
    return compiled


def _load(compiled: Any, signature: tuple[object, ...]) -> None:
    # `compile` would load it too, but only after importing the whole of numba's compiler.
    with suppress(AttributeError, TypeError):  # a numba that works otherwise
        try:
            if found := compiled._cache._load_overload(signature, compiled.targetctx):
                compiled.add_overload(found)
        except (EOFError, UnpicklingError):  # cut short, as by a power failure
            compiled._cache.flush()


def _anchor(home: str) -> str:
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
    for dots, module in _RELATIVE_IMPORT.findall(source):
        imported = path.parents[len(dots) - 1].joinpath(*module.split(".")).with_suffix(".py")
        if imported.is_file():
            parts.append(_fingerprint(imported))
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
