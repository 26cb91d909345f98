"""The two stages around the model, which spare it every pre-token that it has seen before.

`look_up_pre_tokens` writes the ids of known pre-tokens, leaves a hole for each other, and lists the distinct
ones as misses. The model encodes all misses in one go, while its tables are in the CPU's cache, and may
work on several at a time. `fill_holes` then completes the ids and teaches the cache.
"""

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import copy_items, copy_two_words, prefetch
from ..text.chunk import MARGIN, Chunk
from .cache_entries import (
    AHEAD,
    BATCH,
    FIRST_IDS,
    HIGH,
    LAST_IDS,
    LOW,
    PENDING,
    SHORT,
    SPILLED,
    PreTokenCache,
    bring_to_front,
    bucket_of,
    key_of,
    masked_key,
    may_recur,
    remember,
    short_key,
    spill_matches,
    write_inline_ids,
)

_HIGHS, _BUCKETS = BATCH, 2 * BATCH
_MISSES_AHEAD = 8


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
