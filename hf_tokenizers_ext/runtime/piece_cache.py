"""The stage that turns pieces into ids, running the model only on pieces that it has not seen.

An entry is four words, so two fill a cache line and form a bucket, the more recently used first:

    short piece, up to 4 ids   bytes 0-7   bytes 8-14, length            ids 0-1     ids 2-3, count
    short piece, more ids      bytes 0-7   bytes 8-14, length, SPILLED   position    count
    long piece                 hash        length, LONG, SPILLED         position    count

The position is in `spill`, which holds the ids and, for a long piece, the bytes to compare. Almost every
piece of English is of the first kind and first in its bucket, which costs two comparisons and no other
branch. Each thread has its own cache, of a fixed size.
"""

from typing import Any

import numpy as np

from .cpu_intrinsics import (
    copy_items,
    load_u64,
    low_bits,
    prefetch,
    shift_right,
    store_u64,
    wrapping_multiply,
)
from .kernel_compiler import inlined, skeleton, subroutine
from .kernel_structs import Bytes, Int32s, Int64s, Struct, aligned_zeros
from .perfect_table import SPREAD, SPREAD_AGAIN
from .text_chunk import Chunk

_BUCKET_BITS = 18
_LOW, _HIGH, _FIRST_IDS, _LAST_IDS, _ENTRY = range(5)
_BUCKET = 2 * _ENTRY
_SPILL_LENGTH = 1 << 20
CACHE_BYTES = (8 * _BUCKET << _BUCKET_BITS) + 4 * _SPILL_LENGTH

_SHORT, _LONGEST_CACHED, _INLINE_IDS = 15, 256, 4
_TOP_BYTE = 56
_LONG, _SPILLED, _PART = (flag << _TOP_BYTE for flag in (16, 32, 64))
_BATCH = 128  # pieces whose entries are requested from memory before the first is read
_UNKNOWN = -1


class PieceCache(Struct):
    entries: Int64s
    spill: Int32s
    spill_used: int
    masks: Int64s  # by length: which bytes of the two key words belong to the piece
    batch: Int64s  # low, high and bucket of each piece
    paused: int  # remember nothing for now

    def __init__(self) -> None:
        masks = b"".join((b"\xff" * min(length, _SHORT)).ljust(16, b"\0") for length in range(_SHORT + 2))
        super().__init__(
            entries=aligned_zeros(_BUCKET << _BUCKET_BITS, np.int64),
            spill=np.empty(_SPILL_LENGTH, np.int32),
            masks=np.frombuffer(masks, np.int64),
            batch=np.empty(3 * _BATCH, np.int64),
        )


@inlined
def _short_key(masks: Int64s, text: Bytes, start: int, end: int) -> tuple[int, int]:
    """For a long piece, a key that no entry has."""
    length = min(end - start, _SHORT + 1)
    high = load_u64(text, start + 8) & masks[2 * length + 1] | length << _TOP_BYTE
    return load_u64(text, start) & masks[2 * length], high


@inlined
def _bucket(low: int, high: int) -> int:
    mixed = wrapping_multiply(low, SPREAD) ^ wrapping_multiply(high, SPREAD_AGAIN)
    return shift_right(mixed, 64 - _BUCKET_BITS) * _BUCKET


@inlined
def _write_inline_ids(entries: Int64s, entry: int, ids: Int32s, at: int) -> int:
    """Write all four ids, and keep as many as the entry holds."""
    last = entries[entry + _LAST_IDS]
    store_u64(ids, at, entries[entry + _FIRST_IDS])
    store_u64(ids, at + 2, last & low_bits(_TOP_BYTE))
    return at + (last >> _TOP_BYTE)


@inlined
def _word(text: Bytes, start: int, end: int, index: int) -> int:
    """The words of a long piece; the last one overlaps the one before."""
    return load_u64(text, min(start + 8 * index, end - 8))


@inlined
def _key(cache: PieceCache, text: Bytes, start: int, end: int, tag: int) -> tuple[int, int]:
    if end - start <= _SHORT:
        low, high = _short_key(cache.masks, text, start, end)
        return low, high | tag
    digest = 0
    for index in range((end - start + 7) >> 3):
        digest = wrapping_multiply(digest ^ shift_right(digest, 32) ^ _word(text, start, end, index), SPREAD)
    return digest, end - start | _LONG | tag


@inlined
def _recall(cache: PieceCache, chunk: Chunk, start: int, end: int, tag: int, at: int) -> int:
    """Write a piece's ids from `at` on, and return their end; or _UNKNOWN."""
    if end - start > _LONGEST_CACHED:
        return _UNKNOWN
    entries = cache.entries
    low, high = _key(cache, chunk.text, start, end, tag)
    entry = _bucket(low, high)
    if (entries[entry + _LOW] ^ low) | (entries[entry + _HIGH] & ~_SPILLED ^ high):
        second = entry + _ENTRY
        if (entries[second + _LOW] ^ low) | (entries[second + _HIGH] & ~_SPILLED ^ high):
            return _UNKNOWN
        for word in range(_ENTRY):
            entries[entry + word], entries[second + word] = entries[second + word], entries[entry + word]
    if not entries[entry + _HIGH] & _SPILLED:
        return _write_inline_ids(entries, entry, chunk.piece_ids, at)
    position, count = entries[entry + _FIRST_IDS], entries[entry + _LAST_IDS]
    if high & _LONG:
        for index in range((end - start + 7) >> 3):
            if load_u64(cache.spill, position + count + 2 * index) != _word(chunk.text, start, end, index):
                return _UNKNOWN
    copy_items(chunk.piece_ids, at, cache.spill, position, count)
    return at + count


@subroutine
def _remember(cache: PieceCache, chunk: Chunk, start: int, end: int, tag: int, first: int, stop: int) -> None:
    if end - start > _LONGEST_CACHED or cache.paused:
        return
    entries, ids, count = cache.entries, chunk.piece_ids, stop - first
    if cache.spill_used > _SPILL_LENGTH - 2 * _LONGEST_CACHED:
        for entry in range(0, len(entries), _ENTRY):
            if entries[entry + _HIGH] & _SPILLED:
                entries[entry + _HIGH] = 0
        cache.spill_used = 0
    low, high = _key(cache, chunk.text, start, end, tag)
    entry = _bucket(low, high)
    copy_items(entries, entry + _ENTRY, entries, entry, _ENTRY)
    if count <= _INLINE_IDS and not high & _LONG:
        entries[entry + _FIRST_IDS] = load_u64(ids, first)
        entries[entry + _LAST_IDS] = load_u64(ids, first + 2) & low_bits(_TOP_BYTE) | count << _TOP_BYTE
    else:
        entries[entry + _FIRST_IDS], entries[entry + _LAST_IDS] = cache.spill_used, count
        copy_items(cache.spill, cache.spill_used, ids, first, count)
        cache.spill_used += count
        for index in range((end - start + 7) >> 3 if high & _LONG else 0):
            store_u64(cache.spill, cache.spill_used, _word(chunk.text, start, end, index))
            cache.spill_used += 2
        high |= _SPILLED
    entries[entry + _LOW], entries[entry + _HIGH] = low, high


@inlined
def _prepare_batch(cache: PieceCache, chunk: Chunk, first: int, count: int) -> None:
    text, starts, ends = chunk.text, chunk.piece_starts, chunk.piece_ends
    entries, masks, batch = cache.entries, cache.masks, cache.batch
    for index in range(count):
        low, high = _short_key(masks, text, starts[first + index], ends[first + index])
        bucket = _bucket(low, high)
        prefetch(entries, bucket)
        batch[3 * index], batch[3 * index + 1], batch[3 * index + 2] = low, high, bucket


@inlined
def _take_hits(
    cache: PieceCache, chunk: Chunk, first: int, index: int, count: int, at: int
) -> tuple[int, int]:
    """Write the ids of a batch from `index` on, up to the first piece that is not an easy hit."""
    entries, batch, ids, id_offsets = cache.entries, cache.batch, chunk.piece_ids, chunk.id_offsets
    while index < count:
        id_offsets[first + index] = at
        entry = batch[3 * index + 2]
        if (entries[entry + _LOW] ^ batch[3 * index]) | (entries[entry + _HIGH] ^ batch[3 * index + 1]):
            break
        at = _write_inline_ids(entries, entry, ids, at)
        index += 1
    return index, at


@inlined
def one_part(model: Any, text: Bytes, start: int, end: int) -> int:
    """The `find_parts` of a model whose pieces cannot be cut."""
    model.part_ends[0] = end
    return 1


@skeleton
def encode_pieces(chunk: Chunk, cache: PieceCache, model: Any, find_parts: Any, encode: Any) -> None:
    """Fill `piece_ids` and `id_offsets`, given the model's two functions:

    `find_parts(model, text, start, end)` cuts a new piece where that is safe, into parts that are cached
    in their turn; it lists their ends in `model.part_ends` and returns how many there are.
    `encode(model, cache, chunk, start, end, whole, at)` writes ids from `at` on, and returns their end.
    """
    at = 0
    for first in range(0, chunk.piece_count, _BATCH):
        count = min(_BATCH, chunk.piece_count - first)
        _prepare_batch(cache, chunk, first, count)
        index, at = _take_hits(cache, chunk, first, 0, count, at)
        while index < count:
            start, end = chunk.piece_starts[first + index], chunk.piece_ends[first + index]
            stop = _recall(cache, chunk, start, end, 0, at)
            if stop == _UNKNOWN:
                parts = find_parts(model, chunk.text, start, end)
                part_start, stop = start, at
                for part in range(parts):
                    part_end, part_at = model.part_ends[part], stop
                    stop = (
                        _recall(cache, chunk, part_start, part_end, _PART, part_at) if parts > 1 else _UNKNOWN
                    )
                    if stop == _UNKNOWN:
                        stop = encode(model, cache, chunk, part_start, part_end, parts == 1, part_at)
                        _remember(cache, chunk, part_start, part_end, _PART * (parts > 1), part_at, stop)
                    part_start = part_end
                if parts > 1 and end - start <= _SHORT:
                    _remember(cache, chunk, start, end, 0, at, stop)
            index, at = _take_hits(cache, chunk, first, index + 1, count, stop)
    chunk.id_offsets[chunk.piece_count] = at
