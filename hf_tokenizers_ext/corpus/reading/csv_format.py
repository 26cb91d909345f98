"""The reader of CSV and TSV. Python's parser keeps every cell as text, and knows the line it is on."""

import csv
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice

from ..storage import content_suffix
from .line_blocks import MAX_DOCUMENT_BYTES, LineBlock
from .rows import Batch, Extent, Tally, find_column, missing_column
from .text_formats import batches_of

MAX_TITLE_ROWS = 20

Row = tuple[int, list[str]]  # The number of its first line, and its cells.


def read_csv(blocks: Iterable[LineBlock], extent: Extent, tally: Tally) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))
    # A line that is not UTF-8 may hold half of a quoted cell, so it cannot be skipped on its own.
    lines = (line for block in blocks for line in block.strict_lines().to_pylist())
    return batches_of(_texts(lines, extent, tally))


def _texts(lines: Iterator[str], extent: Extent, tally: Tally) -> Iterator[str]:
    found = _find_header(_rows(lines, extent, tally), extent)
    if found is None:
        return
    (header_line, header), position = found
    lines_before = header_line + "".join(header).count("\n")
    # Under a header typed as "id, text", the space after each comma is not part of the text.
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    for line, cells in _rows(lines, extent, tally, lines_before, spaced):
        if len(cells) == len(header):
            yield cells[position]
        else:
            reason = f"{len(cells)} cells under a header of {len(header)}; quote the text or set --delimiter"
            tally.reject(extent.source, f"{extent.path}, line {line}: {reason}")


def _rows(
    lines: Iterator[str], extent: Extent, tally: Tally, lines_before: int = 0, spaced: bool = False
) -> Iterator[Row]:
    """The rows that hold anything."""
    delimiter = extent.source.delimiter or ("\t" if content_suffix(extent.path) == ".tsv" else ",")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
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
            f"{extent.path}, line {line}: {error}; check the quotes, or set --delimiter"
        ) from None


def _find_header(rows: Iterator[Row], extent: Extent) -> tuple[Row, int] | None:
    """The header and the text's place in it. Rows of one cell above it are a title."""
    wanted = extent.source.column
    above: list[Row] = []
    for line, cells in islice(rows, MAX_TITLE_ROWS):
        if (column := find_column(cells, wanted)) is not None:
            if cells.count(column) > 1:
                raise ValueError(f"{extent.path}, line {line}: two columns are called {column!r}; rename one")
            if above:
                warnings.warn(
                    f"{extent.path}: skipped the title above the header on line {line}", stacklevel=1
                )
            return (line, cells), cells.index(column)
        above.append((line, cells))
        if sum(bool(cell.strip()) for cell in cells) > 1:
            break
    if not above:
        return None
    line, cells = above[0]
    raise ValueError(
        f"{extent.path}, line {line}: {missing_column(cells, wanted)}, or the separator with --delimiter"
    )
