"""What a job takes for a document: a row of a table, or a whole text file unless a unit says otherwise."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from ..reading.batches import read_weighted, read_whole_file
from ..reading.listing import list_extents
from ..reading.parts import Part
from ..reading.rows import Batch, Extent, Records, Tally, is_blank, text_array
from ..reading.source import Source
from ..reading.weights import repeated, weighted
from .long_documents import LONG_BYTES, Documents, LongDocument
from .long_strings import LongStrings


def list_documents(source: Source, outside: str) -> tuple[Source, list[Extent]]:
    """The source with its unit settled, and its files. The output may lie in its folder, and is left out."""
    files = [file for file in list_extents(source) if not file.path.startswith(f"{outside}/")]
    has_text = any(file.format == "text" or file.lost_line_ends for file in files)
    if has_text and "unit" not in source.model_fields_set:
        return list_documents(source.model_copy(update={"unit": "file"}), outside)
    return source, files


def is_whole_file(extent: Extent) -> bool:
    return extent.format == "text" and extent.source.unit == "file"


def read_documents(
    part: Part, keep_line_ends: bool | None, tally: Tally, scratch: Path, records: Records | None = None
) -> Iterator[Documents]:
    """Each document as often as its weight says. A long one must be read before the next is asked for."""
    chance, long_strings = np.random.default_rng(part.number), LongStrings(scratch)
    for extent in part.extents:
        if is_whole_file(extent):
            stretches = read_whole_file(extent, tally, keeps_returns=keep_line_ends is not False)
            yield from _copies_of_file(stretches, extent.source.weight, tally, chance, scratch)
            continue
        if records:
            extent = replace(extent, records=records)
        elif extent.format == "jsonl":
            extent = replace(extent, shorten_line=long_strings.shorten)
        for batch in read_weighted(extent, bool(keep_line_ends), tally, chance):
            yield from long_strings.put_back(repeated(batch))


def _copies_of_file(
    stretches: Iterator[bytes], weight: float, tally: Tally, chance: np.random.Generator, scratch: Path
) -> Iterator[Documents]:
    start = b""
    while len(start) <= LONG_BYTES and (stretch := next(stretches, None)) is not None:
        start += stretch
    if len(start) > LONG_BYTES:
        document = LongDocument(chain([start], stretches))
        if weight == 1:
            yield document
        elif copies := int(weight + chance.random()):
            yield from [document.on_disk(scratch)] * copies
    elif is_blank(text := text_array([start]))[0]:
        tally.blank_rows += 1
    elif len((batch := weighted(Batch(text), weight, chance)).texts):
        yield from repeated(batch)
