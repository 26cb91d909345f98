"""What a job takes for a document: a row of a table, or a whole text file unless a unit says otherwise."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..reading.batches import read_extent, read_whole_file
from ..reading.listing import list_extents
from ..reading.parts import Part
from ..reading.rows import Batch, Extent, Records, Tally, is_blank, text_array
from ..reading.source import Source
from ..reading.weights import repeated_rows, weighted_counts
from .long_documents import LONG_BYTES, Documents, LongDocument, ShortDocuments
from .long_strings import LongStrings
from .origins import origins_in


def list_documents(source: Source, output: str | None) -> tuple[Source, list[Extent]]:
    """The source with its unit settled, and its files, apart from any in the job's `output` folder."""
    files = [file for file in list_extents(source) if not (output and file.path.startswith(f"{output}/"))]
    has_text = any(file.format == "text" or file.lost_line_ends for file in files)
    if has_text and "unit" not in source.model_fields_set:
        return list_documents(source.model_copy(update={"unit": "file"}), output)
    return source, files


def is_whole_file(extent: Extent) -> bool:
    return extent.format == "text" and extent.source.unit == "file"


def read_documents(
    part: Part, keep_line_ends: bool | None, tally: Tally, scratch: Path, records: Records | None = None
) -> Generator[Documents, None, None]:
    """Each document as often as its weight says. A long one must be read before the next is asked for."""
    chance, long_strings = np.random.default_rng(part.number), LongStrings(scratch)
    for extent in part.extents:
        if is_whole_file(extent):
            stretches = read_whole_file(extent, tally, keeps_returns=keep_line_ends is not False)
            yield from _copies_of_file(stretches, extent, tally, chance, scratch)
            continue
        if records:
            extent = replace(extent, records=records)
        elif extent.format == "jsonl":
            extent = replace(extent, shorten_line=long_strings.shorten)
        for batch in read_extent(extent, tally, bool(keep_line_ends)):
            origins = origins_in(extent, len(batch.texts))
            yield from long_strings.put_back(_copies(batch, origins, extent.source.weight, chance))


def _copies(
    batch: Batch, origins: pa.Array, weight: float, chance: np.random.Generator
) -> Iterator[ShortDocuments]:
    documents, counts = ShortDocuments(batch.texts, origins), weighted_counts(batch, weight, chance)
    if counts is None:
        yield documents
    elif len(documents := documents.where(counts > 0)):
        yield from map(documents.at, repeated_rows(documents.texts, counts[counts > 0]))


def _copies_of_file(
    stretches: Iterator[bytes], extent: Extent, tally: Tally, chance: np.random.Generator, scratch: Path
) -> Iterator[Documents]:
    if extent.trace:
        extent.trace.advance(np.ones(1, bool))
    start, weight, origins = b"", extent.source.weight, origins_in(extent, 1)
    while len(start) <= LONG_BYTES and (stretch := next(stretches, None)) is not None:
        start += stretch
    if len(start) > LONG_BYTES:
        document = LongDocument(chain([start], stretches), origins)
        if weight == 1:
            yield document
        elif copies := int(weight + chance.random()):
            yield from [document.on_disk(scratch)] * copies
    elif is_blank(text := text_array([start]))[0]:
        tally.blank_rows += 1
    else:
        yield from _copies(Batch(text), origins, weight, chance)
