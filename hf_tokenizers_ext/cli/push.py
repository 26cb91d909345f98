"""`hftok push`: upload a saved tokenizer to the Hub."""

from pathlib import Path
from typing import Annotated

import typer

from .terminal import results
from .train import NoCode


def push(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A saved tokenizer.")],
    repo_id: Annotated[str, typer.Argument(help="The repository, as OWNER/NAME. It is created if missing.")],
    private: Annotated[bool, typer.Option("--private", help="Make a new repository private.")] = False,
    no_code: NoCode = False,
) -> None:
    """Upload a tokenizer's code, tables and card. A model's own files and README are left alone."""
    from ..formats import load
    from ..formats.files import read_text

    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder; give the folder that holds the saved tokenizer")
    tokenizer = load(folder)
    card = folder / "README.md"
    if card.is_file():  # as it is now, with any edits since it was saved
        tokenizer.attachments[card.name] = read_text(card)
    try:
        commit = tokenizer.push_to_hub(repo_id, private=private or None, remote_code=not no_code)
    except Exception as error:
        # Known by name, because the HTTP library under huggingface_hub changes between its versions.
        if any(kind.__name__ in ("TransportError", "ConnectionError") for kind in type(error).__mro__):
            raise ConnectionError(f"cannot reach the Hub: {error}") from error
        raise
    results.print(str(commit))
