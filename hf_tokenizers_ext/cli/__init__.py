"""The `hftok` command: argument parsing and printing, nothing else.

Each command lives in a module of its own and imports the feature it drives inside its function,
so that `hftok --help` answers at once.
"""

import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from ..runtime.jit.machine_code import KernelsUnavailable
from .adapt import adapt
from .check import check
from .compile import compile_
from .convert import export, import_
from .count import count
from .encode import encode
from .evaluate import evaluate
from .gguf import gguf
from .inspect import inspect
from .push import push
from .speed import speed
from .sweep import sweep
from .terminal import escape_what_output_cannot_encode, report_mistake, results, show_warnings_as_lines
from .train import train
from .vocabulary import extend, prune

USAGE_ERROR = 2
MEMORY_ADVICE = "cut up the longest documents, lower HFTOK_THREADS, or allow the process more memory"

_COMMANDS: tuple[Callable[..., None], ...] = (
    *(train, check, encode, count, extend, prune, adapt),
    *(import_, export, gguf, sweep, evaluate, inspect, push, speed, compile_),
)

# The help is plain text, because rich's tables leave the descriptions a fifth of the screen.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _print_version(wanted: bool) -> None:
    if wanted:
        results.print(f"hftok {version('hf-tokenizers-ext')}")
        raise typer.Exit


@app.callback()
def hftok(
    _version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Train, convert, inspect and run tokenizers for transformers.

    Results go to standard output, and progress and warnings to standard error. A mistake in the input ends a
    command with one line and status 2.
    """


for _command in _COMMANDS:
    # Without `short_help`, the list of commands would cut each summary off at the end of a line.
    _summary = (_command.__doc__ or "").partition("\n")[0]
    app.command(_command.__name__.removesuffix("_"), short_help=_summary)(_command)


def main() -> None:
    """Run the command line. A user's mistake ends in one line and status 2, without a traceback."""
    show_warnings_as_lines()
    escape_what_output_cannot_encode()
    try:
        app(prog_name="hftok")
    except (ValueError, OSError, KernelsUnavailable) as mistake:
        report_mistake(mistake)
        sys.exit(USAGE_ERROR)
    except MemoryError as error:
        cause = f" ({error})" if str(error) else ""
        report_mistake(MemoryError(f"out of memory{cause}; {MEMORY_ADVICE}"))
        sys.exit(USAGE_ERROR)
