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
    running = batch.table[:, RUNNING_SIZE].data

    def size_before(row: int) -> int:
        return running[row - 1] + extra * row if row else 0

    rows = range(len(batch) + 1)
    edges = {bisect_left(rows, share * total // count, key=size_before) for share in range(count + 1)}
    return [(first, stop, size_before(stop) - size_before(first)) for first, stop in pairwise(sorted(edges))]
