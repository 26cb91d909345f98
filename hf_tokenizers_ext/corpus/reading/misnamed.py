"""Files that their names would pass off as plain text, so that their syntax would be learned as words."""

import codecs
import io
import re
from typing import BinaryIO, cast

from .rows import Extent, find_column

JSON_RECORD = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
HEADER_AND_ROW = re.compile(r'(?P<header>[\w".-]*(?P<delimiter>[,;\t|])[\w".,;\t|-]*)[\r\n]+.*(?P=delimiter)')


def refuse_misnamed(stream: BinaryIO, extent: Extent) -> None:
    """Judge a file by its start, which stays unread. A format that the user named is never doubted."""
    if extent.format != "text" or extent.source.format or extent.start:
        return
    start = cast(io.BufferedReader, stream).peek(4096)[:4096]
    head = start.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    if JSON_RECORD.match(head):
        kind, format = "JSON", "jsonl"
    elif _has_header(head, extent.source.column):
        kind, format = "a table", "csv"
    else:
        return
    raise ValueError(
        f"{extent.path} looks like {kind}, but its name does not say so; "
        f"pass --data-format {format}, or --data-format text to take it as it is written"
    )


def _has_header(head: str, column: str | None) -> bool:
    table = HEADER_AND_ROW.match(head)
    return bool(table and find_column(table["header"].replace('"', "").split(table["delimiter"]), column))
