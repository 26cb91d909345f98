"""Keeping the text that a tokenizer is measured on apart from the text that it learns from."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from ..corpus import Source, read_batches
from ..corpus.reading.listing import FileState


def apart_from(data: Sequence[Source], held_out: Sequence[Source]) -> list[Source]:
    """To hold out a source that is also trained on can only mean its validation split."""
    validation = {
        Path(each.path): each.model_copy(update={"split": "validation", "weight": 1}) for each in data
    }
    return [validation.get(Path(each.path), each) for each in held_out]


def require_text(held_out: Sequence[Source]) -> None:
    """Called before training, which can take hours."""
    if next(read_batches(held_out), None) is None:
        raise ValueError("held_out holds no text")


def warn_of_overlap(data: list[FileState], held_out: list[FileState]) -> None:
    if shared := set(data).intersection(held_out):
        warnings.warn(
            f"{min(shared)[0]} is in both data and held_out, which flatters the figures", stacklevel=3
        )
