"""`hftok push`: upload a saved tokenizer to the Hub."""

from pathlib import Path
from typing import Annotated

import typer

from .output_options import Overwrite
from .terminal import results
from .train import NoCode


def push(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A saved tokenizer.")],
    repo_id: Annotated[str, typer.Argument(help="The repository, as OWNER/NAME. It is created if missing.")],
    private: Annotated[bool, typer.Option("--private", help="Make a new repository private.")] = False,
    no_code: NoCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Upload a tokenizer's files as they are. A model's own files and README are left alone."""
    from ..formats.publishing import push_folder

    try:
        commit = push_folder(folder, repo_id, private=private, remote_code=not no_code, overwrite=overwrite)
    except Exception as error:
        # Known by name, because the HTTP library under huggingface_hub changes between its versions.
        if any(kind.__name__ in ("TransportError", "ConnectionError") for kind in type(error).__mro__):
            raise ConnectionError(f"cannot reach the Hub: {error}") from error
        raise
    results.print(str(commit))
