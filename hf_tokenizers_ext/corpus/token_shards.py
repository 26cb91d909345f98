"""Reading a folder of token shards: by document, or as fixed-length windows to train on."""

import functools
import hashlib
import operator
import os
from typing import Any

import numpy as np

from .manifest import MANIFEST_FILE, Manifest
from .shard_folder import ShardFolder
from .storage import is_local

# Each open shard holds two file descriptors, and a process is commonly allowed 256 or 1,024.
OPEN_SHARDS = 64


class TokenShards:
    """The output of `hftok encode`, memory-mapped. `len` counts the documents and `[i]` is one's ids.

    After packing, the items are the packed rows. `manifest` says how the shards were made.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = ShardFolder(folder)
        manifest = self._folder.read_manifest()
        if manifest is None:
            raise FileNotFoundError(f"{folder} holds no token shards: it has no {MANIFEST_FILE}")
        if manifest.counts is None:
            raise ValueError(f"the job that writes {folder} has not finished; run the same command again")
        self.manifest: Manifest = manifest
        self._row_starts = np.cumsum([0, *(shard.counts.rows for shard in manifest.shards)])
        self._token_starts = np.cumsum([0, *(shard.counts.tokens for shard in manifest.shards)])
        self._arrays = functools.lru_cache(OPEN_SHARDS)(self._map_shard)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._folder.name,)  # DataLoader workers map the files again, and copy nothing.

    def __len__(self) -> int:
        return int(self._row_starts[-1])

    def __getitem__(self, index: int) -> np.ndarray:
        """A read-only view, in the stored type."""
        number, row = _find(self._row_starts, _in_range(index, len(self)))
        ids, offsets = self._arrays(number)
        return ids[offsets[row] : offsets[row + 1]]

    def windows(self, length: int) -> "TokenWindows":
        """Consecutive windows across documents and shards, as a data set for `Trainer` or a `DataLoader`."""
        return TokenWindows(self, length)

    def verify(self) -> None:
        """Read every shard, and raise a `ValueError` naming those that are missing or damaged."""
        files = [file for shard in self.manifest.shards for file in shard.files]
        damaged = [file.name for file in files if self._checksum(file.name) != file.sha256]
        if damaged:
            raise self._damaged(", ".join(damaged))

    def _checksum(self, name: str) -> str | None:
        try:
            with self._folder.filesystem.open(f"{self._folder.path}/{name}", "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except FileNotFoundError:
            return None

    def _tokens(self, start: int, length: int) -> np.ndarray:
        stretches = []
        while length:
            number, first = _find(self._token_starts, start)
            stretches.append(self._arrays(number)[0][first : first + length])
            start += len(stretches[-1])
            length -= len(stretches[-1])
        return np.concatenate(stretches, dtype=np.int64)

    def _map_shard(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        if self.manifest.options.format != "npy":
            raise ValueError(
                f"{self._folder.name} holds Parquet shards; read them with datasets.load_dataset"
            )
        if not is_local(self._folder.filesystem):
            raise ValueError(f"{self._folder.name} cannot be memory-mapped; copy or mount it")
        shard = self.manifest.shards[number]
        names = ", ".join(file.name for file in shard.files)
        try:
            ids, offsets = (
                np.load(f"{self._folder.path}/{file.name}", mmap_mode="r") for file in shard.files
            )
        except (FileNotFoundError, EOFError, ValueError) as error:
            raise self._damaged(names) from error
        if ids.shape != (shard.counts.tokens,) or offsets.shape != (shard.counts.rows + 1,):
            raise self._damaged(names)
        return np.asarray(ids), np.asarray(offsets)

    def _damaged(self, names: str) -> ValueError:
        return ValueError(
            f"{self._folder.name}: missing or damaged: {names}; delete these and run the same job again"
        )


class TokenWindows:
    """Item i is `{"input_ids": ids, "labels": ids}` for the i-th `length` tokens. A short end is left out."""

    def __init__(self, shards: TokenShards, length: int) -> None:
        self._shards = shards
        self._length = operator.index(length)
        if self._length < 1:
            raise ValueError(f"a window has at least one token, not {length}")

    def __len__(self) -> int:
        return int(self._shards._token_starts[-1]) // self._length

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        ids = self._shards._tokens(_in_range(index, len(self)) * self._length, self._length)
        return {"input_ids": ids, "labels": ids.copy()}  # Causal models shift the labels themselves.


def _in_range(index: int, count: int) -> int:
    index = operator.index(index)
    if not -count <= index < count:
        raise IndexError(f"index {index} is out of range for {count:,} items")
    return index % count


def _find(starts: np.ndarray, position: int) -> tuple[int, int]:
    """The shard that holds a position, passing over empty shards, and the position within it."""
    number = int(starts.searchsorted(position, side="right")) - 1
    return number, position - int(starts[number])
