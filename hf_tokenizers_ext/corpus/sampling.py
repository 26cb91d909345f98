"""A seeded sample of a corpus, in one pass and bounded memory."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from .rows import TEXT, Batch, byte_lengths


def sample(batches: Iterable[Batch], max_bytes: int, seed: int = 0) -> Batch:
    """At most `max_bytes` of documents, each as likely as any other, in corpus order and with their counts.

    Every document draws a lot, and the lowest lots win. The one that overflows the budget is cut to fit, so
    that a corpus of huge documents still gives a full sample. How the corpus is batched does not matter.
    """
    chance = np.random.default_rng(seed)
    held = [pa.table({"text": pa.array([], TEXT), "count": np.empty(0, np.int64), "lot": np.empty(0)})]
    held_bytes, highest_lot = 0, 1.0
    for texts, counts in batches:
        lots = chance.random(len(texts))
        counts = np.ones(len(texts), np.int64) if counts is None else counts
        entrants = pa.table({"text": texts, "count": counts, "lot": lots}).filter(lots < highest_lot)
        if len(entrants):
            held.append(entrants)
            held_bytes += entrants.nbytes
        if held_bytes > max_bytes:
            winners, excess = _winners(pa.concat_tables(held), max_bytes)
            highest_lot = winners["lot"].to_numpy().max() if excess else highest_lot
            held, held_bytes = [winners], 0

    winners, excess = _winners(pa.concat_tables(held), max_bytes)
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
    totals = np.cumsum(byte_lengths(entrants["text"])[order])
    fitting = int(np.searchsorted(totals, max_bytes, side="right"))
    excess = int(totals[fitting]) - max_bytes if fitting < len(totals) else 0
    return entrants.take(np.sort(order[: fitting + 1])), excess
