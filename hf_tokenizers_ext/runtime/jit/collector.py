"""Pauses of Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from .forks import after_fork

_pauses: list[None] = []


@contextmanager
def paused_collector() -> Iterator[None]:
    """Importing numba, compiling, or parsing a table would set off walks over every object in the process.

    With torch imported, one such walk takes longer than the parse.
    """
    was_enabled = gc.isenabled()
    if was_enabled:  # or else another thread may be about to end its pause
        _pauses.append(None)
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
            del _pauses[-1:]


def _end_pauses() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


after_fork(_end_pauses)
