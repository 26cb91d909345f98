"""The engine's only door to the `tokenizers` library, which the kernels never need."""

from functools import cache
from importlib import import_module
from typing import Any


@cache
def stock_library() -> Any:
    """The module, or None if it is missing or too new: version 1.0 has no offsets, and other components."""
    try:
        library = import_module("tokenizers")
    except ImportError:
        return None
    return library if getattr(library, "__version__", "").startswith("0.") else None
