"""From what the user typed to a vocabulary file on disk, and its format."""

import os
import re
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError
from huggingface_hub.utils import tqdm

from ..runtime.folder.files import CONFIG_FILE, SECTION
from .files import read_json_object, within_limit

Format = Literal[
    "tokenizer.json", "tokenizer.jsonl", "vocab.json", "vocab.txt", "tiktoken", "sentencepiece", "tekken.json"
]

SETTINGS_FILES = (
    CONFIG_FILE,
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
    "chat_template.jinja",
    "additional_chat_templates/*.jinja",
)
# The most complete description of a tokenizer first. A PLaMo table outranks a tokenizer.json made
# from it, whose ids differ.
_VOCABULARY_FILES = (
    "tokenizer.jsonl",
    "tokenizer.json",
    "vocab.json",
    "vocab.txt",
    "tekken.json",
    "tokenizer.model",
    "*.tiktoken",
    "tokenizer.model.v*",
    "*.model",
)
# Narrower than "*.model", which on the Hub can be gigabytes of weights.
_HUB_FILES = (
    *_VOCABULARY_FILES[:-1],
    *("*token*.model", "*piece*.model", "spm*.model"),
    *("merges.txt", "*.tiktoken.json", *SETTINGS_FILES),
    *("README.md", "training_config.yaml", "id_map.json"),  # a saved folder's attachments
)
_SUFFIXES = (".json", ".jsonl", ".txt", ".tiktoken", ".model")
_HUB_PATH = re.compile(
    r"hf://(?:(?P<kind>model|dataset|space)s/)?(?P<repo>[^/]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?/?(?P<inside>.*)"
)
_RANK_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*[A-Za-z0-9+/=]+[ \t]+\d+\s")
_TEKKEN = re.compile(rb'(\xef\xbb\xbf)?\s*{\s*"config"\s*:')
_FIRST_PIECE = re.compile(rb"\n.\n.", re.DOTALL)  # protobuf's tag and length of `pieces`, and of its `piece`


class _NoProgress(tqdm):
    """The Hub client would draw a bar on every load, even of files that it already has."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})


def locate(source: str | Path, revision: str | None) -> Path:
    """The local file or folder that `source` stands for, fetched from the Hub if need be."""
    if isinstance(source, str) and (match := _HUB_PATH.fullmatch(source)):
        named = unquote(match["revision"]) if match["revision"] else revision
        if revision not in (None, named):
            raise ValueError(f"{source} names another revision than {revision}; give only one")
        return _download(match["repo"], match["inside"], named, match["kind"])
    if not source:
        raise ValueError("the tokenizer's source is empty; give a file, a folder or a Hub id")
    path = Path(os.path.expanduser(source))
    if path.exists():
        if revision is not None:
            raise ValueError(f"{source} is a local path, and a revision applies only to a Hub id")
        return path
    if not isinstance(source, str) or path.suffix.lower() in _SUFFIXES:
        raise FileNotFoundError(f"{source}: no such file or folder")
    return _download(source, "", revision)


def _download(repo: str, inside: str, revision: str | None, kind: str | None = None) -> Path:
    """Fetch only data files, from the folder `inside` the repository or the one that holds that file."""
    target = Path(inside)
    is_file = target.suffix.lower() in _SUFFIXES or ".model" in target.suffixes
    folder, named = (target.parent, [target.name]) if is_file else (target, [])
    wanted = [(folder / name).as_posix() for name in (*named, *_HUB_FILES)]
    try:
        snapshot = snapshot_download(
            repo, repo_type=kind, revision=revision, allow_patterns=wanted, tqdm_class=_NoProgress
        )
    except HFValidationError:
        raise FileNotFoundError(f"{repo}: no such file or folder") from None
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        reason = str(error).strip().splitlines()[0]
        raise FileNotFoundError(f"{repo}: no such file or folder, and the Hub gave none: {reason}") from error
    path = Path(snapshot, inside)
    if not path.exists():
        raise FileNotFoundError(f"{repo} on the Hub has no {inside or 'tokenizer files'}")
    return path


def find_vocabulary(path: Path) -> Path:
    """The file that holds the vocabulary: `path` itself, or the best one in that folder."""
    if not path.is_dir():
        return _vocab_beside(path) if path.name.endswith("merges.txt") else path
    for pattern in (*_saved_tables(path), *_VOCABULARY_FILES):
        found = sorted(path.glob(pattern))
        if len(found) > 1:
            raise ValueError(f"{path} holds {', '.join(file.name for file in found)}; name one of them")
        if found:
            return found[0]
    raise FileNotFoundError(f"{path} holds no vocabulary; looked for {', '.join(_VOCABULARY_FILES)}")


def _vocab_beside(merges: Path) -> Path:
    vocab = merges.with_name(merges.name.removesuffix("merges.txt") + "vocab.json")
    if not vocab.is_file():
        raise FileNotFoundError(f"{merges} needs {vocab.name} beside it")
    return vocab


def _saved_tables(folder: Path) -> list[str]:
    """The table that `save_pretrained` wrote here, which outranks whatever the folder held before."""
    section = (
        read_json_object(folder / CONFIG_FILE).get(SECTION) if (folder / CONFIG_FILE).is_file() else None
    )
    written = section.get("files") if isinstance(section, dict) else None
    return [name for name in _VOCABULARY_FILES if isinstance(written, dict) and name in written]


def format_of(file: Path) -> Format:
    with within_limit(file).open("rb") as stream:
        start = stream.read(256)
    if start.startswith(b"version https://git-lfs"):
        raise ValueError(f"{file} is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if not start:
        raise ValueError(f"{file} is empty")
    match file.suffix.lower():
        case ".json" if file.name == "tekken.json" or _TEKKEN.match(start):
            return "tekken.json"
        case ".json":
            return "vocab.json" if file.name.lower().endswith("vocab.json") else "tokenizer.json"
        case ".jsonl":
            return "tokenizer.jsonl"
        case ".txt":
            return "vocab.txt"
        case ".tiktoken":
            return "tiktoken"
    # Both libraries' files go by the name tokenizer.model.
    if _RANK_LINE.match(start):
        return "tiktoken"
    if file.suffix.lower() == ".model" or _FIRST_PIECE.match(start):
        return "sentencepiece"
    raise ValueError(f"{file}: unknown format; a vocabulary's name ends in one of {', '.join(_SUFFIXES)}")
