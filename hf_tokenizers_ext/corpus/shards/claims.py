"""One job at a time in a folder. A claim ends with its process, so a crash leaves nothing to undo by hand."""

import errno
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
    """Refuse a folder that another job holds. Unlike `staging.locked`, this never waits or is skipped."""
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

    condition = _condition_for_taking(filesystem, path, folder)
    try:
        renew(**condition)
    except OSError as error:
        # s3fs reports EINVAL if another job has taken the lapsed lease, and a missing file if it is gone.
        is_taken = "IfMatch" in condition and (
            isinstance(error, FileNotFoundError) or error.errno == errno.EINVAL
        )
        if is_taken or isinstance(error, FileExistsError):
            raise _in_use(folder) from None
        # This is the job's first write: the bucket may be missing, or read-only.
        raise OSError(f"cannot write to {folder}: {error}") from error
    ended = threading.Event()
    renewer = threading.Thread(target=keep_renewing, name="hftok-lease", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        ended.set()
        renewer.join()
        with suppress(Exception):  # A lease that stays behind lapses by itself.
            filesystem.rm_file(path)


def _condition_for_taking(filesystem: AbstractFileSystem, path: str, folder: str) -> dict[str, str]:
    """The options of a write that only one of several jobs can make. A live job's lease is refused."""
    try:
        filesystem.invalidate_cache(path)
        details, first = filesystem.info(path), filesystem.cat_file(path)
        for _ in range(MISSED_RENEWALS):
            time.sleep(RENEWAL_SECONDS)
            if filesystem.cat_file(path) != first:
                raise _in_use(folder)
        if "s3" in filesystem.protocol:
            return {"IfMatch": details["ETag"]}
        filesystem.rm_file(path)  # fsspec has no conditional replacement, so here two jobs can still race.
    except FileNotFoundError:
        pass
    return {"mode": "create"}


def _in_use(folder: str) -> FileExistsError:
    return FileExistsError(
        f"another job is writing to {folder}; wait for it to end, or choose another folder"
    )
