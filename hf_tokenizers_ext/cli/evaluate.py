"""`hftok evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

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
) -> None:
    """Compare tokenizers on one or more corpora, and audit their vocabularies."""
    from .. import analysis
    from ..analysis.corpora import short_names
    from ..analysis.loading import load_any
    from ..analysis.report import report_tables
    from ..runtime.folder.files import write_files

    sources = flags.sources()
    # `--html` followed by a forgotten name would otherwise write over a corpus or a vocabulary.
    if html and html.is_file() and html.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--html would replace {html}, which is not a web page; name a .html file")
    loaded = [load_any(source, pattern) for source in tokenizers]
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
        write_files({html.name: analysis.html_report(evaluations).encode()}, html.parent)
        messages.print(f"Wrote {printable(str(html))}")
