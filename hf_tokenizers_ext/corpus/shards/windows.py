"""Windows of token shards as a `datasets.Dataset`, whose Arrow columns are views of the mapped files."""

import hashlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
from datasets import Dataset, config
from datasets.table import MemoryMappedTable, Replay

from .manifest import Manifest

# The labels equal the ids, because causal models shift them themselves.
COLUMNS = ("input_ids", "labels")
BATCH_TOKENS = 1 << 24  # Arrow's list offsets have 32 bits, so a shard can need several batches.


class Shards(Protocol):
    manifest: Manifest

    def flat_ids(self) -> Iterator[np.ndarray]: ...


def windows_of(shards: Shards, length: int) -> Dataset:
    """`datasets` pickles a mapped table as the name of an Arrow file and the calls to replay on its table.

    Our file is empty, and the first call swaps in the windows. So a worker maps the shards again instead of
    receiving their ids, and `map` writes its results beside that file, in the cache of `datasets`.
    """
    digests = [file.sha256 for shard in shards.manifest.shards for file in shard.files]
    fingerprint = hashlib.sha256(f"{length} {digests}".encode()).hexdigest()[:32]
    id_type = pa.from_numpy_dtype(np.dtype(shards.manifest.options.dtype))
    schema = pa.schema(dict.fromkeys(COLUMNS, pa.list_(id_type)))
    empty = Path(config.HF_DATASETS_CACHE, "token_windows", fingerprint, "empty.arrow")
    if not empty.exists():
        empty.parent.mkdir(parents=True, exist_ok=True)
        staged = empty.with_name(uuid.uuid4().hex)  # The processes of one training run all do this at once.
        with staged.open("wb") as file:
            pa.ipc.new_stream(file, schema).close()
        staged.replace(empty)
    replays: list[Replay] = [("from_batches", (_Batches(shards, length), schema), {})]
    table = MemoryMappedTable.from_file(str(empty), replays)
    return Dataset(table, fingerprint=fingerprint).with_format("numpy")


@dataclass(frozen=True)
class _Batches:
    shards: Shards
    length: int

    def __deepcopy__(self, _: object) -> "_Batches":
        """`datasets` copies the calls at every change, and a copy of the shards would read their manifest."""
        return self

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        step = max(BATCH_TOKENS // self.length, 1) * self.length
        offsets = pa.array(np.arange(0, step + 1, self.length), pa.int32())
        for ids in self._whole_windows():
            for start in range(0, len(ids), step):
                values = pa.array(ids[start : start + step])
                column = pa.ListArray.from_arrays(offsets[: len(values) // self.length + 1], values)
                yield pa.record_batch([column] * len(COLUMNS), COLUMNS)

    def _whole_windows(self) -> Iterator[np.ndarray]:
        """Runs of ids that fill whole windows. Only a window that crosses the end of a shard is a copy."""
        begun: list[np.ndarray] = []
        for ids in self.shards.flat_ids():
            if lacking := -sum(map(len, begun)) % self.length:
                begun.append(ids[:lacking])
                if len(ids) < lacking:
                    continue
                yield np.concatenate(begun)
            end = len(ids) - (len(ids) - lacking) % self.length
            yield ids[lacking:end]
            begun = [ids[end:]]
