"""Two numpy files: the flat ids, and the offsets of the rows among them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..manifest import Counts, Options
from .flat import FlatShard, Rows, append, append_ids, little_endian, mapped

ID_TYPES: tuple[str, ...] = ("uint8", "uint16", "uint32")


def write(batches: Iterable[Rows], stem: Path, options: Options) -> list[Path]:
    path = stem.with_suffix(".ids.npy")
    with _growing_array(path, options.dtype) as file:
        return [path, write_offsets(append_ids(file, batches, options.dtype), stem)]


def write_offsets(batches: Iterable[np.ndarray], stem: Path) -> Path:
    path = stem.with_suffix(".offsets.npy")
    with _growing_array(path, "int64") as file:
        append(file, np.zeros(1), "int64")
        for offsets in batches:
            append(file, offsets[1:], "int64")
    return path


@contextmanager
def _growing_array(path: Path, dtype: str) -> Iterator[BinaryIO]:
    """numpy pads the header, so that it can be rewritten in place once the length is known."""
    item = little_endian(dtype)
    header = {"descr": item.str, "fortran_order": False}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header | {"shape": (0,)})
        start = file.tell()
        yield file
        length = (file.tell() - start) // item.itemsize
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (length,)})


def read(paths: list[str], counts: Counts, options: Options) -> FlatShard:
    ids, offsets = map(load, paths)
    return FlatShard(ids, offsets[1:], counts)


def load(path: str) -> np.ndarray:
    stored = np.load(path, mmap_mode="r")
    return mapped(path, stored.dtype.name, stored.offset)
