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
    tokenizers: Annotated[list[str], typer.Argument(help="Folders, vocabulary files or Hub ids.")],
    flags: SourceFlags,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a page with plots.", dir_okay=False)] = None,
    pattern: Annotated[str | None, typer.Option(help="The split pattern of tiktoken ranks.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare tokenizers on one or more corpora, and audit their vocabularies."""
    from .. import analysis
    from ..analysis.corpora import numbered, short_names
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
        # A line for each tokenizer: indented, the lists of ids would bury the figures.
        typer.echo("[\n" + ",\n".join(json.dumps(each.to_dict()) for each in evaluations) + "\n]")
    else:
        for table in tables:
            print_table(table)
    if html:
        # A page is passed on, so it leaves out the folders that tell two tokenizers of one name apart.
        names = numbered(Path(short_names([source])[0]).name or "tokenizer" for source in tokenizers)
        renamed = [replace(each, name=name) for each, name in zip(evaluations, names, strict=True)]
        write_files({html.name: analysis.html_report(renamed).encode()}, html.parent)
        messages.print(f"Wrote {printable(str(html))}")
