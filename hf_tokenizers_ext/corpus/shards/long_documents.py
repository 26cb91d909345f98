"""Documents that are too long to hold in memory, and the pieces in which they are encoded."""

import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from ..reading.line_blocks import MAX_DOCUMENT_BYTES
from ..reading.rows import BATCH_BYTES, TEXT, byte_lengths, rows_at, rows_where, text_array

LONG_BYTES = 2 * BATCH_BYTES


@dataclass(frozen=True)
class ShortDocuments:
    """Texts, and a record of where each came from."""

    texts: pa.Array
    origins: pa.Array

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> "ShortDocuments":
        return cls(*batch.columns)

    @classmethod
    def joined(cls, batches: list["ShortDocuments"]) -> "ShortDocuments":
        return cls(
            pa.concat_arrays([batch.texts for batch in batches]),
            pa.concat_arrays([batch.origins for batch in batches]),
        )

    def as_record_batch(self) -> pa.RecordBatch:
        return pa.record_batch([self.texts, self.origins], ["text", "origin"])

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: slice) -> "ShortDocuments":
        return ShortDocuments(self.texts[rows], self.origins[rows])

    def at(self, rows: np.ndarray) -> "ShortDocuments":
        return ShortDocuments(rows_at(self.texts, rows), rows_at(self.origins, rows))

    def where(self, wanted: np.ndarray) -> "ShortDocuments":
        return ShortDocuments(rows_where(self.texts, wanted), rows_where(self.origins, wanted))


@dataclass(frozen=True)
class LongDocument:
    """A document in stretches that together are valid UTF-8. Until `on_disk`, they can be read only once."""

    stretches: Iterable[bytes]
    origins: pa.Array = None  # The array has one record.

    def mark(self) -> ShortDocuments:
        """A row that stands for this document among others. Its text is null."""
        return ShortDocuments(pa.nulls(1, TEXT), self.origins)

    def on_disk(self, scratch: Path) -> "LongDocument":
        if isinstance(self.stretches, _ScratchFile):
            return self
        return LongDocument(_ScratchFile(self.stretches, scratch / uuid.uuid4().hex), self.origins)


Documents: TypeAlias = ShortDocuments | LongDocument


class Piece(NamedTuple):
    """Whole documents, or else one part of a long document, which may be its first or its last."""

    texts: pa.Array
    origins: pa.Array
    opens: bool = True
    closes: bool = True


class _ScratchFile:
    """Stretches in a file, which is deleted as soon as nothing refers to this object."""

    def __init__(self, stretches: Iterable[bytes], path: Path) -> None:
        self._path = path
        weakref.finalize(self, _delete, path)
        with path.open("wb") as file:
            file.writelines(stretches)

    def __iter__(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            while stretch := file.read(BATCH_BYTES):
                yield stretch


def _delete(path: Path) -> None:
    with suppress(OSError):  # Its folder may have gone first.
        path.unlink()


def long_rows_apart(batches: Iterable[Documents]) -> Iterator[Documents]:
    """The later steps copy a batch several times, so a long row is taken out of it."""
    for documents in batches:
        if isinstance(documents, LongDocument):
            yield documents
        else:
            yield from with_rows_apart(documents, byte_lengths(documents.texts) > LONG_BYTES, _in_stretches)


def with_rows_apart(
    documents: ShortDocuments, is_apart: np.ndarray, document_for: Callable[[ShortDocuments], Documents]
) -> Iterator[Documents]:
    """The documents in their order, with `document_for(row)` in place of each marked row."""
    start = 0
    for row in np.flatnonzero(is_apart).tolist():
        if start < row:
            yield documents[start:row]
        yield document_for(documents[row : row + 1])
        start = row + 1
    if start < len(documents):
        yield documents[start:]


def _in_stretches(row: ShortDocuments) -> LongDocument:
    text = row.texts[0].as_buffer()
    stretches = (text[at : at + BATCH_BYTES].to_pybytes() for at in range(0, len(text), BATCH_BYTES))
    return LongDocument(stretches, row.origins)


def in_pieces(batches: Iterable[Documents], last_cut: Callable[[bytes], int]) -> Iterator[Piece]:
    """`last_cut` finds a place in a stretch at which a cut changes no id, or else gives 0."""
    for documents in batches:
        if not isinstance(documents, LongDocument):
            yield Piece(documents.texts, documents.origins)
            continue
        held: list[bytes] = []
        opens = True
        for stretch in documents.stretches:
            if cut := last_cut(stretch):
                yield Piece(
                    text_array([b"".join([*held, stretch[:cut]])]), documents.origins, opens, closes=False
                )
                held, opens = [], False
            held.append(stretch[cut:])
            if sum(map(len, held)) > MAX_DOCUMENT_BYTES:
                raise ValueError(
                    f"a document has over {MAX_DOCUMENT_BYTES >> 20} MiB with no place to cut it; "
                    "divide it, for a text file with --unit paragraph or line"
                )
        yield Piece(text_array([b"".join(held)]), documents.origins, opens)
