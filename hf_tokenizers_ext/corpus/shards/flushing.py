"""Sending a shard to the disk while it is still being encoded, so that little is left to wait for."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path

from .formats.flat import Rows

FLUSH_BYTES = 8 << 20


def flush(paths: Iterable[Path]) -> None:
    for path in paths:
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def flushed_meanwhile(batches: Iterable[Rows], folder: Path, waiter: Executor) -> Iterator[Rows]:
    """Pass the batches on to what writes them in `folder`. Only the thread of `waiter` waits for the disk."""
    flushing, unflushed = waiter.submit(flush, ()), 0
    for ids, offsets in batches:
        yield ids, offsets
        unflushed += ids.nbytes
        if unflushed >= FLUSH_BYTES and flushing.done():
            flushing.result()  # Linux reports a failed write only once.
            flushing, unflushed = waiter.submit(flush, list(folder.iterdir())), 0
    flushing.result()
