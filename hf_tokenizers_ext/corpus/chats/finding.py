"""Telling whether a corpus holds chats, and which template renders them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..reading.batches import read_extent
from ..reading.data_sets import STREAMED_ROWS
from ..reading.records import table_documents
from ..reading.rows import BATCH_BYTES, Extent, Records, Tally, batched, find_column
from ..reading.source import Source
from ..shards.long_documents import LONG_BYTES
from .documents import MESSAGES

RECORD_FORMATS = ("jsonl", "parquet", "arrow", "dataset")


class _Verdict(BaseException):
    """Ends the reading at the first row that shows whether the source holds chats. No reader catches it."""


class _FirstLook:
    """Stands in for `Records`, and raises a `_Verdict` at the first row that has a value to judge by."""

    def columns(self, names: Iterable[str], wanted: str | None) -> list[str]:
        column = find_column(names, wanted or MESSAGES)
        if column is None or (wanted is None and find_column(names, None)):
            raise _Verdict(False)
        return [column]

    def text_of(self, record: dict[str, Any], wanted: str | None) -> bytes:
        column = find_column(record, wanted) or (wanted is None and find_column(record, MESSAGES))
        if not column or record[column] is None:
            return b"?"
        # With no column named, text that stands under `messages` can only be a chat as JSON.
        is_json = wanted is None and column.strip().casefold() == MESSAGES
        raise _Verdict(is_json or _is_a_chat(record[column]))


def _is_a_chat(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], dict)


def _start_of_line(stretches: Iterator[bytes]) -> bytes:
    """A line that is too long for a chat is not read to its end."""
    return b"".join(islice(stretches, 2 + LONG_BYTES // BATCH_BYTES))


def _file_has_chats(file: Extent) -> bool:
    if file.format not in RECORD_FORMATS:
        return False
    try:
        with suppress(ValueError):  # The job reports what cannot be read.
            next(read_extent(replace(file, records=_FirstLook(), shorten_line=_start_of_line), Tally()), None)
    except _Verdict as verdict:
        return verdict.args[0]
    return False


def sources_have_chats(listed: list[tuple[Source, list[Extent]]], has_template: bool) -> bool:
    """The start of each source's first file decides, unless a template is given."""
    verdicts = [has_template or _file_has_chats(files[0]) for _, files in listed if files]
    if any(verdicts) and not all(verdicts):
        raise ValueError("some sources hold chats and others text; encode them to two folders")
    if any(verdicts):
        for file in (file for _, files in listed for file in files if file.format not in RECORD_FORMATS):
            raise ValueError(
                f"{file.path} is read as {file.format}, but chats come in JSON, Parquet or Arrow"
            )
    return any(verdicts)


def python_has_chats(corpus: Any) -> bool:
    if isinstance(names := getattr(corpus, "column_names", None), list):
        return bool(find_column(names, MESSAGES)) and not find_column(names, None)
    first = corpus[0] if isinstance(corpus, list | tuple) and corpus else None
    return _is_a_chat(first) or (isinstance(first, dict) and MESSAGES in first)


def read_python_chats(corpus: Any, records: Records) -> Iterator[pa.Array]:
    """The documents of a `Dataset`, or of an iterable of records or of lists of messages."""

    def documents() -> Iterator[bytes]:
        for row, record in enumerate(corpus):
            try:
                yield records.text_of(record if isinstance(record, dict) else {MESSAGES: record}, None)
            except ValueError as error:
                raise ValueError(f"row {row}: {error}") from None

    if hasattr(corpus, "with_format"):
        tables = corpus.with_format("arrow").iter(STREAMED_ROWS)
        texts = table_documents(tables, records, Source("Dataset"), "the Dataset", Tally(), 0)
    else:
        texts = documents()
    return (batch.texts for batch in batched(texts))


def chat_templates(tokenizer: Any, given: str | os.PathLike[str] | None) -> tuple[str, str]:
    """The templates for chats without tools and with them. `given` is a template, or the path of one."""
    if given is None:
        if not tokenizer.chat_template:
            raise ValueError("the tokenizer has no chat template; give one with --chat-template")
        return tokenizer.get_chat_template(), tokenizer.get_chat_template(tools=[])
    if not (isinstance(given, str) and ("{{" in given or "{%" in given)):
        if not Path(given).expanduser().is_file():
            raise ValueError(f"--chat-template is a Jinja template or its file, and there is no file {given}")
        given = Path(given).expanduser().read_text(encoding="utf-8-sig")
    return given, given
