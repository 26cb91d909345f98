"""The threads that encode for all the shards that a process is writing.

A shard's own task only reads and writes. So one large file keeps as many cores busy as many small ones do,
and there is one cache for each core, however many shards are under way.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ...runtime.engine.threads import thread_count
from ..overlap import in_order

Item = TypeVar("Item")
Result = TypeVar("Result")

WAITING_PER_THREAD = 2


class EncodingThreads:
    """The threads start when they are needed, and end when nothing refers to this object."""

    def __init__(self) -> None:
        self._count = thread_count()
        self._pool = ThreadPoolExecutor(self._count, thread_name_prefix="hftok-encode")
        self._callers: set[object] = set()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Each worker of a cluster gets threads of its own."""
        return EncodingThreads, ()

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results in order. Callers at work together share the room for items that wait."""
        if self._count == 1:
            yield from map(function, items)
            return
        self._callers.add(caller := object())
        try:
            yield from in_order(
                lambda item: self._pool.submit(function, item), items, self._room_for_each_caller
            )
        finally:
            self._callers.remove(caller)

    def _room_for_each_caller(self) -> int:
        return 1 + WAITING_PER_THREAD * self._count // len(self._callers)
