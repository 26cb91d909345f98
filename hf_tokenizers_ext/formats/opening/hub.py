"""A tokenizer's data files, from the Hub into its cache.

They are fetched one by one, as transformers does it, because a mirror may serve files but no listing.
"""

from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, hf_hub_download, snapshot_download
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RevisionNotFoundError,
)

from ...runtime.folder.files import SETTINGS_FILES, TEMPLATES_FOLDER, USUAL_TABLES, Place, place_of, recorded
from ..vocabularies.file_names import SUFFIXES, best_vocabulary, companions, search_order, vocab_name

CLIENT_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "token")

_USUAL_NAMES = [name for name in ("config.json", *SETTINGS_FILES, *USUAL_TABLES) if "*" not in name]
# A ".model" file that fits none of these patterns can be gigabytes of weights.
_SMALL_MODELS = ("*token*.model", "*piece*.model", "spm*.model")


def fetch(repo: str, inside: Path, *, local_files_only: bool = False, **client: Any) -> Path:
    """The cached copy of the file or folder `inside` the repository. The cache stands in if the Hub fails."""
    is_file = inside.suffix.lower() in SUFFIXES or ".model" in inside.suffixes
    folder, name = (inside.parent, inside.name) if is_file else (inside, None)
    failure: Exception | None = None
    if not local_files_only:
        try:
            return _Download(repo, folder, client).run(name)
        except HFValidationError:
            raise FileNotFoundError(f"{repo}: no such file or folder") from None
        except _NotThere:
            raise
        except Exception as error:  # The HTTP library, with its errors, changes between versions.
            failure = error
    if not client.get("force_download") and (cached := _cached(repo, inside, client)):
        return cached
    if isinstance(failure, GatedRepoError | RevisionNotFoundError):
        raise failure
    reason = f"the Hub gave none: {failure}" if failure else "local_files_only finds none in the cache"
    raise FileNotFoundError(f"{repo}: no such file or folder, and {reason}") from failure


def _cached(repo: str, inside: Path, client: dict[str, Any]) -> Path | None:
    try:
        # With no patterns, the client does not insist on the repository's other files.
        path = Path(snapshot_download(repo, local_files_only=True, allow_patterns=[], **client), inside)
    except (LocalEntryNotFoundError, HFValidationError):
        return None
    return path if path.is_file() or best_vocabulary(place_of(path)) else None


class _NotThere(FileNotFoundError):
    """The Hub has answered, and the repository lacks what was asked for."""


class _Download:
    """A download of files from one folder of a repository, all at one commit."""

    def __init__(self, repo: str, folder: Path, client: dict[str, Any]) -> None:
        self._repo, self._folder, self._client = repo, folder, dict(client)
        self._fetched: dict[str, Path | None] = {}
        self._refusal: BaseException | None = None
        self._listed: list[str] | None = None
        if not client.get("proxies"):  # The request for a listing would go around the proxies.
            with suppress(HfHubHTTPError):
                self._listed = self._list()

    def run(self, name: str | None) -> Path:
        """Fetch the settings and a vocabulary. Return the file `name`, or without a name the folder."""
        names = _USUAL_NAMES if self._listed is None else self._listed
        place = Place([each for each in names if _is_small(each)], self._read)
        saved = [each for each in recorded(place.section()) if not each.endswith(".py")]
        for each in (*place.matching("config.json", *SETTINGS_FILES), *saved):
            self._file(each)
        if name:
            self._vocabulary(vocab_name(name))
            if path := self._file(name):
                return path
        else:
            for pattern in search_order(place):
                if found := [path for each in place.matching(pattern) if (path := self._vocabulary(each))]:
                    return found[0].parent
        if self._refusal:
            raise self._refusal
        raise _NotThere(
            f"{self._repo} on the Hub has no {(self._folder / (name or 'vocabulary')).as_posix()}"
        )

    def _list(self, *below: str) -> list[str]:
        folder = self._folder.joinpath(*below)
        options: dict[str, Any] = {key: self._client.get(key) for key in ("revision", "repo_type", "token")}
        entries = HfApi().list_repo_tree(self._repo, "/".join(folder.parts) or None, **options)
        names = [Path(entry.path).relative_to(self._folder).as_posix() for entry in entries]
        return names + (self._list(TEMPLATES_FOLDER) if TEMPLATES_FOLDER in names else [])

    def _vocabulary(self, name: str) -> Path | None:
        if path := self._file(name):
            for each in companions(name):
                self._file(each)
        return path

    def _read(self, name: str) -> bytes | None:
        return path.read_bytes() if (path := self._file(name)) else None

    def _file(self, name: str) -> Path | None:
        may_exist = self._listed is None or name in self._listed or "/" in name
        if may_exist and name not in self._fetched:
            self._fetched[name] = self._request(self._folder / name)
        return self._fetched.get(name)

    def _request(self, file: Path) -> Path | None:
        try:
            path = Path(hf_hub_download(self._repo, file.as_posix(), **self._client))
        except LocalEntryNotFoundError as error:
            # A mirror may answer for a missing file with a bare status, which the client takes for a failure.
            cause = error.__cause__
            is_bare = isinstance(cause, HfHubHTTPError) and cause.response.status_code in (403, 404)
            if self._listed is not None or not is_bare:
                raise
            self._refusal = cause
            return None
        except EntryNotFoundError:
            return None
        # The snapshot's folder is named by its commit, from which all later files must come too.
        self._client["revision"] = path.parents[len(file.parts) - 1].name
        return path


def _is_small(name: str) -> bool:
    return not name.endswith(".model") or any(fnmatchcase(name, pattern) for pattern in _SMALL_MODELS)
