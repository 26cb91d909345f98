"""A fixed map from integers to integers whose look-up has no branch.

Half of all look-ups of a pair or a trie edge fail, unpredictably, so a probing table would spend more on
mispredicted branches than on memory. Here each small bucket of keys is given a seed under which its keys
land on free slots (hash and displace), and a look-up reads exactly one slot.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import choose, shift_right, wrapping_multiply
from ..jit.structs import Int64s, Struct, UInt16s, huge_page_zeros

VALUE_BITS = 22
HALF_KEY_BITS = 21  # A key has two halves, which are ids, trie states or code points.
MISSING = (1 << VALUE_BITS) - 1  # No value is this high.

# Both multipliers are odd, with well-mixed bits. They are the fractional parts of the golden ratio and of the
# square root of 3.
SPREAD = 0x9E3779B97F4A7C15 - (1 << 64)
SPREAD_AGAIN = 0xBB67AE8584CAA73B - (1 << 64)

_EMPTY = -1
_SEEDS = 1 << 16
_SLOTS_PER_BUCKET_BITS = 2
_MAX_LOAD = 0.8


class PerfectTable(Struct):
    seeds: UInt16s  # Each bucket has one seed.
    slots: Int64s  # A slot packs a key and its value into one word.
    shift: int

    def __init__(self, keys: ArrayLike, values: ArrayLike) -> None:
        """The keys must be distinct."""
        entries = np.asarray(keys, np.int64) << VALUE_BITS | np.asarray(values, np.int64)
        hashes = (np.asarray(keys, np.int64) * SPREAD).view(np.uint64)
        bits = max(int(len(entries) / _MAX_LOAD).bit_length(), _SLOTS_PER_BUCKET_BITS + 1)
        while True:
            bucket_count = 1 << (bits - _SLOTS_PER_BUCKET_BITS)
            slots = huge_page_zeros(1 << bits, np.int64)
            slots.fill(_EMPTY)
            super().__init__(seeds=huge_page_zeros(bucket_count, np.uint16), slots=slots, shift=64 - bits)
            buckets = (hashes >> np.uint64(self.shift + _SLOTS_PER_BUCKET_BITS)).astype(np.int64)
            sizes = np.bincount(buckets, minlength=1)[buckets]
            order = np.argsort(buckets - sizes * bucket_count)  # Crowded buckets choose their slots first.
            if _place(self, _Queue(entries=entries[order], buckets=buckets[order])):
                return
            bits += 1


class _Queue(Struct):
    entries: Int64s
    buckets: Int64s


@inlined
def _slot(table: PerfectTable, key: int, seed: int) -> int:
    return shift_right(wrapping_multiply(wrapping_multiply(key, SPREAD_AGAIN), 2 * seed + 1), table.shift)


@inlined
def slot_for(table: PerfectTable, high: int, low: int) -> int:
    key = high << HALF_KEY_BITS | low
    bucket = shift_right(wrapping_multiply(key, SPREAD), table.shift + _SLOTS_PER_BUCKET_BITS)
    return _slot(table, key, table.seeds[bucket])


@inlined
def value_at(table: PerfectTable, slot: int, high: int, low: int) -> int:
    entry = table.slots[slot]
    return choose(shift_right(entry, VALUE_BITS) == high << HALF_KEY_BITS | low, entry & MISSING, MISSING)


@inlined
def look_up(table: PerfectTable, high: int, low: int) -> int:
    """The value of the key with these two halves, or MISSING. To prefetch, call the two steps apart."""
    return value_at(table, slot_for(table, high, low), high, low)


@kernel
def _place(table: PerfectTable, queue: _Queue) -> bool:
    entries, buckets, slots = queue.entries, queue.buckets, table.slots
    first = at = seed = 0
    while at < len(entries):
        if buckets[at] != buckets[first]:
            first, seed = at, 0
        slot = _slot(table, shift_right(entries[at], VALUE_BITS), seed)
        if slots[slot] == _EMPTY:
            slots[slot], table.seeds[buckets[at]] = entries[at], seed
            at += 1
            continue
        while at > first:  # After a collision the bucket is taken out again, to try the next seed.
            at -= 1
            slots[_slot(table, shift_right(entries[at], VALUE_BITS), seed)] = _EMPTY
        seed += 1
        if seed == _SEEDS:
            return False
    return True
