"""Readers of the formats made of lines: plain text, word counts and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from .json_kernel import scan_json_lines
from .line_blocks import LineBlock, refuse_oversized
from .line_kernel import scan_text_lines
from .records import document_of
from .rows import (
    TEXT,
    Batch,
    Extent,
    Records,
    Tally,
    as_documents,
    batched,
    find_column,
    is_blank,
    missing_column,
)

WORD_AND_COUNT = re.compile(r"(.+)[\t ]([0-9]{1,18})\s*")


def read_text_lines(blocks: Iterable[LineBlock], tally: Tally, line_end: bytes) -> Iterator[Batch]:
    """The lines that are not blank, each followed by `line_end`, which is a line feed or nothing."""
    for block in blocks:
        trace = block.extent.trace
        if not trace and (scanned := scan_text_lines(block.data, bool(line_end))):
            texts, block.line_count = scanned
            tally.blank_rows += block.line_count - len(texts)
            yield Batch(texts)
        else:
            lines = block.lines(tally)
            if trace:
                trace.note_all(block.first_row + np.flatnonzero(lines.is_valid()))
            texts = pc.binary_slice(lines.drop_null().view(pa.large_binary()), 0, -1).view(TEXT)
            yield as_documents(Batch(texts), tally, line_end, trace)


def read_text(blocks: Iterable[LineBlock], extent: Extent, tally: Tally) -> Iterator[Batch]:
    """The paragraphs of a text file, or all of it as one document. `read_text_lines` reads it by line."""
    if extent.source.unit == "paragraph":
        yield from batches_of(_paragraphs(blocks, extent, tally))
    else:
        yield from batched([_whole_file(blocks, extent, tally)])


def batches_of(texts: Iterable[str]) -> Iterator[Batch]:
    return batched(map(str.encode, texts))


def _paragraphs(blocks: Iterable[LineBlock], extent: Extent, tally: Tally) -> Iterator[str]:
    lines: list[str] = []
    size = 0
    for block in blocks:
        for line in block.lines(tally).drop_null().to_pylist():
            if not line.isspace():
                lines.append(line)
                size += len(line)
            elif lines:
                yield "".join(lines)[:-1]
                lines, size = [], 0
        refuse_oversized(size, "paragraph", extent)
    if lines:
        yield "".join(lines)[:-1]


def _whole_file(blocks: Iterable[LineBlock], extent: Extent, tally: Tally) -> bytes:
    stretches, size = [], 0
    for block in blocks:
        size += len(block.data)
        refuse_oversized(size, "file", extent)
        stretches.append(block.text(tally))
    return b"".join(stretches)


def read_counts(blocks: Iterable[LineBlock], extent: Extent, tally: Tally) -> Iterator[Batch]:
    for block in blocks:
        words, counts = [], []
        for index, line in _filled_lines(block, tally):
            if entry := WORD_AND_COUNT.fullmatch(line):
                words.append(entry[1])
                counts.append(int(entry[2]))
                _note(block, index, {})
            else:
                block.reject(index, f"expected a word, a tab and a whole number, not {line[:60]!r}", tally)
        yield Batch(pa.array(words, TEXT), np.array(counts, np.int64))


def _filled_lines(block: LineBlock, tally: Tally) -> Iterator[tuple[int, str]]:
    for index, raw_line in enumerate(block.raw_lines().to_pylist()):
        line = block.decode(index, raw_line, tally)
        if line and line.isspace():
            tally.blank_rows += 1
        elif line:
            yield index, line[:-1]


def read_json_lines(blocks: Iterable[LineBlock], extent: Extent, tally: Tally) -> Iterator[Batch]:
    for block in blocks:
        if extent.records:
            yield from batched(_documents(block, extent.records, tally))
            continue
        column = extent.source.column
        try:
            texts, block.line_count = scan_json_lines(block.stored, column or "text") or _parse_block(
                block, column
            )
            if extent.trace:
                rows = np.flatnonzero(~is_blank(block.raw_lines().cast(TEXT)))
                extent.trace.note_json_lines(block.first_row + rows, block.data)
            tally.blank_rows += block.line_count - len(texts)
        except (ValueError, RecursionError):
            texts = pa.array(_parse_line_by_line(block, column, tally), TEXT)
        yield Batch(texts)


def _parse_block(block: LineBlock, wanted: str | None) -> tuple[pa.Array, int]:
    """The texts and the count of lines. Arrow's parser frees the GIL, but cannot say which line is bad."""
    lines = block.raw_lines().cast(TEXT)
    filled = np.flatnonzero(~is_blank(lines))
    if not len(filled):
        return pa.array([], TEXT), len(lines)
    column, _ = text_of_record(_record_in(lines[filled[0]].as_py()), wanted)
    table = pyarrow.json.read_json(
        pa.BufferReader(block.data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data)),
        pyarrow.json.ParseOptions(pa.schema({column: TEXT}), unexpected_field_behavior="ignore"),
    )
    texts = table[column].chunk(0)
    texts.validate(full=True)
    if texts.null_count or len(texts) != len(filled):
        raise ValueError("not one text a line")
    return texts, len(lines)


def _parse_line_by_line(block: LineBlock, wanted: str | None, tally: Tally) -> list[str]:
    texts = []
    for index, line in _filled_lines(block, tally):
        try:
            _, text = text_of_record(record := _record_in(line), wanted)
            _note(block, index, record)
            texts.append(text)
        except (ValueError, RecursionError) as error:
            block.reject(index, str(error), tally)
    return texts


def _documents(block: LineBlock, records: Records, tally: Tally) -> Iterator[bytes]:
    for index, line in _filled_lines(block, tally):
        try:
            document = document_of(record := _record_in(line), records, block.extent.source)
            _note(block, index, record)
            yield document
        except (ValueError, RecursionError) as error:
            block.reject(index, str(error), tally)


def _note(block: LineBlock, index: int, record: dict[str, object]) -> None:
    if block.extent.trace:
        block.extent.trace.note(block.first_row + index, record)


def _record_in(line: str) -> dict[str, object]:
    try:
        # Joining files that each began with a byte-order mark leaves marks at the start of lines.
        record = json.loads(line.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"broken JSON at character {error.colno} ({error.msg}); JSON Lines has one whole object a line"
        ) from None
    if not isinstance(record, dict):
        raise ValueError(f"JSON Lines has one object a line, not {line[:40]!r}")
    return record


def text_of_record(record: object, wanted: str | None) -> tuple[str, str]:
    """The key that holds the text, and the text."""
    if not isinstance(record, dict):
        raise ValueError(f"a record is an object, not {json.dumps(record)[:40]}")
    column = find_column(record, wanted)
    if column is None:
        raise ValueError(missing_column(record, wanted))
    text = record[column]
    if not isinstance(text, str):
        raise ValueError(f"{column!r} holds {json.dumps(text)[:40]}, which is not text; see --column")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"{column!r} has a lone surrogate at position {error.start}") from None
    return column, text
