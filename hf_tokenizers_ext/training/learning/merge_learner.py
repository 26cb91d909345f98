"""Learn BPE merges: again and again, replace the most frequent pair of neighbouring tokens by a new token."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...runtime.jit.compiler import inlined, kernel
from .pair_heap import ENTRY, push, replace_top
from .pair_index import NONE, Limits, PairIndex, Words, index_pairs, merge_pair

MERGES_PER_CALL = 500  # Between calls of a kernel, Python can show progress and hear Ctrl-C.

Merge = tuple[int, int, int]  # A merge is the left id, the right id, and how often they were found together.

# Most pairs are too rare ever to be merged, so the heap holds only those whose count reaches `floor`.
# The pairs from number `seen` on have not been looked at yet.
QUEUE = np.dtype([("size", "i8"), ("floor", "i8"), ("seen", "i8")])
DEPTH = 8  # When the heap runs empty, the floor falls to the highest count divided by this number.


def learn_merges(words: Words, texts: Sequence[bytes], max_merges: int, limits: Limits) -> Iterator[Merge]:
    """Up to `max_merges` merges, the most frequent pair first. The lowest pair of ids wins a tie.

    `texts` has the bytes of each id so far, and merge i makes the id `len(texts) + i`.
    """
    index = index_pairs(words, texts, max_merges, limits)
    heap, queues = np.empty(len(index.pairs), ENTRY), np.array([(0, np.iinfo(np.int64).max, 0)], QUEUE)
    return in_rounds(partial(_make_merges, index, heap, queues), max_merges)


def in_rounds(fill: Callable[[np.ndarray], int], max_merges: int) -> Iterator[Merge]:
    """The merges that `fill` writes to the rows of an array. It returns how many rows it could fill."""
    for done in range(0, max_merges, MERGES_PER_CALL):
        merges = np.empty((min(MERGES_PER_CALL, max_merges - done), 3), np.int64)
        made = fill(merges)
        yield from map(tuple, merges[:made].tolist())
        if made < len(merges):
            return


@kernel
def _make_merges(index: PairIndex, heap: np.ndarray, queues: np.ndarray, merges: np.ndarray) -> int:
    queue, row = queues[0], 0
    while row < len(merges):
        _queue_new_pairs(index, heap, queue)
        best = _pop_best(index, heap, queue)
        if best != NONE:
            pair = index.pairs[best]
            merges[row, 0], merges[row, 1], merges[row, 2] = pair.left, pair.right, pair.count
            merge_pair(index, best)
            row += 1
        elif queue.floor > index.min_count:
            queue.floor, queue.seen = max(_highest_count(index) // DEPTH, index.min_count), 0
        else:
            break
    return row


@inlined
def _queue_new_pairs(index: PairIndex, heap: np.ndarray, queue: Any) -> None:
    for pair in range(queue.seen, index.sizes[0].pairs):
        if index.pairs[pair].count >= queue.floor and index.pairs[pair].start != NONE:
            push(heap, queue.size, index.pairs[pair].count, pair, _has_lower_ids, index.pairs)
            queue.size += 1
    queue.seen = index.sizes[0].pairs


@inlined
def _pop_best(index: PairIndex, heap: np.ndarray, queue: Any) -> int:
    while queue.size:
        top = pair = heap[0].pair
        count = index.pairs[top].count
        is_best = count == heap[0].count
        if is_best or count < queue.floor:
            queue.size -= 1
            count, pair = heap[queue.size].count, heap[queue.size].pair
        replace_top(heap, queue.size, count, pair, _has_lower_ids, index.pairs)
        if is_best:
            return top
    return NONE


@inlined
def _highest_count(index: PairIndex) -> int:
    highest = 0
    for pair in index.pairs[: index.sizes[0].pairs]:
        if pair.count > highest and pair.start != NONE:
            highest = pair.count
    return highest


@inlined
def _has_lower_ids(pairs: np.ndarray, pair: int, rival: int) -> bool:
    if pairs[pair].left != pairs[rival].left:
        return pairs[pair].left < pairs[rival].left
    return pairs[pair].right < pairs[rival].right
