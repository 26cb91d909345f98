"""Documents that count more or less often than once."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from .rows import BATCH_BYTES, BATCH_ROWS, Batch, byte_lengths


def weighted(batch: Batch, weight: float, chance: np.random.Generator) -> Batch:
    counts = weighted_counts(batch, weight, chance)
    return batch if counts is None else Batch(batch.texts.filter(counts > 0), counts[counts > 0])


def weighted_counts(batch: Batch, weight: float, chance: np.random.Generator) -> np.ndarray | None:
    """The counts times the weight, or `None` if each is 1. A fraction is a chance of counting once more."""
    texts, counts = batch
    if weight == 1 and counts is None:
        return None
    counts = np.ones(len(texts), np.int64) if counts is None else counts
    if counts.sum(dtype=np.float64) * weight >= 2**62:
        raise ValueError("the word counts add up to more than 2**62; scale them down")
    return counts if weight == 1 else np.floor(counts * weight + chance.random(len(texts))).astype(np.int64)


def repeated(batch: Batch) -> Iterator[pa.Array]:
    """Each text as often as it counts, in arrays of a bounded size."""
    texts, counts = batch
    yield from [texts] if counts is None else map(texts.take, repeated_rows(texts, counts))


def repeated_rows(texts: pa.Array, counts: np.ndarray) -> Iterator[np.ndarray]:
    step = int(np.clip(BATCH_BYTES // (1 + byte_lengths(texts).max()), 1, BATCH_ROWS))
    ends = np.cumsum(counts)
    for start in range(0, ends[-1], step):
        yield np.searchsorted(ends, np.arange(start, min(start + step, ends[-1])), side="right")
