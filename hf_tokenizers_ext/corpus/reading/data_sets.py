"""Hub data sets, and local folders laid out in splits, streamed through `datasets`."""

import functools
from collections.abc import Iterator
from typing import Any

from .line_blocks import ENCODING_ADVICE, is_utf8, refuse_binary
from .rows import Batch, Extent, Tally
from .source import Source
from .table_formats import read_tables

STREAMED_ROWS = 1000


def open_builder(source: Source, path: str) -> Any:
    """The `datasets` builder, which knows the splits and their files."""
    from datasets import load_dataset_builder

    try:
        builder = load_dataset_builder(path, source.name)
        if builder.name != "text":
            return builder
        encoding = "utf-8-sig" if is_utf8(source.encoding) else source.encoding
        sample_by = "document" if source.unit == "file" else source.unit
        return load_dataset_builder(path, source.name, encoding=encoding, sample_by=sample_by)
    except Exception as error:  # The Hub client and its HTTP library share no narrower base.
        raise ValueError(
            f"{source.path} is neither a file nor a data set that can be opened: {error}"
        ) from error


def split_files(builder: Any, source: Source) -> list[str]:
    """The files of the source's split. On the Hub their names hold the commit."""
    files = builder.config.data_files
    split = source.split or "train"
    if split not in files:
        raise ValueError(
            f"{source.path} has no split {split!r}; choose one of {', '.join(map(str, files))} with --split, "
            "or name files with a glob"
        )
    return list(files[split])


def stream(builder: Any, source: Source) -> Any:
    try:
        return builder.as_streaming_dataset(source.split or "train")
    except Exception as error:
        raise _unreadable(source, error) from error


def read_data_set(extent: Extent, tally: Tally) -> Iterator[Batch]:
    source = extent.source
    rows = _opened(source, extent.path, extent.version)
    place = f"{source.path}, split {source.split or 'train'}"
    if rows.num_shards > 1:
        place += f", shard {extent.start}"
        rows = rows.shard(rows.num_shards, extent.start)
    for number, batch in enumerate(read_tables(_tables(rows, source), source, place, tally)):
        if extent.streams_text and not number:
            refuse_binary("\n".join(batch.texts.to_pylist()).encode(), place)
        yield batch


@functools.lru_cache(maxsize=8)
def _opened(source: Source, path: str, version: str) -> Any:
    """Opened once in a process, not once for each of thousands of shards."""
    return stream(open_builder(source, path), source)


def _tables(rows: Any, source: Source) -> Iterator[Any]:
    try:
        yield from rows.with_format("arrow").iter(STREAMED_ROWS)
    except Exception as error:
        raise _unreadable(source, error) from error


def _unreadable(source: Source, error: Exception) -> ValueError:
    advice = f"; {ENCODING_ADVICE}" if isinstance(error, UnicodeError) else ""
    return ValueError(f"{source.path}, split {source.split or 'train'}: {error}{advice}")
