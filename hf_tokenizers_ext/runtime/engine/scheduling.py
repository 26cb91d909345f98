"""Grouping the rows of a batch into chunks of about equal size."""

from bisect import bisect_left
from itertools import pairwise

from ..text.batch import RUNNING_SIZE, TextBatch

# Chunks are large enough to hide the Python between the stages, and small enough for the CPU's cache.
SMALLEST_CHUNK, USUAL_CHUNK = 48 << 10, 256 << 10
_CHUNKS_PER_THREAD = 2


def plan_chunks(batch: TextBatch, extra: int, threads: int) -> list[tuple[int, int, int]]:
    """The first row of each chunk, the one after its last, and its size.

    Every row counts `extra` bytes more than its text. Searching for the edges, where summing would be
    simpler, keeps a batch of a million lines from touching fresh memory while the other threads wait.
    """
    total = batch.size + extra * len(batch)
    if total < 2 * SMALLEST_CHUNK:
        return [(0, len(batch), total)]
    count = max(total // USUAL_CHUNK, min(total // SMALLEST_CHUNK, threads * _CHUNKS_PER_THREAD))
    running, size = batch.table[:, RUNNING_SIZE].data, batch.size
    by_text = (bisect_left(running, share * size // count) + 1 for share in range(1, count))
    edges = sorted({*by_text, *range(0, len(batch), max(USUAL_CHUNK // extra, 1)), len(batch)})
    before = [running[row - 1] + extra * row if row else 0 for row in edges]
    return [
        (first, stop, end - start)
        for (first, start), (stop, end) in pairwise(zip(edges, before, strict=True))
    ]
