"""Readable names and stable hashes of configurations.

A name depends on the configuration alone, so it is the same in every space that holds it.
"""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

_STRING_OR_PUNCTUATION = re.compile(r'"(?:\\.|[^"\\])*"|[][()]|, ')


def config_name(config: Any) -> str:
    """Spell a configuration on one line, as in `(algorithm="bpe", sizes=[8, 16])`.

    `Space.parse` reads the name back. A class with a `from_name` method, such as `MazeScheme`, spells its own
    instances through their `name`.
    """
    if hasattr(config, "from_name"):
        return config.name
    if isinstance(config, list | tuple):
        return f"[{', '.join(map(config_name, config))}]"
    if (fields := fields_of(config)) is not None:
        kind = "" if isinstance(config, Mapping) else type(config).__name__
        return f"{kind}({', '.join(label(field) + config_name(fields[field]) for field in sorted(fields))})"
    return json.dumps(config, ensure_ascii=False)


def name_if_any(value: Any) -> str | None:
    """`config_name`, or None for a value that has no name and so is in no space."""
    try:
        return config_name(value)
    except TypeError:
        return None


def config_hash(config: Any) -> int:
    """A 64-bit number that depends on the configuration alone, in every process and on every machine.

    It is the 8-byte BLAKE2b digest of `config_name`, read big-endian.
    """
    name = config_name(config).encode(errors="surrogatepass")  # A file's name need not be UTF-8.
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), "big")


def fields_of(config: Any) -> Mapping[str, Any] | None:
    """The fields of a mapping or dataclass instance, and None for any other value."""
    if dataclasses.is_dataclass(config) and not isinstance(config, type):
        return {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
    return config if isinstance(config, Mapping) else None


def label(field: str) -> str:
    """What stands before a field's value in a name."""
    return f"{field if re.fullmatch(r'[A-Za-z0-9_]+', field) else json.dumps(field)}="


def arguments_of(name: str) -> list[str]:
    """Cut `Kind(a=1, b=[2, 3])` into `a=1` and `b=[2, 3]`."""
    arguments, depth, start = [], 0, name.find("(") + 1
    for mark in _STRING_OR_PUNCTUATION.finditer(name):
        if depth == 1 and mark[0] in (", ", ")"):
            arguments.append(name[start : mark.start()])
            start = mark.end()
        depth += (mark[0] in ("(", "[")) - (mark[0] in (")", "]"))
    return arguments
