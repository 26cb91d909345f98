"""Pauses of Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from .forks import after_fork

_pauses: list[None] = []


@contextmanager
def paused_collector() -> Iterator[None]:
    """Pause the collector for work that makes many objects, such as importing numba or parsing a table.

    The collector would walk over every object in the process, which with torch takes longer than the parse.
    """
    was_enabled = gc.isenabled()
    if was_enabled:  # A disabled collector may be another thread's pause, which that thread will end.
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
