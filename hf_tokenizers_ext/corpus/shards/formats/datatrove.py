"""datatrove's files, which nanotron reads: bare ids, the end of each document, and three lines of text."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..manifest import Counts, Options
from .flat import FlatShard, Rows, append, append_ids, mapped

ID_TYPES: tuple[str, ...] = ("uint16", "uint32")


def write(batches: Iterable[Rows], stem: Path, options: Options) -> list[Path]:
    paths = [stem.with_suffix(suffix) for suffix in (".ds", ".ds.index", ".ds.metadata")]
    with paths[0].open("wb") as ids, paths[1].open("wb") as ends:
        for offsets in append_ids(ids, batches, options.dtype):
            append(ends, offsets[1:], "uint64")
        tokens = ids.tell() // np.dtype(options.dtype).itemsize
    paths[2].write_bytes(metadata(tokens, options))
    return paths


def metadata(tokens: int, options: Options) -> bytes:
    assert options.trainer_tokenizer is not None
    id_bytes = np.dtype(options.dtype).itemsize
    return f"{options.trainer_tokenizer.name}|{id_bytes}\n{tokens}\n{in_metric_form(tokens)}".encode()


def in_metric_form(tokens: int) -> str:
    """`44.5 kT` for 44,549."""
    digits, exponent = f"{tokens:.2e}".split("e")
    thousands, shift = divmod(int(exponent), 3)
    return f"{float(digits) * 10**shift:.{2 - shift}f} {['', *'kMGTPE'][thousands]}T"


def read(paths: list[str], counts: Counts, options: Options) -> FlatShard:
    ids, ends, _ = paths
    return FlatShard(mapped(ids, options.dtype), mapped(ends, "uint64"), counts)
