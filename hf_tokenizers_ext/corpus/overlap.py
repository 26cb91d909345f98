"""Letting a step work ahead of the one that takes its results, in order and in bounded memory."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import Any, BinaryIO

import numpy as np

BLOCKS_AHEAD = 3


def in_order(
    submit: Callable[[Any], Any],
    tasks: Iterable[Any],
    ahead: Callable[[], int],
    result: Callable[[Any], Any] = Future.result,
) -> Iterator[Any]:
    """The result of each task, with at most `ahead()` tasks submitted and not yet yielded."""
    pending: deque[Any] = deque()
    for task in tasks:
        pending.append(submit(task))
        while len(pending) >= ahead():
            yield result(pending.popleft())
    while pending:
        yield result(pending.popleft())


class ReadAhead(io.RawIOBase):
    """A stream that a thread of its own reads, so that decompressing a file holds up nothing else."""

    def __init__(self, stream: BinaryIO, block_bytes: int) -> None:
        self._reader = reader = ThreadPoolExecutor(1, thread_name_prefix="hftok-read")
        self._blocks = in_order(
            lambda size: reader.submit(stream.read, size), repeat(block_bytes), lambda: BLOCKS_AHEAD
        )
        self._unread = np.empty(0, np.uint8)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not len(self._unread):
            self._unread = np.frombuffer(next(self._blocks), np.uint8)
        taken, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        np.frombuffer(buffer, np.uint8)[: len(taken)] = taken  # numpy copies without the GIL.
        return len(taken)

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)
        super().close()
