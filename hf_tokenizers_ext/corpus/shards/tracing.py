"""What a traced job finds out before it starts: the types of its kept columns, and where its lines begin."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from ..executor import run_tasks
from ..reading.line_blocks import read_line_blocks
from ..reading.parts import Part
from ..reading.rows import Extent, Records, Tally
from ..reading.tracing import TypeSurvey, common_type
from .documents import read_documents


def kept_schema(names: tuple[str, ...], first_files: list[Extent], records: Records | None) -> pa.Schema:
    """The type of each kept column, as the first batch of each source shows it."""
    types: defaultdict[str, set[pa.DataType]] = defaultdict(set)
    for file in first_files if names else ():
        survey = TypeSurvey(names)
        with TemporaryDirectory() as scratch:
            part = Part(0, (replace(file, trace=survey),))
            with closing(read_documents(part, None, Tally(), Path(scratch), records)) as batches:
                next(batches, None)
        for name, seen in survey.types.items():
            types[name] |= seen
    for name in names:
        if name not in types:
            raise ValueError(f"--keep {name}: the first rows of no source have a column of exactly that name")
    return pa.schema({name: common_type(types[name]) for name in names})


def with_lines_numbered(parts: list[Part], scheduler: str | None) -> list[Part]:
    """A stretch of a file does not know its first line's number until the stretches before it are counted."""
    stretches = [each for part in parts for each in part.extents if each.stop and _is_cut_at_lines(each)]
    stretches.sort(key=_place)
    lines_before, lines = {}, 0
    for stretch, count in zip(stretches, run_tasks(_count_lines, None, stretches, scheduler), strict=True):
        lines_before[_place(stretch)] = lines = lines if stretch.start else 0
        lines += count

    def numbered(extent: Extent) -> Extent:
        return replace(extent, lines_before=lines_before.get(_place(extent), 0))

    return [Part(part.number, tuple(map(numbered, part.extents))) for part in parts]


def _is_cut_at_lines(extent: Extent) -> bool:
    return extent.format in ("text", "jsonl", "counts")


def _place(extent: Extent) -> tuple[int, int, int]:
    return extent.source_number, extent.file_number, extent.start


def _count_lines(_: None, extent: Extent) -> int:
    if extent.format == "jsonl":
        extent = replace(extent, shorten_line=_passed_over)
    with extent.open() as stream:
        return sum(len(block.ends) for block in read_line_blocks(stream, extent))


def _passed_over(line: Iterator[bytes]) -> bytes:
    deque(line, maxlen=0)
    return b"\n"
