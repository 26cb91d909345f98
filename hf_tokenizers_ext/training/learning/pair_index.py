"""Words as ids, with every pair of neighbouring tokens counted and located, so that merging is quick.

The words lie end to end, one node for each id that they began with, and a merged token spans the nodes of its
parts. A token's first node knows the pair that it starts, and each pair knows its count and the nodes where
it was found, so a merge visits only its own occurrences and their two neighbours:

    x [a b] y   ->   x [ab] y        (x, a) and (b, y) lose the word's count; (x, ab) and (ab, y) gain it

Every pair that a merge creates holds the new token. So a pair gets all its occurrences during one merge, they
fit one slice of an array, and its count only falls afterwards. A new pair can also be found by its other
token, in a plain array, so merging needs no hash table.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...runtime.jit.compiler import inlined, kernel
from ...runtime.jit.intrinsics import prefetch, shift_right, wrapping_multiply
from ..pre_token_table import SPREAD

NONE = -1
NO_LIMIT = 2**31 - 1
SOON = 8  # Merging waits for memory, so it prefetches what it will need this many occurrences later.

# A token's first node holds the `pair` that the token starts, and its other nodes hold negative numbers. Its
# last node holds minus its span, which leads back to the first. A word's last token has NONE at both ends.
NODE = np.dtype([("pair", "i4"), ("word", "i4")])
# A pair was found at the nodes occurrences[start:stop], left to right. A listed node may have changed
# since, or be listed twice in a row. `start` is NONE if the pair can never be merged.
PAIR = np.dtype(
    [("count", "i8"), ("left", "i4"), ("right", "i4"), ("start", "i4"), ("stop", "i4")], align=True
)
# `before_new` and `after_new` are the latest pairs (token, new token) and (new token, token).
# `span` counts nodes, and `length` bytes. `words` counts the runs of text between white space,
# and the flags say whether the token starts or ends in a run.
TOKEN = np.dtype(
    [
        *[("before_new", "i4"), ("after_new", "i4"), ("span", "i4")],
        *[("length", "i4"), ("words", "u2"), ("starts_in_word", "?"), ("ends_in_word", "?")],
    ],
    align=True,
)
# `SIZES` says how much of each array is in use.
SIZES = np.dtype([("tokens", "i8"), ("pairs", "i8"), ("occurrences", "i8")], align=True)


class Words(NamedTuple):
    """Word i is ids[offsets[i]:offsets[i + 1]] and occurs counts[i] times."""

    ids: np.ndarray
    offsets: np.ndarray
    counts: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Words"]) -> "Words":
        """The words of all `parts`, one part after the other."""
        offsets = np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]))
        ids, _, counts = zip(*parts, strict=True)
        return cls(np.concatenate(ids), offsets, np.concatenate(counts))

    @property
    def weights(self) -> np.ndarray:
        """For each place in `ids`, the count of its word."""
        return np.repeat(self.counts, np.diff(self.offsets))

    def select(self, keep: np.ndarray) -> "Words":
        """The words where the mask `keep` is true."""
        return self if keep.all() else self.recounted(self.counts * keep)

    def recounted(self, counts: np.ndarray) -> "Words":
        """The words with new counts. A word whose new count is 0 is left out."""
        lengths, keep = np.diff(self.offsets), counts > 0
        return Words(self.ids[np.repeat(keep, lengths)], np.append(0, lengths[keep].cumsum()), counts[keep])


class Limits(NamedTuple):
    """What a pair must be like to be merged."""

    min_frequency: int = 1
    max_length: int | None = None  # in bytes, or in `symbols`
    max_words: int | None = None


class PairIndex(NamedTuple):
    nodes: np.ndarray
    weights: np.ndarray  # Each word has its count, as an int64.
    tokens: np.ndarray
    pairs: np.ndarray
    occurrences: np.ndarray
    changed: np.ndarray  # A merge notes here the nodes that start a new pair.
    sizes: np.ndarray  # The array holds one record.
    min_count: int
    max_length: int
    max_words: int


def symbols(count: int) -> list[bytes]:
    """Stand-ins for the texts of ids that are not made of bytes. Each has a length of 1."""
    return [b"?"] * count


def index_pairs(words: Words, texts: Sequence[bytes], max_merges: int, limits: Limits) -> PairIndex:
    """Count and locate the pairs of `words`. `texts` has the bytes of each id so far; merges add more ids."""
    size = len(words.ids)
    first_pairs = min(size, len(texts) ** 2)
    tokens = np.empty(len(texts) + max_merges, TOKEN)
    tokens[: len(texts)] = [
        (NONE, NONE, 1, len(text), len(text.split()), bool(text[:1].strip()), bool(text[-1:].strip()))
        for text in texts
    ]
    # Each node starts one pair, and a merge turns at most two pairs into new ones and removes a node. The
    # arrays are sized for that worst case, but cost memory only as far as they are written.
    index = PairIndex(
        nodes=np.empty(size, NODE),
        weights=words.counts,
        tokens=tokens,
        pairs=np.empty(first_pairs + 2 * size, PAIR),
        occurrences=np.empty(3 * size, np.int32),
        changed=np.empty(size, np.int32),
        sizes=np.array([(len(texts), 0, 0)], SIZES),
        min_count=max(limits.min_frequency, 1),
        max_length=limits.max_length or NO_LIMIT,
        max_words=limits.max_words or NO_LIMIT,
    )
    slots = np.full(1 << (first_pairs * 5 // 4).bit_length(), NONE, np.int32)
    _find_first_pairs(index, words.ids, words.offsets, slots)
    return index


@kernel
def _find_first_pairs(index: PairIndex, ids: np.ndarray, offsets: np.ndarray, slots: np.ndarray) -> None:
    for word in range(len(offsets) - 1):
        first, last = offsets[word], offsets[word + 1] - 1
        for place in range(first, last + 1):
            node = index.nodes[place]
            node.word, node.pair = word, NONE
            if place < last:
                node.pair = _look_up_pair(index, slots, ids[place], ids[place + 1])
                index.pairs[node.pair].count += index.weights[word]
    _list_occurrences(index, 0, range(len(ids)))


@inlined
def _look_up_pair(index: PairIndex, slots: np.ndarray, left: int, right: int) -> int:
    key = wrapping_multiply(left << 32 | right, SPREAD)
    slot = shift_right(wrapping_multiply(key ^ shift_right(key, 32), SPREAD), 32) & (len(slots) - 1)
    while slots[slot] != NONE:
        pair = index.pairs[slots[slot]]
        if pair.left == left and pair.right == right:
            return slots[slot]
        slot = (slot + 1) & (len(slots) - 1)
    slots[slot] = _new_pair(index, left, right)
    return slots[slot]


@inlined
def merge_pair(index: PairIndex, best: int) -> None:
    """Replace the pair `best` by a new token. Its occurrences then list just the nodes that were merged."""
    nodes, pairs, tokens, changed = index.nodes, index.pairs, index.tokens, index.changed
    merged, first_new_pair, changes = pairs[best], index.sizes[0].pairs, 0
    new = _new_token(index, merged.left, merged.right)
    left_span, span = tokens[merged.left].span, tokens[new].span
    places = index.occurrences[merged.start : merged.stop]
    merged.stop = merged.start

    for number in range(len(places)):
        _fetch_ahead(index, places, number, left_span)
        place = places[number]
        node = nodes[place]
        if node.pair != best:
            continue
        index.occurrences[merged.stop] = place
        merged.stop += 1
        second, weight = nodes[place + left_span], index.weights[node.word]
        following = second.pair
        node.pair = second.pair = NONE
        nodes[place + span - 1].pair = NONE if following == NONE else -span

        if place and nodes[place - 1].pair != NONE:
            previous = _token_before(nodes, place)
            before = nodes[previous]
            left = pairs[before.pair].left
            if tokens[left].before_new < first_new_pair:
                tokens[left].before_new = _new_pair(index, left, new)
            pairs[before.pair].count -= weight
            before.pair = tokens[left].before_new
            pairs[before.pair].count += weight
            changed[changes] = previous
            changes += 1

        if following != NONE:
            right = pairs[following].right
            if tokens[right].after_new < first_new_pair:
                tokens[right].after_new = _new_pair(index, new, right)
            pairs[following].count -= weight
            node.pair = tokens[right].after_new
            pairs[node.pair].count += weight
            changed[changes] = place
            changes += 1

    merged.count = 0
    _list_occurrences(index, first_new_pair, changed[:changes])


@inlined
def _token_before(nodes: np.ndarray, place: int) -> int:
    return place + min(nodes[place - 1].pair, -1)


@inlined
def _fetch_ahead(index: PairIndex, places: np.ndarray, number: int, left_span: int) -> None:
    if number == 0:
        for place in places[: 2 * SOON]:
            prefetch(index.nodes, place)
    if number + 2 * SOON < len(places):
        prefetch(index.nodes, places[number + 2 * SOON])
    if number + SOON < len(places):
        place = places[number + SOON]
        prefetch(index.weights, index.nodes[place].word)
        prefetch(index.pairs, max(index.nodes[_token_before(index.nodes, place)].pair, 0))
        prefetch(index.pairs, max(index.nodes[place + left_span].pair, 0))


@inlined
def _new_token(index: PairIndex, left: int, right: int) -> int:
    tokens, sizes = index.tokens, index.sizes[0]
    token = tokens[sizes.tokens]
    token.before_new = token.after_new = NONE
    token.span = tokens[left].span + tokens[right].span
    token.length, token.words = tokens[left].length + tokens[right].length, _words_in(tokens, left, right)
    token.starts_in_word, token.ends_in_word = tokens[left].starts_in_word, tokens[right].ends_in_word
    sizes.tokens += 1
    return sizes.tokens - 1


@inlined
def _words_in(tokens: np.ndarray, left: int, right: int) -> int:
    shared = 1 if tokens[left].ends_in_word and tokens[right].starts_in_word else 0
    return int(tokens[left].words) + int(tokens[right].words) - shared


@inlined
def _new_pair(index: PairIndex, left: int, right: int) -> int:
    sizes = index.sizes[0]
    pair = index.pairs[sizes.pairs]
    pair.left, pair.right, pair.count, pair.start, pair.stop = left, right, 0, 0, 0
    sizes.pairs += 1
    return sizes.pairs - 1


@inlined
def _list_occurrences(index: PairIndex, first_new_pair: int, places: Iterable[int]) -> None:
    """Sort `places` by the pair that starts there (a counting sort)."""
    nodes, pairs, tokens, sizes = index.nodes, index.pairs, index.tokens, index.sizes[0]
    for place in places:
        if nodes[place].pair != NONE:
            pairs[nodes[place].pair].stop += 1

    for pair in pairs[first_new_pair : sizes.pairs]:
        if (
            pair.count < index.min_count
            or tokens[pair.left].length + tokens[pair.right].length > index.max_length
            or _words_in(tokens, pair.left, pair.right) > index.max_words
        ):
            pair.start = NONE
            continue
        pair.start = sizes.occurrences
        sizes.occurrences += pair.stop
        pair.stop = pair.start

    for place in places:
        if nodes[place].pair != NONE:
            pair = pairs[nodes[place].pair]
            if pair.start != NONE:
                index.occurrences[pair.stop] = place
                pair.stop += 1
