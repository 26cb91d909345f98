"""Compiling in the background, so that a call need not wait for its kernels.

An ordinary call of a kernel compiles it there and then. Work that is given to `if_ready` stops at the first
missing kernel instead. Its caller answers some other way, while a thread of ours has the kernels compiled.
"""

import atexit
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from threading import Thread, current_thread
from typing import Any, TypeVar

from .cache import cache_is_empty, cache_lock
from .compiler_process import CompilerProcess
from .forks import after_fork
from .libraries import may_have_numba
from .machine_code import KERNELS, KernelsUnavailable, forced_engine, numba_lock, plan_build

Outcome = TypeVar("Outcome")
Job = Callable[[], object]

_REMEDY = (
    "install or upgrade numba, and run `hftok compile` or set HFTOK_ENGINE=kernels to see the full error; "
    "HFTOK_ENGINE=stand-in silences this warning"
)
_may_wait = ContextVar("may_wait", default=True)


class _NotCompiled(Exception):
    """A kernel is missing, and the caller may not wait. The argument is the job that loads the kernel."""


class _Background:
    def __init__(self) -> None:
        self.jobs: dict[Hashable, Sequence[Job]] = {}  # The key is the owner that waits, oldest first.
        self.thread: Thread | None = None
        self.compiler = CompilerProcess()
        self.has_kernels = False  # This process has loaded at least one kernel.
        self.failure: str | None = None
        self.has_warned = False
        self.is_patient = True

    def submit(self, owner: Hashable, *jobs: Job) -> None:
        with numba_lock, suppress(RuntimeError):  # No thread can start while Python shuts down.
            self.jobs.setdefault(owner, jobs)
            if self.thread is None:
                self.thread = Thread(target=self._work, name="hftok-compiler", daemon=True)
                self.thread.start()

    def _work(self) -> None:
        while owner := self._next_owner():
            with cache_lock("background"):  # Other processes then need no compiler of their own.
                for job in self.jobs[owner]:
                    self._run(job)
            del self.jobs[owner]

    def _run(self, job: Job) -> None:
        try:
            if not self.failure:
                job()
        except KernelsUnavailable as error:
            self.failure = str(error)
        except Exception:  # A tokenizer may refuse a rehearsal's text, as it would refuse a caller's.
            pass

    def _next_owner(self) -> Hashable:
        with numba_lock:
            if self.jobs and not self.failure:
                return next(iter(self.jobs))
            self.compiler.stop()
            self.thread = None
            return None

    def end(self) -> None:
        if self.thread is not None:
            # The lock is never released, because LLVM would crash if the thread ran while Python ends.
            numba_lock.acquire()
            self.compiler.stop()

    def forget(self) -> None:
        self.jobs, self.thread = {}, None
        self.compiler.disown()


_background = _Background()
atexit.register(_background.end)
after_fork(_background.forget)


def if_ready(
    work: Callable[[], Outcome], owner: Hashable, rehearsals: Callable[[], list[Job]] = list
) -> Outcome | None:
    """The result of `work`, or None while it lacks kernels, and from then on if they cannot run.

    `rehearsals` lists small jobs that use every kernel which `owner` will need. They run in the background.
    """
    if _background.failure is None and owner not in _background.jobs:
        if not _background.has_kernels and cache_is_empty() and may_have_numba() and (jobs := rehearsals()):
            _background.submit(owner, *jobs)  # Trying `work` first would import numba for nothing.
            return None
        patience = _may_wait.set(False)
        try:
            return work()
        except _NotCompiled as missing:
            _background.submit(owner, *missing.args, *rehearsals())
        except KernelsUnavailable as error:
            _background.failure = str(error)
        finally:
            _may_wait.reset(patience)
    _warn_of_failure()
    return None


def if_possible(work: Callable[[], Outcome]) -> Outcome | None:
    """The result of `work`, after waiting for its kernels, or None if they cannot run."""
    if _background.failure is None:
        try:
            return work()
        except KernelsUnavailable as error:
            _background.failure = str(error)
    _warn_of_failure()
    return None


def as_allowed(work: Callable[[], Outcome]) -> Outcome | None:
    """The result of `work`, or None if its kernel is not ready or HFTOK_ENGINE rules the kernels out."""
    if forced := forced_engine():
        return work() if forced == KERNELS else None
    return if_ready(work, work.__code__, lambda: [work])


def never_wait() -> None:
    """Let no later call wait for a kernel if it has another way. In a server, a wait stalls all requests."""
    _background.is_patient = False


def is_patient() -> bool:
    return _background.is_patient


def is_rehearsal() -> bool:
    return current_thread() is _background.thread


def why_unavailable() -> str:
    forced = forced_engine()
    return _background.failure or (f"HFTOK_ENGINE is {forced}" if forced else "they are still being compiled")


def _warn_of_failure() -> None:
    if _background.failure and not _background.has_warned:
        _background.has_warned = True
        warnings.warn(
            f"the tokenizer's kernels cannot run, because {_background.failure}. A slower stand-in gives the "
            f"same results. To get the speed back, {_REMEDY}",
            RuntimeWarning,
            stacklevel=2,
        )


def load_kernel(entry_point: Any, arguments: Sequence[object]) -> None:
    """Make an entry point call its machine code from now on."""
    function, options, compiler = entry_point.function, entry_point.options, _background.compiler
    built = compiler.compile(function, arguments) if is_rehearsal() and cache_is_empty() else None
    build = plan_build(function, options, arguments)
    if (compiled := build.load()) is None:
        if not _may_wait.get():
            samples = [type(argument).__new__(type(argument)) for argument in arguments]
            raise _NotCompiled(partial(load_kernel, entry_point, samples))
        if is_rehearsal():
            digest, code = built or compiler.compile(function, arguments)
            if digest != build.digest:
                raise KernelsUnavailable(
                    "their source or numba's settings have changed since they were imported"
                )
        else:
            code = build.compile()
        compiled = build.load(code)
    entry_point.address = build.address()
    entry_point.__setstate__((compiled, (), None, vars(entry_point)))
    _background.has_kernels = True
