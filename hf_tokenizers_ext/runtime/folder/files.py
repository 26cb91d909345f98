"""The saved folder: its version, its record of which files are ours, and how it is written.

A tokenizer often shares a folder or a repository with a model. tokenizer_config.json therefore lists a
hash of each file that was written. A file is ours only while it still has that hash.
"""

import json
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

CONFIG_FILE = "tokenizer_config.json"
SECTION = "hftok"
FORMAT_VERSION = 2  # in format 1, some split patterns meant one thing to us and another to the stock backend

_STAGING = ".saving-"
_STAGING_NAME = re.compile(r"\.saving-\w{8}")
# Stands for the config while the other files are replaced. Not being JSON, it stops every loader.
_INTERRUPTED = "a save into this folder was interrupted, so its files may be of two tokenizers; save again\n"

Reader = Callable[[str], bytes | None]  # the content of a file at the destination, if it is there


class Contents(NamedTuple):
    config: dict[str, Any]
    files: dict[str, str]
    attachments: dict[str, str]  # written only where they replace nothing of the user's


class Changes(NamedTuple):
    writes: dict[str, bytes]  # the config comes last
    removals: list[str]


def read_section(section: Any) -> dict[str, Any]:
    """Our part of tokenizer_config.json, which a folder from elsewhere does not have."""
    if section is None:
        return {}
    version = section.get("format_version") if isinstance(section, dict) else None
    if not isinstance(version, int):
        raise ValueError(f"the {SECTION!r} entry of {CONFIG_FILE} is damaged: it has no format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this folder has format version {version}, and this code reads up to {FORMAT_VERSION}; "
            "use a newer hf_tokenizers_ext, or load it with trust_remote_code=True"
        )
    return section


def is_first_format(section: Mapping[str, Any]) -> bool:
    return section.get("format_version") == 1


def refuse_interrupted(config: str) -> None:
    if config.startswith(_INTERRUPTED):
        raise ValueError(_INTERRUPTED.strip())


def read_attachments(section: Mapping[str, Any], folder: Path) -> dict[str, str]:
    found = {name: _read(folder, name) for name in _hashes(section, "attachments")}
    return {name: data.decode() for name, data in found.items() if data and is_ours(section, name, data)}


def plan_changes(contents: Contents, read: Reader) -> Changes:
    """What saving `contents` does to a destination that may hold an earlier save and other files."""
    earlier = _earlier_section(read)
    files = {name: text.encode() for name, text in contents.files.items()}
    attachments = {}
    for name, text in contents.attachments.items():
        if not _is_inside(name) or name in (*files, CONFIG_FILE):
            raise ValueError(f"an attachment cannot be called {name!r}")
        present = read(name)
        if present in (None, text.encode()) or is_ours(earlier, name, present):
            attachments[name] = text.encode()
        else:
            warnings.warn(f"kept the {name} that was there, instead of the tokenizer's own", stacklevel=2)

    writes = files | attachments
    stale = (_hashes(earlier, "files") | _hashes(earlier, "attachments")).keys() - writes.keys()
    removals = sorted(name for name in stale if is_ours(earlier, name, read(name)))
    if "tokenizer.json" not in (*writes, *removals) and read("tokenizer.json") is not None:
        warnings.warn(
            "another tokenizer's tokenizer.json is in the way of other loaders; remove it", stacklevel=2
        )

    section = {**contents.config.get(SECTION, {}), "format_version": FORMAT_VERSION}
    for key, group in (("files", files), ("attachments", attachments)):
        section[key] = {name: _digest(data) for name, data in group.items()}
    config = json.dumps({**contents.config, SECTION: section}, indent=2, sort_keys=True, ensure_ascii=False)
    return Changes({**writes, CONFIG_FILE: f"{config}\n".encode()}, removals)


def write_folder(contents: Contents, folder: Path) -> tuple[str, ...]:
    """Save into `folder`. Nothing in it changes until every new file is complete."""
    read = partial(_read, folder)
    with _alone_in(folder) as is_alone:
        for path in folder.iterdir() if is_alone else ():  # what a save that was killed left behind
            if _STAGING_NAME.fullmatch(path.name) and all(each.name.isdecimal() for each in path.glob("*")):
                shutil.rmtree(path, ignore_errors=True)
        changes = plan_changes(contents, read)
        steps: list[tuple[str, bytes | None]] = [(name, None) for name in changes.removals]
        steps += [(name, data) for name, data in changes.writes.items() if read(name) != data]
        if any(name != CONFIG_FILE for name, _ in steps):
            notice = _interruption_notice(_earlier_section(read), changes)
            others = (step for step in steps if step[0] != CONFIG_FILE)
            steps = [(CONFIG_FILE, notice), *others, (CONFIG_FILE, changes.writes[CONFIG_FILE])]
        _apply(steps, folder)
    return tuple(str(folder / name) for name in changes.writes)


def write_files(files: Mapping[str, bytes], folder: Path) -> tuple[str, ...]:
    with _alone_in(folder):
        _apply(list(files.items()), folder)
    return tuple(str(folder / name) for name in files)


def _apply(steps: Sequence[tuple[str, bytes | None]], folder: Path) -> None:
    """Replace or remove files in order, once all the new ones are on the disk."""
    with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder) as staging:
        for number, (_, data) in enumerate(steps):
            Path(staging, str(number)).write_bytes(data or b"")
        for number, (name, data) in enumerate(steps):
            if data is None:
                (folder / name).unlink()
            else:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                os.replace(Path(staging, str(number)), folder / name)


@contextmanager
def _alone_in(folder: Path) -> Iterator[bool]:
    """Make the folder, and wait for others who save into it. False if the system has no such lock."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            import fcntl

            held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child may share the descriptor
            is_locked = True
        except (ImportError, OSError):
            is_locked = False
        yield is_locked


def _interruption_notice(earlier: Mapping[str, Any], changes: Changes) -> bytes:
    """It lists the files of both saves, so that the next one still knows which are ours."""
    hashes = _hashes(earlier, "files") | _hashes(earlier, "attachments")
    hashes |= {name: f"{hashes.get(name, '')} {_digest(data)}" for name, data in changes.writes.items()}
    return (_INTERRUPTED + json.dumps({SECTION: {"files": hashes}})).encode()


def _earlier_section(read: Reader) -> dict[str, Any]:
    try:
        return dict(json.loads((read(CONFIG_FILE) or b"{}").removeprefix(_INTERRUPTED.encode()))[SECTION])
    except (ValueError, KeyError, TypeError):  # no save of ours that we can vouch for
        return {}


def _hashes(section: Mapping[str, Any], key: str) -> dict[str, str]:
    listed = section.get(key)
    return {name: listed[name] for name in listed if _is_inside(name)} if isinstance(listed, dict) else {}


def is_ours(section: Mapping[str, Any], name: str, data: bytes | None) -> bool:
    recorded = _hashes(section, "files") | _hashes(section, "attachments")
    return data is not None and _digest(data) in str(recorded.get(name)).split()


def _is_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return (
        bool(path.parts) and not path.is_absolute() and ".." not in path.parts and not set(name) & set("\\:")
    )


def _digest(data: bytes) -> str:
    # git may turn line ends into CRLF on checkout, which does not make a file someone else's.
    return sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _read(folder: Path, name: str) -> bytes | None:
    return (folder / name).read_bytes() if (folder / name).is_file() else None
