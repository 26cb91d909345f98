"""Tables in the terminal."""

from typing import TYPE_CHECKING

from rich import box
from rich.cells import cell_len
from rich.table import Table as RichTable
from rich.text import Text

from .terminal import printable, results

if TYPE_CHECKING:
    from ..analysis.tables import Table

_WIDEST_TEXT = 72


def print_table(table: "Table") -> None:
    """Print every cell in full: a narrow terminal may wrap the lines, but no figure is cut short."""
    results.print(printable(table.title), style="bold")
    if not table.rows:
        results.print()
        return
    rows = [[printable(cell) for cell in row] for row in table.rows]
    grid = RichTable(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style=""
    )
    total_width = 0
    for column, heading in enumerate(map(printable, table.header)):
        # Headings wrap between their words, to keep columns of short figures narrow.
        width = min(max(map(cell_len, [*heading.split(), *(row[column] for row in rows)])), _WIDEST_TEXT)
        justify = "left" if column in table.text_columns else "right"
        grid.add_column(Text(heading), justify=justify, width=width, overflow="fold")  # type: ignore[arg-type]
        total_width += width + 2
    for row in rows:
        grid.add_row(*map(Text, row))
    for line in results.render_lines(grid, results.options.update(width=total_width), pad=False):
        results.print("".join(segment.text for segment in line).rstrip())
    results.print()
