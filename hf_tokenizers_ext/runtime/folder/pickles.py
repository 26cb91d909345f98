"""Pickles of a class that was loaded as remote code, which must load in an unrelated process.

Such a process has not put transformers' module cache on its path, and on another machine the cache is
empty. So the pickle opens with calls that see to both, and uses nothing of ours until they have.
"""

import operator
import pkgutil
import pydoc
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from transformers.dynamic_module_utils import create_dynamic_module, init_hf_modules

from .bundler import PACKAGE, VERSION, saved_rooms


def constructor_of(cls: type) -> Callable[[type], Any]:
    """What `__reduce__` should give to make a bare instance of `cls`."""
    return WithModuleCache(object.__new__) if is_remote(cls) else object.__new__


def is_remote(cls: type) -> bool:
    return cls.__module__.startswith("transformers_modules.")


def provide_modules(module: str, version: str) -> None:
    """Where the saved `module` and those beside it are missing, let the installed package stand in."""
    if __name__ == module:
        return
    if version != VERSION:
        raise ModuleNotFoundError(
            f"{module} is not in the module cache, and is of {PACKAGE} {version}, not {VERSION}; "
            "load the tokenizer's folder with trust_remote_code=True first"
        )
    create_dynamic_module(module.partition(".")[0])
    for file, room in saved_rooms().items():
        joined = ModuleType(f"{module.rpartition('.')[0]}.{file}")
        for part in pkgutil.walk_packages(import_module(room).__path__, f"{room}."):
            names = vars(import_module(part.name))
            vars(joined).update({name: names[name] for name in names if not name.startswith("__")})
        sys.modules.setdefault(joined.__name__, joined)


class WithModuleCache:
    """A constructor whose pickle first makes remote classes importable."""

    def __init__(self, construct: Callable[[type], Any]) -> None:
        self._construct = construct

    def __call__(self, cls: type) -> Any:
        return self._construct(cls)

    def __reduce__(self) -> tuple[Any, ...]:
        places = [f"{__name__}.provide_modules", f"{PACKAGE}.runtime.folder.pickles.provide_modules"]
        found = _OnLoad(filter, None, _OnLoad(map, pydoc.locate, places))
        provide = _OnLoad(
            next, found, import_module
        )  # If neither is found, the import raises its usual error.
        steps = (_OnLoad(init_hf_modules), _OnLoad(operator.call, provide, __name__, VERSION))
        return operator.getitem, ((*steps, self._construct), -1)


class _OnLoad:
    """An object that is unpickled as the result of `function(*arguments)`."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call
