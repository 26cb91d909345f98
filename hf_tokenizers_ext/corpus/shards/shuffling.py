"""A uniform shuffle of any amount of text in bounded memory, the same for a seed on every machine."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..reading.rows import TEXT, Batch, bounded, rows_at, rows_where
from .long_documents import Documents, LongDocument, with_rows_apart

HELD_BYTES = 16 << 20
PILES = 16
SCHEMA = pa.schema({"text": TEXT})


def permutation(count: int, bits: np.random.PCG64) -> np.ndarray:
    """numpy promises the same raw bits in every release, but not the same `Generator.permutation`."""
    return np.argsort(bits.random_raw(count), kind="stable")


def shuffled(batches: Iterable[Documents], bits: np.random.PCG64, spill: Path) -> Iterator[Documents]:
    """A long document stays in its file. A null row goes through the shuffle for it, and marks a place."""
    waiting: list[LongDocument] = []

    def with_marks() -> Iterator[pa.Array]:
        for documents in batches:
            if isinstance(documents, LongDocument):
                waiting.append(documents)
            yield pa.nulls(1, TEXT) if isinstance(documents, LongDocument) else documents

    def any_waiting(_: pa.Scalar) -> LongDocument:
        return waiting.pop(int(bits.random_raw()) % len(waiting))

    for texts in _shuffled_rows(with_marks(), bits, spill):
        for documents in with_rows_apart(
            texts, np.from_dlpack(texts.is_null().cast(pa.uint8())), any_waiting
        ):
            if isinstance(documents, LongDocument):
                yield documents
            else:
                yield from (batch.texts for batch in bounded(Batch(documents)))


def _shuffled_rows(batches: Iterable[pa.Array], bits: np.random.PCG64, spill: Path) -> Iterator[pa.Array]:
    """Text that is too much to hold is dealt at random to piles in the file `spill`, and each is shuffled."""
    loads = _loads(batches)
    first, second = next(loads, None), next(loads, None)
    if first is None:
        return
    if second is None:
        yield rows_at(first, permutation(len(first), bits))
        return
    with spill.open("wb") as file, pa.ipc.new_file(file, SCHEMA) as writer:
        loads = chain(iter([first, second]), loads)
        del first, second
        for texts in loads:
            piles = bits.random_raw(len(texts)) % PILES
            for pile in range(PILES):
                writer.write_batch(pa.record_batch([rows_where(texts, piles == pile)], SCHEMA))
    with spill.open("rb") as written, pa.ipc.open_file(written) as reader:
        for pile in range(PILES):
            dealt = (reader.get_batch(index)[0] for index in range(pile, reader.num_record_batches, PILES))
            yield from _shuffled_rows(dealt, bits, spill.with_name(f"{spill.name}-{pile}"))
    spill.unlink()


def _loads(batches: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """The texts in arrays of about `HELD_BYTES`. None is empty, so one huge text is not dealt for ever."""
    held, size = [], 0
    for texts in filter(len, batches):
        held.append(texts)
        size += texts.nbytes
        if size >= HELD_BYTES:
            yield pa.concat_arrays(held)
            held, size = [], 0
    if held:
        yield pa.concat_arrays(held)
