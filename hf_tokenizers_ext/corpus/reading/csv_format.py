"""The reader of CSV and TSV. Python's parser keeps every cell as text, and knows the line it is on."""

import csv
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from ..storage import content_suffix
from .line_blocks import MAX_DOCUMENT_BYTES, LineBlock
from .rows import Batch, Extent, Tally, find_column, missing_column
from .text_formats import batches_of

MAX_TITLE_ROWS = 20
HEAD_LINES = 100
USUAL_DELIMITERS = ",;\t|"
QUOTING_ADVICE = "if quotes are ordinary text in this file, pass --no-quoting"

Row = tuple[int, list[str]]  # The number of its first line, and its cells.


def read_csv(blocks: Iterable[LineBlock], extent: Extent, tally: Tally) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))
    # A line that is not UTF-8 may hold half of a quoted cell, so it cannot be skipped on its own.
    lines = (line for block in blocks for line in block.strict_lines().to_pylist())
    return batches_of(_texts(lines, extent, tally))


def _texts(lines: Iterator[str], extent: Extent, tally: Tally) -> Iterator[str]:
    head = list(islice(lines, HEAD_LINES))
    delimiter = extent.source.delimiter or _find_delimiter(head, extent)
    lines = chain(head, lines)
    found = _find_header(_rows(lines, delimiter, extent, tally), extent)
    if found is None:
        return
    (header_line, header), position, has_title = found
    if has_title:
        warnings.warn(
            f"{extent.path}: skipped the title above the header on line {header_line}", stacklevel=1
        )
    doubts_quotes = delimiter == "\t" and extent.source.quoting is None
    lines_before = header_line + "".join(header).count("\n")
    # Under a header typed as "id, text", the space after each comma is not part of the text.
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    for line, cells in _rows(lines, delimiter, extent, tally, lines_before, spaced):
        if doubts_quotes and _may_join_rows(cells, len(header)):
            raise ValueError(
                f"{extent.path}, line {line}: a quote joins lines that look like rows of their own; "
                f"{QUOTING_ADVICE}, or else --quoting"
            )
        if len(header) > 1 and [cells[0].removeprefix("\ufeff"), *cells[1:]] == header:
            warnings.warn(f"{extent.path}: skipped repeats of the header", stacklevel=1)  # Of joined files.
        elif len(cells) == len(header):
            yield cells[position]
        else:
            reason = f"{len(cells)} cells under a header of {len(header)}; quote the text or set --delimiter"
            tally.reject(extent.source, f"{extent.path}, line {line}: {reason}")


def _find_delimiter(head: list[str], extent: Extent) -> str:
    """The extension's own, unless just one other splits the header into cells that include the column."""
    own = "\t" if content_suffix(extent.path) == ".tsv" else ","
    fitting = []
    for delimiter in USUAL_DELIMITERS:
        with suppress(ValueError):
            found = _find_header(_rows(iter(head), delimiter, extent, Tally()), extent)
            if found and len(found[0][1]) > 1:
                fitting.append(delimiter)
    return fitting[0] if len(fitting) == 1 else own


def _may_join_rows(cells: list[str], width: int) -> bool:
    """Many TSV files quote nothing, and there two stray quotes would make one cell of the rows between."""
    first, *others = "\t".join(cells).split("\n")
    return bool(others) and first.count("\t") == others[-1].count("\t") == width - 1


def _rows(
    lines: Iterator[str],
    delimiter: str,
    extent: Extent,
    tally: Tally,
    lines_before: int = 0,
    spaced: bool = False,
) -> Iterator[Row]:
    """The rows that hold anything."""
    quote = None if extent.source.quoting is False else '"'
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=spaced, strict=True)
    line = lines_before + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            else:
                tally.blank_rows += 1
            line = lines_before + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{extent.path}, line {line}: {error}; check the quotes and --delimiter, or, {QUOTING_ADVICE}"
        ) from None


def _find_header(rows: Iterator[Row], extent: Extent) -> tuple[Row, int, bool] | None:
    """The header, the text's place in it, and whether a title, in rows of one cell, stands above it."""
    wanted = extent.source.column
    above: list[Row] = []
    for line, cells in islice(rows, MAX_TITLE_ROWS):
        if (column := find_column(cells, wanted)) is not None:
            if cells.count(column) > 1:
                raise ValueError(f"{extent.path}, line {line}: two columns are called {column!r}; rename one")
            return (line, cells), cells.index(column), bool(above)
        above.append((line, cells))
        if sum(bool(cell.strip()) for cell in cells) > 1:
            break
    if not above:
        return None
    line, cells = above[0]
    raise ValueError(
        f"{extent.path}, line {line}: {missing_column(cells, wanted)}, or the separator with --delimiter"
    )
