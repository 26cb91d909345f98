"""Taking the long strings out of a line of JSON, because a parser needs seven times a line's size."""

import codecs
import json
import re
import uuid
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..reading.line_blocks import MAX_DOCUMENT_BYTES
from ..reading.rows import BATCH_BYTES, TEXT, text_array
from .long_documents import Documents, LongDocument, ShortDocuments, with_rows_apart

_UP_TO_AN_OPEN_STRING = re.compile(r'(?:[^"]++|"(?:[^"\\]++|\\.)*+")*+')
# The match stops before an escape, or a surrogate pair of escapes, that the end of the text has cut short.
_WHOLE_CHARACTERS = re.compile(r'(?i)(?:[^"\\]++|\\ud[89ab]\w\w\\u\w{4}|\\u(?!d[89ab])\w{4}|\\[^u])*+')
_LONGEST_ESCAPE = len(r"\ud83d\ude42")


class LongStrings:
    """Each long string goes to a scratch file, and a short key takes its place while the line is parsed."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._prefix = scratch, uuid.uuid4().hex
        self._strings: dict[str, LongDocument] = {}
        self._unread = ""

    def shorten(self, line: Iterator[bytes]) -> bytes:
        """A line that is broken stays broken, and is left for the parser to report."""
        stretches = codecs.iterdecode(line, "utf-8", "surrogateescape")
        short, self._unread = "", ""
        while len(short) <= MAX_DOCUMENT_BYTES:
            end = _UP_TO_AN_OPEN_STRING.match(self._unread).end()  # type: ignore[union-attr]
            short, self._unread = short + self._unread[:end], self._unread[end:]
            if len(self._unread) > BATCH_BYTES:
                try:
                    short += self._set_aside(stretches)
                except ValueError:
                    self._unread = '"' + self._unread[:BATCH_BYTES].partition('"')[0]
                    deque(line, maxlen=0)  # The next line must start at its own beginning.
                    break
            elif (stretch := next(stretches, None)) is None:
                break
            else:
                self._unread += stretch
        return (short + self._unread).encode(errors="surrogateescape")

    def _set_aside(self, stretches: Iterator[str]) -> str:
        """Consume the string with which the unread text begins, and return its key in quotes."""

        def unescaped() -> Iterator[bytes]:
            while True:
                end = _WHOLE_CHARACTERS.match(self._unread).end()  # type: ignore[union-attr]
                yield json.loads(f'"{self._unread[:end]}"').encode()
                self._unread = self._unread[end:]
                if self._unread.startswith('"'):
                    return
                if len(self._unread) >= _LONGEST_ESCAPE or (stretch := next(stretches, None)) is None:
                    raise ValueError("the string has a bad escape, or no end")
                self._unread += stretch

        key, self._unread = f"{self._prefix}{len(self._strings)}", self._unread[1:]
        self._strings[key] = LongDocument(unescaped()).on_disk(self._scratch)
        self._unread = self._unread[1:]
        return f'"{key}"'

    def put_back(self, batches: Iterator[ShortDocuments]) -> Iterator[Documents]:
        """The batches that one block of lines gave, with the long strings in place of their keys."""
        strings, self._strings = self._strings, {}

        def whole(key: str) -> str:
            text = bytearray()
            for stretch in strings[key].stretches:
                text += stretch
                if len(text) > MAX_DOCUMENT_BYTES:
                    raise ValueError(
                        f"a value of --keep is longer than {MAX_DOCUMENT_BYTES >> 20} MiB; cut it up"
                    )
            return text.decode()

        def kept(cell: pa.Array) -> pa.Array:
            """A kept string can be a key. A kept list or object is JSON text, which can hold quoted keys."""
            if cell.type != TEXT or self._prefix not in (value := cell[0].as_py() or ""):
                return cell
            if value in strings:
                return text_array([whole(value).encode()])
            value = re.sub(
                rf'"({self._prefix}\d+)"', lambda key: json.dumps(whole(key[1]), ensure_ascii=False), value
            )
            return text_array([value.encode()])

        def restored(row: ShortDocuments) -> Documents:
            origins = pa.StructArray.from_arrays(
                [*map(kept, row.origins.flatten())], fields=[*row.origins.type]
            )
            text = strings.get(row.texts[0].as_py())
            return LongDocument(text.stretches, origins) if text else ShortDocuments(row.texts, origins)

        for batch in batches:
            yield from with_rows_apart(batch, self._has_keys(batch), restored) if strings else [batch]

    def _has_keys(self, batch: ShortDocuments) -> np.ndarray:
        columns = [cells for cells in (batch.texts, *batch.origins.flatten()) if cells.type == TEXT]
        matches = [pc.match_substring(cells, self._prefix).to_pylist() for cells in columns]
        return np.logical_or.reduce(np.array(matches, bool))
