"""`hftok push`: upload a saved tokenizer to the Hub."""

from pathlib import Path
from typing import Annotated

import typer

from .output_options import Overwrite
from .terminal import results
from .train import NoCode


def push(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a saved tokenizer.")],
    repo_id: Annotated[str, typer.Argument(help="The repository, as OWNER/NAME. It is created if missing.")],
    private: Annotated[bool, typer.Option("--private", help="Make a new repository private.")] = False,
    no_code: NoCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Upload a tokenizer's files to the Hub as they are, in one commit. A model's files are left alone.

    If the repository holds another vocabulary, the command stops unless you give `--overwrite`. Further added
    tokens and new settings need no flag.

    The folder's README.md becomes the card. A card that no save wrote, or that was edited, stays.
    `--overwrite` replaces it too, except in a repository that holds a model.
    """
    from ..formats.publishing import push_folder

    try:
        commit = push_folder(folder, repo_id, private=private, remote_code=not no_code, overwrite=overwrite)
    except Exception as error:
        # The errors are matched by name, because the HTTP library of huggingface_hub changes.
        if any(kind.__name__ in ("TransportError", "ConnectionError") for kind in type(error).__mro__):
            raise ConnectionError(f"cannot reach the Hub: {error}") from error
        raise
    results.print(str(commit))
