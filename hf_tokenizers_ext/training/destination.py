"""Checks on the folder that a result is to be saved in, made before the work is done."""

import os
import warnings
from pathlib import Path

from ..runtime.folder.files import CONFIG_FILE

TOKENIZER_FILES = (CONFIG_FILE, "tokenizer.json", "tokenizer.jsonl")


def require_writable(out: Path) -> None:
    nearest = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"cannot save in {out}: {nearest} is not a folder that can be written to")


def check_destination(out: Path, original: str | None = None) -> None:
    """Warn if a tokenizer in `out` will be replaced, and refuse if it is the `original` of the new one."""
    require_writable(out)
    if not any((out / name).exists() for name in TOKENIZER_FILES):
        return
    if original is not None and _lies_in(Path(original).expanduser(), out):
        raise FileExistsError(f"saving in {out} would replace the original tokenizer; choose another folder")
    warnings.warn(f"the tokenizer that is in {out} will be replaced", stacklevel=2)


def _lies_in(original: Path, out: Path) -> bool:
    folders = (original.parent, original.resolve().parent) if original.is_file() else (original,)
    return any(folder.exists() and folder.samefile(out) for folder in folders)
