"""What a function computes, as a digest that does not depend on the file or the line where it stands.

The same kernel arrives with the package and again, in a joined file, with every saved tokenizer. Its digest
covers its own text, and the text or value of every global that it reads, so all copies share their machine
code, and an edit reaches exactly the kernels that it changes.
"""

from collections.abc import Callable, Iterator
from hashlib import sha256
from inspect import unwrap
from opcode import opmap
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_sources: dict[str, list[str]] = {}


def source_lines(file: str) -> list[str]:
    """The lines of a file, as first read. Call it at import, before an upgrade can change the file."""
    if file not in _sources:
        try:
            _sources[file] = Path(file).read_text(encoding="utf-8").split("\n")
        except (OSError, UnicodeDecodeError):  # The package is in a zip, or has only its .pyc files.
            _sources[file] = []
    return _sources[file]


def has_sources() -> bool:
    return all(_sources.values())


def fingerprint(*roots: object) -> str:
    seen = {id(fingerprint)}  # How code is named is no part of what it computes.
    description = "\0".join(part for root in roots for part in _describe(root, seen))
    return sha256(description.encode()).hexdigest()[:16]


def _describe(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, int | float | str | bytes | tuple | np.dtype):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, FunctionType | type) and _is_ours(value):
        if id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, FunctionType):
                yield _text_of(unwrap(value).__code__)
            for part in _parts_of(value):
                yield from _describe(part, seen)
    else:
        for part in getattr(value, "made_from", ()):  # Helpers and instructions have this attribute.
            yield from _describe(part, seen)


def _is_ours(value: FunctionType | type) -> bool:
    has_kernels = isinstance(value, FunctionType) and value.__code__.co_filename in _sources
    return has_kernels or value.__module__.partition(".")[0] == _PACKAGE


def _parts_of(value: FunctionType | type) -> list[object]:
    if isinstance(value, type):
        return [member for member in vars(value).values() if isinstance(member, FunctionType)]
    return list(globals_read_by(unwrap(value)).values())


def globals_read_by(function: Callable[..., Any]) -> dict[str, object]:
    # `co_names` lists attributes too, and in a joined file an unrelated global may have an attribute's name.
    names = {name for code in _nested(function.__code__) for name in _global_reads(code)}
    return {name: function.__globals__.get(name) for name in sorted(names)}


def _global_reads(code: CodeType) -> Iterator[str]:
    """The global names that the bytecode loads. `dis` takes ten times as long to find them."""
    extension = 0
    for operation, argument in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == opmap["LOAD_GLOBAL"]:
            yield code.co_names[(extension | argument) >> 1]
        extension = (extension | argument) << 8 if operation == opmap["EXTENDED_ARG"] else 0


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _text_of(code: CodeType) -> str:
    """The source of a definition, from its first line up to the next statement of its module."""
    lines = source_lines(code.co_filename)
    end = max(line or 0 for inner in _nested(code) for _, _, line in inner.co_lines())
    while end < len(lines) and lines[end][:1] in ("", " "):
        end += 1
    return "\n".join(lines[code.co_firstlineno - 1 : end]).rstrip()
