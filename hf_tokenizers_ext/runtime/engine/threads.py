"""Our own threads.

numba's `parallel=True` can hang after a fork, and abort when two callers use it. A `ThreadPoolExecutor` that
Ctrl-C interrupts can lose track of a thread, for which Python then waits for ever at exit.
"""

import atexit
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from math import ceil
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread
from typing import TypeVar

from ..jit.forks import after_fork

State = TypeVar("State")

_MAX_THREADS = 256
_FALSE = {"", "0", "f", "false", "n", "no", "off"}  # `tokenizers` reads these values as false.


def thread_count() -> int:
    """One thread for each core that the process may use, unless the environment says otherwise."""
    if os.environ.get("TOKENIZERS_PARALLELISM", "true").lower() in _FALSE:
        return 1
    if setting := os.environ.get("HFTOK_THREADS"):
        if not (setting.isdecimal() and 1 <= int(setting) <= _MAX_THREADS):
            raise ValueError(f"HFTOK_THREADS must be a number from 1 to {_MAX_THREADS}, not {setting!r}")
        return int(setting)
    # rayon ignores any value but a positive number.
    if (setting := os.environ.get("RAYON_NUM_THREADS", "")).isdecimal() and int(setting):
        return min(int(setting), _MAX_THREADS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cpu_quota() or cores)


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """How many cores' worth of time a container allows, rounded up. Each enclosing cgroup may set a limit."""
    limits = []
    with suppress(OSError):  # Only Linux has this file.
        for line in (root / "proc/self/cgroup").read_text(encoding="utf-8", errors="replace").splitlines():
            _, controllers, own = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            for group in Path(own.lstrip("/")), *Path(own.lstrip("/")).parents:
                folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / group
                # Version 2 of cgroups writes "max" for no limit, and version 1 writes -1.
                with suppress(OSError, ValueError):
                    numbers = b" ".join((folder / name).read_bytes() for name in names)
                    quota, period = map(int, numbers.split())
                    if quota > 0:
                        limits.append(ceil(quota / period))
    return min(limits, default=None)


def free_threads() -> int:
    """How many threads a call would have now, with its own."""
    return max(thread_count() - _pool().lent, 1)


def share_tasks(count: int, states: Sequence[State], run: Callable[[State, int], None]) -> None:
    """Call `run(state, task)` for every task below `count`, on one thread for each state.

    The caller is one of the threads, so the work gets done even when no other can start. Of several
    errors, the earliest task's is raised.
    """
    if count == 1:
        run(states[0], 0)
        return
    tasks = deque(range(count))  # Without a GIL, threads cannot share an iterator.
    failures: dict[int, BaseException] = {}

    def work(state: State) -> None:
        with suppress(IndexError):  # No task is left.
            while not failures:
                task = tasks.popleft()
                try:
                    run(state, task)
                except BaseException as failure:
                    failures[task] = failure

    pool, helpers = _pool(), list[_Helper]()
    try:
        with suppress(RuntimeError):  # No thread can start while Python shuts down.
            for state in states[1:]:
                helpers.append(pool.take())
                helpers[-1].begin(partial(work, state))
        work(states[0])
    finally:
        tasks.clear()
        pool.give_back(helpers)
    try:
        if failures:
            raise failures[min(failures)]
    finally:
        failures.clear()  # A traceback leads back here, and that cycle would keep every thread's arrays.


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


class _Helper:
    """A thread that sleeps between jobs. Its lock and queue are written in C, so Ctrl-C cannot jam them."""

    def __init__(self) -> None:
        self._job: Callable[[], None] | None = None
        self._at_work, self._calls = Lock(), SimpleQueue[None]()
        Thread(target=self._serve, name="hftok", daemon=True).start()

    def begin(self, job: Callable[[], None]) -> None:
        """The job must bear being run twice in a row, since a call for an earlier one may wake the thread."""
        self._job = job
        self._calls.put(None)

    def end(self) -> None:
        """Wait for the job if it has begun, and otherwise withdraw it."""
        with self._at_work:
            self._job = None

    def _serve(self) -> None:
        while True:
            self._calls.get()
            with self._at_work:
                if self._job:
                    self._job()


class _Pool:
    def __init__(self) -> None:
        self.lent, self.lending = 0, Lock()
        self._all, self._idle = list[_Helper](), list[_Helper]()

    def take(self) -> _Helper:
        try:
            return self._idle.pop()
        except IndexError:
            self._all.append(helper := _Helper())
            return helper

    def give_back(self, helpers: Sequence[_Helper]) -> None:
        for helper in reversed(helpers):  # In this order, each thread finds its own state again.
            helper.end()
            self._idle.append(helper)

    def end(self) -> None:
        """A caller who was interrupted may have left a helper in a kernel, which must not outlive Python."""
        for helper in self._all:
            helper.end()


_pool = cache(_Pool)

atexit.register(lambda: _pool().end())
after_fork(_pool.cache_clear)  # A child inherits the pool without its threads.
