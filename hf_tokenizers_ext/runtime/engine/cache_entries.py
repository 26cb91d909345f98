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
from ..jit.intrinsics import copy_items, load_u64, low_bits, shift_right, store_u64, wrapping_multiply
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
_GROWTH_BITS = 2
FIRST_CACHE_BYTES = (8 * _BUCKET << _FIRST_BUCKET_BITS) + 4 * _FIRST_SPILL_LENGTH
MOST_CACHE_BYTES = FIRST_CACHE_BYTES << _GROWTH_BITS
_GROWN_AFTER = 32 << 20  # bytes of text; until then, fresh memory would cost more than the misses it saves

BATCH = 256  # pre-tokens whose entries are requested from memory before the first is read


class PreTokenCache(Struct):
    entries: Int64s
    shift: int  # takes a hash to the number of its bucket
    bytes_seen: int
    spill: Int32s
    spill_used: int
    masks: Int64s  # by length: which bytes of the two key words belong to the pre-token
    batch: Int64s  # low, high and bucket of each pre-token

    def __init__(self) -> None:
        masks = b"".join((b"\xff" * min(length, SHORT)).ljust(16, b"\0") for length in range(SHORT + 2))
        super().__init__(
            entries=huge_page_zeros(_BUCKET << _FIRST_BUCKET_BITS, np.int64),
            shift=64 - _FIRST_BUCKET_BITS,
            spill=np.empty(_FIRST_SPILL_LENGTH, np.int32),
            masks=np.frombuffer(masks, np.int64),
            batch=np.empty(3 * BATCH, np.int64),
        )

    def grow_if_due(self) -> None:
        """Each bucket is repeated. An entry is now sought in one of its copies, and the others age out."""
        if self.bytes_seen >= _GROWN_AFTER and self.shift == 64 - _FIRST_BUCKET_BITS:
            entries = huge_page_zeros(len(self.entries) << _GROWTH_BITS, np.int64)
            spill = huge_page_zeros(len(self.spill) << _GROWTH_BITS, np.int32)
            np.copyto(entries.reshape(-1, 1 << _GROWTH_BITS, _BUCKET), self.entries.reshape(-1, 1, _BUCKET))
            np.copyto(spill[: len(self.spill)], self.spill)
            self.entries, self.spill, self.shift = entries, spill, self.shift - _GROWTH_BITS


@inlined
def may_recur(text: Bytes, start: int, end: int) -> bool:
    """A long pre-token of Chinese or Japanese is a phrase, not a word, and would only crowd out others."""
    is_cjk = _FIRST_CJK_LEAD <= text[start] <= _LAST_CJK_LEAD
    return end - start <= (SHORT if is_cjk else _LONGEST)


@inlined
def short_key(masks: Int64s, text: Bytes, start: int, end: int) -> tuple[int, int]:
    """For a long pre-token, a key that no entry has."""
    length = min(end - start, SHORT + 1)
    high = load_u64(text, start + 8) & masks[2 * length + 1] | length << _TOP_BYTE
    return load_u64(text, start) & masks[2 * length], high


@inlined
def key_of(cache: PreTokenCache, text: Bytes, start: int, end: int) -> tuple[int, int]:
    if end - start <= SHORT:
        return short_key(cache.masks, text, start, end)
    digest = load_u64(text, end - 8)
    for at in range(start, end - 8, 8):
        digest = wrapping_multiply(digest, SPREAD)
        digest ^= shift_right(digest, 32) ^ load_u64(text, at)
    return digest, end - start | _LONG


@inlined
def bucket_of(shift: int, low: int, high: int) -> int:
    mixed = wrapping_multiply(low, SPREAD) ^ wrapping_multiply(high, SPREAD_AGAIN)
    return shift_right(mixed, shift) * _BUCKET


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
    last = entries[entry + LAST_IDS]
    store_u64(ids, at, entries[entry + FIRST_IDS])
    store_u64(ids, at + 2, last & low_bits(_TOP_BYTE))
    return at + (last >> _TOP_BYTE)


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
    low, high = key_of(cache, text, start, end)
    entry = bucket_of(cache.shift, low, high)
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
