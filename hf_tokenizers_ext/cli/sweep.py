"""`hftok sweep`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from .source_options import SourceFlags, reads_sources
from .tables import print_table
from .terminal import messages, printable
from .train import refuse_unwritable


@reads_sources
def sweep(
    config: Annotated[Path, typer.Argument(help="A recipe in YAML whose settings may be lists of values.")],
    out: Annotated[Path, typer.Option(help="The folder for the tokenizers and their comparison.")],
    flags: SourceFlags,
    held_out: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="The text to compare on. Repeatable.")
    ] = None,
) -> None:
    """Train every valid combination of settings and compare them. Run it again to resume."""
    from ..spaces.sweep import Run, read_sweep, run_sweep
    from ..spaces.sweep.comparison import PAGE, comparison_table

    overrides: dict[str, Any] = {}
    if flags.data:  # the recipe's card and held-out text are about the data that is being replaced
        overrides = {"data": flags.sources(), "card": {}, "held_out": []}
    if held_out:
        overrides["held_out"] = replace(flags, data=held_out).sources()
    runs = [
        Run(settings, recipe.replace(data=flags.sources(recipe.data)))
        for settings, recipe in read_sweep(config, **overrides)
    ]
    refuse_unwritable(out)
    results = run_sweep(runs, out, report=lambda line: messages.print(printable(line)))
    print_table(comparison_table(results))
    messages.print(printable(f"Wrote {out / PAGE}"))
