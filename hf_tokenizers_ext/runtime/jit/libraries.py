"""numba and llvmlite, each module imported at its first use.

A tokenizer must load where they are missing or broken, and transformers refuses a folder over any `import`
statement that fails. Importing them also takes half a second, which a first start does not have.
"""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def may_have_numba() -> bool:
    """Whether numba is installed and enabled, as far as can be told without importing it."""
    is_enabled = os.environ.get("NUMBA_DISABLE_JIT", "") in ("", "0")
    return is_enabled and bool(sys.modules.get("numba") or find_spec("numba"))


class _ImportedLater:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self._module), name)


ir = _ImportedLater("llvmlite.ir")
numba = _ImportedLater("numba")
extending = _ImportedLater("numba.extending")

# numba does not promise that the modules below stay as they are. If one has changed, the stand-in serves.
cgutils = _ImportedLater("numba.core.cgutils")
codegen = _ImportedLater("numba.core.codegen")
compiler_lock = _ImportedLater("numba.core.compiler_lock")
numba_compiler = _ImportedLater("numba.core.compiler")
registry = _ImportedLater("numba.core.registry")
serialize = _ImportedLater("numba.core.serialize")
typing_templates = _ImportedLater("numba.core.typing.templates")
