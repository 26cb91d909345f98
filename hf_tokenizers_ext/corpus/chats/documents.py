"""A rendered chat as one string, which a job can weigh, hold out and shuffle like any document.

The string is `EDGES;QUOTES;TEXT`. `EDGES` has the start and the end of each learned stretch of the text, and
`QUOTES` those of each quoted control token, separated by commas.
"""

import json
from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..reading.rows import byte_lengths, find_column, missing_column
from ..shards.long_documents import LONG_BYTES
from .control_text import BadChat
from .rendering import ChatRenderer

MESSAGES, TOOLS = "messages", "tools"


class ChatRecords:
    """Turns the records of a source into documents. A worker of a cluster compiles the templates again."""

    def __init__(self, tokenizer: Any, templates: tuple[str, str], moment: datetime | None) -> None:
        """The second template is for chats with tools. Both templates take `moment` for the present."""
        self._tokenizer, self.templates, self.moment = tokenizer, templates, moment
        renderers = {template: ChatRenderer(tokenizer, template, moment) for template in set(templates)}
        self._renderers = [renderers[template] for template in templates]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._tokenizer, self.templates, self.moment)

    def columns(self, names: Iterable[str], wanted: str | None) -> list[str]:
        return [name for name in (_column(names, wanted), find_column(names, TOOLS)) if name]

    def text_of(self, record: dict[str, Any], wanted: str | None) -> bytes:
        column = _column(record, wanted)
        tools = _parsed(record.get(find_column(record, TOOLS) or TOOLS) or None, TOOLS) or None
        if not (tools is None or isinstance(tools, list)):
            raise BadChat(f"{TOOLS!r} is a list of JSON schemas, not {tools!r:.40}")
        text, edges, quotes = self._renderers[tools is not None].render(
            _parsed(record[column], column), tools
        )
        try:
            document = f"{','.join(map(str, edges))};{','.join(map(str, chain(*quotes)))};{text}".encode()
        except UnicodeEncodeError:
            raise BadChat("the chat has a lone surrogate") from None
        if len(document) > LONG_BYTES:
            raise BadChat(f"the chat is longer than {LONG_BYTES >> 20} MiB")
        return document


def _column(names: Iterable[str], wanted: str | None) -> str:
    if (column := find_column(names, wanted or MESSAGES)) is None:
        raise BadChat(missing_column(names, wanted or MESSAGES))
    return column


def _parsed(value: Any, column: str) -> Any:
    """Tables often hold lists of mixed objects as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise BadChat(f"{column!r} holds the text {value!r:.40}, not a list") from None


class ChatBatch(NamedTuple):
    """A batch of documents, taken apart again. `edge_rows` has the row of each edge."""

    texts: pa.Array
    edges: np.ndarray
    edge_rows: np.ndarray
    quotes: dict[int, list[int]]  # The few rows that have quotes map to their starts and ends in turn.

    @classmethod
    def of(cls, documents: pa.Array) -> "ChatBatch":
        fields = pc.split_pattern(documents, ";", max_splits=2).flatten()
        edges, quotes, texts = fields[0::3], fields[1::3], fields[2::3]
        edges = pc.split_pattern(edges, ",")
        quoting = np.flatnonzero(byte_lengths(quotes)).tolist()
        return cls(
            texts,
            np.from_dlpack(edges.flatten().cast(pa.int64())),
            np.from_dlpack(pc.list_parent_indices(edges)),
            {row: list(map(int, quotes[row].as_py().split(","))) for row in quoting},
        )
