"""Reading a large table without the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused_collector() -> Iterator[None]:
    """JSON makes a list for each row, and so many would set off a walk over every object in the process.

    With torch imported, that walk takes longer than the parse. JSON has no cycles to collect.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
