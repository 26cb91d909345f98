"""From a source to the files it means, in a fixed order."""

import hashlib
import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from glob import has_magic
from pathlib import PurePosixPath
from typing import Any

from ..storage import content_suffix, full_name, is_local, locate
from . import data_sets
from .rows import PART_BYTES, Extent
from .source import Format, Source

FORMATS: dict[str, Format] = {
    **dict.fromkeys((".txt", ".text", ".md", ".raw"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather"), "arrow"),
    ".counts": "counts",
}
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|(dataset_infos?|state)\.json", re.IGNORECASE)
# train.txt, wiki.test.raw, validation/a.txt, data/train-00000-of-00004.parquet; but not test_parser.txt.
SPLIT_NAME = re.compile(
    r"(?:^|[/._-])(train|training|validation|valid|val|dev|test|testing|eval|evaluation)(?:[/.]|[_-]?\d)"
    r"|(?:^|/)(train)[_-]",
    re.IGNORECASE,
)

Listing = dict[str, dict[str, Any]]  # Path to fsspec's details.
FileState = tuple[str, int, str]  # Path, size, and what changes when the file does.


def list_extents(source: Source) -> list[Extent]:
    """One extent for each file of the source, or for each shard of a data set."""
    filesystem, path = locate(source.path)
    if filesystem.isfile(path):
        files = {path: filesystem.info(path)}
    elif filesystem.isdir(path):
        return _list_folder(source, filesystem, path.rstrip("/"))
    elif is_local(filesystem) and os.path.exists(path):
        raise ValueError(f"{source.path} is a pipe or a device; save its text to a file")
    elif has_magic(path):
        matches = filesystem.glob(path, detail=True)
        root = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        files = {name: info for name, info in _visible(matches, root).items() if not filesystem.isdir(name)}
    elif _may_be_on_the_hub(source.path):
        return _list_hub(source)
    else:
        files = {}
    if not files:
        raise FileNotFoundError(f"{source.path}: no such file or folder")
    return _list_unsplit(source, filesystem, files)


def file_states(sources: Iterable[Source]) -> list[FileState]:
    return [(file.path, file.size, file.version) for source in sources for file in list_extents(source)]


def _list_unsplit(source: Source, filesystem: Any, files: Listing) -> list[Extent]:
    # Ignoring the split would pass training text off as held-out text.
    if source.split not in (None, "train"):
        advice = "; for held-out text, give --held-out a file" * (source.split == "validation")
        raise ValueError(f"{source.path} has no split {source.split!r}: it is not laid out in splits{advice}")
    return _extents(source, filesystem, files)


def _may_be_on_the_hub(path: str) -> bool:
    """`owner/name`, unless it is more likely a mistyped path."""
    is_local_path = content_suffix(path) in FORMATS or os.path.isdir(os.path.dirname(path))
    return bool(HUB_ID.fullmatch(path)) and not is_local_path


def _visible(files: Listing, root: str) -> Listing:
    return {name: info for name, info in files.items() if "/." not in name[len(root) :]}


def _files_below(filesystem: Any, folder: str) -> Listing:
    files = _visible(filesystem.find(folder, detail=True), folder)
    for link in [name for name, info in files.items() if info.get("islink") and filesystem.isdir(name)]:
        del files[link]
        warnings.warn(f"left out {link}, a link to a folder; name it with --data to read it", stacklevel=1)
    return files


def _extents(source: Source, filesystem: Any, files: Listing) -> list[Extent]:
    extents = []
    for name in sorted(files):
        info = filesystem.info(name) if files[name].get("islink") else files[name]
        version = str(info["mtime"]) if is_local(filesystem) else _remote_version(filesystem, name, info)
        format = source.format or FORMATS.get(content_suffix(name), "text")
        extents.append(Extent(source, full_name(filesystem, name), format, info["size"] or 0, version))
    return extents


def _remote_version(filesystem: Any, name: str, info: dict[str, Any]) -> str:
    return str(info.get("ETag") or info.get("etag") or info.get("blob_id") or filesystem.ukey(name))


def _list_folder(source: Source, filesystem: Any, folder: str) -> list[Extent]:
    files = _files_below(filesystem, folder)
    if f"{folder}/dataset_dict.json" in files:  # Written by `DatasetDict.save_to_disk`.
        split = f"{folder}/{source.split or 'train'}"
        if not filesystem.isdir(split):
            raise ValueError(
                f"{source.path} has no split {source.split or 'train'!r}; choose one with --split"
            )
        return _list_folder(source.model_copy(update={"split": None}), filesystem, split)
    if f"{folder}/state.json" in files:  # `Dataset.save_to_disk`; `map` leaves its caches beside the data.
        files = {name: info for name, info in files.items() if not name.startswith(f"{folder}/cache-")}
    files = {
        name: info for name, info in files.items() if not ABOUT_THE_DATA.fullmatch(PurePosixPath(name).name)
    }
    known = {name: info for name, info in files.items() if source.format or content_suffix(name) in FORMATS}
    if not known:
        raise FileNotFoundError(
            f"{source.path} holds no text, JSON Lines, CSV, Parquet or Arrow file; "
            "name other files with a glob, or read them all with --data-format text"
        )
    _warn_left_out(source, files.keys() - known.keys(), "of an unknown kind")
    if source.name or any(SPLIT_NAME.search(name[len(folder) :]) for name in known):
        return _list_split(source, filesystem, folder, known)
    return _list_unsplit(source, filesystem, known)


def _list_split(source: Source, filesystem: Any, folder: str, files: Listing) -> list[Extent]:
    if not is_local(filesystem):
        raise ValueError(f"{source.path} is laid out in splits; name the files of one split with a glob")
    builder = data_sets.open_builder(source, folder)
    chosen = data_sets.split_files(builder, source)
    placed = {name for names in builder.config.data_files.values() for name in names}
    if not source.name:
        _warn_left_out(source, files.keys() - placed, "in no split")
    extents = _extents(source, filesystem, {name: filesystem.info(name) for name in chosen})
    # `datasets` only picks the files where it would guess the types of cells (007 becomes 7), and where it
    # would have to skip a bad row or cut a large file into parts, which it cannot do.
    needs_our_readers = builder.name in ("csv", "json") or any(file.size > PART_BYTES for file in extents)
    if needs_our_readers or source.format or source.skip_bad_rows or source.unit != "line":
        return extents
    version = _digest([f"{extent.path} {extent.size} {extent.version}" for extent in extents])
    return _shards(source, folder, builder, sum(extent.size for extent in extents), version)


def _list_hub(source: Source) -> list[Extent]:
    builder = data_sets.open_builder(source, source.path)
    return _shards(source, source.path, builder, 0, _digest(data_sets.split_files(builder, source)))


def _shards(source: Source, path: str, builder: Any, size: int, version: str) -> list[Extent]:
    count = data_sets.stream(builder, source).num_shards
    whole = Extent(source, path, "dataset", size // count, version, streams_text=builder.name == "text")
    return [replace(whole, start=index, stop=index + 1) for index in range(count)]


def _digest(lines: list[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="surrogateescape")).hexdigest()


def _warn_left_out(source: Source, names: set[str], why: str) -> None:
    if names:
        warnings.warn(
            f"{source.path}: left out {len(names):,} file(s) {why}, like {PurePosixPath(min(names)).name}; "
            "a glob reads every file it matches",
            stacklevel=1,
        )
