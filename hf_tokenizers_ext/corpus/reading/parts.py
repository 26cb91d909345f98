"""Cutting a corpus into parts that can be read independently, anywhere, any number of times."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow.parquet as pq

from ..storage import READ_ERRORS, codec_of
from .json_values import is_laid_out_freely
from .line_blocks import is_utf8
from .listing import list_extents
from .rows import PART_BYTES, Extent
from .source import Source


@dataclass(frozen=True)
class Part:
    """A stretch of one large file, or a run of small ones."""

    number: int
    extents: tuple[Extent, ...]

    @property
    def size(self) -> int:
        return sum(extent.size for extent in self.extents)


def plan_parts(sources: Iterable[Source], part_bytes: int = PART_BYTES) -> list[Part]:
    """Parts of about `part_bytes` as stored, in document order. The plan depends on nothing but the files."""
    files = [file for source in sources for file in list_extents(source)]
    return grouped(cut(files, part_bytes), part_bytes)


def cut(files: Iterable[Extent], extent_bytes: int) -> list[Extent]:
    """Stretches of about `extent_bytes`, of the files that can be cut."""
    return [extent for file in files for extent in _cut(file, extent_bytes)]


def grouped(extents: Iterable[Extent], part_bytes: int) -> list[Part]:
    groups: list[list[Extent]] = []
    room = 0
    for extent in extents:
        size = part_bytes if extent.data_set else extent.size
        if size > room or not groups:
            groups.append([])
            room = part_bytes
        groups[-1].append(extent)
        room -= size
    return [Part(number, tuple(group)) for number, group in enumerate(groups)]


def _cut(file: Extent, part_bytes: int) -> Iterator[Extent]:
    if file.size <= part_bytes or codec_of(file.path) or file.data_set or not _can_be_cut(file):
        yield file
    elif file.format == "parquet":
        yield from _cut_between_row_groups(file, part_bytes)
    else:
        count = -(-file.size // part_bytes)
        for index in range(count):
            start, stop = file.size * index // count, file.size * (index + 1) // count
            yield replace(file, start=start, stop=stop, size=stop - start)


def _can_be_cut(file: Extent) -> bool:
    is_lines = file.format in ("jsonl", "counts") or (file.format == "text" and file.source.unit == "line")
    if file.format != "parquet" and not (is_lines and is_utf8(file.source.encoding)):
        return False
    with file.open() as stream:
        return stream.seekable() and not (file.format == "jsonl" and is_laid_out_freely(stream, file))


def _cut_between_row_groups(file: Extent, part_bytes: int) -> Iterator[Extent]:
    try:
        with file.open() as stream:
            metadata = pq.read_metadata(stream)
    except READ_ERRORS as error:
        raise ValueError(f"{file.path} cannot be read as parquet: {error}") from None
    start = size = 0
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        group_size = sum(group.column(column).total_compressed_size for column in range(group.num_columns))
        if size and size + group_size > part_bytes:
            yield replace(file, start=start, stop=index, size=size)
            start, size = index, 0
        size += group_size
    yield replace(file, start=start, size=size)
