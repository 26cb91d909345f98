"""`hftok inspect`."""

from itertools import cycle
from typing import Annotated

import typer
from rich.text import Text

from .tables import print_table
from .terminal import printable, results


def inspect(
    tokenizer: Annotated[str, typer.Argument(help="A folder, a vocabulary file or a Hub id.")],
    text: Annotated[
        str | None, typer.Argument(help="The text to show token by token, of up to 100,000 characters.")
    ] = None,
    trace: Annotated[
        bool,
        typer.Option(
            "--trace",
            help="Also show the BPE merges, unigram scores or WordPiece matches, for up to 2,000 characters.",
        ),
    ] = False,
    pattern: Annotated[
        str | None, typer.Option(help="The split pattern, if the tokenizer is a file of tiktoken ranks.")
    ] = None,
) -> None:
    """Color a text by token or, without a text, summarize the tokenizer and check its round trip.

    A character that is cut across tokens is underlined, unknown text is red, and text that belongs to no
    token has no color. Offsets count characters. Put `--` before a text that starts with a dash.
    """
    from .. import analysis
    from ..analysis.html_templates import TOKEN_COLORS, UNKNOWN_COLOR
    from ..analysis.token_view import TokenView
    from ..formats.opening.door import open_tokenizer

    view = analysis.inspect(open_tokenizer(tokenizer, "answers", pattern=pattern), text, trace=trace)
    if isinstance(view, TokenView):
        colors = cycle(TOKEN_COLORS)
        line = Text()
        for run in view.runs:
            style = f"black on {UNKNOWN_COLOR if run.unknown else next(colors)}" if run.ids else ""
            line.append(printable(run.text), style + " underline" * (len(run.ids) > 1))
        results.print(line, end="\n\n")
    for table in view.tables():
        print_table(table)
