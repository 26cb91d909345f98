"""`hftok sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .output_options import Overwrite
from .source_options import SourceFlags, reads_sources
from .tables import print_table
from .terminal import messages, printable


@reads_sources
def sweep(
    config: Annotated[Path, typer.Argument(help="A recipe in YAML whose settings may be lists of values.")],
    out: Annotated[Path, typer.Option(help="The folder for the tokenizers and their comparison.")],
    flags: SourceFlags,
    held_out: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE", help="The text to compare on. Default: the validation split of --data."
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train every valid combination of settings and compare them. Run it again to resume."""
    from ..spaces.sweep import Run, read_sweep, run_sweep
    from ..spaces.sweep.comparison import PAGE, comparison_table

    # Replaced before planning, so that the file's own sources multiply no runs.
    overrides: dict[str, Any] = {"data": flags.sources()} if flags.data else {}
    runs = [
        Run(settings, flags.applied_to(recipe, held_out or flags.data))
        for settings, recipe in read_sweep(config, **overrides)
    ]
    results = run_sweep(runs, out, report=lambda line: messages.print(printable(line)), overwrite=overwrite)
    print_table(comparison_table(results))
    messages.print(printable(f"Wrote {out / PAGE}"))
