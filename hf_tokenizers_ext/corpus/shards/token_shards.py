"""Reading a folder of token shards: by document, or as fixed-length windows to train on."""

import errno
import functools
import hashlib
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ..storage import is_local, open_stored, reaching
from .folder import TRAIN, VALIDATION, ShardFolder
from .formats import FORMATS
from .formats.flat import find_stretch
from .formats.parquet import ParquetRows
from .manifest import MANIFEST_FILE, Manifest
from .origins import ORIGINS_SUFFIX, PLACE_NAMES, Origin

if TYPE_CHECKING:
    from datasets import Dataset

# A Parquet shard keeps a decoded row group for as long as it is open.
OPEN_SHARDS = 64


class TokenShards:
    """A finished folder of token shards, in any format. `len` counts the documents and `[i]` is one's ids.

    After packing, the items are the packed rows. An item is a read-only numpy array of the stored type, and a
    view of the mapped file. Of Parquet shards it is a copy that costs the decoding of a whole row group, so
    read them in order, or with `datasets`. `manifest` says how the shards were made, and `folder` where they
    are.

    `folder` may be an fsspec URL, but a remote folder offers only `len`, `manifest` and `verify`. A folder
    without shards raises a `FileNotFoundError`, and an unfinished job or a damaged file a `ValueError`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = ShardFolder(folder)
        manifest = self._folder.read_manifest()
        if manifest is None:
            if (self._folder / TRAIN).read_manifest():
                raise FileNotFoundError(f"{folder} is divided; open its folder {TRAIN} or {VALIDATION}")
            raise FileNotFoundError(f"{folder} holds no token shards: it has no {MANIFEST_FILE}")
        if manifest.counts is None:
            raise ValueError(f"the job that writes {folder} has not finished; run the same command again")
        self.manifest: Manifest = manifest
        self.folder: str = self._folder.name
        self._row_starts = np.cumsum([0, *(shard.counts.rows for shard in manifest.shards)])
        self._reader = functools.lru_cache(OPEN_SHARDS)(self._open_shard)
        self._origins = functools.lru_cache(OPEN_SHARDS)(self._open_origins)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._folder.url,)  # DataLoader workers open the files again, and copy nothing.

    def __len__(self) -> int:
        return int(self._row_starts[-1])

    def __getitem__(self, index: int) -> np.ndarray:
        number, row = find_stretch(self._row_starts, _in_range(index, len(self)))
        with self._reading(number) as shard:
            return shard.row(row)

    def origin(self, index: int) -> Origin:
        """Where a document came from. The job must have had `--keep` or `--trace`.

        The result has the numbers of the `source`, of the `file` in it and of the `row` in that, all from 0,
        the `file_name`, and a dict of the kept `columns`. In JSON Lines, CSV and text by line, the row is the
        line on which the document starts.
        """
        if self.manifest.options.keep is None:
            raise ValueError(f"{self._folder.name} is not traced; encode with --keep COLUMN or --trace")
        number, row = find_stretch(self._row_starts, _in_range(index, len(self)))
        with self._reading(number, self._origins) as origins:
            [columns] = origins[row].to_pylist()
            source, file, row = map(columns.pop, PLACE_NAMES)
        files = (self.manifest.sources or [])[source].files  # The files of a data set share one entry.
        return Origin(source, file, files[min(file, len(files) - 1)].name, row, columns)

    def windows(self, length: int, *, separate_documents: bool = False) -> "Dataset":
        """Consecutive windows across documents and shards, for `Trainer`, `SFTTrainer` or a `DataLoader`.

        Item i is `{"input_ids": ids, "labels": ids}` for the i-th `length` tokens. A short end is left out.
        The result is a `datasets.Dataset` in the numpy format, whose columns are views of the mapped shards
        and have their type, such as `uint16`. To mix it with a data set of another type, `cast` one of the
        two. Every shard is mapped at once, and Linux allows a process about 65,000 maps. Parquet shards are
        refused.

        `separate_documents` adds `position_ids` that restart at each document, and the `seq_lengths` between
        the restarts. The label at each restart is -100. These windows are a copy, in the cache of `datasets`,
        of 10 to 12 bytes for each token. Shards that were packed are refused.
        """
        from .separated_windows import separated  # Both import `datasets`, which takes a second.
        from .windows import windows_of

        self._refuse_parquet()
        if not 0 < (length := operator.index(length)) < 2**31:
            raise ValueError(f"a window has at least one token and fewer than 2**31, not {length}")
        if not separate_documents:
            return windows_of(self, length)
        if self.manifest.options.pack:
            raise ValueError(f"{self._folder.name} was packed, and does not say where its documents end")
        return separated(windows_of(self, length), length, self._document_ends())

    def _refuse_parquet(self) -> None:
        if self.manifest.options.format == "parquet":
            raise ValueError(
                f"{self._folder.name} holds Parquet shards, and windows need npy; "
                "encode with --format npy, or with --pack for rows of one length"
            )

    def _document_ends(self) -> Iterator[np.ndarray]:
        tokens_before = 0
        for number, stored in enumerate(self.manifest.shards):
            if stored.counts.tokens:
                with self._reading(number) as shard:
                    ends = shard.ends.astype(np.int64)
                yield ends + tokens_before
                tokens_before += stored.counts.tokens

    def flat_ids(self) -> Iterator[np.ndarray]:
        """Yield the ids of each shard in turn, as a view of its file. Parquet shards are refused."""
        self._refuse_parquet()
        for number, stored in enumerate(self.manifest.shards):
            if stored.counts.tokens:
                with self._reading(number) as shard:
                    ids = shard.ids
                yield ids

    def verify(self) -> None:
        """Check the SHA-256 of every file. A `ValueError` names the missing and the damaged files."""
        files = [file for shard in self.manifest.shards for file in shard.files]
        damaged = [file.name for file in files if self._checksum(file.name) != file.sha256]
        if damaged:
            raise self._damaged(", ".join(damaged))

    def _checksum(self, name: str) -> str | None:
        folder = self._folder
        try:
            with reaching(folder.name), open_stored(folder.filesystem, f"{folder.path}/{name}") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except FileNotFoundError:
            return None

    def _open_shard(self, number: int) -> Any:
        shard, options = self.manifest.shards[number], self.manifest.options
        paths = [f"{self._folder.path}/{file.name}" for file in shard.files]
        paths = [path for path in paths if not path.endswith(ORIGINS_SUFFIX)]
        return FORMATS[options.format].read(paths, shard.counts, options)

    def _open_origins(self, number: int) -> ParquetRows:
        shard, names = self.manifest.shards[number], [*PLACE_NAMES, *(self.manifest.options.keep or ())]
        return ParquetRows(f"{self._folder.path}/{shard.files[0].name}", shard.counts, names)

    @contextmanager
    def _reading(self, number: int, opened: Callable[[int], Any] | None = None) -> Iterator[Any]:
        if not is_local(self._folder.filesystem):
            raise ValueError(f"{self._folder.name} is not a local folder; copy or mount it")
        try:
            yield (opened or self._reader)(number)
        except (OSError, EOFError, ValueError, pa.ArrowException) as error:
            # Arrow reports a broken page as an OSError without a number. A refused or failed read has one.
            if isinstance(error, OSError) and error.errno not in (None, errno.ENOENT):
                raise
            raise self._damaged(
                ", ".join(file.name for file in self.manifest.shards[number].files)
            ) from error

    def _damaged(self, names: str) -> ValueError:
        return ValueError(
            f"{self._folder.name}: missing or damaged: {names}; delete these and run the same job again"
        )


def _in_range(index: int, count: int) -> int:
    index = operator.index(index)
    if not -count <= index < count:
        raise IndexError(f"index {index} is out of range for {count:,} items")
    return index % count
