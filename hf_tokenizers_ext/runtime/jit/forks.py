"""State that must survive a fork. A child has no other threads, so what they began is never ended."""

import os
from collections.abc import Callable
from typing import Any


def after_fork(reset: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def fork_safe(lock: Any) -> Any:
    """Make forks wait until the lock is free. The lock lives as long as the process."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
