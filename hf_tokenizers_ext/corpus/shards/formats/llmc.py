"""llm.c's `.bin`: a header of 256 int32, then the ids.

It does not say where documents end, so `npy` offsets lie beside it.
"""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..manifest import Counts, Options
from . import npy
from .flat import FlatShard, Rows, append_ids, mapped

MAGIC_AND_VERSION = {"uint16": (20240520, 1), "uint32": (20240801, 7)}
ID_TYPES = tuple(MAGIC_AND_VERSION)
HEADER = struct.Struct("<3i1012x")
MAX_TOKENS = 2**31 - 1


def write(batches: Iterable[Rows], stem: Path, options: Options) -> list[Path]:
    path, tokens = stem.with_suffix(".bin"), 0

    def counted() -> Iterator[Rows]:
        nonlocal tokens
        for ids, offsets in batches:
            tokens += len(ids)
            if tokens > MAX_TOKENS:
                raise ValueError(
                    f"{path.name} would exceed the {MAX_TOKENS:,} tokens that llm.c can count; "
                    "lower --shard-mb, give a long text file a --unit, or divide the largest file"
                )
            yield ids, offsets

    with path.open("wb") as file:
        file.seek(HEADER.size)
        offsets_path = npy.write_offsets(append_ids(file, counted(), options.dtype), stem)
        file.seek(0)
        file.write(HEADER.pack(*MAGIC_AND_VERSION[options.dtype], tokens))
    return [path, offsets_path]


def read(paths: list[str], counts: Counts, options: Options) -> FlatShard:
    ids, offsets = paths
    return FlatShard(mapped(ids, options.dtype, HEADER.size), npy.load(offsets)[1:], counts)
