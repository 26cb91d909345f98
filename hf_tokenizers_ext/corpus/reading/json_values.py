"""The reader of JSON that is not one object a line: an array of records, or records on several lines each."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import BinaryIO, cast

from ..storage import content_suffix
from .line_blocks import refuse_oversized
from .records import document_of
from .rows import BATCH_BYTES, Batch, Extent, Tally, batched
from .text_formats import text_of_record

# The parser stops within this many characters of the end of a value that the buffer has cut short.
LOOKAHEAD = 64
SPACE = re.compile(r"[ \t\n\ufeff]*")


def is_laid_out_freely(stream: BinaryIO, extent: Extent) -> bool:
    """Judge a JSON file by its start, which stays unread."""
    start = cast(io.BufferedReader, stream).peek(4096).removeprefix(codecs.BOM_UTF8).lstrip()
    is_array = start.startswith(b"[") and content_suffix(extent.path) == ".json"
    return is_array or bool(re.match(rb"\[\s*[{\]]|\{[ \t]*[\r\n]", start))


def read_json_values(stream: BinaryIO, extent: Extent, tally: Tally) -> Iterator[Batch]:
    return batched(_texts(_Scanner(stream, extent), extent, tally))


def _texts(scanner: "_Scanner", extent: Extent, tally: Tally) -> Iterator[bytes]:
    for number, record in enumerate(scanner.records(), 1):
        try:
            if isinstance(record, str):
                record = {extent.source.column or "text": record}
            if extent.records:
                text = document_of(record, extent.records, extent.source)
            else:
                text = text_of_record(record, extent.source.column)[1].encode()
            if extent.trace:
                extent.trace.note(number - 1, cast(dict[str, object], record))
            yield text
        except ValueError as error:
            tally.reject(extent.source, f"{extent.path}, record {number}: {error}")


class _Scanner:
    """Parses one record at a time, so that an array need not fit in memory."""

    def __init__(self, stream: BinaryIO, extent: Extent) -> None:
        self._stream = io.TextIOWrapper(stream, "utf-8")
        self._extent = extent
        self._decode = json.JSONDecoder().raw_decode
        self._buffer = ""
        self._at = self._lines_before = 0

    def records(self) -> Iterator[object]:
        while self._peek():
            if not self._take("["):
                yield self._value()
            elif not self._take("]"):
                yield self._value()
                while self._take(","):
                    yield self._value()
                if not self._take("]"):
                    raise self._broken("Expecting ',' or ']'", self._at)

    def _peek(self) -> str:
        """The next character that is not white space, or nothing at the end of the file."""
        while True:
            self._at = SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _take(self, mark: str) -> bool:
        found = self._peek() == mark
        self._at += found
        return found

    def _value(self) -> object:
        self._peek()
        while True:
            try:
                value, end = self._decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos + LOOKAHEAD > len(self._buffer)
                if not (is_cut and self._read_more()):
                    raise self._broken(error.msg, error.pos) from None
            except RecursionError:
                raise self._broken("Nested too deeply", self._at) from None
            else:
                if end + LOOKAHEAD <= len(self._buffer) or not self._read_more():
                    self._at = end
                    return value

    def _read_more(self) -> bool:
        unread = len(self._buffer) - self._at
        refuse_oversized(unread, "record", self._extent)
        more = self._stream.read(max(BATCH_BYTES, unread))  # Doubling keeps a long record's retries linear.
        if more:
            self._lines_before += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _broken(self, reason: str, position: int) -> ValueError:
        line = self._lines_before + self._buffer.count("\n", 0, position) + 1
        return ValueError(f"{self._extent.path}, line {line}: broken JSON ({reason})")
