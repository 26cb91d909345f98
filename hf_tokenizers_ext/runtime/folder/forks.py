"""State that must survive a fork. The child has none of the other threads, so nobody ends what they began."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_pauses: list[None] = []


def after_fork(reset: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def fork_safe(lock: Any) -> Any:
    """Make forks wait until the lock is free. The lock lives as long as the process."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


class lazy(Generic[Value]):
    """`functools.cached_property` without the lock that it has on Python 3.11. The first result wins."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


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
