"""From a source to the files it means, in a fixed order."""

import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from glob import has_magic
from pathlib import PurePosixPath
from typing import Any

from fsspec import AbstractFileSystem

from ..storage import content_suffix, is_local, is_web, locate, reaching
from . import data_sets, hub
from .rows import Extent, FileState
from .source import FORMATS, Source, may_be_on_the_hub

ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|(dataset_infos?|state)\.json", re.IGNORECASE)
# train.txt, wiki.test.raw, validation/a.txt, data/train-00000-of-00004.parquet; but not test_parser.txt.
SPLIT_NAME = re.compile(
    r"(?:^|[/._-])(train|training|validation|valid|val|dev|test|testing|eval|evaluation)(?:[/.]|[_-]?\d)"
    r"|(?:^|/)(train)[_-]",
    re.IGNORECASE,
)

Listing = dict[str, dict[str, Any]]  # Path to fsspec's details.


def list_extents(source: Source) -> list[Extent]:
    """One extent for each file of the source, or for each shard of a data set."""
    with reaching(source.path):
        filesystem, path = locate(source.path)
        filesystem.invalidate_cache()  # fsspec remembers listings for as long as the process lives.
        if source.path.startswith("hf://") and (pinned := hub.current_commit(source.path)):
            return _list_at_commit(source, filesystem, path, *pinned)
        return _list_path(source, filesystem, path)


def _list_at_commit(
    source: Source, filesystem: AbstractFileSystem, path: str, root: hub.HubFile, inside: str
) -> list[Extent]:
    """The files keep the names that they were asked for by, so that a job outlasts commits to other files."""
    given_root = filesystem.resolve_path(path).unresolve().removesuffix(inside).rstrip("/")
    extents = []
    for extent in _list_path(source, filesystem, f"{root.url}{inside}".removeprefix("hf://")):
        file = replace(root, name=extent.path.removeprefix(root.url), size=extent.size)
        extents.append(replace(extent, path=f"hf://{given_root}/{file.name}", opener=file.stream))
    return extents


def _list_path(source: Source, filesystem: AbstractFileSystem, path: str) -> list[Extent]:
    if filesystem.isfile(path):
        files = {path: filesystem.info(path)}
        if is_web(filesystem) and files[path].get("url", path).endswith("/"):  # The index page of a folder.
            return _list_folder(source, filesystem, path.rstrip("/"))
    elif filesystem.isdir(path):
        return _list_folder(source, filesystem, path.rstrip("/"))
    elif is_local(filesystem) and os.path.exists(path):
        raise ValueError(f"{source.path} is a pipe or a device; save its text to a file")
    elif has_magic(path):
        matches = filesystem.glob(path, detail=True)
        root = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        files = {name: info for name, info in _visible(matches, root).items() if not filesystem.isdir(name)}
    elif may_be_on_the_hub(source.path):
        return data_sets.list_hub_split(source)
    else:
        files = {}
    if not files:
        raise FileNotFoundError(f"{source.path}: no such file or folder")
    return _list_unsplit(source, filesystem, files)


def file_states(sources: Iterable[Source]) -> list[FileState]:
    return [file.state for source in sources for file in list_extents(source)]


def _list_unsplit(source: Source, filesystem: AbstractFileSystem, files: Listing) -> list[Extent]:
    # Ignoring the split would pass training text off as held-out text.
    if source.split not in (None, "train"):
        advice = "; for held-out text, give --held-out a file" * (source.split == "validation")
        raise ValueError(f"{source.path} has no split {source.split!r}: it is not laid out in splits{advice}")
    return [
        Extent.of(source, filesystem, name, filesystem.info(name) if info.get("islink") else info)
        for name, info in sorted(files.items())
    ]


def _visible(files: Listing, root: str) -> Listing:
    """Without hidden files, and without the empty objects that stand for folders in an object store."""
    return {name: info for name, info in files.items() if not re.search(r"/\.|/$", name[len(root) :])}


def _files_below(filesystem: AbstractFileSystem, folder: str) -> Listing:
    files = _visible(filesystem.find(folder, detail=True), folder)
    for link in [name for name, info in files.items() if info.get("islink") and filesystem.isdir(name)]:
        del files[link]
        warnings.warn(f"left out {link}, a link to a folder; name it with --data to read it", stacklevel=1)
    return files


def _list_folder(source: Source, filesystem: AbstractFileSystem, folder: str) -> list[Extent]:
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


def _list_split(source: Source, filesystem: AbstractFileSystem, folder: str, files: Listing) -> list[Extent]:
    if not is_local(filesystem):
        raise ValueError(f"{source.path} is laid out in splits; name the files of one split with a glob")
    builder = data_sets.open_builder(source, folder)
    extents = data_sets.list_local_split(source, folder, builder)
    placed = {name for names in builder.config.data_files.values() for name in names}
    if not source.name:
        _warn_left_out(source, files.keys() - placed, "in no split")
    return extents


def _warn_left_out(source: Source, names: set[str], why: str) -> None:
    if names:
        warnings.warn(
            f"{source.path}: left out {len(names):,} file(s) {why}, like {PurePosixPath(min(names)).name}; "
            "a glob reads every file it matches",
            stacklevel=1,
        )
