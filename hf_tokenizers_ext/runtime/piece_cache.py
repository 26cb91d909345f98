"""The two stages around the model, which spare it every piece that it has seen before.

`look_up_pieces` writes the ids of known pieces, leaves a hole for each other piece, and lists the distinct
ones as misses. The model encodes all misses in one go, while its tables are in the CPU's cache, and may
work on several at a time. `fill_holes` then completes the ids and teaches the cache.
"""

from .cache_entries import (
    BATCH,
    FIRST_IDS,
    HIGH,
    LAST_IDS,
    LONGEST_CACHED,
    LOW,
    PENDING,
    SHORT,
    SPILLED,
    PieceCache,
    bring_to_front,
    bucket_of,
    key_of,
    remember,
    short_key,
    spill_matches,
    write_inline_ids,
)
from .cpu_intrinsics import copy_items, prefetch
from .kernel_compiler import inlined, kernel
from .text_chunk import Chunk


@inlined
def _leave_hole(chunk: Chunk, piece: int, miss: int) -> None:
    chunk.hole_pieces[chunk.hole_count], chunk.hole_misses[chunk.hole_count] = piece, miss
    chunk.hole_count += 1


@inlined
def _look_up_slowly(chunk: Chunk, cache: PieceCache, piece: int, at: int) -> int:
    entries, start, end = cache.entries, chunk.piece_starts[piece], chunk.piece_ends[piece]
    low, high = key_of(cache, chunk.text, start, end)
    entry, miss = bucket_of(low, high), chunk.miss_count
    if bring_to_front(entries, entry, low, high):
        if entries[entry + HIGH] & PENDING:
            _leave_hole(chunk, piece, entries[entry + FIRST_IDS])
            return at
        if not entries[entry + HIGH] & SPILLED:
            return write_inline_ids(entries, entry, chunk.known_ids, at)
        if spill_matches(cache, entry, chunk.text, start, end):
            copy_items(
                chunk.known_ids, at, cache.spill, entries[entry + FIRST_IDS], entries[entry + LAST_IDS]
            )
            return at + entries[entry + LAST_IDS]
    elif end - start <= SHORT:
        entries[entry + LOW], entries[entry + HIGH], entries[entry + FIRST_IDS] = low, high | PENDING, miss
    chunk.miss_starts[miss], chunk.miss_ends[miss], chunk.miss_count = start, end, miss + 1
    _leave_hole(chunk, piece, miss)
    return at


@kernel
def look_up_pieces(chunk: Chunk, cache: PieceCache) -> int:
    """Returns the number of misses.

    Almost every piece is short and first in its bucket, which costs two comparisons and no other branch.
    """
    text, starts, ends, id_offsets = chunk.text, chunk.piece_starts, chunk.piece_ends, chunk.id_offsets
    entries, masks, batch, ids, at = cache.entries, cache.masks, cache.batch, chunk.known_ids, 0
    chunk.miss_count, chunk.hole_count, chunk.lossy = 0, 0, False
    for first in range(0, chunk.piece_count, BATCH):
        count = min(BATCH, chunk.piece_count - first)
        for index in range(count):
            low, high = short_key(masks, text, starts[first + index], ends[first + index])
            entry = bucket_of(low, high)
            prefetch(entries, entry)
            batch[3 * index], batch[3 * index + 1], batch[3 * index + 2] = low, high, entry
        for index in range(count):
            id_offsets[first + index], entry = at, batch[3 * index + 2]
            if entries[entry + LOW] == batch[3 * index] and entries[entry + HIGH] == batch[3 * index + 1]:
                at = write_inline_ids(entries, entry, ids, at)
            else:
                at = _look_up_slowly(chunk, cache, first + index, at)
    id_offsets[chunk.piece_count] = at
    return chunk.miss_count


@kernel
def fill_holes(chunk: Chunk, cache: PieceCache) -> None:
    id_offsets, ids, piece, inserted = chunk.id_offsets, chunk.piece_ids, 0, 0
    for hole in range(chunk.hole_count + 1):
        last = chunk.hole_pieces[hole] if hole < chunk.hole_count else chunk.piece_count
        start, end = id_offsets[piece], id_offsets[last]
        copy_items(ids, start + inserted, chunk.known_ids, start, end - start)
        for moved in range(piece, last + 1):
            id_offsets[moved] += inserted
        if hole < chunk.hole_count:
            miss, piece = chunk.hole_misses[hole], last + 1
            copy_items(ids, end + inserted, chunk.miss_ids, chunk.miss_starts[miss], chunk.miss_counts[miss])
            inserted += chunk.miss_counts[miss]
    for miss in range(chunk.miss_count):
        start, end = chunk.miss_starts[miss], chunk.miss_ends[miss]
        if end - start <= LONGEST_CACHED:
            entry = remember(cache, chunk.text, start, end, chunk.miss_ids, start, chunk.miss_counts[miss])
            if chunk.lossy:
                cache.entries[entry + HIGH] = 0
