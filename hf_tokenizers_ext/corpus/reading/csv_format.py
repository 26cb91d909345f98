"""The reader of CSV and TSV. Python's parser keeps every cell as text, and knows the line it is on."""

import csv
import re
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
NEEDS_QUOTES = re.compile(r'["\t]')
# Spreadsheets quote a TSV cell that has a comma, and databases one that is empty or has outer spaces.
MAY_GET_QUOTES = re.compile(r",|^$|^\s|\s$")

Row = tuple[int, list[str]]  # A row is the number of its first line, and its cells.


def read_csv(blocks: Iterable[LineBlock], extent: Extent, tally: Tally) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))
    # A line that is not UTF-8 may hold half of a quoted cell, so it cannot be skipped on its own.
    lines = (line for block in blocks for line in block.strict_lines().to_pylist())
    return batches_of(_texts(lines, extent, tally))


def _texts(lines: Iterator[str], extent: Extent, tally: Tally) -> Iterator[str]:
    head = list(islice(lines, HEAD_LINES))
    delimiter = extent.source.delimiter or _find_delimiter(head, extent)
    watched = _WatchedLines(chain(head, lines))
    found = _find_header(_rows(watched, delimiter, extent, tally), extent)
    if found is None:
        return
    (header_line, header), position, titles = found
    if len(header) == 1:  # With one column, nothing tells a title from a document.
        for line, _ in titles:
            tally.reject(extent.source, f"{extent.path}, line {line}: a row above the header")
    lines_before = header_line + "".join(header).count("\n")
    # Under a header typed as "id, text", the space after each comma is not part of the text.
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    rows = _rows(watched, delimiter, extent, tally, lines_before, spaced)
    if delimiter == "\t" and extent.source.quoting is None:
        rows = _with_quotes_judged(rows, watched, len(header), extent)
    for line, cells in rows:
        if len(header) > 1 and [cells[0].removeprefix("\ufeff"), *cells[1:]] == header:
            continue  # Files that were joined repeat their header.
        try:
            if len(cells) != len(header):
                raise ValueError(
                    f"{len(cells)} cells under a header of {len(header)}; quote the text or set --delimiter"
                )
            if extent.trace:
                extent.trace.note(line - 1, dict(zip(map(str.strip, header), cells, strict=True)))
        except ValueError as error:
            tally.reject(extent.source, f"{extent.path}, line {line}: {error}")
        else:
            yield cells[position]


class _WatchedLines:
    """Remembers the last line that the parser took, since the parser does not say which cells had quotes."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self.last = ""

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            self.last = line
            yield line


def _with_quotes_judged(
    rows: Iterator[Row], lines: _WatchedLines, width: int, extent: Extent
) -> Iterator[Row]:
    """Many TSV files quote nothing. Quotes that no writer would have added are part of the text."""
    quotes_every_cell = lines.last.startswith('"') or '\t"' in lines.last  # The last line is the header.
    is_quoted: bool | None = None
    for line, cells in rows:
        if _may_join_rows(cells, width):
            raise _doubt(extent, line, "a quote joins lines that look like rows of their own")
        if quotes_every_cell or '"' not in lines.last:
            yield line, cells
            continue
        written = lines.last.removesuffix("\n").split("\t")
        enclosed = [cell for cell, raw in zip(cells, written, strict=False) if raw.startswith('"')]
        shows_quoting = _shows_quoting(cells, enclosed)
        is_quoted = shows_quoting if is_quoted is None else is_quoted
        if (enclosed and is_quoted is None) or shows_quoting not in (None, is_quoted):
            raise _doubt(extent, line, "the quotes may enclose a cell or be part of its text")
        yield line, written if enclosed and not is_quoted else cells


def _shows_quoting(cells: list[str], enclosed: list[str]) -> bool | None:
    """Whether the writer of a row quotes cells, or `None` if the row does not tell."""
    if any("\n" in cell for cell in cells) or any(map(NEEDS_QUOTES.search, enclosed)):
        return True
    return None if all(map(MAY_GET_QUOTES.search, enclosed)) else False


def _doubt(extent: Extent, line: int, reason: str) -> ValueError:
    return ValueError(f"{extent.path}, line {line}: {reason}; {QUOTING_ADVICE}, or else --quoting")


def _find_delimiter(head: list[str], extent: Extent) -> str:
    """The only usual delimiter under which the header has the column, or else the extension's delimiter."""
    own = "\t" if content_suffix(extent.path) == ".tsv" else ","
    fitting = []
    for delimiter in USUAL_DELIMITERS:
        with suppress(ValueError):
            found = _find_header(_rows(head, delimiter, extent, Tally()), extent)
            if found and len(found[0][1]) > 1:
                fitting.append(delimiter)
    return fitting[0] if len(fitting) == 1 else own


def _may_join_rows(cells: list[str], width: int) -> bool:
    """Many TSV files quote nothing, and there two stray quotes would make one cell of the rows between."""
    first, *others = "\t".join(cells).split("\n")
    return bool(others) and first.count("\t") == others[-1].count("\t") == width - 1


def _rows(
    lines: Iterable[str],
    delimiter: str,
    extent: Extent,
    tally: Tally,
    lines_before: int = 0,
    spaced: bool = False,
) -> Iterator[Row]:
    """The rows that are not blank."""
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


def _find_header(rows: Iterator[Row], extent: Extent) -> tuple[Row, int, list[Row]] | None:
    """The header, the text's place in it, and the rows of one cell that stand above it as a title."""
    wanted = extent.source.column
    above: list[Row] = []
    for line, cells in islice(rows, MAX_TITLE_ROWS):
        if (column := find_column(cells, wanted)) is not None:
            if cells.count(column) > 1:
                raise ValueError(f"{extent.path}, line {line}: two columns are called {column!r}; rename one")
            return (line, cells), cells.index(column), above
        above.append((line, cells))
        if sum(bool(cell.strip()) for cell in cells) > 1:
            break
    if not above:
        return None
    line, cells = above[0]
    raise ValueError(
        f"{extent.path}, line {line}: {missing_column(cells, wanted)}, or the separator with --delimiter"
    )
