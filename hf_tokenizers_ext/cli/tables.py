"""Tables in the terminal.

They are laid out here, because rich's own cut figures short on a narrow terminal, and take a millisecond
a row.
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from .terminal import printable, results

if TYPE_CHECKING:
    from ..analysis.tables import Table

_WIDEST_COLUMN = 72
_GAP = "  "


def print_table(table: "Table") -> None:
    """Print every cell in full: a narrow terminal may wrap the lines, but no figure is cut short."""
    results.print(printable(table.title), style="bold")
    if table.rows:
        results.out("\n".join(_lines(table)))
    results.print()


def _lines(table: "Table") -> Iterator[str]:
    header, *rows = ([printable(cell) for cell in row] for row in [table.header, *table.rows])
    # Headings wrap between their words, to keep columns of short figures narrow.
    widths = [
        min(max(map(cell_len, [*heading.split(), *cells])), _WIDEST_COLUMN)
        for heading, *cells in zip(header, *rows, strict=True)
    ]

    def line(cells: Sequence[str]) -> str:
        padded = []
        for column, (cell, width) in enumerate(zip(cells, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            padded.append(cell + padding if column in table.text_columns else padding + cell)
        return _GAP.join(padded).rstrip()

    # Headings rest on the rule, so their lines are paired from the bottom.
    upwards = zip_longest(*map(reversed, map(_wrapped, header, widths)), fillvalue="")
    yield from map(line, reversed(list(upwards)))
    yield ("-" if results.options.ascii_only else "─") * (sum(widths) + len(_GAP) * (len(widths) - 1))
    for row in rows:
        yield from map(line, zip_longest(*map(_wrapped, row, widths), fillvalue=""))


def _wrapped(cell: str, width: int) -> list[str]:
    if cell_len(cell) <= width:
        return [cell]
    return [line.plain.rstrip() for line in Text(cell).wrap(results, width, overflow="fold")]
