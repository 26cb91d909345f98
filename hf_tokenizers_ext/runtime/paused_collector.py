"""Making many objects at once without the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused_collector() -> Iterator[None]:
    """Importing numba, compiling, or parsing a table would set off walks over every object in the process.

    With torch imported, one such walk takes longer than the parse.
    """
    was_enabled = gc.isenabled()
    if was_enabled:  # or else another thread may be about to end its pause
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
