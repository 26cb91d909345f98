"""A lazy binary heap of pairs: the highest count first, and among equal counts the lowest (left, right).

An entry keeps the count that its pair had when it was pushed. Counts only fall, so an entry can be too high
but never too low, and it is enough to correct the one at the top.
"""

from typing import Any

import numpy as np

from ...runtime.jit.compiler import inlined

NONE = -1
ENTRY = np.dtype([("count", "i8"), ("pair", "i4")])


@inlined
def push(heap: np.ndarray, size: int, pairs: np.ndarray, pair: int) -> int:
    """Add a pair, and return the new size."""
    count, hole = pairs[pair].count, size
    while hole > 0:
        parent = (hole - 1) // 2
        if not _beats(pairs, count, pair, heap[parent]):
            break
        heap[hole] = heap[parent]
        hole = parent
    heap[hole].count, heap[hole].pair = count, pair
    return size + 1


@inlined
def pop_best(heap: np.ndarray, size: int, pairs: np.ndarray, min_count: int) -> tuple[int, int]:
    """Remove the best pair. Return it, or NONE if no pair reaches `min_count`, and the new size."""
    while size > 0:
        pair = heap[0].pair
        count = pairs[pair].count
        is_best = count == heap[0].count
        if is_best or count < min_count:
            size -= 1
            _replace_top(heap, size, pairs, heap[size].count, heap[size].pair)
        else:
            _replace_top(heap, size, pairs, count, pair)
        if is_best:
            return pair, size
    return NONE, size


@inlined
def _replace_top(heap: np.ndarray, size: int, pairs: np.ndarray, count: int, pair: int) -> None:
    hole = 0
    while 2 * hole + 1 < size:
        left, right = 2 * hole + 1, min(2 * hole + 2, size - 1)
        child = right if _beats(pairs, heap[right].count, heap[right].pair, heap[left]) else left
        if _beats(pairs, count, pair, heap[child]):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole].count, heap[hole].pair = count, pair


@inlined
def _beats(pairs: np.ndarray, count: int, pair: int, rival: Any) -> bool:
    if count != rival.count:
        return count > rival.count
    if pairs[pair].left != pairs[rival.pair].left:
        return pairs[pair].left < pairs[rival.pair].left
    return pairs[pair].right < pairs[rival.pair].right
