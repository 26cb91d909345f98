"""Learn BPE merges: again and again, replace the most frequent pair of neighbouring tokens by a new token."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...runtime.jit.compiler import inlined, kernel
from .pair_heap import ENTRY, push, replace_top
from .pair_index import NONE, Limits, PairIndex, Words, index_pairs, merge_pair

MERGES_PER_CALL = 500  # between calls, Python can show progress and hear Ctrl-C

Merge = tuple[int, int, int]  # the left id, the right id, and how often they were found together


class _Queue(NamedTuple):
    heap: np.ndarray
    size: np.ndarray  # one number
    seen: np.ndarray  # one number: the pairs from this one on are not on the heap yet


def learn_merges(words: Words, texts: Sequence[bytes], max_merges: int, limits: Limits) -> Iterator[Merge]:
    """Merge i makes the id `len(texts) + i`. The lowest pair of ids wins a tie."""
    index = index_pairs(words, texts, max_merges, limits)
    queue = _Queue(np.empty(len(index.pairs), ENTRY), np.zeros(1, np.int64), np.zeros(1, np.int64))
    return in_rounds(partial(_make_merges, index, queue), max_merges)


def in_rounds(fill: Callable[[np.ndarray], int], max_merges: int) -> Iterator[Merge]:
    """`fill` writes merges to the rows of an array, and returns how many: fewer if the pairs ran out."""
    for done in range(0, max_merges, MERGES_PER_CALL):
        merges = np.empty((min(MERGES_PER_CALL, max_merges - done), 3), np.int64)
        made = fill(merges)
        yield from map(tuple, merges[:made].tolist())
        if made < len(merges):
            return


@kernel
def _make_merges(index: PairIndex, queue: _Queue, merges: np.ndarray) -> int:
    for row in range(len(merges)):
        _queue_new_pairs(index, queue)
        best = _pop_best(index, queue)
        if best == NONE:
            return row
        pair = index.pairs[best]
        merges[row, 0], merges[row, 1], merges[row, 2] = pair.left, pair.right, pair.count
        merge_pair(index, best)
    return len(merges)


@inlined
def _queue_new_pairs(index: PairIndex, queue: _Queue) -> None:
    for pair in range(queue.seen[0], index.sizes[0].pairs):
        if index.pairs[pair].start != NONE:
            push(queue.heap, queue.size[0], index.pairs[pair].count, pair, _has_lower_ids, index.pairs)
            queue.size[0] += 1
    queue.seen[0] = index.sizes[0].pairs


@inlined
def _pop_best(index: PairIndex, queue: _Queue) -> int:
    heap, size = queue.heap, queue.size
    while size[0]:
        top = pair = heap[0].pair
        count = index.pairs[top].count
        is_best = count == heap[0].count
        if is_best or count < index.min_count:
            size[0] -= 1
            count, pair = heap[size[0]].count, heap[size[0]].pair
        replace_top(heap, size[0], count, pair, _has_lower_ids, index.pairs)
        if is_best:
            return top
    return NONE


@inlined
def _has_lower_ids(pairs: np.ndarray, pair: int, rival: int) -> bool:
    if pairs[pair].left != pairs[rival].left:
        return pairs[pair].left < pairs[rival].left
    return pairs[pair].right < pairs[rival].right
