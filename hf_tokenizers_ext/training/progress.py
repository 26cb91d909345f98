"""Progress, on standard error: a bar while a stage runs in a terminal, and a line when it is done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from time import perf_counter

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn


@contextmanager
def stage(
    title: str, shown: bool, total: int | None = None, amount: str = "{:,}"
) -> Iterator[Callable[[float], None]]:
    """Show a stage of work. Yields a function to call with the amount done, which is shown in the format
    `amount`."""
    if not shown:
        yield lambda done: None
        return
    console, started = Console(stderr=True, highlight=False), perf_counter()
    columns = ("{task.description}", BarColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task(title, total=total)
    with bar.live if console.is_interactive else nullcontext():
        yield lambda done: bar.update(task, completed=done, description=f"{title}: {amount.format(done)}")
    console.print(f"{bar.tasks[0].description} ({perf_counter() - started:.1f} s)")
