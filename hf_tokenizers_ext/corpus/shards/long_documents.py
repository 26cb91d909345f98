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
from ..reading.rows import BATCH_BYTES, byte_lengths, text_array

LONG_BYTES = 2 * BATCH_BYTES


@dataclass(frozen=True)
class LongDocument:
    """The stretches together are valid UTF-8. They can be read only once, unless they are `on_disk`."""

    stretches: Iterable[bytes]

    def on_disk(self, scratch: Path) -> "LongDocument":
        if isinstance(self.stretches, _ScratchFile):
            return self
        return LongDocument(_ScratchFile(self.stretches, scratch / uuid.uuid4().hex))


Documents: TypeAlias = pa.Array | LongDocument


class Piece(NamedTuple):
    """Whole documents, or else one part of a long document, which may be its first or its last."""

    texts: pa.Array
    opens: bool = True
    closes: bool = True


class _ScratchFile:
    """The file is deleted as soon as nothing refers to it."""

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
            yield from with_rows_apart(documents, byte_lengths(documents) > LONG_BYTES, _in_stretches)


def with_rows_apart(
    texts: pa.Array, is_apart: np.ndarray, document_for: Callable[[pa.Scalar], LongDocument]
) -> Iterator[Documents]:
    """The texts in their order, with a long document in place of each marked row."""
    start = 0
    for row in np.flatnonzero(is_apart).tolist():
        if start < row:
            yield texts[start:row]
        yield document_for(texts[row])
        start = row + 1
    if start < len(texts):
        yield texts[start:]


def _in_stretches(row: pa.Scalar) -> LongDocument:
    text = row.as_buffer()
    return LongDocument(text[at : at + BATCH_BYTES].to_pybytes() for at in range(0, len(text), BATCH_BYTES))


def in_pieces(batches: Iterable[Documents], last_cut: Callable[[bytes], int]) -> Iterator[Piece]:
    """`last_cut` finds a place in a stretch at which a cut changes no id, or else gives 0."""
    for documents in batches:
        if not isinstance(documents, LongDocument):
            yield Piece(documents)
            continue
        held: list[bytes] = []
        opens = True
        for stretch in documents.stretches:
            if cut := last_cut(stretch):
                yield Piece(text_array([b"".join([*held, stretch[:cut]])]), opens, closes=False)
                held, opens = [], False
            held.append(stretch[cut:])
            if sum(map(len, held)) > MAX_DOCUMENT_BYTES:
                raise ValueError(
                    f"a document has over {MAX_DOCUMENT_BYTES >> 20} MiB with no place to cut it; "
                    "divide it, for a text file with --unit paragraph or line"
                )
        yield Piece(text_array([b"".join(held)]), opens)
