"""Hub data sets, and local folders laid out in splits.

`datasets` says which files make up a split, and our own readers read them: it would guess the types of cells
(007 becomes 7), and cannot skip a bad row. It streams only the splits that we cannot read.
"""

import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from huggingface_hub import metadata_load

from ..storage import content_suffix, locate
from .hub import HubFile, HubSplit, refusal_behind
from .line_blocks import ENCODING_ADVICE, is_utf8, refuse_binary
from .rows import PART_BYTES, Batch, Extent, Tally
from .source import FORMATS, Source
from .table_formats import read_tables

if TYPE_CHECKING:
    from datasets import DatasetBuilder, IterableDataset

STREAMED_ROWS = 1000
READABLE_BUILDERS = ("text", "csv", "json", "parquet", "arrow")
# A data set's card may set its builder's options. `CARD_SETTINGS` have a counterpart in `Source`, and
# `IDLE_OPTIONS` need none.
CARD_SETTINGS = {"sep": "delimiter", "delimiter": "delimiter", "encoding": "encoding"}
IDLE_OPTIONS = {"name", "version", "description", "data_dir", "data_files", "features", "sample_by"}
# Once a builder of `datasets` has parsed the rows, these settings of a `Source` can no longer be obeyed.
PARSING_SETTINGS = {
    "text": {"format", "encoding", "unit"},
    "csv": {"format", "encoding", "delimiter", "quoting"},
    "json": {"format", "encoding"},
}


def card_names_files(folder: str) -> bool:
    card = Path(folder, "README.md")
    return card.is_file() and "configs" in (metadata_load(card) or {})


def name_within(folder: str, listed: str) -> str:
    """`datasets` lists a folder under its real path, with every link above it resolved."""
    return Path(os.path.relpath(listed, os.path.realpath(folder))).as_posix()


def list_local_split(source: Source, folder: str, builder: "DatasetBuilder") -> list[Extent]:
    filesystem, _ = locate(folder)
    listed = _split_files(builder, source)
    names = [name for name in listed if not source.excludes(name_within(folder, name))]
    settings = _card_settings(builder, source, names)
    if not names or (settings is None and names != listed):
        raise ValueError(f"{source.path}: --exclude cannot apply to this split; name its files with a glob")
    files = [
        Extent.of(_with_defaults(source, settings or {}), filesystem, name, filesystem.info(name))
        for name in names
    ]
    in_name_order = sorted(files, key=lambda file: file.path)
    size = sum(file.size for file in files)
    version = _digest([f"{file.path} {file.size} {file.version}" for file in in_name_order])
    if settings is None:
        return _as_shards(_streamed(source, folder, builder, ""), folder, size, version)
    # Stored jobs resume only under the plan that began them, so which splits count as plain files is fixed.
    has_options = source.format or source.skip_bad_rows or source.unit != "line"
    if has_options or builder.name in ("csv", "json") or any(file.size > PART_BYTES for file in files):
        return in_name_order
    return _as_shards(files, folder, size, version)


def list_hub_split(source: Source) -> list[Extent]:
    """The files or shards of the source's split, pinned to the commit that is the newest now."""
    from datasets import config

    if source.exclude:
        raise ValueError(
            f"--exclude does not apply to the data set {source.path}; "
            f"name its files with a glob, as in 'hf://datasets/{source.path}/**/*.jsonl'"
        )
    split = HubSplit.recall(source) if config.HF_HUB_OFFLINE else None
    if split is None:
        builder = open_builder(source, source.path)
        if builder.name == "cache":
            return _list_prepared(source, builder)
        urls = _split_files(builder, source)
        settings = _card_settings(builder, source, urls)
        if settings is None or not all(url.startswith("hf://") for url in urls):
            commit = re.findall(r"[0-9a-f]{40}", builder.base_path)[-1]
            return _as_shards(_streamed(source, source.path, builder, commit), source.path, 0, _digest(urls))
        split = HubSplit(files=list(map(HubFile.at, urls)), settings=settings)
        split.remember(source)
    source = _with_defaults(source, split.settings)
    opener = HubFile.download if split.is_kept else HubFile.stream
    files = [
        Extent(
            source,
            file.url,
            source.format_of(file.name),
            file.size,
            file.commit,
            opener=functools.partial(opener, file),
        )
        for file in split.files
    ]
    return _as_shards(files, source.path, 0, _digest([file.path for file in files]))


def _list_prepared(source: Source, builder: "DatasetBuilder") -> list[Extent]:
    """The Arrow files that `load_dataset` left in its cache, which `datasets` falls back on offline."""
    parsing = PARSING_SETTINGS.get(builder.info.builder_name, set())
    for name, value in source.model_dump(include=parsing, exclude_defaults=True).items():
        if (name, value) not in {("quoting", True), ("format", builder.info.builder_name)}:
            advice = "pass --unit line" if name == "unit" else "leave that setting out"
            raise ValueError(
                f"{source.path} is cached only as load_dataset parsed it, so its {name} cannot be {value}; "
                f"read it once while online, or {advice}"
            )
    filesystem, _ = locate(builder.cache_dir)
    names = [file["filename"] for file in builder.as_dataset(source.split or "train").cache_files]
    files = [Extent.of(source, filesystem, name, filesystem.info(name)) for name in names]
    lost_line_ends = builder.info.builder_name == "text"
    return [replace(file, format="arrow", lost_line_ends=lost_line_ends) for file in files]


def open_builder(source: Source, path: str, **options: Any) -> "DatasetBuilder":
    """The `datasets` builder, which knows the splits and their files."""
    from datasets import load_dataset_builder

    try:
        return load_dataset_builder(path, source.name, **options)
    except Exception as error:  # The Hub client and its HTTP library share no narrower base.
        reason = refusal_behind(error) or error
        raise ValueError(
            f"{source.path} is neither a file nor a data set that can be opened: {reason}"
        ) from error


def _split_files(builder: "DatasetBuilder", source: Source) -> list[str]:
    """The files of the source's split. On the Hub their names hold the commit."""
    files = builder.config.data_files
    split = source.split or "train"
    if split not in files:
        raise ValueError(
            f"{source.path} has no split {split!r}; choose one of {', '.join(map(str, files))} with --split, "
            "or name files with a glob"
        )
    return list(files[split])


def _card_settings(builder: "DatasetBuilder", source: Source, names: list[str]) -> dict[str, str] | None:
    """What our readers need to know of the data set's card, or `None` if they cannot read these files."""
    defaults = type(builder.config)()
    options = {
        field.name: getattr(builder.config, field.name)
        for field in dataclasses.fields(defaults)
        if field.name not in IDLE_OPTIONS
        and getattr(builder.config, field.name) != getattr(defaults, field.name)
    }
    is_known = builder.name in READABLE_BUILDERS and all(content_suffix(name) in FORMATS for name in names)
    if not source.format and not (is_known and options.keys() <= CARD_SETTINGS.keys()):
        return None
    return {CARD_SETTINGS[name]: value for name, value in options.items() if name in CARD_SETTINGS}


def _with_defaults(source: Source, settings: dict[str, str]) -> Source:
    return Source(**settings | source.model_dump(exclude_unset=True, exclude_none=True))


def _as_shards(extents: list[Extent], path: str, size: int, version: str) -> list[Extent]:
    return [replace(extent, data_set=(path, size // len(extents), version)) for extent in extents]


def _digest(lines: list[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="surrogateescape")).hexdigest()


def _streamed(source: Source, path: str, builder: "DatasetBuilder", commit: str) -> list[Extent]:
    if builder.name == "csv" and source.quoting is False:
        raise ValueError(
            f"{source.path} is parsed by the datasets library, as its card says; leave out --no-quoting, "
            "or name its files with a glob"
        )
    whole = Extent(source, path, "dataset", 0, commit, lost_line_ends=builder.name == "text")
    count = _stream(source, path, commit).num_shards
    return [replace(whole, start=index, stop=index + 1) for index in range(count)]


def _stream(source: Source, path: str, commit: str) -> "IterableDataset":
    builder = open_builder(source, path, revision=commit or None)
    encoding = source.model_dump(include={"encoding"}, exclude_unset=True)
    if encoding and is_utf8(source.encoding):  # `datasets` would keep a byte-order mark.
        encoding = {"encoding": "utf-8-sig"}
    options: dict[str, dict[str, Any]] = {
        "text": {"encoding": "utf-8-sig", "sample_by": source.unit.replace("file", "document")},
        "csv": {"na_filter": False, **source.model_dump(include={"delimiter"}, exclude_none=True)},
        "json": {},
    }
    if builder.name in options:
        builder = open_builder(source, path, revision=commit or None, **options[builder.name] | encoding)
    try:
        return builder.as_streaming_dataset(source.split or "train")
    except Exception as error:
        raise _unreadable(source, error) from error


@functools.lru_cache(maxsize=8)
def _stream_once(source: Source, path: str, commit: str, state: object) -> "IterableDataset":
    """A process opens a data set once for all its shards. `state` only keys the cache."""
    return _stream(source, path, commit)


def read_data_set(extent: Extent, tally: Tally) -> Iterator[Batch]:
    source = extent.source
    # Sources are equal whether or not a default was given, but a given encoding overrides the card's.
    state = extent.state, "encoding" in source.model_fields_set
    rows = _stream_once(source, extent.path, extent.version, state)
    place = f"{source.path}, split {source.split or 'train'}"
    if rows.num_shards > 1:
        place += f", shard {extent.start}"
        rows = rows.shard(rows.num_shards, extent.start)
    batches = read_tables(
        _tables(rows, source), source, place, tally, records=extent.records, trace=extent.trace
    )
    for number, batch in enumerate(batches):
        if extent.lost_line_ends and not number:
            refuse_binary("\n".join(batch.texts.to_pylist()).encode(), place)
        yield batch


def _tables(rows: "IterableDataset", source: Source) -> Iterator[pa.Table]:
    try:
        yield from rows.with_format("arrow").iter(STREAMED_ROWS)
    except Exception as error:
        raise _unreadable(source, error) from error


def _unreadable(source: Source, error: Exception) -> ValueError:
    advice = f"; {ENCODING_ADVICE}" if isinstance(error, UnicodeError) else ""
    return ValueError(f"{source.path}, split {source.split or 'train'}: {error}{advice}")
