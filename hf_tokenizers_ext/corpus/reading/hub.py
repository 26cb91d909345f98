"""Files of Hub repositories, each at one commit, and what is kept of them for reading offline."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from huggingface_hub import HfApi, HfFileSystem, cached_assets_path, constants, hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from pydantic import BaseModel

from ..storage import buffered
from .source import Source

# A split of up to this size is downloaded to the Hub's cache. A larger one is streamed, and fills no disk.
KEPT_SPLIT_BYTES = 1_000_000_000


@dataclass(frozen=True)
class HubFile:
    repo_type: str
    repo_id: str
    commit: str
    name: str
    size: int = 0

    @classmethod
    def at(cls, url: str) -> "HubFile":
        """The file at an `hf://` URL, which must name a commit."""
        filesystem = HfFileSystem()
        place: Any = filesystem.resolve_path(url)
        return cls(place.repo_type, place.repo_id, place.revision, place.path_in_repo, filesystem.size(url))

    @property
    def url(self) -> str:
        prefix = constants.REPO_TYPES_URL_PREFIXES.get(self.repo_type, "")
        return f"hf://{prefix}{self.repo_id}@{self.commit}/{self.name}"

    def stream(self) -> BinaryIO:
        return buffered(HfFileSystem().open(self.url, "rb", size=self.size))

    def download(self) -> BinaryIO:
        try:
            path = hf_hub_download(self.repo_id, self.name, repo_type=self.repo_type, revision=self.commit)
        except LocalEntryNotFoundError as error:
            reason = refusal_behind(error) or "the Hub cannot be reached"
            raise FileNotFoundError(f"{self.url} is not in the cache: {reason}") from error
        return open(path, "rb")


def refusal_behind(error: BaseException | None) -> HfHubHTTPError | None:
    """The Hub's own words on a gated or private repository, which its clients turn into "not found"."""
    while error is not None:
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403):
            return error
        error = error.__cause__ or error.__context__
    return None


def current_commit(url: str) -> tuple[HubFile, str] | None:
    """The root of a URL's repository at its newest commit, and the path within. `None` for a bucket."""
    try:
        place: Any = HfFileSystem().resolve_path(url)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"{url}: {refusal_behind(error) or error}") from error
    if not hasattr(place, "repo_id"):
        return None
    commit = HfApi().repo_info(place.repo_id, repo_type=place.repo_type, revision=place.revision).sha
    return HubFile(place.repo_type, place.repo_id, str(commit), ""), place.path_in_repo


class HubSplit(BaseModel):
    """The files of one split of a data set, and the settings of a `Source` that its card gives."""

    files: list[HubFile]
    settings: dict[str, str]

    @property
    def is_kept(self) -> bool:
        return sum(file.size for file in self.files) <= KEPT_SPLIT_BYTES

    def remember(self, source: Source) -> None:
        """Only the Hub can say which files make up a split, so its answer is cached for offline use."""
        if self.is_kept and self != self.recall(source):
            _note(source).write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def recall(cls, source: Source) -> "HubSplit | None":
        try:
            return cls.model_validate_json(_note(source).read_bytes())
        except (OSError, ValueError):
            return None


def _note(source: Source) -> Path:
    split = hashlib.sha256(repr((source.name, source.split or "train")).encode()).hexdigest()[:16]
    folder = cached_assets_path("hf_tokenizers_ext", source.path, assets_dir=constants.HF_ASSETS_CACHE)
    return folder / f"{split}.json"
