"""Grouping the rows of a batch into the pieces that threads take."""

from bisect import bisect_left

from ..text.batch import RUNNING_SIZE, TextBatch

# A chunk that Python takes through the stages is large enough to hide that Python, and small enough for the
# CPU's cache. A run is a longer piece, which one kernel cuts into chunks for itself.
SMALLEST_CHUNK, USUAL_CHUNK, LONGEST_RUN = 48 << 10, 256 << 10, 4 << 20
_PIECES_PER_THREAD = 2

Piece = tuple[int, int, int]  # A piece is its first row, the row after its last, and its size.


def plan_chunks(
    batch: TextBatch, extra: int, threads: int, largest: int = USUAL_CHUNK, rows: range | None = None
) -> list[Piece]:
    """Cut the rows into pieces of about `largest` bytes at most.

    Every row counts `extra` bytes more than its text. The last pieces are the smallest, so that the threads
    finish together. Searching for the edges, where summing would be simpler, keeps a batch of a million lines
    from touching fresh memory while the other threads wait.
    """
    running, rows = batch.table[:, RUNNING_SIZE].data, rows or range(len(batch))

    def size_before(row: int) -> int:
        return running[row - 1] + extra * row if row else 0

    first, start, end = rows.start, size_before(rows.start), size_before(rows.stop)
    shares = threads * _PIECES_PER_THREAD if threads > 1 else 1
    smallest, pieces = min(max((end - start) // shares, SMALLEST_CHUNK), USUAL_CHUNK), []
    while end - start >= (size := min(max((end - start) // shares, smallest), largest)) + SMALLEST_CHUNK:
        stop = bisect_left(range(rows.stop), start + size, first, key=size_before)
        pieces.append((first, stop, size_before(stop) - start))
        first, start = stop, size_before(stop)
    return pieces if pieces and first == rows.stop else [*pieces, (first, rows.stop, end - start)]
