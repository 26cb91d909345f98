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
            metavar="SOURCE",
            help="The text to compare on. Repeatable. Default: the validation split of --data.",
        ),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TOKENIZER", help="A folder, vocabulary file or Hub id to compare with. Repeatable."
        ),
    ] = None,
    pattern: Annotated[
        str | None, typer.Option(help="The split pattern of any tiktoken ranks among the baselines.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train every valid combination of settings and compare them. Run it again to resume.

    Each held-out source gets a table of its own. `--data` replaces both `data` and `held_out` of the file.
    """
    from ..analysis.corpora import public_tokenizer_names
    from ..formats.opening.door import open_tokenizer
    from ..spaces.sweep import Run, read_sweep, run_sweep
    from ..spaces.sweep.comparison import PAGE, comparison_tables

    if pattern and not baseline:
        raise ValueError("--pattern is for a --baseline of tiktoken ranks; set the runs' pattern in the file")
    # The data is replaced before planning, so that a list of sources in the file does not multiply the runs.
    overrides: dict[str, Any] = {"data": flags.sources()} if flags.data else {}
    runs = [
        Run(settings, flags.applied_to(recipe, held_out or flags.data))
        for settings, recipe in read_sweep(config, **overrides)
    ]
    opened = [open_tokenizer(source, "answers", pattern=pattern) for source in baseline or ()]
    baselines = dict(zip(public_tokenizer_names(baseline or ()), opened, strict=True))
    results = run_sweep(
        runs, out, lambda line: messages.print(printable(line)), baselines=baselines, overwrite=overwrite
    )
    for table in comparison_tables(results):
        print_table(table)
    messages.print(printable(f"Wrote {out / PAGE}"))
