"""The page of public names, from their docstrings. griffe reads the annotations as they are written."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import griffe
import pydantic

import hf_tokenizers_ext

from .markup import page, table

PACKAGE = Path(hf_tokenizers_ext.__file__).parent
_WIDTH = 88
_OPERATORS = ("__call__", "__getitem__", "__iter__", "__len__", "__contains__")
_INTRODUCTION = """\
These are all the public names. The tokenizer classes also have the methods of transformers' fast tokenizers,
which are listed only where there is something to add."""


class Entry(NamedTuple):
    """A public name, or a method or property of a public class."""

    name: str
    signature: str
    docstring: str
    fields: str = ""


def api_page() -> str:
    parts = [_INTRODUCTION]
    for package, entries in public_entries().items():
        parts += [f"## {package}", _docstring(_source()[package]), _overview(package)]
        for entry in entries:
            heading = "####" if "." in entry.name else "###"
            parts += [f"{heading} `{entry.name}`", f"```py\n{entry.signature}\n```"]
            parts += [entry.docstring, entry.fields]
    return page("Python API", parts)


@cache
def public_entries() -> dict[str, list[Entry]]:
    """The entries of each package that has an `__all__`. A name stands under the first that exports it."""
    entries: dict[str, list[Entry]] = {}
    seen: set[str] = set()
    for package in _public_packages():
        names = [name for name in _exported(package) if name not in seen]
        seen.update(names)
        entries[package] = [entry for name in names for entry in _entries(package, name)]
    return entries


def _exported(package: str) -> list[str]:
    """The functions come before the classes, because most users start with one."""
    return sorted(import_module(package).__all__, key=lambda name: (name[0].isupper(), name))


def _public_packages() -> list[str]:
    folders = sorted(path.parent.relative_to(PACKAGE.parent) for path in PACKAGE.rglob("__init__.py"))
    packages = [".".join(folder.parts) for folder in folders]
    return [package for package in packages if "__all__" in _source()[package].members]


@cache
def _source() -> griffe.ModulesCollection:
    return griffe.load(PACKAGE.name, search_paths=[PACKAGE.parent], allow_inspection=False).modules_collection


def _overview(package: str) -> str:
    return ", ".join(f"[`{name}`](#{name.lower()})" for name in _exported(package))


def _entries(package: str, name: str) -> Iterator[Entry]:
    live = getattr(import_module(package), name)
    # The top package finds its names at run time, so only the live object knows where it is defined.
    is_definition = getattr(live, "__name__", None) == name
    written = _source()[f"{live.__module__ if is_definition else package}.{name}"]
    if not written.is_class:
        yield Entry(name, _signature(name, written), _docstring(written))
        return
    members = _members(written)
    fields = {key: member for key, member in members.items() if _is_field(member)}
    yield Entry(name, _class_signature(written, live), _docstring(written), _fields(live, fields))
    for key, member in members.items():
        if key not in fields and (member.docstring or not (key in _OPERATORS or _is_override(live, key))):
            yield Entry(f"{name}.{key}", _signature(key, member), _docstring(member))


def _members(written: Any) -> dict[str, Any]:
    """A class's own members, and those that it inherits from classes which have no entry."""
    members: dict[str, Any] = {}
    for base in [written, *written.mro()]:
        if base is not written and base.name in _public_names():
            break
        members |= {key: member for key, member in base.members.items() if key not in members}
    return {key: member for key, member in members.items() if key in _OPERATORS or not key.startswith("_")}


@cache
def _public_names() -> set[str]:
    return {name for package in _public_packages() for name in import_module(package).__all__}


def _is_field(member: Any) -> bool:
    return member.is_attribute and not _is_property(member)


def _is_property(member: Any) -> bool:
    return "property" in member.labels


def _is_override(live: type, key: str) -> bool:
    """Whether another library's class or a public class of ours already states the member's contract."""
    return any(
        hasattr(base, key)
        for base in live.__mro__[1:]
        if not base.__module__.startswith(PACKAGE.name) or base.__name__ in _public_names()
    )


def _fields(live: type, fields: dict[str, Any]) -> str:
    if issubclass(live, pydantic.BaseModel):
        anchor = "" if live is hf_tokenizers_ext.TrainingConfig else f"#{live.__name__.lower()}"
        return f"[Recipe settings](recipe.md{anchor}) lists its settings."
    rows = [(f"`{key}`", _docstring(field)) for key, field in fields.items() if field.docstring]
    return table(["Attribute", "Meaning"], rows) if rows else ""


def _class_signature(written: Any, live: type) -> str:
    if issubclass(live, pydantic.BaseModel):
        return f"class {written.name}(**settings)"
    if issubclass(live, tuple):
        return _wrapped(f"class {written.name}", [_typed(written[key]) for key in vars(live)["_fields"]], "")
    if "__init__" in written.all_members:
        return _wrapped(f"class {written.name}", _parameters(written.all_members["__init__"]), "")
    return f"class {written.name}"


def _signature(name: str, written: Any) -> str:
    if written.is_attribute:
        return _typed(written)
    result = "" if written.returns is None else f" -> {written.returns}"
    return "@classmethod\n" * ("classmethod" in written.labels) + _wrapped(
        f"def {name}", _parameters(written), result
    )


def _parameters(function: Any) -> list[str]:
    kinds = griffe.ParameterKind
    stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}
    parts: list[str] = []
    for parameter in function.parameters:
        if parameter.kind is kinds.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if parameter.kind in stars:
            parts.append(stars[parameter.kind] + _typed(parameter))
        elif parameter.name not in ("self", "cls"):
            default = "" if parameter.default is None else f" = {_value(parameter.default)}"
            parts.append(_typed(parameter) + default)
    return parts


def _value(default: Any) -> str:
    """A constant that names a number or a text is spelled out, because a reader cannot look it up."""
    if isinstance(default, griffe.ExprName) and default.canonical_path.startswith(PACKAGE.name):
        module, _, name = default.canonical_path.rpartition(".")
        if isinstance(value := getattr(import_module(module), name), int | float | str):
            return repr(value)
    return str(default)


def _typed(named: Any) -> str:
    return named.name if named.annotation is None else f"{named.name}: {named.annotation}"


def _wrapped(head: str, parameters: list[str], result: str) -> str:
    line = f"{head}({', '.join(parameters)}){result}"
    lines = [f"{head}(", *(f"    {parameter}," for parameter in parameters), f"){result}"]
    return line if len(line) <= _WIDTH else "\n".join(lines)


def _docstring(written: Any) -> str:
    sections = written.docstring.parse("google", warnings=False) if written.docstring else []
    # An example in a docstring must not join the examples of the page, which the tests run in order.
    return "\n\n".join(map(_section, sections)).replace("```python", "```py")


def _section(section: Any) -> str:
    """Prose stays as it is, and the items under `Args:` or `Attributes:` become a list."""
    if isinstance(section.value, str):
        return section.value
    return "\n".join(f"- `{item.name}`: {' '.join(item.description.split())}" for item in section.value)
