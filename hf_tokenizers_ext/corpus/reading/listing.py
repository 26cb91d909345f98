"""From a source to the files it means, in a fixed order. A file is read, or left out by a stated rule."""

import glob
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from fsspec import AbstractFileSystem

from ..storage import codec_of, content_suffix, is_local, is_web, locate, reaching, without_credentials
from . import data_sets, hub
from .rows import Extent, FileState
from .source import FORMATS, Source, may_be_on_the_hub
from .split_names import refuse_guessed_split, suggest_splits

ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|dataset_infos?\.json|state\.json", re.IGNORECASE)
# Tables by these names are as likely to be data as to describe it.
PERHAPS_DATA = re.compile(r"(readme|licen[cs]e|state)\.(\w*json\w*|[ct]sv|parquet|arrow)", re.IGNORECASE)
RECIPE_SUFFIXES = (".yaml", ".yml")
SHOWN_PATTERNS = 8

Listing = dict[str, dict[str, Any]]  # A listing maps each path to fsspec's details of it.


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
    filesystem.ls(root.url)  # `isfile` and `glob` would take the Hub's refusal for a missing file.
    extents = []
    for extent in _list_path(source, filesystem, f"{root.url}{inside}".removeprefix("hf://")):
        file = replace(root, name=extent.path.removeprefix(root.url), size=extent.size)
        extents.append(replace(extent, path=f"hf://{given_root}/{file.name}", opener=file.stream))
    return extents


def _list_path(source: Source, filesystem: AbstractFileSystem, path: str) -> list[Extent]:
    if filesystem.isfile(path):
        files = {path: filesystem.info(path)}
        if is_web(filesystem) and files[path].get("url", path).endswith("/"):  # This is a folder's index.
            return _list_folder(source, filesystem, path.rstrip("/"))
        if content_suffix(path) in RECIPE_SUFFIXES and not source.format:
            raise ValueError(
                f"{source.path} looks like a recipe, not a corpus; give it to `hftok train` without --data, "
                "or pass --data-format text to take it as it is written"
            )
    elif filesystem.isdir(path):
        return _list_folder(source, filesystem, path.rstrip("/"))
    elif is_local(filesystem) and os.path.exists(path):
        raise ValueError(f"{source.path} is a pipe or a device; save its text to a file")
    elif glob.has_magic(path):
        files = _files_matching(source, filesystem, path)
    elif may_be_on_the_hub(source.path):
        return data_sets.list_hub_split(source)
    else:
        files = {}
    if not files:
        raise FileNotFoundError(f"{source.path}: no such file or folder{_servers_reason(filesystem, path)}")
    return _list_unsplit(source, filesystem, files)


def _servers_reason(filesystem: AbstractFileSystem, path: str) -> str:
    """`isfile` gives the same answer for a missing file, a forbidden one and a server that is down."""
    try:
        filesystem.info(path)
    except FileNotFoundError as error:
        if is_web(filesystem) and error.__cause__:
            return f" ({without_credentials(str(error.__cause__))})"
    return ""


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


def _wanted(source: Source, entries: Listing, root: str) -> Listing:
    """Drop hidden and excluded entries, and the empty objects that stand for folders in an object store."""
    return {
        name: info
        for name, info in entries.items()
        if not re.search(r"^$|/\.|/$", name[len(root) :]) and not source.excludes(name[len(root) :])
    }


def _files_matching(source: Source, filesystem: AbstractFileSystem, pattern: str) -> Listing:
    root = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
    if is_local(filesystem):
        # The glob `a/*/b/*.txt` has to enter whatever `a/*` and `a/*/b` match.
        for end in re.finditer(r"/|(?<=\*\*)$", pattern):
            if end.start() > len(root):
                folders = filesystem.glob(pattern[: end.start()], detail=True)
                _refuse_unentered(source, _wanted(source, folders, root), root)
    matches = _wanted(source, filesystem.glob(pattern, detail=True), root)
    return {name: info for name, info in matches.items() if not filesystem.isdir(name)}


def _files_below(source: Source, filesystem: AbstractFileSystem, folder: str) -> Listing:
    entries = _wanted(source, filesystem.find(folder, withdirs=is_local(filesystem), detail=True), folder)
    if not is_local(filesystem):
        return entries
    _refuse_unentered(source, entries, folder)
    return {name: info for name, info in entries.items() if info["type"] != "directory"}


def _refuse_unentered(source: Source, entries: Listing, root: str) -> None:
    """fsspec silently passes over links to folders, and over folders that it may not open."""
    for name, info in entries.items():
        if info["islink"] and os.path.isdir(name):
            reason = "is a link to a folder, which is read only if it has a --data of its own"
        elif info["type"] == "directory" and not os.access(name, os.R_OK | os.X_OK):
            reason = "is a folder that you have no permission to read"
        else:
            continue
        flag = _exclude_flags([glob.escape(name[len(root) + 1 :])])
        raise ValueError(f"{name} {reason}; leave it out of {source.path} with {flag}")


def _list_folder(source: Source, filesystem: AbstractFileSystem, folder: str) -> list[Extent]:
    files = _files_below(source, filesystem, folder)
    if f"{folder}/dataset_dict.json" in files:  # `DatasetDict.save_to_disk` writes this file.
        split = f"{folder}/{source.split or 'train'}"
        if not filesystem.isdir(split):
            raise ValueError(
                f"{source.path} has no split {source.split or 'train'!r}; choose one with --split"
            )
        return _list_folder(source.model_copy(update={"split": None}), filesystem, split)
    files = _without_descriptions(source, files, folder)
    unknown = {name for name in files if not source.format and content_suffix(name) not in FORMATS}
    if len(unknown) == len(files):
        raise FileNotFoundError(
            f"{source.path} holds no text, JSON Lines, CSV, Parquet or Arrow file; "
            "name other files with a glob, or read them all with --data-format text"
        )
    if source.name or suggest_splits(name[len(folder) :] for name in files.keys() - unknown):
        return _list_split(source, filesystem, folder, files, unknown)
    _refuse_unknown(source, unknown)
    return _list_unsplit(source, filesystem, files)


def _without_descriptions(source: Source, files: Listing, folder: str) -> Listing:
    """Drop README and LICENSE, and the files that `Dataset.save_to_disk` and `map` put beside the data."""
    saved = {os.path.dirname(name) for name in files if name.endswith("/dataset_info.json")}
    data = {}
    for name, info in files.items():
        parent, _, own = name.rpartition("/")
        if parent not in saved and PERHAPS_DATA.fullmatch(own):
            raise ValueError(
                f"{name} may be data or a note about it; "
                f"leave it out of {source.path} with {_exclude_flags([own])}, or name the files with a glob"
            )
        is_cache = folder in saved and f"{folder}/state.json" in files and name.startswith(f"{folder}/cache-")
        if not is_cache and not ABOUT_THE_DATA.fullmatch(own):
            data[name] = info
    return data


def _list_split(
    source: Source, filesystem: AbstractFileSystem, folder: str, files: Listing, unknown: set[str]
) -> list[Extent]:
    if not is_local(filesystem):
        raise ValueError(f"{source.path} is laid out in splits; name the files of one split with a glob")
    builder = data_sets.open_builder(source, folder)
    extents = data_sets.list_local_split(source, folder, builder)
    if not data_sets.card_names_files(folder):
        if not source.split:
            _refuse_unknown(source, unknown)
        splits = {
            str(split): {data_sets.name_within(folder, name) for name in names}
            for split, names in builder.config.data_files.items()
        }
        refuse_guessed_split(source, {name[len(folder) + 1 :] for name in files}, splits)
    return extents


def _refuse_unknown(source: Source, names: set[str]) -> None:
    if names:
        raise ValueError(
            f"{source.path} holds {len(names):,} file(s) of an unknown kind, such as "
            f"{PurePosixPath(min(names)).name}; leave them out with {_exclude_flags(map(_kind_of, names))}, "
            "or read every file as text with --data-format text"
        )


def _kind_of(name: str) -> str:
    """A pattern for the files that end as `name` does: `*.py`, `*.xml.gz`, or else `Makefile`."""
    path = PurePosixPath(name)
    if not content_suffix(name):
        return glob.escape(path.name)
    return "*" + glob.escape("".join(path.suffixes[-2 if codec_of(name) else -1 :]))


def _exclude_flags(patterns: Iterable[str]) -> str:
    flags = [f"--exclude {shlex.quote(pattern)}" for pattern in sorted(set(patterns))]
    return " ".join(flags[:SHOWN_PATTERNS]) + " and so on" * (len(flags) > SHOWN_PATTERNS)
