"""Keeping the text that a tokenizer is measured on apart from the text that it learns from."""

import filecmp
import os
from collections.abc import Sequence
from pathlib import Path

from ..corpus import Source, read_batches
from ..corpus.reading.listing import FileState


def apart_from(data: Sequence[Source], held_out: Sequence[Source]) -> list[Source]:
    """`held_out`, in which a folder or data set that is also in `data` stands for its validation split."""
    validation = {
        Path(each.path): each.model_copy(update={"split": "validation", "weight": 1})
        for each in data
        if not os.path.isfile(each.path)
    }
    return [validation.get(Path(each.path), each) for each in held_out]


def require_text(held_out: Sequence[Source]) -> None:
    """Refuse held-out sources that are empty, before hours of training are spent."""
    if next(read_batches(held_out), None) is None:
        raise ValueError("held_out holds no text")


def refuse_overlap(data: list[FileState], held_out: list[FileState]) -> None:
    """Refuse a held-out file that is also trained on, under its own name or as a link or a copy."""
    trained_by_size: dict[int, list[FileState]] = {}
    for file in data:
        trained_by_size.setdefault(file[1], []).append(file)
    for path, size, version in held_out:
        for other, _, other_version in trained_by_size.get(size, ()):
            # The splits of a data set have one path, and differ in their versions.
            if (path, version) == (other, other_version) or (size and _are_equal_files(path, other)):
                alias = "" if path == other else f" (as {other})"
                raise ValueError(
                    f"{path} is in both held_out and data{alias}: hold out text that is not trained on"
                )


def _are_equal_files(path: str, other: str) -> bool:
    return os.path.isfile(path) and os.path.isfile(other) and filecmp.cmp(path, other, shallow=False)
