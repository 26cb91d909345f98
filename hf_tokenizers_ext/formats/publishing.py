"""A folder's tokenizer as one commit to the Hub. Its files go as they are, whichever class wrote them."""

import json
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from transformers.dynamic_module_utils import get_relative_import_files

from ..runtime.folder.files import SETTINGS_FILES, Changes, Place, place_of, recorded
from ..runtime.folder.upload import upload_folder
from .files import read_text
from .opening.loading import load
from .vocabularies.file_names import best_vocabulary, companions
from .vocabularies.settings import SettingsFolder

_CARD = "README.md"
_TABLES_OF_A_CLASS = re.compile(r"vocab_files_names\b[^=\n]*=\s*{([^}]*)}", re.IGNORECASE)


def push_folder(folder: Path, repo_id: str, *, private: bool, remote_code: bool, overwrite: bool) -> str:
    """Upload the tokenizer's files but none of a model's, and return the commit's address."""
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder; give the folder that holds the saved tokenizer")
    files, attachments = _files_of(folder)
    if _CARD in attachments:
        read_text(folder / _CARD)  # The Hub's client would fail on another encoding, and not name the file.
    if not remote_code and SettingsFolder(folder).remote_classes:
        with TemporaryDirectory() as scratch:
            load(folder).save_pretrained(scratch, remote_code=False)
            files = _files_of(Path(scratch))[0]
    plan = partial(_plan, files, attachments, overwrite)
    return upload_folder(
        plan, repo_id, token=None, private=private or None, revision=None, commit_message="Upload tokenizer"
    )


def _files_of(folder: Path) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The files that make the tokenizer, and the attachments that describe it."""
    place, settings = place_of(folder), SettingsFolder(folder)
    modules, tables = _modules_in(folder, settings.remote_classes), place.tables() or best_vocabulary(place)
    tables += getattr(settings.stock_class, "vocab_files_names", {}).values()
    for module in modules:
        for listed in _TABLES_OF_A_CLASS.findall(read_text(module)):
            tables += re.findall(r"""["']([^"']+)["']""", listed)
    if not (tables := [name for name in tables if name in place.names]):
        raise FileNotFoundError(
            f"{folder} holds no vocabulary; give the folder that holds the saved tokenizer"
        )

    def contents(*names: str) -> dict[str, bytes]:
        return {name: data for name in names if (data := place.read(name)) is not None}

    completing = [each for name in tables for each in companions(name)]
    code = [module.name for module in modules]
    files = contents(*tables, *completing, *code, *place.matching(*SETTINGS_FILES))
    return files, contents(_CARD, *recorded(place.section(), ["attachments"]))


def _modules_in(folder: Path, references: list[str]) -> list[Path]:
    """The code of the folder's class. A reference with `--` in it points to another repository."""
    entries = [folder / f"{name.partition('.')[0]}.py" for name in references if "--" not in name]
    try:
        return [Path(path) for entry in entries for path in (entry, *get_relative_import_files(entry))]
    except FileNotFoundError as error:
        raise FileNotFoundError(f"{error.filename} is missing, but the tokenizer's class needs it") from None


def _plan(files: dict[str, bytes], attachments: dict[str, bytes], overwrite: bool, repo: Place) -> Changes:
    if not overwrite and _holds_another_vocabulary(repo, files):
        raise FileExistsError("the repository holds another vocabulary; to replace it, pass --overwrite")
    has_model = "config.json" in repo.names
    writes = files | (attachments if overwrite and not has_model else repo.harmless(attachments))
    for name in sorted(attachments.keys() - writes.keys()):
        advice = "which may be its model's" if has_model else "which --overwrite would replace"
        warnings.warn(f"kept the repository's {name}, {advice}", stacklevel=1)
    return Changes(writes, repo.outdated(writes))


def _holds_another_vocabulary(repo: Place, files: dict[str, bytes]) -> bool:
    """Whether `files` would change the repository's ids. Further added tokens and new settings do not."""
    if repo.tables():
        return not (repo.has_table_of(files) and _added_tokens(repo.read) <= _added_tokens(files.get))
    return any(name not in files or repo.read(name) != files[name] for name in repo.matching("*.tiktoken"))


def _added_tokens(read: Callable[[str], bytes | None]) -> set[tuple[int, str]]:
    try:
        listed = json.loads(read("tokenizer.json") or b"")["added_tokens"]
        return {(token["id"], token["content"]) for token in listed}
    except (ValueError, LookupError, TypeError):
        return set()
