"""BPE on one pre-token: merge the adjacent pair of the lowest rank, the leftmost first, until none is left.

A pair's rank and position make one number, so that a plain minimum finds the next merge. A short pre-token
keeps these numbers in one vector, and a long one in a tournament tree.
"""

from typing import Any, Self

from ..jit.compiler import inlined, skeleton, subroutine
from ..jit.intrinsics import (
    LANES,
    bit_length,
    low_bits,
    lowest_lane,
    prefetch,
    trailing_zeros,
    without_lowest_bit,
)
from ..jit.structs import Bytes, Floats, Int32s, Int64s, Struct
from ..text.chunk import Chunk
from ..text.perfect_table import HALF_KEY_BITS, MISSING, PerfectTable, look_up, slot_for, value_at
from ..text.rng import Rng, uniform

MAX_MERGES = MISSING
LOST = (1 << HALF_KEY_BITS) - 1  # A byte that the vocabulary lacks gets this id.
SHORT_PRE_TOKEN = LANES - 2  # One lane on either side holds an _EDGE.
GROUP = 16  # This many short pre-tokens are merged at once.

_IDLE = -1
_QUESTION = 4
_EDGE = LOST - 1  # The id beside the ends of a pre-token merges with nothing.
_LANE_BITS = LANES.bit_length() - 1
_NO_LANE = MISSING << _LANE_BITS
_POSITION_BITS = 32
_NO_PAIR = MISSING << _POSITION_BITS
_STRIDE = 2048  # A long pre-token is merged this many bytes at a time.
_OVERLAP = 4  # A stride begins this many tokens before the end of the last one.


class Merges(Struct):
    byte_ids: Int32s
    # Every pre-token begins with look-ups of two bytes, so those have a plain table at first * 256 + second.
    byte_pair_ranks: Int32s
    ranks: PerfectTable  # The key is a pair of ids.
    results: Int32s  # The index is a rank.
    widths: Int32s  # Each id has its length in bytes.
    dropout: Floats  # The array holds one probability.


class Symbols(Struct):
    """Pre-tokens as they are being merged. A symbol stays at the position of its first byte."""

    lane_ids: Int32s  # The short pre-tokens of a group lie LANES apart.
    lane_pairs: Int32s
    alive: Int64s  # Each member has a bit for each of its lanes that holds a symbol.
    asked: Int32s  # A rank that is on its way from memory is noted as a lane, a slot and two ids.
    asked_end: int
    kept: Bytes  # A long pre-token is copied here without its lost bytes.
    ids: Int32s
    following: Int32s
    preceding: Int32s
    tree: Int64s  # The leaves are the pairs, and every other node is the lower of its two children.
    dropped: Int64s

    @classmethod
    def for_capacity(cls, capacity: int) -> Self:
        length, lanes = capacity + 2, GROUP * LANES
        return cls.empty(
            length,
            tree=2 * length,
            lane_ids=lanes,
            lane_pairs=lanes,
            alive=GROUP,
            asked=2 * GROUP * _QUESTION,
        )


@inlined
def start_short(merges: Merges, symbols: Symbols, member: int, text: Bytes, start: int, end: int) -> None:
    """Give a member of the group a pre-token without lost bytes."""
    ids, pairs, base, length = symbols.lane_ids, symbols.lane_pairs, member * LANES, end - start
    for lane in range(LANES):
        pairs[base + lane] = _NO_LANE
    for lane in range(1, length + 1):
        byte = text[start + lane - 1]
        ids[base + lane] = merges.byte_ids[byte]
        pairs[base + lane] = merges.byte_pair_ranks[byte << 8 | text[start + lane]] << _LANE_BITS | lane
    ids[base], ids[base + length + 1], pairs[base + length] = _EDGE, _EDGE, _NO_LANE
    symbols.alive[member] = low_bits(length + 2)


@inlined
def start_short_symbols(
    merges: Merges, symbols: Symbols, member: int, given: Int32s, start: int, length: int
) -> None:
    """Give a member of the group a pre-token that is already spelled as ids."""
    ids, pairs, base = symbols.lane_ids, symbols.lane_pairs, member * LANES
    for lane in range(LANES):
        pairs[base + lane] = _NO_LANE
    for lane in range(1, length + 1):
        ids[base + lane] = given[start + lane - 1]
    for lane in range(1, length):
        pairs[base + lane] = (
            look_up(merges.ranks, ids[base + lane], ids[base + lane + 1]) << _LANE_BITS | lane
        )
    ids[base], ids[base + length + 1], symbols.alive[member] = _EDGE, _EDGE, low_bits(length + 2)


@inlined
def _merge_best(merges: Merges, symbols: Symbols, member: int) -> bool:
    """Make a member's next merge, if it has one, and send for the ranks of the two new pairs."""
    ids, pairs, base, alive = symbols.lane_ids, symbols.lane_pairs, member * LANES, symbols.alive[member]
    best = lowest_lane(pairs, base)
    if best >= _NO_LANE:
        return False
    left, merged = best & (LANES - 1), merges.results[best >> _LANE_BITS]
    right = trailing_zeros(alive & ~low_bits(left + 1))
    before, after = bit_length(alive & low_bits(left)) - 1, trailing_zeros(alive & ~low_bits(right + 1))
    symbols.alive[member], ids[base + left], pairs[base + right] = alive ^ 1 << right, merged, _NO_LANE
    _ask_rank(merges, symbols, base + before, ids[base + before], merged)
    _ask_rank(merges, symbols, base + left, merged, ids[base + after])
    return True


@inlined
def _ask_rank(merges: Merges, symbols: Symbols, lane: int, left: int, right: int) -> None:
    asked, at, slot = symbols.asked, symbols.asked_end, slot_for(merges.ranks, left, right)
    prefetch(merges.ranks.slots, slot)
    asked[at], asked[at + 1], asked[at + 2], asked[at + 3] = lane, slot, left, right
    symbols.asked_end = at + _QUESTION


@inlined
def _read_ranks(merges: Merges, symbols: Symbols) -> None:
    asked, pairs, results, table = symbols.asked, symbols.lane_pairs, merges.results, merges.ranks
    for at in range(0, symbols.asked_end, _QUESTION):
        rank = value_at(table, asked[at + 1], asked[at + 2], asked[at + 3])
        pairs[asked[at]] = rank << _LANE_BITS | asked[at] & (LANES - 1)
        prefetch(results, min(rank, len(results) - 1))
    symbols.asked_end = 0


@skeleton
def merge_in_turns(chunk: Chunk, scratch: Any, begin: Any, finish: Any) -> None:
    """Encode the misses. `begin` gives one to a member of the group, or deals with it and returns False.

    A merge waits for memory far longer than it computes. So the members, each with a pre-token, make one
    merge each in turn, and their waits overlap.
    """
    merges, symbols, group, members = (
        scratch.merges,
        scratch.symbols,
        scratch.group,
        min(GROUP, chunk.miss_count),
    )
    for member in range(members):
        group[member] = _IDLE
    miss = busy = 0
    while busy or miss < chunk.miss_count:
        for member in range(members):
            if group[member] != _IDLE:
                if _merge_best(merges, symbols, member):
                    continue
                finish(chunk, scratch, member, group[member])
                group[member], busy = _IDLE, busy - 1
            if miss < chunk.miss_count:
                if begin(chunk, scratch, member, miss):
                    group[member], busy = miss, busy + 1
                miss += 1
        _read_ranks(merges, symbols)


@inlined
def write_short(symbols: Symbols, member: int, out: Int32s, at: int) -> int:
    alive = symbols.alive[member] & ~1
    while without_lowest_bit(alive):  # The last lane that is alive holds an _EDGE.
        out[at] = symbols.lane_ids[member * LANES + trailing_zeros(alive)]
        at, alive = at + 1, without_lowest_bit(alive)
    return at


@inlined
def keep_known_bytes(merges: Merges, symbols: Symbols, text: Bytes, start: int, end: int) -> int:
    length = 0
    for at in range(start, end):
        symbols.kept[length] = text[at]
        length += merges.byte_ids[text[at]] != LOST
    return length


@subroutine
def _set_leaf(tree: Int64s, length: int, position: int, rank: int) -> None:
    node, lowest = length + position, rank << _POSITION_BITS | position
    while node:
        tree[node] = lowest
        lowest = min(lowest, tree[node ^ 1])
        node >>= 1


@inlined
def _plant_tree(merges: Merges, symbols: Symbols, start: int, length: int) -> None:
    kept, tree = symbols.kept, symbols.tree
    for at in range(length):
        byte = kept[start + at]
        symbols.ids[at], symbols.following[at], symbols.preceding[at] = merges.byte_ids[byte], at + 1, at - 1
        tree[length + at] = merges.byte_pair_ranks[byte << 8 | kept[start + at + 1]] << _POSITION_BITS | at
    _grow_tree(symbols, length)


@inlined
def plant_symbols(merges: Merges, symbols: Symbols, given: Int32s, start: int, length: int) -> None:
    for at in range(length):
        symbols.ids[at], symbols.following[at], symbols.preceding[at] = given[start + at], at + 1, at - 1
    for at in range(length - 1):
        rank = look_up(merges.ranks, symbols.ids[at], symbols.ids[at + 1])
        symbols.tree[length + at] = rank << _POSITION_BITS | at
    _grow_tree(symbols, length)


@inlined
def _grow_tree(symbols: Symbols, length: int) -> None:
    tree = symbols.tree
    symbols.ids[length], tree[2 * length - 1] = _EDGE, _NO_PAIR
    for node in range(length - 1, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])


@inlined
def _merge_at(merges: Merges, symbols: Symbols, length: int, pair: int) -> None:
    join_at(merges, symbols, length, pair & low_bits(_POSITION_BITS), merges.results[pair >> _POSITION_BITS])


@inlined
def best_pair(symbols: Symbols) -> tuple[int, int]:
    """The rank and the position of the next merge. The rank is MISSING if no pair can merge."""
    return symbols.tree[1] >> _POSITION_BITS, symbols.tree[1] & low_bits(_POSITION_BITS)


@inlined
def join_at(merges: Merges, symbols: Symbols, length: int, left: int, merged: int) -> None:
    ids, tree = symbols.ids, symbols.tree
    before, right = symbols.preceding[left], symbols.following[left]
    after = symbols.following[right]
    ids[left] = merged
    symbols.following[left], symbols.preceding[after] = after, left
    _set_leaf(tree, length, right, MISSING)
    _set_leaf(tree, length, left, look_up(merges.ranks, ids[left], ids[after]))
    if before >= 0:
        _set_leaf(tree, length, before, look_up(merges.ranks, ids[before], ids[left]))


@inlined
def merge_tree(merges: Merges, symbols: Symbols, length: int) -> None:
    while symbols.tree[1] < _NO_PAIR:
        _merge_at(merges, symbols, length, symbols.tree[1])


@inlined
def write_symbols(symbols: Symbols, length: int, out: Int32s, at: int) -> int:
    position = 0
    while position < length:
        out[at] = symbols.ids[position]
        at, position = at + 1, symbols.following[position]
    return at


@inlined
def merge_long(merges: Merges, symbols: Symbols, length: int, out: Int32s, first: int) -> int:
    """Encode `symbols.kept` a stride at a time, which keeps the tree in the CPU's cache.

    A sequence of tokens is the BPE of its bytes exactly if every two neighbours are the BPE of theirs.
    So each stride starts a few tokens back. If the first of those comes out the same again, it has good
    neighbours on both sides, and the two encodings join; if not, we go back further.
    """
    at, done, overlap = first, 0, _OVERLAP
    while done < length:
        redo, start = max(at - overlap, first), done
        for index in range(redo, at):
            start -= merges.widths[out[index]]
        stop = min(done + max(_STRIDE, done - start), length)
        _plant_tree(merges, symbols, start, stop - start)
        merge_tree(merges, symbols, stop - start)
        if redo == first or symbols.ids[0] == out[redo]:
            at, done, overlap = write_symbols(symbols, stop - start, out, redo), stop, _OVERLAP
        else:
            overlap *= 2
    return at


@inlined
def merge_with_dropout(merges: Merges, symbols: Symbols, rng: Rng, length: int, out: Int32s, at: int) -> int:
    """Encode `symbols.kept` with dropout, and return where its ids end in `out`."""
    if length:
        _plant_tree(merges, symbols, 0, length)
        merge_tree_at_random(merges, symbols, rng, length)
    return write_symbols(symbols, length, out, at)


@inlined
def merge_tree_at_random(merges: Merges, symbols: Symbols, rng: Rng, length: int) -> None:
    """Skip each best pair by chance. A skipped pair is a candidate again after the next merge."""
    tree, dropped, count = symbols.tree, symbols.dropped, 0
    while tree[1] < _NO_PAIR:
        pair = tree[1]
        if uniform(rng) < merges.dropout[0]:
            dropped[count] = pair
            count += 1
            _set_leaf(tree, length, pair & low_bits(_POSITION_BITS), MISSING)
            continue
        for index in range(count):
            again = dropped[index]
            _set_leaf(tree, length, again & low_bits(_POSITION_BITS), again >> _POSITION_BITS)
        count = 0
        _merge_at(merges, symbols, length, pair)
