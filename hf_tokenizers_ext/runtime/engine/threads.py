"""Our own threads. numba's `parallel=True` can hang after a fork, and abort when two callers use it."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from threading import Lock
from typing import TypeVar

from ..folder.forks import after_fork

State = TypeVar("State")

_MAX_THREADS = 256
_FALSE = {"", "0", "f", "false", "n", "no", "off"}  # as `tokenizers` reads it


def thread_count() -> int:
    """One per available core, unless `TOKENIZERS_PARALLELISM` or `HFTOK_THREADS` says otherwise."""
    if os.environ.get("TOKENIZERS_PARALLELISM", "true").lower() in _FALSE:
        return 1
    if setting := os.environ.get("HFTOK_THREADS"):
        if not (setting.isdecimal() and 1 <= int(setting) <= _MAX_THREADS):
            raise ValueError(f"HFTOK_THREADS must be a number from 1 to {_MAX_THREADS}, not {setting!r}")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_tasks(count: int, states: Sequence[State], run: Callable[[State, int], None]) -> None:
    """Call `run(state, task)` for every task below `count`, on one thread for each state.

    The caller is one of the threads, so the work gets done even when the pool is busy. Of several
    errors, the earliest task's is raised.
    """
    if count == 1:
        run(states[0], 0)
        return
    tasks = deque([*range(count), *[None] * len(states)])  # without a GIL, threads cannot share an iterator
    failures: dict[int, BaseException] = {}

    def work(state: State) -> None:
        for task in iter(tasks.popleft, None):
            try:
                run(state, task)
            except BaseException as failure:
                failures[task] = failure
            if failures:
                return

    helpers: list[Future[None]] = []
    with suppress(RuntimeError):  # no new threads while Python shuts down
        helpers.extend(_pool().submit(work, state) for state in states[1:])
    work(states[0])
    wait([helper for helper in helpers if not helper.cancel()])
    if failures:
        raise failures[min(failures)]


@contextmanager
def spare_threads(wanted: int, cores: int) -> Iterator[int]:
    """Borrow up to `wanted` threads beside the caller's. Callers at work together share `cores - 1`."""
    pool = _pool()
    with pool.lending:
        granted = max(min(wanted, cores - 1 - pool.lent), 0)
        pool.lent += granted
    try:
        yield granted
    finally:
        with pool.lending:
            pool.lent -= granted


class _Pool(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(_MAX_THREADS, thread_name_prefix="hftok")
        self.lent, self.lending = 0, Lock()


_pool = cache(_Pool)

after_fork(_pool.cache_clear)  # a child inherits the pool without its threads
