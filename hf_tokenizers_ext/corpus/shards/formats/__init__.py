"""The layouts of a shard's files. Each module writes and reads one, little-endian throughout."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import numpy as np

from ..manifest import Counts, Options, ShardFormat
from . import datatrove, llmc, megatron, npy, parquet
from .flat import Rows


class Reader(Protocol):
    def row(self, number: int) -> np.ndarray: ...


class Format(Protocol):
    ID_TYPES: tuple[str, ...]  # The narrowest type comes first.

    def write(self, batches: Iterable[Rows], stem: Path, options: Options) -> list[Path]: ...

    def read(self, paths: list[str], counts: Counts, options: Options) -> Reader:
        """Open the files that `write` returned. Raises a `ValueError` if they disagree with `counts`."""


FORMATS: dict[ShardFormat, Format] = {
    "npy": npy,
    "parquet": parquet,
    "megatron": megatron,
    "datatrove": datatrove,
    "llmc": llmc,
}
TRAINER_FORMATS = ("megatron", "datatrove", "llmc")
