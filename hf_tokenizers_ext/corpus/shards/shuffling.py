"""A uniform shuffle of any amount of text in bounded memory, the same for a seed on every machine."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..reading.rows import Batch, bounded
from .long_documents import Documents, LongDocument, ShortDocuments, with_rows_apart
from .origins import is_traced

HELD_BYTES = 16 << 20
PILES = 16


def permutation(count: int, bits: np.random.PCG64) -> np.ndarray:
    """numpy promises the same raw bits in every release, but not the same `Generator.permutation`."""
    return np.argsort(bits.random_raw(count), kind="stable")


def shuffled(batches: Iterable[Documents], bits: np.random.PCG64, spill: Path) -> Iterator[Documents]:
    """The documents in random order. A long document stays in its file, and a null row is shuffled for it."""
    waiting: list[LongDocument] = []

    def with_marks() -> Iterator[ShortDocuments]:
        for documents in batches:
            if isinstance(documents, LongDocument):
                waiting.append(documents)
            yield documents.mark() if isinstance(documents, LongDocument) else documents

    def any_waiting(_: ShortDocuments) -> LongDocument:
        return waiting.pop(int(bits.random_raw()) % len(waiting))

    for load in _shuffled_rows(with_marks(), bits, spill):
        is_mark = np.from_dlpack(load.texts.is_null().cast(pa.uint8()))
        for documents in with_rows_apart(load, is_mark, any_waiting):
            if isinstance(documents, LongDocument):
                yield documents
                continue
            for texts, _ in bounded(Batch(documents.texts)):
                yield documents[: len(texts)]
                documents = documents[len(texts) :]


def _shuffled_rows(
    batches: Iterable[ShortDocuments], bits: np.random.PCG64, spill: Path
) -> Iterator[ShortDocuments]:
    """Text that is too much to hold is dealt at random to piles in the file `spill`, and each is shuffled."""
    loads = loads_of(batches)
    first, second = next(loads, None), next(loads, None)
    if first is None:
        return
    if second is None:
        yield first.at(permutation(len(first), bits))
        return
    with spill.open("wb") as file, pa.ipc.new_file(file, first.as_record_batch().schema) as writer:
        loads = chain(iter([first, second]), loads)
        del first, second
        for load in loads:
            piles = bits.random_raw(len(load)) % PILES
            for pile in range(PILES):
                writer.write_batch(load.where(piles == pile).as_record_batch())
    with spill.open("rb") as written, pa.ipc.open_file(written) as reader:
        for pile in range(PILES):
            dealt = map(reader.get_batch, range(pile, reader.num_record_batches, PILES))
            yield from _shuffled_rows(
                map(ShortDocuments.of, dealt), bits, spill.with_name(f"{spill.name}-{pile}")
            )
    spill.unlink()


def loads_of(batches: Iterable[ShortDocuments]) -> Iterator[ShortDocuments]:
    """The documents in loads of about `HELD_BYTES`. None is empty, so one huge text is not dealt for ever."""
    held, size = [], 0
    for documents in filter(len, batches):
        held.append(documents)
        # The loads decide the order, and stored jobs that are not traced measured only their text.
        size += documents.texts.nbytes + (documents.origins.nbytes if is_traced(documents.origins) else 0)
        if size >= HELD_BYTES:
            yield ShortDocuments.joined(held)
            held, size = [], 0
    if held:
        yield ShortDocuments.joined(held)
