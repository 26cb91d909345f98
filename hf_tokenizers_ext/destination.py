"""Where a result is saved: the check before the work is done, and the atomic write after it."""

import os
from pathlib import Path

from .runtime.jit.staging import STAGING_PREFIX, replacing

__all__ = ["STAGING_PREFIX", "check_destination", "replacing", "require_writable"]


def check_destination(out: str | os.PathLike[str], *, overwrite: bool, is_file: bool = False) -> None:
    """Refuse a place that cannot take the result, or that holds something unless `overwrite`.

    The result is a folder, unless `is_file`. An empty folder and an empty file hold nothing.
    """
    out = Path(out)
    if out.exists() and not (out.is_file() if is_file else out.is_dir()):
        raise ValueError(f"cannot save in {out}: it is not a {'file' if is_file else 'folder'}")
    require_writable(out.absolute().parent if is_file else out)
    if not overwrite and out.exists() and (out.stat().st_size if is_file else any(out.iterdir())):
        raise FileExistsError(
            f"{out} is not empty; choose another place, or pass --overwrite (in Python, overwrite=True)"
        )


def require_writable(folder: Path) -> None:
    """Refuse a folder that can be neither written to nor made."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"cannot save in {folder}: {nearest} is not a folder that can be written to")
