"""The one road from any corpus to batches of text."""

import io
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyarrow as pa

from ...runtime.engine.threads import thread_count
from ..overlap import ReadAhead
from ..storage import READ_ERRORS, codec_of, decompressed, transcoded
from .csv_format import read_csv
from .data_sets import read_data_set
from .json_values import is_laid_out_freely, read_json_values
from .line_blocks import ENCODING_ADVICE, is_utf8, read_line_blocks, read_stretches
from .misnamed import refuse_misnamed
from .parts import Part, plan_parts
from .python_text import read_python_text
from .rows import BATCH_BYTES, Batch, Extent, Tally, as_documents, byte_lengths
from .source import Source
from .table_formats import read_arrow, read_parquet
from .text_formats import read_counts, read_json_lines, read_text, read_text_lines
from .weights import repeated, weighted

# The docstring of `read_batches` says what each kind of corpus means.
Corpus = str | os.PathLike[str] | Source | Iterable[Any]
Read = TypeVar("Read")

LINE_READERS = {"text": read_text, "counts": read_counts, "jsonl": read_json_lines, "csv": read_csv}
TABLE_READERS = {"parquet": read_parquet, "arrow": read_arrow}
LINE_ENDS = {"line": b"\n", "paragraph": b"\n\n"}


def as_sources(corpus: Corpus) -> list[Source] | None:
    """The sources that `corpus` names, or `None` if it is the text itself. A list of `str` is text."""
    if isinstance(corpus, str | os.PathLike | Source):
        return [Source.model_validate(corpus)]
    if isinstance(corpus, list | tuple) and corpus and isinstance(corpus[0], os.PathLike | Source):
        return [Source.model_validate(source) for source in corpus]
    return None


def read_batches(
    corpus: Corpus, *, line_ends: bool = False, tally: Tally | None = None
) -> Iterator[pa.Array]:
    """Yield the documents in order, as non-empty Arrow `large_string` arrays of a few megabytes.

    `encode_flat` takes these arrays without a copy. Here and in every other function, a `corpus` is one of:

    - a path or a `Source`, or a list of `Source`s or `Path`s;
    - a `Dataset` with a `text` column, or an Arrow array; of another kind of table, pass the column;
    - any iterable of `str` or of lists of `str`. The strings are the documents, exactly as they are, so a
      list of `str` is never taken for a list of paths.

    Blank rows of sources are skipped, and weights and word counts are applied by repeating documents. A bad
    row raises a `ValueError` that names its file and line, unless its source has `skip_bad_rows`.

    With `line_ends`, each line of a text file ends with one newline and each paragraph with two, as in
    training. A `tally` receives the counts of the rows that were read and skipped.
    """
    for batch in read_counted(corpus, line_ends=line_ends, tally=tally):
        yield from repeated(batch)


def read_counted(corpus: Corpus, *, line_ends: bool = False, tally: Tally | None = None) -> Iterator[Batch]:
    """Yield the documents of `read_batches` once each, with how often each one counts."""
    seen = Tally() if tally is None else tally
    sources = as_sources(corpus)
    if sources is None:
        yield from (_tallied(batch, seen) for batch in read_python_text(corpus, seen) if len(batch.texts))
        return
    for part in plan_parts(sources):
        yield from read_part(part, line_ends=line_ends, tally=seen)
    if tally is None and seen.bad_rows:
        warnings.warn(f"skipped {seen.bad_rows:,} bad rows", stacklevel=2)


def read_part(part: Part, *, line_ends: bool = False, tally: Tally | None = None) -> Iterator[Batch]:
    """Read one part of `plan_parts(sources)`. In order, the parts give just what `read_counted` gives."""
    tally = Tally() if tally is None else tally
    chance = np.random.default_rng(part.number)
    for extent in part.extents:
        batches = read_extent(extent, tally, line_ends)
        weighed = (weighted(batch, extent.source.weight, chance) for batch in batches)
        yield from (batch for batch in weighed if len(batch.texts))


def read_whole_file(extent: Extent, tally: Tally, keeps_returns: bool) -> Iterator[bytes]:
    """A text file of any size, in stretches of valid UTF-8. Unless they are kept, CRLF and CR become LF."""

    def parse(stream: BinaryIO, extent: Extent, tally: Tally, _: ExitStack) -> Iterator[bytes]:
        return read_stretches(_as_text(stream, extent), extent, tally, keeps_returns)

    return _read_file(extent, tally, parse)


def read_extent(extent: Extent, tally: Tally, line_ends: bool = False) -> Iterator[Batch]:
    """The rows that are not blank, before any weight is applied."""
    stored_before, line_end = tally.stored_bytes, (line_ends and _lost_line_end(extent)) or b""

    def parse_lines(stream: BinaryIO, extent: Extent, tally: Tally, _: ExitStack) -> Iterator[Batch]:
        return read_text_lines(read_line_blocks(_as_text(stream, extent), extent), tally, line_end)

    if extent.format == "text" and extent.source.unit == "line":
        batches = _read_file(extent, tally, parse_lines)
    else:
        is_file = extent.format != "dataset"
        parsed = _read_file(extent, tally, _parse) if is_file else read_data_set(extent, tally)
        batches = (as_documents(batch, tally, line_end, extent.trace) for batch in parsed)
    yield from (_tallied(batch, tally, line_end) for batch in batches if len(batch.texts))
    tally.stored_bytes = stored_before + extent.size


def _tallied(batch: Batch, tally: Tally, line_end: bytes = b"") -> Batch:
    tally.rows += len(batch.texts)
    tally.text_bytes += int(byte_lengths(batch.texts).sum()) - len(line_end) * len(batch.texts)
    return batch


def _lost_line_end(extent: Extent) -> bytes | None:
    """The newlines that reading strips from each line or paragraph of a text file."""
    return LINE_ENDS.get(extent.source.unit) if extent.format == "text" or extent.lost_line_ends else None


def _read_file(
    extent: Extent, tally: Tally, parse: Callable[[BinaryIO, Extent, Tally, ExitStack], Iterator[Read]]
) -> Iterator[Read]:
    stored_before = tally.stored_bytes
    with extent.open() as stored, ExitStack() as stack:
        try:
            stream = decompressed(stored, extent.path)
            if stream is not stored and extent.size > BATCH_BYTES and thread_count() > 1:
                stream = io.BufferedReader(stack.enter_context(ReadAhead(stream, BATCH_BYTES)))
            batches = parse(stream, extent, tally, stack)
            first = None
            for batch in batches:
                if not stored.closed:  # A row group starts at no known place, so count from the first batch.
                    first = (stored.tell() if extent.start else 0) if first is None else first
                    tally.stored_bytes = stored_before + min(max(stored.tell() - first, 0), extent.size)
                yield batch
        except READ_ERRORS as error:
            raise ValueError(f"{extent.path} cannot be read as {extent.format}: {error}") from error
        except UnicodeError as error:
            raise ValueError(f"{extent.path}: {error}; {ENCODING_ADVICE}") from None


def _parse(stream: BinaryIO, extent: Extent, tally: Tally, stack: ExitStack) -> Iterator[Batch]:
    if extent.format in TABLE_READERS:
        if codec_of(extent.path) or not stream.seekable():
            stream = _seekable(stream, stack)
        return TABLE_READERS[extent.format](stream, extent, tally)
    stream = _as_text(stream, extent)
    if extent.format == "jsonl" and extent.stop is None and is_laid_out_freely(stream, extent):
        return read_json_values(stream, extent, tally)
    return LINE_READERS[extent.format](read_line_blocks(stream, extent), extent, tally)


def _as_text(stream: BinaryIO, extent: Extent) -> BinaryIO:
    if not is_utf8(extent.source.encoding):
        stream = transcoded(stream, extent.source.encoding)
    refuse_misnamed(stream, extent)
    return stream


def _seekable(stream: BinaryIO, stack: ExitStack) -> BinaryIO:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy
