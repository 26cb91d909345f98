"""Writing to a place that other processes use too: `replacing` hides unfinished files, and `locked` waits."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .forks import after_fork

STAGING_PREFIX = ".hftok-"

_lock_descriptors: set[int] = set()


@contextmanager
def replacing(path: Path, prefix: str = STAGING_PREFIX) -> Iterator[Path]:
    """A place to write a file or a new folder, which takes the name `path` once the block has succeeded.

    The place is in a temporary folder beside `path`, whose name starts with `prefix`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=prefix) as staging:
        yield (staged := Path(staging, path.name))
        staged.replace(path)


@contextmanager
def locked(folder: Path, lock_file: str = "") -> Iterator[bool]:
    """Make `folder`, and wait until no other thread or process holds it, or holds the `lock_file` in it.

    Where the system cannot lock, the block runs at once and is given False.
    """
    with ExitStack() as held:
        is_locked = False
        with suppress(ImportError, OSError):
            import fcntl

            folder.mkdir(parents=True, exist_ok=True)
            flags = os.O_WRONLY | os.O_CREAT if lock_file else os.O_RDONLY
            held.callback(os.close, descriptor := os.open(folder / lock_file, flags, 0o666))
            _lock_descriptors.add(descriptor)
            held.callback(_lock_descriptors.discard, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            is_locked = True
        yield is_locked


def _disown_locks() -> None:
    """A forked child would keep a lock alive after its parent's death, so it lets go of its copies."""
    while _lock_descriptors:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), _lock_descriptors.pop(), inheritable=False)


after_fork(_disown_locks)
