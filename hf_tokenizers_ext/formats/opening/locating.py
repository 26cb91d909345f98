"""From what the user typed to a vocabulary file on disk, and its format."""

import os
import re
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from ...runtime.folder.files import place_of
from ..files import within_limit
from ..vocabularies.file_names import SUFFIXES, VOCABULARY_FILES, best_vocabulary, vocab_name
from .hub import fetch

Format = Literal[
    "tokenizer.json", "tokenizer.jsonl", "vocab.json", "vocab.txt", "tiktoken", "sentencepiece", "tekken.json"
]

_HUB_PATH = re.compile(
    r"hf://(?:(?P<kind>model|dataset|space)s/)?(?P<repo>[^/]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?/?(?P<inside>.*)"
)
_RANK_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*[A-Za-z0-9+/=]+[ \t]+\d+\s")
_TEKKEN = re.compile(rb'(\xef\xbb\xbf)?\s*{\s*"config"\s*:')
_FIRST_PIECE = re.compile(rb"\n.\n.", re.DOTALL)  # protobuf's tag and length of `pieces`, and of its `piece`


def locate(
    source: str | Path, revision: str | None = None, subfolder: str | None = None, **client: Any
) -> Path:
    """The local file or folder that `source` stands for, fetched from the Hub if need be.

    `client` holds options of `hf_hub_download`, such as `token`.
    """
    inside = subfolder or ""
    if isinstance(source, str) and (match := _HUB_PATH.fullmatch(source)):
        named = unquote(match["revision"]) if match["revision"] else revision
        if revision not in (None, named):
            raise ValueError(f"{source} names another revision than {revision}; give only one")
        return fetch(
            match["repo"], Path(match["inside"], inside), revision=named, repo_type=match["kind"], **client
        )
    if not source:
        raise ValueError("the tokenizer's source is empty; give a file, a folder or a Hub id")
    path = Path(os.path.expanduser(source))
    if isinstance(source, str) and not path.exists() and path.suffix.lower() not in SUFFIXES:
        return fetch(source, Path(inside), revision=revision, **client)
    if not (path / inside).exists():
        raise FileNotFoundError(f"{path / inside}: no such file or folder")
    if revision is not None:
        raise ValueError(f"{source} is a local path, and a revision applies only to a Hub id")
    return path / inside


def find_vocabulary(path: Path) -> Path:
    """The file that holds the vocabulary: `path` itself, or the best one in that folder."""
    if not path.is_dir():
        if not (file := path.with_name(vocab_name(path.name))).exists():
            raise FileNotFoundError(f"{path} needs {file.name} beside it")
        return file
    found = best_vocabulary(place_of(path))
    if len(found) > 1:
        raise ValueError(f"{path} holds {', '.join(found)}; name one of them")
    if not found:
        raise FileNotFoundError(f"{path} holds no vocabulary; looked for {', '.join(VOCABULARY_FILES)}")
    return path / found[0]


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
    raise ValueError(f"{file}: unknown format; a vocabulary's name ends in one of {', '.join(SUFFIXES)}")
