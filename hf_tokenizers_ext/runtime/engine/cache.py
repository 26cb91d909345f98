"""The pre-token cache: two stages around the model, which spare it every pre-token that it has seen before.

`look_up_pre_tokens` writes the ids of known pre-tokens, leaves a hole for each other, and lists the distinct
ones as misses. The model encodes all misses in one go, while its tables are in the CPU's cache, and may
work on several at a time. `fill_holes` then completes the ids and teaches the cache.

Each thread has its own table of 10 MiB, which grows once, to 40 MiB, if it serves a long job.
An entry is four words, so two fill a cache line and form a bucket, the more recently used first:

    short, up to 4 ids    bytes 0-7   bytes 8-14, length            ids 0-1    ids 2-3, count
    short, more ids       bytes 0-7   bytes 8-14, length, SPILLED   position   count
    short, being encoded  bytes 0-7   bytes 8-14, length, PENDING   miss
    long                  hash        length, LONG, SPILLED         position   count

The position is in `spill`, which holds the ids and, for a long pre-token, the bytes to compare.
"""

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import (
    copy_items,
    copy_two_words,
    load_u64,
    low_bits,
    prefetch,
    shift_out,
    shift_right,
    store_u64,
    wrapping_multiply,
)
from ..jit.structs import Bytes, Int32s, Int64s, Struct, huge_page_zeros
from ..text.chunk import MARGIN, Chunk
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
_GROWN_AFTER = 32 << 20  # Before so many bytes of text, fresh memory costs more than the misses it saves.

BATCH = 384  # The keys of so many pre-tokens are made before the first is looked up.
AHEAD = 64  # An entry is prefetched so many pre-tokens before its use.
_HIGHS, _BUCKETS = BATCH, 2 * BATCH
_MISSES_AHEAD = 8
_LOW_FACTOR, _HIGH_FACTOR = (factor >> 32 & 0xFFFFFFFF | 1 for factor in (SPREAD, SPREAD_AGAIN))
_HASH_SHIFT = 17  # The middle bits of a product depend on all the bits of its factors.


class PreTokenCache(Struct):
    entries: Int64s
    bytes_seen: int
    spill: Int32s
    spill_used: int
    heads: Int64s  # Each pre-token of a batch has its first two words here.
    # The array holds the low words of a batch's keys, then the high words, and then the buckets.
    batch: Int64s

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


# The entries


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


# The stages


@inlined
def _look_up_slowly(chunk: Chunk, cache: PreTokenCache, pre_token: int, at: int) -> int:
    entries, text, miss = cache.entries, chunk.text, chunk.miss_count
    start, end = chunk.starts[pre_token], chunk.ends[pre_token]
    if may_recur(text, start, end):
        low, high = key_of(text, start, end)
        entry = bucket_of(cache.entries, low, high)
        if not bring_to_front(entries, entry, low, high):
            if end - start <= SHORT:
                entries[entry + LOW], entries[entry + HIGH] = low, high | PENDING
                entries[entry + FIRST_IDS] = miss
        elif entries[entry + HIGH] & PENDING:
            miss = entries[entry + FIRST_IDS]
        elif not entries[entry + HIGH] & SPILLED:
            return write_inline_ids(entries, entry, chunk.known_ids, at)
        elif spill_matches(cache, entry, text, start, end):
            count = entries[entry + LAST_IDS]
            copy_items(chunk.known_ids, at, cache.spill, entries[entry + FIRST_IDS], count)
            return at + count
    if miss == chunk.miss_count:
        chunk.miss_starts[miss], chunk.miss_ends[miss], chunk.miss_count = start, end, miss + 1
    chunk.holes[chunk.hole_count], chunk.hole_misses[chunk.hole_count] = pre_token, miss
    chunk.hole_count += 1
    return at


@inlined
def _make_keys(chunk: Chunk, cache: PreTokenCache, first: int, count: int) -> None:
    """The text is read in a loop of its own, so that the compiler can use vectors for the arithmetic."""
    text, starts, ends, entries, batch = chunk.text, chunk.starts, chunk.ends, cache.entries, cache.batch
    heads = cache.heads
    for index in range(count):
        copy_two_words(heads, 2 * index, text, starts[first + index], -1)
    for index in range(count):
        length = ends[first + index] - starts[first + index]
        low, high = masked_key(heads[2 * index], heads[2 * index + 1], length)
        batch[index], batch[_HIGHS + index], batch[_BUCKETS + index] = (
            low,
            high,
            bucket_of(entries, low, high),
        )


@inlined
def _take_hits(
    chunk: Chunk, cache: PreTokenCache, first: int, index: int, count: int, at: int
) -> tuple[int, int]:
    """Write ids while the pre-tokens are short and first in their buckets, as most are. Returns the next."""
    entries, batch, ids, id_offsets = cache.entries, cache.batch, chunk.known_ids, chunk.id_offsets
    while index < count:
        prefetch(entries, batch[_BUCKETS + index + AHEAD])
        id_offsets[first + index], entry = at, batch[_BUCKETS + index]
        if entries[entry + LOW] != batch[index] or entries[entry + HIGH] != batch[_HIGHS + index]:
            break
        index, at = index + 1, write_inline_ids(entries, entry, ids, at)
    return index, at


@kernel
def look_up_pre_tokens(chunk: Chunk, cache: PreTokenCache) -> None:
    entries, batch, at = cache.entries, cache.batch, 0
    chunk.miss_count, chunk.hole_count, chunk.lossy = 0, 0, False
    cache.bytes_seen += chunk.text_end - MARGIN
    for first in range(0, chunk.pre_token_count, BATCH):
        count = min(BATCH, chunk.pre_token_count - first)
        _make_keys(chunk, cache, first, count)
        for index in range(min(count, AHEAD)):
            prefetch(entries, batch[_BUCKETS + index])
        index, at = _take_hits(chunk, cache, first, 0, count, at)
        while index < count:
            at = _look_up_slowly(chunk, cache, first + index, at)
            index, at = _take_hits(chunk, cache, first, index + 1, count, at)
    chunk.id_offsets[chunk.pre_token_count] = at


@kernel
def fill_holes(chunk: Chunk, cache: PreTokenCache) -> None:
    id_offsets, ids, pre_token, inserted = chunk.id_offsets, chunk.model_ids, 0, 0
    for hole in range(chunk.hole_count + 1):
        last = chunk.holes[hole] if hole < chunk.hole_count else chunk.pre_token_count
        start, end = id_offsets[pre_token], id_offsets[last]
        copy_items(ids, start + inserted, chunk.known_ids, start, end - start)
        for moved in range(pre_token, last + 1):
            id_offsets[moved] += inserted
        if hole < chunk.hole_count:
            miss, pre_token = chunk.hole_misses[hole], last + 1
            copy_items(ids, end + inserted, chunk.miss_ids, chunk.miss_starts[miss], chunk.miss_counts[miss])
            inserted += chunk.miss_counts[miss]
    if chunk.lossy:
        forget_misses(chunk, cache)
    else:
        _remember_misses(chunk, cache)


@inlined
def _remember_misses(chunk: Chunk, cache: PreTokenCache) -> None:
    for miss in range(chunk.miss_count):
        soon = min(miss + _MISSES_AHEAD, chunk.miss_count - 1)
        low, high = short_key(chunk.text, chunk.miss_starts[soon], chunk.miss_ends[soon])
        prefetch(cache.entries, bucket_of(cache.entries, low, high))
        start, end = chunk.miss_starts[miss], chunk.miss_ends[miss]
        if may_recur(chunk.text, start, end):
            remember(cache, chunk.text, start, end, chunk.miss_ids, chunk.miss_counts[miss])


@inlined
def forget_misses(chunk: Chunk, cache: PreTokenCache) -> None:
    """Clear the entries that wait for the ids of the misses."""
    for miss in range(chunk.miss_count):
        low, high = short_key(chunk.text, chunk.miss_starts[miss], chunk.miss_ends[miss])
        entry = bucket_of(cache.entries, low, high)
        if bring_to_front(cache.entries, entry, low, high):
            cache.entries[entry + HIGH] = 0


@kernel
def miss_everything(chunk: Chunk) -> None:
    """In place of the look-up, when the model has more to say about each token than its id."""
    chunk.miss_count = chunk.hole_count = chunk.pre_token_count
    for index in range(chunk.pre_token_count):
        chunk.miss_starts[index], chunk.miss_ends[index] = chunk.starts[index], chunk.ends[index]
        chunk.holes[index], chunk.hole_misses[index], chunk.id_offsets[index] = index, index, 0
    chunk.id_offsets[chunk.pre_token_count], chunk.lossy = 0, False
