"""`hftok evaluate`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from .output_options import Overwrite
from .source_options import SourceFlags, reads_sources
from .tables import print_table
from .terminal import messages, printable


@reads_sources
def evaluate(
    tokenizers: Annotated[
        list[str], typer.Argument(help="The tokenizers: folders, vocabulary files or Hub ids.")
    ],
    flags: SourceFlags,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a JSON list of `Evaluation.to_dict()` instead of tables.")
    ] = False,
    html: Annotated[
        Path | None,
        typer.Option(
            help="Also write one page with plots and colored samples, which needs no network. "
            "It quotes up to 160 characters of each corpus and language, and names no local folder.",
            dir_okay=False,
        ),
    ] = None,
    pattern: Annotated[
        str | None, typer.Option(help="The split pattern of any tiktoken ranks among the tokenizers.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare tokenizers on one or more corpora, and audit their vocabularies.

    Each `--data` is one corpus, which gets a table of its own. A folder or glob of translations, with a file
    named as English such as `eng.txt`, also gives the cost of each language.
    """
    from .. import analysis
    from ..analysis.corpora import public_tokenizer_names, short_names
    from ..analysis.report import report_tables
    from ..destination import check_destination
    from ..formats.opening.door import open_tokenizer
    from ..runtime.folder.files import write_files

    sources = flags.sources()
    if html:
        check_destination(html, overwrite=overwrite, is_file=True)
    loaded = [open_tokenizer(source, "answers", pattern=pattern) for source in tokenizers]
    with messages.status("Evaluating"):
        evaluations = analysis.evaluate(dict(zip(short_names(tokenizers), loaded, strict=True)), sources)
        tables = report_tables(evaluations)

    if as_json:
        # Each tokenizer gets one line, because indented lists of ids would bury the figures.
        typer.echo("[\n" + ",\n".join(json.dumps(each.to_dict()) for each in evaluations) + "\n]")
    else:
        for table in tables:
            print_table(table)
    if html:
        names = public_tokenizer_names(tokenizers)
        renamed = [replace(each, name=name) for each, name in zip(evaluations, names, strict=True)]
        write_files({html.name: analysis.html_report(renamed).encode()}, html.parent)
        messages.print(f"Wrote {printable(str(html))}")
