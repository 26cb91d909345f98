"""Running independent tasks on this machine's threads or on a Dask cluster."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from ..runtime.engine.threads import thread_count
from .overlap import in_order

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_SECONDS = 10
PATIENCE_SECONDS = 3
# Results come back in order, so workers need tasks in hand while an early, slow one finishes.
TASKS_PER_CLUSTER_THREAD = 4


def run_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Iterable[Task],
    scheduler: str | None = None,
    on_stop: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    """Yield `function(shared, task)` for each task, in the order of the tasks, a few tasks ahead at most.

    Without `scheduler` the tasks run on local threads. With a Dask scheduler's address, `shared` is sent
    to each worker once. There `function` must be importable, all must pickle, and a task may run twice.
    Either way threads use `shared` at once, and the first task that fails raises its error here.
    Threads cannot be killed: `on_stop` is called before waiting for them, to tell long tasks to give up.

        for counts in run_tasks(count_part, model, plan_parts(sources), scheduler): ...
    """
    if scheduler is None:
        return _run_locally(function, shared, tasks, on_stop)
    return _run_on_cluster(function, shared, tasks, scheduler)


def _run_locally(
    function: Callable[..., Result], shared: Any, tasks: Iterable[Any], on_stop: Callable[[], None]
) -> Iterator[Result]:
    threads = thread_count()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="hftok-task")
    try:
        yield from in_order(lambda task: pool.submit(function, shared, task), tasks, lambda: 2 * threads)
    finally:
        on_stop()
        pool.shutdown(cancel_futures=True)


def _run_on_cluster(
    function: Callable[..., Result], shared: Any, tasks: Iterable[Any], scheduler: str
) -> Iterator[Result]:
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'dask[distributed]'") from None

    def threads() -> int:
        try:
            return sum(client.nthreads().values())
        except OSError as error:  # A scheduler that was shut down in good order cancels nothing.
            raise CancelledError from error

    def result(future: Any) -> Any:
        while not future.done():
            try:
                future.exception(PATIENCE_SECONDS)
            except TimeoutError:
                if not threads():
                    advice = f"start one with `dask worker {scheduler}`"
                    warnings.warn(f"waiting for a worker: the scheduler has none; {advice}", stacklevel=1)
        return future.result()

    with _without_dask_logs(), Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False) as client:
        try:
            # Dask can run a task again after losing the workers that held its result. Scattered data is lost.
            held = client.submit(pickle.loads, pickle.dumps(shared), pure=False)
            yield from in_order(
                lambda task: client.submit(function, held, task, pure=False),
                tasks,
                lambda: TASKS_PER_CLUSTER_THREAD * max(1, threads()),
                result,
            )
        except KilledWorker as error:
            raise OSError(f"workers of {scheduler} keep dying, perhaps out of memory: {error}") from error
        except Exception as error:  # What a lost scheduler raises depends on which call it interrupts.
            if not (isinstance(error, CancelledError | CommClosedError) or client.status != "running"):
                raise
            raise OSError(
                f"lost the scheduler at {scheduler}; start it and run the same command again"
            ) from error


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """Dask logs a traceback for a lost connection, which we raise as an error of one line."""
    levels = {
        logger: logger.level for logger in map(logging.getLogger, ("distributed", "distributed.client"))
    }
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
