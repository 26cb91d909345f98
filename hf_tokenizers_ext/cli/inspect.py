"""`hftok inspect`."""

from itertools import cycle
from typing import Annotated

import typer
from rich.text import Text

from .tables import print_table
from .terminal import printable, results


def inspect(
    tokenizer: Annotated[str, typer.Argument(help="A folder, a vocabulary file or a Hub id.")],
    text: Annotated[str | None, typer.Argument(help="The text to show token by token.")] = None,
    trace: Annotated[bool, typer.Option("--trace", help="Show the merges, scores or matches too.")] = False,
    pattern: Annotated[str | None, typer.Option(help="The split pattern of tiktoken ranks.")] = None,
) -> None:
    """Colour a text by token or, without a text, summarise the tokenizer and check its round trip."""
    from .. import analysis
    from ..analysis.html_templates import TOKEN_COLOURS, UNKNOWN_COLOUR
    from ..analysis.token_view import TokenView
    from ..formats.opening.door import open_tokenizer

    view = analysis.inspect(open_tokenizer(tokenizer, "answers", pattern=pattern), text, trace=trace)
    if isinstance(view, TokenView):
        colours = cycle(TOKEN_COLOURS)
        line = Text()
        for run in view.runs:
            style = f"black on {UNKNOWN_COLOUR if run.unknown else next(colours)}" if run.ids else ""
            line.append(printable(run.text), style + " underline" * (len(run.ids) > 1))
        results.print(line, end="\n\n")
    for table in view.tables():
        print_table(table)
