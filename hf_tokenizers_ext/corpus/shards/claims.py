"""One job at a time in a folder. A claim ends with its process, so a crash leaves nothing to undo by hand."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout
from fsspec import AbstractFileSystem

RENEWAL_SECONDS = 5.0
MISSED_RENEWALS = 4


@contextmanager
def locked(path: str, folder: str) -> Iterator[None]:
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise _in_use(folder) from None
    with held:
        yield


@contextmanager
def leased(filesystem: AbstractFileSystem, path: str, folder: str) -> Iterator[None]:
    """Remote stores have no locks, so the holder keeps rewriting a file. One that stays as it is has lapsed.

    No two machines' clocks are compared.
    """

    def renew(**options: str) -> None:
        filesystem.pipe_file(path, uuid.uuid4().hex.encode(), **options)

    def keep_renewing() -> None:
        while not ended.wait(RENEWAL_SECONDS):
            with suppress(Exception):  # If the store stays away, the job's own writes will say so.
                renew()

    if _has_lapsed(filesystem, path, folder):
        filesystem.rm_file(path)
    try:
        renew(mode="create")
    except FileExistsError:
        raise _in_use(folder) from None
    except OSError as error:  # The job's first write: the bucket may be missing, or read-only.
        raise OSError(f"cannot write to {folder}: {error}") from error
    ended = threading.Event()
    renewer = threading.Thread(target=keep_renewing, name="hftok-lease", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        ended.set()
        renewer.join()
        with suppress(Exception):  # It lapses anyway.
            filesystem.rm_file(path)


def _has_lapsed(filesystem: AbstractFileSystem, path: str, folder: str) -> bool:
    """Whether a dead job left a lease. A live job's is refused."""
    try:
        first = filesystem.cat_file(path)
        for _ in range(MISSED_RENEWALS):
            time.sleep(RENEWAL_SECONDS)
            if filesystem.cat_file(path) != first:
                raise _in_use(folder)
    except FileNotFoundError:
        return False
    return True


def _in_use(folder: str) -> FileExistsError:
    return FileExistsError(
        f"another job is writing to {folder}; wait for it to end, or choose another folder"
    )
