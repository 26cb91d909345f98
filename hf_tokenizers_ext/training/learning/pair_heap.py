"""A binary heap of pairs: the highest count first, and among equal counts as `wins_tie` decides.

An entry keeps the count that its pair had when it was pushed. Counts only fall, so an entry can be too high
but never too low, and it is enough for a learner to correct the one at the top.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime.jit.compiler import skeleton

ENTRY = np.dtype([("count", "i8"), ("pair", "i4")])

TieRule = Callable[[Any, int, int], bool]  # A tie rule takes the learner's `state`, a pair and its rival.


@skeleton
def push(heap: np.ndarray, size: int, count: int, pair: int, wins_tie: TieRule, state: Any) -> None:
    """Add an entry to a heap that has `size` entries."""
    hole = size
    while hole > 0:
        parent = heap[(hole - 1) // 2]
        if count < parent.count or (count == parent.count and wins_tie(state, parent.pair, pair)):
            break
        heap[hole] = parent
        hole = (hole - 1) // 2
    heap[hole].count, heap[hole].pair = count, pair


@skeleton
def replace_top(heap: np.ndarray, size: int, count: int, pair: int, wins_tie: TieRule, state: Any) -> None:
    """Put an entry in the place of the top one, and sift it down."""
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size:
            left, right = heap[child], heap[child + 1]
            if right.count > left.count or (
                right.count == left.count and wins_tie(state, right.pair, left.pair)
            ):
                child += 1
        if count > heap[child].count or (
            count == heap[child].count and wins_tie(state, pair, heap[child].pair)
        ):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole].count, heap[hole].pair = count, pair
