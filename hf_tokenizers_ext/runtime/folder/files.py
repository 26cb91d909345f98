"""The saved folder: its version, its record of which files are ours, and how it is written.

A tokenizer often shares a folder or a repository with a model. tokenizer_config.json therefore lists a
hash of each file that was written. A file is ours only while it still has that hash. A save removes such
files, and those whose names tell loaders that they describe the folder's tokenizer.
"""

import json
import shutil
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import partial
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ..jit.staging import STAGING_PREFIX, locked, replacing

CONFIG_FILE = "tokenizer_config.json"
SECTION = "hftok"
# In format 1, some split patterns meant one thing to us and another to the stock backend.
FORMAT_VERSION = 2

TEMPLATES_FOLDER = "additional_chat_templates"
SETTINGS_FILES = (
    *(CONFIG_FILE, "special_tokens_map.json", "added_tokens.json"),
    *("chat_template.jinja", f"{TEMPLATES_FOLDER}/*.jinja"),
)
TABLE_FILES = ("tokenizer.jsonl", "tokenizer.json", "maze_scheme.txt")
# Other libraries and classes keep a vocabulary under these names, often beside a tokenizer.json of it.
OTHER_TABLE_FILES = (
    *("vocab.json", "merges.txt", "vocab.txt", "bpe.codes", "tekken.json", "tiktoken.model", "qwen.tiktoken"),
    *("tokenizer.model", "tokenizer.model.v*", "spiece.model", "spm.model", "spm_char.model"),
    *("sentencepiece.model", "sentencepiece.bpe.model", "source.spm", "target.spm", "target_vocab.json"),
    *("entity_vocab.json", "normalizer.json"),
)
USUAL_TABLES = (*TABLE_FILES, *OTHER_TABLE_FILES)

_STAGING = f"{STAGING_PREFIX}saving-"  # Only the holder of a folder's lock stages files under this prefix.
# This notice replaces the config while the other files change. It is not JSON, so every loader stops.
_INTERRUPTED = "a save into this folder was interrupted, so its files may be of two tokenizers; save again\n"


class Place(NamedTuple):
    """A folder or a repository, as it is before a save."""

    names: Collection[str]
    read: Callable[[str], bytes | None]  # It gives None for a file that is not there.

    def matching(self, *patterns: str) -> list[str]:
        """The files that fit the first pattern, then those that fit the second, and so on."""
        names = sorted(self.names)
        return [name for pattern in patterns for name in names if fnmatchcase(name, pattern)]

    def tables(self) -> list[str]:
        """The files that have one of the usual names of a vocabulary."""
        return self.matching(*USUAL_TABLES)

    def section(self) -> dict[str, Any]:
        """Our entry of the config, also after an interrupted save. It is empty if it cannot be read."""
        config = self.read(CONFIG_FILE) or b"{}"
        try:
            return dict(json.loads(config.removeprefix(_INTERRUPTED.encode()))[SECTION])
        except (ValueError, KeyError, TypeError):
            return {}

    def harmless(self, attachments: Mapping[str, bytes]) -> dict[str, bytes]:
        """The attachments that would replace nothing of the user's."""
        earlier = self.section()
        return {
            name: data
            for name, data in attachments.items()
            if (present := self.read(name)) in (None, data) or is_ours(earlier, name, present)
        }

    def outdated(self, writes: Mapping[str, bytes]) -> list[str]:
        """The files of an earlier tokenizer that a new one, made of `writes`, does not replace."""
        earlier = self.section()
        unwritten = recorded(earlier).keys() - writes
        stale = {name for name in unwritten if is_ours(earlier, name, self.read(name))}
        stale.update(self.matching(*SETTINGS_FILES, *TABLE_FILES))
        # Where nothing else tells of a tokenizer or a model, a vocab.txt is the user's own.
        others = self.matching(*OTHER_TABLE_FILES) if stale or "config.json" in self.names else []
        if others and not self.has_table_of(writes):
            stale.update(others)
        return sorted(stale - writes.keys())

    def has_table_of(self, writes: Mapping[str, bytes]) -> bool:
        """Whether the vocabulary in `writes` is here already, whatever its added tokens and its settings."""
        for name in self.tables():
            if name in writes:
                return _tokens_in(self.read(name) or b"") == _tokens_in(writes[name])
        return False


class Contents(NamedTuple):
    """What a tokenizer saves: its settings, and texts by file name."""

    config: dict[str, Any]
    files: dict[str, str]
    attachments: dict[str, str]  # They are written only where they replace nothing of the user's.


class Changes(NamedTuple):
    """What a save does to a place."""

    writes: dict[str, bytes]  # The config comes last.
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


def refuse_interrupted(config: str) -> None:
    if config.startswith(_INTERRUPTED):
        raise ValueError(_INTERRUPTED.strip())


def read_attachments(section: Mapping[str, Any], folder: Path) -> dict[str, str]:
    found = {name: _read(folder, name) for name in recorded(section, ["attachments"])}
    return {name: data.decode() for name, data in found.items() if data and is_ours(section, name, data)}


def place_of(folder: Path) -> Place:
    paths = (*folder.glob("*"), *folder.glob(f"{TEMPLATES_FOLDER}/*"))
    names = [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
    return Place(names, partial(_read, folder))


def plan_changes(contents: Contents, place: Place) -> Changes:
    """What saving `contents` does to a place that may hold an earlier tokenizer and other files."""
    files = {name: text.encode() for name, text in contents.files.items()}
    for name in contents.attachments:
        if not _is_inside(name) or name in (*files, CONFIG_FILE):
            raise ValueError(f"an attachment cannot be called {name!r}")
    attachments = place.harmless({name: text.encode() for name, text in contents.attachments.items()})
    for name in sorted(contents.attachments.keys() - attachments.keys()):
        warnings.warn(f"kept the {name} that was there, instead of the tokenizer's own", stacklevel=2)

    section = {**contents.config.get(SECTION, {}), "format_version": FORMAT_VERSION}
    for key, group in (("files", files), ("attachments", attachments)):
        section[key] = {name: _digest(data) for name, data in group.items()}
    config = json.dumps({**contents.config, SECTION: section}, indent=2, sort_keys=True, ensure_ascii=False)
    writes = {**files, **attachments, CONFIG_FILE: f"{config}\n".encode()}
    return Changes(writes, place.outdated(writes))


def _tokens_in(table: bytes) -> object:
    """The vocabulary of a tokenizer.json, which libraries lay out differently, or another table's hash."""
    try:
        vocab = json.loads(table)["model"]["vocab"]
        return vocab if isinstance(vocab, dict) else [piece for piece, _ in vocab]
    except (ValueError, LookupError, TypeError):
        return _digest(table)


def write_folder(contents: Contents, folder: Path) -> tuple[str, ...]:
    """Save into `folder`. Nothing in it changes until every new file is complete."""
    with locked(folder) as is_alone:
        if is_alone:  # A save that was killed has left its staged files behind.
            for leftover in (*folder.glob(f"{_STAGING}*"), *folder.glob(f"{TEMPLATES_FOLDER}/{_STAGING}*")):
                shutil.rmtree(leftover, ignore_errors=True)
        changes = plan_changes(contents, place := place_of(folder))
        steps: list[tuple[str, bytes | None]] = [(name, None) for name in changes.removals]
        steps += [(name, data) for name, data in changes.writes.items() if place.read(name) != data]
        if any(name != CONFIG_FILE for name, _ in steps):
            notice = _interruption_notice(place.section(), changes)
            others = (step for step in steps if step[0] != CONFIG_FILE)
            steps = [(CONFIG_FILE, notice), *others, (CONFIG_FILE, changes.writes[CONFIG_FILE])]
        _apply(steps, folder)
    return tuple(str(folder / name) for name in changes.writes)


def write_files(files: Mapping[str, bytes], folder: Path, removals: Sequence[str] = ()) -> tuple[str, ...]:
    """Write and remove files without keeping a record of them, and return the paths of those written."""
    with locked(folder):
        _apply([*((name, None) for name in removals), *files.items()], folder)
    return tuple(str(folder / name) for name in files)


def _apply(steps: Sequence[tuple[str, bytes | None]], folder: Path) -> None:
    """Replace files in order, or remove those that have None, once all the new ones are on the disk."""
    with ExitStack() as pending:  # The stack unwinds backwards, so the last step goes on it first.
        for name, data in reversed(steps):
            if data is None:
                pending.enter_context(_removing(folder / name))
            else:
                pending.enter_context(replacing(folder / name, _STAGING)).write_bytes(data)


@contextmanager
def _removing(path: Path) -> Iterator[None]:
    yield
    path.unlink()


def _interruption_notice(earlier: Mapping[str, Any], changes: Changes) -> bytes:
    """The notice lists the files of both saves, so that the next save still knows which are ours."""
    hashes = recorded(earlier)
    hashes |= {name: f"{hashes.get(name, '')} {_digest(data)}" for name, data in changes.writes.items()}
    return (_INTERRUPTED + json.dumps({SECTION: {"files": hashes}})).encode()


def recorded(section: Mapping[str, Any], groups: Sequence[str] = ("files", "attachments")) -> dict[str, str]:
    """The hash of each file that a save wrote, by its name."""
    lists = [section[group] for group in groups if isinstance(section.get(group), dict)]
    return {name: listed[name] for listed in lists for name in listed if _is_inside(name)}


def is_ours(section: Mapping[str, Any], name: str, data: bytes | None) -> bool:
    return data is not None and _digest(data) in str(recorded(section).get(name)).split()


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
