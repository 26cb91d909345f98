"""A class as Hub remote code. transformers needs one flat folder, so each of our folders becomes one file.

A joined file is its sources one after another, unchanged but for their imports, which go to the top.
"""

import ast
import re
import sys
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from importlib.metadata import packages_distributions
from importlib.util import find_spec, resolve_name
from pathlib import Path
from pkgutil import iter_modules
from textwrap import indent
from types import ModuleType
from typing import NamedTuple

from ..fallback.stock_class import StockLoader
from ..jit.collector import paused_collector

VERSION = "0.4.0"
PACKAGE = "hf_tokenizers_ext"

_PREFIX = "hftok_"  # The prefix keeps our files apart from a model's own.
_USERS_PREFIX = f"{_PREFIX}custom_"
_ENTRY_FILE = f"{_PREFIX}auto"
_NOTICE = f"Written by {PACKAGE} {VERSION}. Licence: Apache-2.0."
_LIBRARIES = ("huggingface_hub", "numpy", "regex", "tokenizers", "transformers")
_LINE_LENGTH = 110
_SEEN_BY_TRANSFORMERS = re.compile(r"^\s*(?:from\s+\.(\S+)\s+import|import\s+\.(\S+))", re.MULTILINE)

# transformers 4 copies only the files that the entry file itself names, so the entry file names them all.
# It also gets the class's module imported the ordinary way, which lets `datasets` hash the class by name.
_ENTRY = """{docstring}

from typing import TYPE_CHECKING

try:
    {collector_import}

    with paused_collector():
        {class_import}
except Exception as error:  # A later library may have changed in any way.
    {fallback_import}

    {name} = StockLoader("{name}", error, obstacle={obstacle!r})

if TYPE_CHECKING:  # These lines never run. They tell transformers which files to copy.
{imports}
__all__ = ["{name}"]
"""
_GUARDED_IMPORTS = """\
try:  # transformers would refuse the folder over a missing module, before {entry} could fall back.
{imports}except ImportError:
    raise
"""


class _Import(NamedTuple):
    module: str  # A leading dot marks a file of the saved folder.
    name: str | None  # `import module` has no name.
    alias: str | None


class _Source(NamedTuple):
    imports: list[_Import]
    needs: set[str]  # These modules must be saved too.
    defines: set[str]
    body: str


def bundle(cls: type, obstacle: str | None) -> tuple[dict[str, str], dict[str, list[str | None]]]:
    """The files that `cls` needs, by name, and the `auto_map` that belongs in tokenizer_config.json.

    Where the files cannot be imported, the stock class loads the folder, unless `obstacle` says why not.
    """
    module, name = cls.__module__, cls.__name__
    if _file_of(module).startswith(_USERS_PREFIX):
        obstacle = "it is a subclass, whose own code may change the ids"
    try:
        if module == "__main__" or getattr(sys.modules.get(module), name, None) is not cls:
            raise ValueError("define it at the top of a module, not in __main__ or at run time")
        files = _files_for(module)
        for base in cls.__mro__:
            if _room_of(base.__module__) and _file_of(base.__module__) not in files:
                raise ValueError(f"import {base.__name__} by name, outside any `try`")
    except ValueError as error:
        raise ValueError(f"cannot save the code of {name}: {error}; or save with remote_code=False") from None
    files[_ENTRY_FILE] = _ENTRY.format(
        docstring=f'"""Where AutoTokenizer finds {name}.\n\n{_NOTICE}\n"""',
        collector_import=f"from .{_file_of(paused_collector.__module__)} import paused_collector",
        class_import=f"from .{_file_of(module)} import {name}",
        fallback_import=f"from .{_file_of(StockLoader.__module__)} import StockLoader",
        obstacle=obstacle,
        imports="".join(f"    from .{file} import *\n" for file in sorted(files)),
        name=name,
    )
    auto_map = {"AutoTokenizer": [f"{_ENTRY_FILE}.{name}", None]}
    return {f"{file}.py": text for file, text in files.items()}, auto_map


def _files_for(entry: str) -> dict[str, str]:
    sources: dict[str, _Source] = {}
    pending = [entry, paused_collector.__module__, StockLoader.__module__]
    while pending:
        if (module := pending.pop()) not in sources:
            sources[module] = _source_of(module)
            pending += sources[module].needs
    graph = {module: sorted(sources[module].needs) for module in sorted(sources)}
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise ValueError(f"its modules import each other: {', '.join(error.args[1])}") from None
    by_file: dict[str, dict[str, _Source]] = {}
    for module in order:
        by_file.setdefault(_file_of(module), {})[module] = sources[module]
    files = {file: _joined(file, modules) for file, modules in by_file.items()}
    for file, text in files.items():
        for match in _SEEN_BY_TRANSFORMERS.finditer(text):
            if match[1] not in files:
                raise ValueError(f"transformers cannot follow {match[0].strip()!r} in {min(by_file[file])}")
    return files


def saved_rooms() -> dict[str, str]:
    """By the name of a joined file, the folder of the installed package that it was made from."""
    runtime = import_module(f"{PACKAGE}.runtime")
    rooms = [room.name for room in iter_modules(runtime.__path__, f"{runtime.__name__}.")]
    return {_file_of(f"{room}."): room for room in (*rooms, f"{PACKAGE}.maze")}


def _room_of(module: str) -> str | None:
    """The subpackage whose modules are saved as one file with `module`, or None if it is not ours."""
    match = re.match(rf"{PACKAGE}\.(runtime\.\w+|maze)(?=\.)", module)
    return match[0] if match else None


def _is_saved(module: str) -> bool:
    return module.rpartition(".")[2].startswith(_PREFIX) and module.startswith("transformers_modules.")


def _file_of(module: str) -> str:
    if _is_saved(module):
        return module.rpartition(".")[2]
    room = _room_of(module)
    return _PREFIX + room.rpartition(".")[2] if room else _USERS_PREFIX + module.replace(".", "_")


def _joined(file: str, sources: dict[str, _Source]) -> str:
    room = _room_of(min(sources))
    if room is None:
        body, *others = {source.body for source in sources.values()}
        if others:
            raise ValueError(f"{' and '.join(sources)} would be saved under one name")
        return body
    imports: set[_Import] = set()
    owners: dict[str, object] = {}
    sections = []
    for module, source in sources.items():
        outer = {each for each in source.imports if each.module != f".{file}"}
        imported = {each.alias or each.name or each.module: each for each in outer}
        # numba reads globals late, so a clash would silently change a kernel.
        for name, owner in (*imported.items(), *((name, module) for name in source.defines)):
            if owners.setdefault(name, owner) != owner:
                raise ValueError(f"{name} has two meanings in {room}; one is in {module}")
        imports |= outer
        sections.append(f"# {'-' * 20} {module.removeprefix(f'{room}.')}\n\n{source.body}")
    ours = {each for each in imports if each.module.startswith(".")}
    guarded = _GUARDED_IMPORTS.format(
        entry=_ENTRY_FILE, imports=indent(_import_block(imports - ours), "    ")
    )
    heading = f'"""{import_module(room).__doc__}\n\n{_NOTICE}\n"""\n\n{guarded}{_import_block(ours)}'
    return "\n\n".join([heading, *sections])


def _import_block(imports: set[_Import]) -> str:
    lines: dict[tuple[bool, bool, str], list[str]] = {}
    for module, name, alias in imports:
        item = (name or module) + (f" as {alias}" if alias else "")
        lines.setdefault((module.startswith("."), name is not None, module), []).append(item)
    block = ""
    for (_, is_from, module), items in sorted(lines.items()):
        line = f"from {module} " * is_from + f"import {', '.join(sorted(items))}\n"
        if len(line) > _LINE_LENGTH:
            line = f"from {module} import (\n" + "".join(f"    {item},\n" for item in sorted(items)) + ")\n"
        block += line
    return block


def _source_of(module: str) -> _Source:
    spec = find_spec(module)
    if spec is None or not str(spec.origin).endswith(".py"):
        raise ValueError(f"{module} has no source file")
    return _parse_source(module, str(spec.parent), Path(str(spec.origin)).read_text(encoding="utf-8-sig"))


@cache
def _parse_source(module: str, package: str, text: str) -> _Source:
    tree, lines, is_joined = ast.parse(text), text.split("\n"), _room_of(module) is not None
    source = _Source([], set(), _defined_names(tree), "")
    # An import under `try` is optional, as it is for transformers.
    nodes = [*ast.walk(tree)] if not is_joined or re.search(r"^ +(from|import) ", text, re.M) else tree.body
    optional = {inner for node in nodes if isinstance(node, ast.Try) for inner in ast.walk(node)}
    statements = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    for node in sorted(statements, key=lambda node: -node.lineno):
        if node in optional and not getattr(node, "level", 0):
            continue
        imports = [_resolved(node, alias, package, source.needs) for alias in node.names]
        place = slice(node.lineno - 1, node.end_lineno)
        if is_joined and node in tree.body:
            source.imports.extend(imports)
            del lines[place]
        elif not _is_saved(module) and any(each.module.startswith(".") for each in imports):
            if ast.dump(ast.parse("\n".join(lines[place]).lstrip()).body[-1]) != ast.dump(node):
                raise ValueError(f"the import on line {node.lineno} of {module} needs a line of its own")
            lines[place] = [" " * node.col_offset + line for line in _import_block({*imports}).splitlines()]
    body = "\n".join(lines)
    if is_joined:
        body = re.sub(r"\n{4,}", "\n\n\n", body)
    elif not _is_saved(module):
        body = f"# The module {module}, under its author's terms. Saved by {PACKAGE} {VERSION}.\n{body}"
    return source._replace(body=body)


def _resolved(node: ast.Import | ast.ImportFrom, alias: ast.alias, package: str, needs: set[str]) -> _Import:
    """An import as the saved folder spells it. A module that must be saved too is added to `needs`."""
    if isinstance(node, ast.Import):
        _require_installed(alias.name)
        return _Import(alias.name, None, alias.asname)
    module = resolve_name("." * node.level + (node.module or ""), package)
    if alias.asname and _room_of(module) and _room_of(module) == _room_of(f"{package}."):
        raise ValueError(f"{alias.name} cannot have a second name within {_room_of(module)}")
    if module.partition(".")[0] == PACKAGE and not _room_of(module):
        module = getattr(getattr(import_module(module), alias.name, None), "__module__", module)
        if not _room_of(module):
            raise ValueError(f"{alias.name} of {PACKAGE} does not travel with a saved tokenizer")
    elif not node.level and not _room_of(module):
        _require_installed(module)
        return _Import(module, alias.name, alias.asname)
    elif not node.module or isinstance(getattr(sys.modules.get(module), alias.name, None), ModuleType):
        raise ValueError(
            f"transformers cannot follow an import of the module {alias.name}; import names from it"
        )
    needs.add(module)
    return _Import(f".{_file_of(module)}", alias.name, alias.asname)


def _require_installed(module: str) -> None:
    """Refuse a module that is no installable library, since whoever loads the folder would lack it."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or top in _LIBRARIES:
        return
    if top == PACKAGE or top not in packages_distributions():
        raise ValueError(f"{top} would be missing where it is loaded; use `from .module import name`")


def _defined_names(tree: ast.Module) -> set[str]:
    names = {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names |= {
                each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)
            }
    return names
