"""A saved folder as one commit to a Hub repository, planned as a save on disk is."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from .files import Changes, Place


def upload_folder(
    plan: Callable[[Place], Changes],
    repo_id: str,
    *,
    token: bool | str | None,
    private: bool | None,
    revision: str | None,
    **commit_options: Any,
) -> str:
    """Create the repository if need be, commit what `plan` makes of it, and return the commit's address."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
    if revision is not None and not revision.startswith("refs/pr/"):
        api.create_branch(repo_id, branch=revision, exist_ok=True)
    present = set(api.list_repo_files(repo_id, revision=revision))

    def read(name: str) -> bytes | None:
        if name not in present:
            return None
        return Path(api.hf_hub_download(repo_id, name, revision=revision)).read_bytes()

    changes = plan(Place(present, read))
    operations: list[CommitOperationAdd | CommitOperationDelete] = [
        *(CommitOperationAdd(name, data) for name, data in changes.writes.items()),
        *(CommitOperationDelete(name) for name in changes.removals),
    ]
    return api.create_commit(repo_id, operations, revision=revision, **commit_options)
