"""A seeded sample of a corpus, in one pass and bounded memory."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .rows import TEXT, Batch, byte_lengths


def sample(batches: Iterable[Batch], max_bytes: int, seed: int = 0) -> Batch:
    """At most `max_bytes` of documents, each as likely as any other, in order and with their counts."""
    sampler = Sampler(max_bytes, seed)
    for batch in batches:
        sampler.add(batch)
    return sampler.result()


class Sampler:
    """Every document draws a lot, and the lowest lots win, however the corpus is batched.

    The document that overflows the budget is cut to fit, so that huge documents still give a full sample.
    """

    def __init__(self, max_bytes: int, seed: int) -> None:
        self._max_bytes = max_bytes
        self._chance = np.random.default_rng(seed)
        self._held = [pa.schema({"text": TEXT, "count": pa.int64(), "lot": pa.float64()}).empty_table()]
        self._new_bytes = 0
        self._highest_lot = 1.0

    def add(self, batch: Batch) -> None:
        lots = self._chance.random(len(batch.texts))
        hopeful = lots < self._highest_lot
        if not hopeful.any():
            return
        counts = np.ones(len(lots), np.int64) if batch.counts is None else batch.counts
        self._held.append(pa.table({"text": batch.texts, "count": counts, "lot": lots}).filter(hopeful))
        self._new_bytes += self._held[-1].nbytes
        if self._new_bytes > self._max_bytes:
            winners, excess = _winners(pa.concat_tables(self._held), self._max_bytes)
            if excess:
                self._highest_lot = winners["lot"].to_numpy().max()
            self._held, self._new_bytes = [winners], 0

    def result(self) -> Batch:
        winners, excess = _winners(pa.concat_tables(self._held), self._max_bytes)
        texts, counts = winners["text"].combine_chunks(), winners["count"].to_numpy()
        if excess:
            last = int(winners["lot"].to_numpy().argmax())
            cut = texts[last].as_py().encode()[:-excess].decode(errors="ignore")
            texts = pa.concat_arrays([texts[:last], pa.array([cut], TEXT), texts[last + 1 :]])
        filled = byte_lengths(texts) > 0
        return Batch(texts.filter(filled), None if (counts == 1).all() else counts[filled])


def _winners(entrants: pa.Table, max_bytes: int) -> tuple[pa.Table, int]:
    """The lowest lots up to the first that overflows the budget, and by how much it does."""
    order = np.argsort(entrants["lot"].to_numpy())
    totals = np.cumsum(pc.binary_length(entrants["text"]).to_numpy()[order])
    fitting = int(np.searchsorted(totals, max_bytes, side="right"))
    excess = int(totals[fitting]) - max_bytes if fitting < len(totals) else 0
    return entrants.take(np.sort(order[: fitting + 1])), excess
