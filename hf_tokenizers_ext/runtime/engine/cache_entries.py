"""The pre-token cache's table. Each thread has its own, which grows once if it serves a long job.

An entry is four words, so two fill a cache line and form a bucket, the more recently used first:

    short, up to 4 ids    bytes 0-7   bytes 8-14, length            ids 0-1    ids 2-3, count
    short, more ids       bytes 0-7   bytes 8-14, length, SPILLED   position   count
    short, being encoded  bytes 0-7   bytes 8-14, length, PENDING   miss
    long                  hash        length, LONG, SPILLED         position   count

The position is in `spill`, which holds the ids and, for a long pre-token, the bytes to compare.
"""

import numpy as np

from ..jit.compiler import inlined
from ..jit.intrinsics import (
    copy_items,
    copy_two_words,
    load_u64,
    low_bits,
    shift_out,
    shift_right,
    store_u64,
    wrapping_multiply,
)
from ..jit.structs import Bytes, Int32s, Int64s, Struct, huge_page_zeros
from ..text.perfect_table import SPREAD, SPREAD_AGAIN

LOW, HIGH, FIRST_IDS, LAST_IDS, ENTRY = range(5)
SHORT, _LONGEST = 15, 256
_FIRST_CJK_LEAD, _LAST_CJK_LEAD = 0xE3, 0xE9
_TOP_BYTE = 56
_LONG, SPILLED, PENDING = (flag << _TOP_BYTE for flag in (16, 32, 64))
_INLINE_IDS = 4

_BUCKET = 2 * ENTRY
_FIRST_BUCKET_BITS, _FIRST_SPILL_LENGTH = 17, 1 << 19
_GROWTH = 4
FIRST_CACHE_BYTES = (8 * _BUCKET << _FIRST_BUCKET_BITS) + 4 * _FIRST_SPILL_LENGTH
MOST_CACHE_BYTES = _GROWTH * FIRST_CACHE_BYTES
_GROWN_AFTER = 32 << 20  # bytes of text; until then, fresh memory would cost more than the misses it saves

BATCH = 384  # pre-tokens whose keys are made before the first is looked up
AHEAD = 64  # pre-tokens between the request for an entry and its use
_LOW_FACTOR, _HIGH_FACTOR = (factor >> 32 & 0xFFFFFFFF | 1 for factor in (SPREAD, SPREAD_AGAIN))
_HASH_SHIFT = 17  # the middle bits of a product depend on all those of its factors


class PreTokenCache(Struct):
    entries: Int64s
    bytes_seen: int
    spill: Int32s
    spill_used: int
    heads: Int64s  # the first two words of each pre-token in a batch
    batch: Int64s  # the low words of their keys, then the high words, and then the buckets

    def __init__(self) -> None:
        super().__init__(
            entries=huge_page_zeros(_BUCKET << _FIRST_BUCKET_BITS, np.int64),
            spill=np.empty(_FIRST_SPILL_LENGTH, np.int32),
            heads=np.empty(2 * BATCH, np.int64),
            batch=np.zeros(3 * BATCH + AHEAD, np.int64),
        )

    def grow_if_due(self) -> None:
        """The table is repeated. An entry is now sought in one of its copies, and the others age out."""
        if self.bytes_seen >= _GROWN_AFTER and len(self.spill) == _FIRST_SPILL_LENGTH:
            entries = huge_page_zeros(_GROWTH * len(self.entries), np.int64)
            spill = huge_page_zeros(_GROWTH * len(self.spill), np.int32)
            np.copyto(entries.reshape(_GROWTH, -1), self.entries)
            np.copyto(spill[: len(self.spill)], self.spill)
            self.entries, self.spill = entries, spill


@inlined
def may_recur(text: Bytes, start: int, end: int) -> bool:
    """A long pre-token of Chinese or Japanese is a phrase, not a word, and would only crowd out others."""
    is_cjk = _FIRST_CJK_LEAD <= text[start] <= _LAST_CJK_LEAD
    return end - start <= (SHORT if is_cjk else _LONGEST)


@inlined
def masked_key(low: int, high: int, length: int) -> tuple[int, int]:
    """The key for the first `length` bytes of two words. For a long pre-token, one that no entry has."""
    high &= shift_out(low_bits(_TOP_BYTE), 8 * (SHORT - length))
    return low & shift_out(-1, max(64 - 8 * length, 0)), high | min(length, SHORT + 1) << _TOP_BYTE


@inlined
def short_key(text: Bytes, start: int, end: int) -> tuple[int, int]:
    return masked_key(load_u64(text, start), load_u64(text, start + 8), end - start)


@inlined
def key_of(text: Bytes, start: int, end: int) -> tuple[int, int]:
    if end - start <= SHORT:
        return short_key(text, start, end)
    digest = load_u64(text, end - 8)
    for at in range(start, end - 8, 8):
        digest = wrapping_multiply(digest, SPREAD)
        digest ^= shift_right(digest, 32) ^ load_u64(text, at)
    return digest, end - start | _LONG


@inlined
def bucket_of(entries: Int64s, low: int, high: int) -> int:
    """The factors have 32 bits, because vector units multiply no wider numbers."""
    both = low ^ high
    mixed = wrapping_multiply(both & low_bits(32), _LOW_FACTOR) ^ wrapping_multiply(
        shift_right(both, 32), _HIGH_FACTOR
    )
    return shift_right(mixed, _HASH_SHIFT) & len(entries) - _BUCKET


@inlined
def bring_to_front(entries: Int64s, bucket: int, low: int, high: int) -> bool:
    """Make the bucket's first entry the one for this key, or else the one to overwrite. Tells which."""
    if entries[bucket + LOW] != low or entries[bucket + HIGH] & ~(SPILLED | PENDING) != high:
        for word in range(bucket, bucket + ENTRY):
            entries[word], entries[word + ENTRY] = entries[word + ENTRY], entries[word]
    return (entries[bucket + LOW] == low) & (entries[bucket + HIGH] & ~(SPILLED | PENDING) == high)


@inlined
def write_inline_ids(entries: Int64s, entry: int, ids: Int32s, at: int) -> int:
    """Write all four ids, and keep as many as the entry holds."""
    count = entries[entry + LAST_IDS] >> _TOP_BYTE
    copy_two_words(ids, at, entries, entry + FIRST_IDS, low_bits(_TOP_BYTE))
    return at + count


@inlined
def spill_matches(cache: PreTokenCache, entry: int, text: Bytes, start: int, end: int) -> bool:
    """A long pre-token is found by its hash, so its bytes are compared too. The last word overlaps."""
    position, difference = cache.entries[entry + FIRST_IDS] + cache.entries[entry + LAST_IDS], 0
    for at in range(start, end if end - start > SHORT else start, 8):
        difference |= load_u64(cache.spill, position) ^ load_u64(text, min(at, end - 8))
        position += 2
    return not difference


@inlined
def remember(cache: PreTokenCache, text: Bytes, start: int, end: int, ids: Int32s, count: int) -> None:
    """The pre-token's ids lie in `ids` from `start` on."""
    entries, spill = cache.entries, cache.spill
    low, high = key_of(text, start, end)
    entry = bucket_of(cache.entries, low, high)
    bring_to_front(entries, entry, low, high)
    if count <= _INLINE_IDS and end - start <= SHORT:
        entries[entry + FIRST_IDS] = load_u64(ids, start)
        entries[entry + LAST_IDS] = load_u64(ids, start + 2) & low_bits(_TOP_BYTE) | count << _TOP_BYTE
    else:
        if cache.spill_used > len(spill) - 2 * _LONGEST:
            for other in range(0, len(entries), ENTRY):
                if entries[other + HIGH] & SPILLED:
                    entries[other + HIGH] = 0
            cache.spill_used = 0
        entries[entry + FIRST_IDS], entries[entry + LAST_IDS] = cache.spill_used, count
        copy_items(spill, cache.spill_used, ids, start, count)
        cache.spill_used += count
        for at in range(start, end if end - start > SHORT else start, 8):
            store_u64(spill, cache.spill_used, load_u64(text, min(at, end - 8)))
            cache.spill_used += 2
        high |= SPILLED
    entries[entry + LOW], entries[entry + HIGH] = low, high
