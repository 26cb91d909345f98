"""A class as Hub remote code: the flat set of source files that `AutoTokenizer` can load it from."""

import operator
import re
from collections.abc import Callable
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from transformers.dynamic_module_utils import init_hf_modules

from .paused_collector import paused_collector

_RELATIVE_IMPORT = re.compile(r"^([ \t]*from )(\.[\w.]*\w)(?= import )", re.MULTILINE)

# transformers 4 copies only the files that the entry file itself names, so this one names them all.
# It also gets the class's module imported the ordinary way, which lets `datasets` hash the class by name.
_ENTRY = '''"""Where AutoTokenizer finds {name}. Written by save_pretrained."""

from typing import TYPE_CHECKING

from .paused_collector import paused_collector

with paused_collector():
    {class_import}

if TYPE_CHECKING:  # never run: these lines tell transformers which files to copy
{imports}
__all__ = ["{name}"]
'''


def remote_code(cls: type) -> tuple[dict[str, str], dict[str, list[str | None]]]:
    """The files that `cls` needs, by name, and the `auto_map` that belongs in tokenizer_config.json.

    Relative imports are followed, also into sibling packages, and rewritten for one flat folder.
    """
    if cls.__module__ == "__main__":
        raise ValueError(f"cannot save the code of {cls.__name__}: define it in a module, not in __main__")
    sources: dict[str, str] = {}
    for needed in cls.__module__, paused_collector.__module__:
        _collect(needed, sources)
    files = {f"{_last(module)}.py": sources[module] for module in sorted(sources, key=_last)}
    imports = "".join(f"    from .{Path(name).stem} import *\n" for name in files)
    module, name = _last(cls.__module__), cls.__name__
    class_import = f"from .{module} import {name}"  # in _ENTRY, transformers would take it for our own
    files[f"auto_{module}.py"] = _ENTRY.format(name=name, class_import=class_import, imports=imports)
    return files, {"AutoTokenizer": [f"auto_{module}.{name}", None]}


def _collect(module: str, sources: dict[str, str]) -> None:
    if module in sources:
        return
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise ValueError(f"cannot save the code of {module}: it has no source file")
    source = Path(spec.origin).read_text(encoding="utf-8")
    sources[module] = _RELATIVE_IMPORT.sub(lambda match: f"{match[1]}.{_last(match[2])}", source)
    for match in _RELATIVE_IMPORT.finditer(source):
        _collect(resolve_name(match[2], spec.parent), sources)


def _last(module: str) -> str:
    return module.rpartition(".")[2]


class RemoteConstructor:
    """`object.__new__` for `__reduce__`, whose pickle first puts the remote-code cache on `sys.path`.

    Without that, a process that never called `AutoTokenizer` cannot find the pickled class.
    """

    def __call__(self, cls: type) -> Any:
        return object.__new__(cls)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((_CallOnLoad(init_hf_modules), object.__new__), 1)


class _CallOnLoad:
    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function, ()
