"""Machine code on disk: each kernel is compiled once per machine, and filed under its fingerprint.

numba's own cache lies beside a function's source, depends on its line number, and checks only that one file.
"""

import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from ..folder.forks import fork_safe, paused_collector
from .fingerprints import fingerprint

_CHECKSUM_BYTES = sha256().digest_size

fork_safe(global_compiler_lock)


def shared_module(name: str) -> ModuleType:
    """A module that all copies of this code share: cached code refers to its origin by name."""
    return sys.modules.setdefault(name, ModuleType(name))


def named_by(digest: str, function: Callable[..., Any]) -> FunctionType:
    """A copy whose symbol in machine code is the same wherever the function was defined."""
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__module__, copy.__qualname__ = (
        shared_module("hftok_kernels").__name__,
        f"{function.__name__}_{digest}",
    )
    return copy


@global_compiler_lock
@paused_collector()
def load_or_compile(function: Callable[..., Any], signature: tuple[object, ...], **options: object) -> Any:
    """numba's dispatcher for a function, with the code for this signature in it."""
    config = numba.config
    machine = cpu_target.target_context.codegen().magic_tuple()
    settings = (
        sys.version,
        numba.__version__,
        machine,
        config.BOUNDSCHECK,
        int(config.OPT),
        signature,
        options,
    )
    digest = fingerprint(function, repr(settings))
    loaded = vars(shared_module("hftok_kernels"))
    if digest not in loaded:
        compiled = numba.njit(named_by(digest, function), **options)
        name = f"{function.__name__}-{digest}.kernel"
        if stored := _read_checked(name):
            # `compile` would first import the whole of numba's compiler.
            compiled.add_overload(CompileResult._rebuild(compiled.targetctx, *pickle.loads(stored)))
        else:
            compiled.compile(signature)
            _write_checked(name, serialize.dumps(compiled.overloads[signature]._reduce()))
        loaded[digest] = compiled
    return loaded[digest]


def cache_folder() -> Path:
    root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root, "hf_tokenizers_ext")


def _read_checked(name: str) -> bytes | None:
    """Damaged machine code would abort the process, at every start."""
    with suppress(OSError, RuntimeError):
        content = (cache_folder() / name).read_bytes()
        if sha256(content[_CHECKSUM_BYTES:]).digest() == content[:_CHECKSUM_BYTES]:
            return content[_CHECKSUM_BYTES:]
    return None


def _write_checked(name: str, content: bytes) -> None:
    with suppress(OSError, RuntimeError):  # nothing is writable, the disk is full, or there is no home folder
        (folder := cache_folder()).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            Path(staging, name).write_bytes(sha256(content).digest() + content)
            os.replace(Path(staging, name), folder / name)
