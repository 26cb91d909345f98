"""From what the user typed to a file or a folder on disk."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..vocabularies.file_names import SUFFIXES
from .hub import fetch

_HUB_PATH = re.compile(
    r"hf://(?:(?P<kind>model|dataset|space)s/)?(?P<repo>[^/]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?/?(?P<inside>.*)"
)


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
