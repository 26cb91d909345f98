"""What every reader shares: the stretch it reads, the batches it yields and the count it keeps."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, BinaryIO, Literal, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fsspec import AbstractFileSystem

from ..storage import full_name, locate, open_stored, reaching, version_tag, without_credentials
from .source import Format, Source
from .tracing import Trace

PART_BYTES = 64_000_000
BATCH_BYTES = 2 << 20
BATCH_ROWS = 1 << 16
TEXT = pa.large_string()

FileState = tuple[str, int, str]  # A file's state is its path, its size and its version tag.


class Records(Protocol):
    """Makes a document of a row that is not text. `wanted` is the column that the source names, if any."""

    def columns(self, names: Iterable[str], wanted: str | None) -> list[str]:
        """The columns among `names` that a reader of tables has to load."""

    def text_of(self, record: dict[str, Any], wanted: str | None) -> bytes:
        """The document in UTF-8. A `ValueError` makes it a bad row."""


@dataclass(frozen=True)
class Extent:
    """A file, or a stretch of one, and how to read it."""

    source: Source
    path: str
    format: Format | Literal["dataset"]
    size: int  # This counts the bytes as stored, and is 0 if they are unknown.
    version: str  # The version changes when the file does.
    start: int = 0  # `start` and `stop` count bytes, Parquet row groups or the shards of a data set.
    stop: int | None = None
    lost_line_ends: bool = False  # `datasets` made these rows of text files, and stripped their newlines.
    data_set: FileState | None = None  # A shard of a data set has this, and is neither cut nor grouped.
    opener: Callable[[], BinaryIO] | None = None  # A file at a Hub commit has one, and cannot change.
    listed_size: int = 0  # The whole file had this size when it was listed.
    shorten_line: Callable[[Iterator[bytes]], bytes] | None = None  # This takes a long line in stretches.
    records: Records | None = None
    trace: Trace | None = None
    lines_before: int = 0  # A traced job counts the file's lines before `start`.
    source_number: int = 0  # An encoding job numbers its sources, and the files of each.
    file_number: int = 0

    @classmethod
    def of(cls, source: Source, filesystem: AbstractFileSystem, name: str, info: dict[str, Any]) -> "Extent":
        """The whole of a file, from fsspec's details of it."""
        size, version = info["size"] or 0, version_tag(filesystem, info) or str(filesystem.ukey(name))
        return cls(
            source, full_name(filesystem, name), source.format_of(name), size, version, listed_size=size
        )

    @property
    def state(self) -> FileState:
        return self.data_set or (self.path, self.size, self.version)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The whole file, as stored. If it is no longer the one that was listed, leaving raises an error."""
        with reaching(self.path):
            if self.opener:
                with self.opener() as file:
                    yield file
                return
            filesystem, _ = locate(self.source.path)  # Only this URL knows the host, or the archive.
            # S3's driver reads 50 MB ahead, which would be many times a shuffled job's stretch.
            is_short_stretch = self.size < min(self.listed_size, PART_BYTES // 4)
            try:
                with open_stored(filesystem, self.path, BATCH_BYTES if is_short_stretch else None) as file:
                    yield file
            except ValueError:  # What looks like damage may be a change.
                self._refuse_change(filesystem)
                raise
            self._refuse_change(filesystem)

    def _refuse_change(self, filesystem: AbstractFileSystem) -> None:
        if not self.listed_size:  # A web page's links come without details.
            return
        filesystem.invalidate_cache(self.path)
        info = filesystem.info(self.path)
        tag = version_tag(filesystem, info) or self.version
        if (info["size"], tag.strip('"')) != (self.listed_size, self.version.strip('"')):
            raise ValueError(
                f"{without_credentials(self.path)} changed while it was being read; "
                "start again once nothing writes to it"
            )


class Batch(NamedTuple):
    """Documents, and how often each one counts (`None`: once)."""

    texts: pa.Array
    counts: np.ndarray | None = None


@dataclass
class Tally:
    """The counts of a read so far. Give an empty one to `read_batches`; `str(tally)` reports it in one line.

    `rows` and `text_bytes` count the documents that were read, before any weight. `blank_rows` and `bad_rows`
    were skipped. `stored_bytes` is how far the read has come in the files as they are stored.
    """

    rows: int = 0
    text_bytes: int = 0
    blank_rows: int = 0
    bad_rows: int = 0
    stored_bytes: int = 0

    def add(self, other: "Tally") -> None:
        """Add the counts of another tally to this one."""
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)

    def reject(self, source: Source, message: str | Callable[[], str]) -> None:
        """Count a bad row if the source skips bad rows, or else raise a `ValueError` with the message.

        A message that is costly to make can be given as a function.
        """
        if not source.skip_bad_rows:
            message = message() if callable(message) else message
            raise ValueError(f"{message} (--skip-bad-rows skips such rows)") from None
        self.bad_rows += 1

    def __str__(self) -> str:
        read = f"{self.rows:,} documents, {self.text_bytes / 1e6:,.1f} MB"
        if self.blank_rows or self.bad_rows:
            return f"{read}; skipped {self.blank_rows:,} blank and {self.bad_rows:,} bad rows"
        return read


# `pa.array`, `pa.scalar` and `to_numpy` import pandas, at half a second and 50 MB. These helpers do not.
def text_array(texts: list[bytes]) -> pa.Array:
    """`texts` must be valid UTF-8."""
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    return pa.Array.from_buffers(
        TEXT, len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))]
    )


def rows_where(texts: pa.Array, wanted: np.ndarray) -> pa.Array:
    bits = pa.py_buffer(np.packbits(wanted, bitorder="little"))
    return texts.filter(pa.Array.from_buffers(pa.bool_(), len(wanted), [None, bits]))


def rows_at(texts: pa.Array, places: np.ndarray) -> pa.Array:
    indices = pa.py_buffer(places.astype(np.int64, copy=False))
    return texts.take(pa.Array.from_buffers(pa.int64(), len(places), [None, indices]))


def is_blank(texts: pa.Array) -> np.ndarray:
    return np.from_dlpack(pc.utf8_is_space(texts).cast(pa.uint8())).view(bool) | (byte_lengths(texts) == 0)


def as_documents(batch: Batch, tally: Tally, line_end: bytes, trace: Trace | None = None) -> Batch:
    """The rows that are not blank, each followed by `line_end`."""
    texts, counts = batch
    if trace:
        trace.advance(~is_blank(texts) | (counts is not None))
    if counts is None and (blank := is_blank(texts)).any():
        tally.blank_rows += int(blank.sum())
        texts = rows_where(texts, ~blank)
    return Batch(
        pc.binary_join_element_wise(texts, *text_array([line_end, b""])) if line_end else texts, counts
    )


def byte_lengths(texts: pa.Array) -> np.ndarray:
    return np.from_dlpack(pc.binary_length(texts))


def bounded(batch: Batch) -> Iterator[Batch]:
    """The batch in slices of at most about twice `BATCH_BYTES`."""
    texts, counts = batch
    windows = np.cumsum(byte_lengths(texts)) // (2 * BATCH_BYTES)
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(windows)) + 1).tolist(), len(texts)]):
        yield Batch(texts[start:stop], None if counts is None else counts[start:stop])


def find_column(names: Iterable[str], wanted: str | None) -> str | None:
    """The name that is `wanted`, exactly or else apart from case and surrounding spaces."""
    names, wanted = list(names), wanted or "text"
    if wanted in names:
        return wanted
    return next((name for name in names if name.strip().casefold() == wanted.strip().casefold()), None)


def missing_column(names: Iterable[str], wanted: str | None) -> str:
    return f"no column {wanted or 'text'!r} among {str(list(names))[:200]}; name one with --column"


def batched(texts: Iterable[bytes]) -> Iterator[Batch]:
    """Batches of a bounded size, however long or short the UTF-8 texts are."""
    batch: list[bytes] = []
    size = 0
    for text in texts:
        batch.append(text)
        size += len(text)
        if size >= BATCH_BYTES or len(batch) == BATCH_ROWS:
            yield Batch(text_array(batch))
            batch, size = [], 0
    if batch:
        yield Batch(text_array(batch))
