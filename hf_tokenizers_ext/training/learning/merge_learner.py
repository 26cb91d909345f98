"""Learn BPE merges: again and again, replace the most frequent pair of neighbouring tokens by a new token.

The words lie end to end as linked lists of nodes, one node a token. Each node knows the pair that it starts,
and each pair knows its count and the nodes where it was found, so a merge visits only its own occurrences and
their two neighbours:

    x [a b] y   ->   x [ab] y        (x, a) and (b, y) lose the word's count; (x, ab) and (ab, y) gain it

Every pair that a merge creates holds the new token. That has two uses. A pair gets all its occurrences during
one merge, so they fit one slice of an array and its count only falls afterwards. And a new pair is found by
its other token, in a plain array, so merging needs no hash table.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...runtime.jit.compiler import inlined, kernel
from .pair_heap import ENTRY, pop_best, push

NONE = -1
MERGES_PER_CALL = 500  # between calls, Python can show progress and hear Ctrl-C
SPREAD = 0x9E3779B1  # an odd multiplier that scatters token ids over the slots

# `back` and `ahead` are the distances to the neighbouring nodes; `back` is 0 at the start of a word.
NODE = np.dtype([("pair", "i4"), ("word", "i4"), ("back", "u2"), ("ahead", "u2")], align=True)
# A pair was found at the nodes occurrences[start:stop], left to right. Some may have changed since.
PAIR = np.dtype(
    [("count", "i8"), ("left", "i4"), ("right", "i4"), ("start", "i4"), ("stop", "i4")], align=True
)
# `before_new` and `after_new` are the latest pairs (token, new token) and (new token, token).
TOKEN = np.dtype([("length", "i4"), ("before_new", "i4"), ("after_new", "i4")], align=True)
# How much of each array is in use.
SIZES = np.dtype([("tokens", "i8"), ("pairs", "i8"), ("occurrences", "i8"), ("heap", "i8")], align=True)


class _State(NamedTuple):
    nodes: np.ndarray
    weights: np.ndarray  # int64, by word
    tokens: np.ndarray
    pairs: np.ndarray
    occurrences: np.ndarray
    heap: np.ndarray
    sizes: np.ndarray  # one record
    min_count: int
    max_length: int


def learn_merges(
    ids: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    *,
    first_new_id: int,
    max_merges: int,
    min_frequency: int = 1,
    max_length: int | None = None,
) -> Iterator[tuple[int, int, int]]:
    """Yield (left id, right id, count) for each merge. Merge i makes the token `first_new_id + i`.

    Word p is ids[offsets[p]:offsets[p + 1]], has fewer than 2**16 ids, and occurs weights[p] times. The
    lowest pair of ids wins a tie. No token grows past `max_length` of the given ids.
    """
    size = len(ids)
    # Each node starts one pair, and a merge turns at most two pairs into new ones and removes a node. These
    # are bounds, and cost memory only as far as they are written.
    state = _State(
        nodes=np.empty(size, NODE),
        weights=weights,
        tokens=np.full(first_new_id + max_merges, np.array((1, NONE, NONE), TOKEN)),
        pairs=np.empty(min(size, first_new_id**2) + 2 * size, PAIR),
        occurrences=np.empty(3 * size, np.int32),
        heap=np.empty(min(size, first_new_id**2) + 2 * size, ENTRY),
        sizes=np.array([(first_new_id, 0, 0, 0)], SIZES),
        min_count=max(min_frequency, 1),
        max_length=max_length or size,
    )
    slots = np.full(2 << min(size, first_new_id**2).bit_length(), NONE, np.int32)
    _find_first_pairs(state, ids, offsets, slots)
    del ids, slots

    changed = np.empty(size, np.int32)
    for done in range(0, max_merges, MERGES_PER_CALL):
        merges = np.empty((min(MERGES_PER_CALL, max_merges - done), 3), np.int64)
        made = _make_merges(state, changed, merges)
        yield from map(tuple, merges[:made].tolist())
        if made < len(merges):
            return


@kernel
def _find_first_pairs(state: _State, ids: np.ndarray, offsets: np.ndarray, slots: np.ndarray) -> None:
    for word in range(len(offsets) - 1):
        first, last = offsets[word], offsets[word + 1] - 1
        for place in range(first, last + 1):
            node = state.nodes[place]
            node.word, node.back, node.ahead, node.pair = word, place > first, 1, NONE
            if place < last:
                node.pair = _look_up_pair(state, slots, ids[place], ids[place + 1])
                state.pairs[node.pair].count += state.weights[word]
    _queue_new_pairs(state, 0, range(len(ids)))


@inlined
def _look_up_pair(state: _State, slots: np.ndarray, left: int, right: int) -> int:
    slot = (left * SPREAD + right) & (len(slots) - 1)
    while slots[slot] != NONE:
        pair = state.pairs[slots[slot]]
        if pair.left == left and pair.right == right:
            return slots[slot]
        slot = (slot + 1) & (len(slots) - 1)
    slots[slot] = _new_pair(state, left, right)
    return slots[slot]


@kernel
def _make_merges(state: _State, changed: np.ndarray, merges: np.ndarray) -> int:
    """Fill `merges` with rows of (left, right, count). Return how many: fewer if the pairs ran out."""
    sizes = state.sizes[0]
    for row in range(len(merges)):
        best, sizes.heap = pop_best(state.heap, sizes.heap, state.pairs, state.min_count)
        if best == NONE:
            return row
        pair = state.pairs[best]
        merges[row, 0], merges[row, 1], merges[row, 2] = pair.left, pair.right, pair.count
        first_new_pair = sizes.pairs
        _queue_new_pairs(state, first_new_pair, changed[: _merge(state, best, changed)])
    return len(merges)


@inlined
def _merge(state: _State, best: int, changed: np.ndarray) -> int:
    """Replace a pair by a new token. Put in `changed` the nodes that start a new pair, and count them."""
    nodes, pairs, tokens, sizes = state.nodes, state.pairs, state.tokens, state.sizes[0]
    merged, new, first_new_pair, changes = pairs[best], sizes.tokens, sizes.pairs, 0
    tokens[new].length = tokens[merged.left].length + tokens[merged.right].length
    sizes.tokens += 1

    for place in state.occurrences[merged.start : merged.stop]:
        node = nodes[place]
        if node.pair != best:
            continue
        second, weight = nodes[place + node.ahead], state.weights[node.word]
        following = second.pair
        node.pair = second.pair = NONE
        node.ahead += second.ahead

        if node.back:
            before = nodes[place - node.back]
            left = pairs[before.pair].left
            if tokens[left].before_new < first_new_pair:
                tokens[left].before_new = _new_pair(state, left, new)
            pairs[before.pair].count -= weight
            before.pair = tokens[left].before_new
            pairs[before.pair].count += weight
            changed[changes] = place - node.back
            changes += 1

        if following != NONE:
            nodes[place + node.ahead].back = node.ahead
            right = pairs[following].right
            if tokens[right].after_new < first_new_pair:
                tokens[right].after_new = _new_pair(state, new, right)
            pairs[following].count -= weight
            node.pair = tokens[right].after_new
            pairs[node.pair].count += weight
            changed[changes] = place
            changes += 1
    return changes


@inlined
def _new_pair(state: _State, left: int, right: int) -> int:
    sizes = state.sizes[0]
    pair = state.pairs[sizes.pairs]
    pair.left, pair.right, pair.count, pair.start, pair.stop = left, right, 0, 0, 0
    sizes.pairs += 1
    return sizes.pairs - 1


@inlined
def _queue_new_pairs(state: _State, first_new_pair: int, places: Iterable[int]) -> None:
    """Sort `places` by the pair that starts there (a counting sort), and put those pairs on the heap."""
    nodes, pairs, sizes = state.nodes, state.pairs, state.sizes[0]
    for place in places:
        if nodes[place].pair != NONE:
            pairs[nodes[place].pair].stop += 1

    for number in range(first_new_pair, sizes.pairs):
        pair = pairs[number]
        length = state.tokens[pair.left].length + state.tokens[pair.right].length
        if pair.count < state.min_count or length > state.max_length:
            pair.start = NONE  # it can never be merged
            continue
        pair.start = sizes.occurrences
        sizes.occurrences += pair.stop
        pair.stop = pair.start
        sizes.heap = push(state.heap, sizes.heap, pairs, number)

    for place in places:
        if nodes[place].pair != NONE:
            pair = pairs[nodes[place].pair]
            if pair.start != NONE:
                state.occurrences[pair.stop] = place
                pair.stop += 1
