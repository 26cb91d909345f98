"""BPE whose later merges span words. Phrases never repeat, so they are encoded in two steps.

    " one of the best"                    a phrase is cut where none of the early merges joins anything
    " one" " of" " the" " b" "est"        the early merges, on words that the cache knows
    " one of the"  |  " best"             the late merges, on runs of tokens that one of them could join

BPE always takes the earliest merge that applies, so this gives the same ids as merging the phrase whole.
"""

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import copy_items
from ..jit.structs import Bytes, Int32s, Int64s, Struct
from ..text.chunk import Chunk
from ..text.perfect_table import HALF_KEY_BITS, MISSING, PerfectTable, look_up
from ..text.utf8 import SPACE
from .bpe_merging import Merges, Symbols, merge_tree, plant_symbols, write_symbols

_NOT_YET = MISSING - 1  # Two tokens have this rank if they can merge only after one of them has.
_GONE = -1
_SHORT_RUN = 24


class Phrases(Struct):
    """The late merges, and a chunk's pre-tokens while they are cut into words."""

    merges: Merges
    # Two early tokens that a late merge could join have their rank here, or _NOT_YET.
    junctions: PerfectTable
    symbols: Symbols
    starts: Int32s
    ends: Int32s
    count: int
    firsts: Int32s  # The phrases of segment s run from entry s to entry s + 1.
    ranks: Int32s  # Each token has the rank of its pair with the next token.
    ready: Int32s  # The list has the tokens of a phrase that can merge with the next one at once.


def first_late_merge(merge_ids: Int64s, first_bytes: Bytes, last_bytes: Bytes) -> int | None:
    """The rank of the first merge across a space, or None if two steps would not pay or be exact.

    They are exact if each token is made in one way. `first_bytes` and `last_bytes` are indexed by id.
    """
    left, right, results = merge_ids.T
    spanning = np.flatnonzero((last_bytes[left] > SPACE) & (first_bytes[right] == SPACE))
    if len(spanning) * 100 <= len(results) or len(results) > _NOT_YET:
        return None
    ranks, made_at = np.arange(len(results)), np.full(len(first_bytes), -1)
    made_at[results] = ranks
    is_orderly = (made_at[results] == ranks) & (made_at[left] < ranks) & (made_at[right] < ranks)
    return int(spanning[0]) if is_orderly.all() else None


def late_junctions(late_merge_ids: Int64s) -> PerfectTable:
    # `first_of` and `last_of` give the early tokens with which a late token starts and ends.
    first_of: dict[int, int] = {}
    last_of: dict[int, int] = {}
    junctions: dict[int, int] = {}
    for rank, (left, right, result) in enumerate(late_merge_ids.tolist()):
        first_of[result], last_of[result] = first_of.get(left, left), last_of.get(right, right)
        if left in last_of or right in first_of:
            junctions.setdefault(
                last_of.get(left, left) << HALF_KEY_BITS | first_of.get(right, right), _NOT_YET
            )
        else:
            junctions[left << HALF_KEY_BITS | right] = rank
    return PerfectTable(list(junctions), list(junctions.values()))


@kernel
def note_phrases(chunk: Chunk, phrases: Phrases) -> None:
    phrases.count = chunk.pre_token_count
    copy_items(phrases.starts, 0, chunk.starts, 0, phrases.count)
    copy_items(phrases.ends, 0, chunk.ends, 0, phrases.count)
    copy_items(phrases.firsts, 0, chunk.first_pre_tokens, 0, chunk.segment_count + 1)


@inlined
def _merge_short_run(merges: Merges, ids: Int32s, ranks: Int32s, first: int, last: int) -> int:
    """Merge in place. Returns where the last token now is."""
    while first < last:
        best = _NOT_YET << HALF_KEY_BITS
        for at in range(first, last):
            best = min(best, ranks[at] << HALF_KEY_BITS | at - first)
        rank, left = best >> HALF_KEY_BITS, first + (best & (1 << HALF_KEY_BITS) - 1)
        if rank >= _NOT_YET:
            break
        ids[left], last = merges.results[rank], last - 1
        for at in range(left + 1, last + 1):
            ids[at], ranks[at] = ids[at + 1], ranks[at + 1]
        if left > first:
            ranks[left - 1] = look_up(merges.ranks, ids[left - 1], ids[left])
        if left < last:
            ranks[left] = look_up(merges.ranks, ids[left], ids[left + 1])
    return last


@inlined
def _merge_run(phrases: Phrases, ids: Int32s, first: int, last: int) -> None:
    merges, symbols, length = phrases.merges, phrases.symbols, last + 1 - first
    if length <= _SHORT_RUN:
        stop = _merge_short_run(merges, ids, phrases.ranks, first, last) + 1
    else:
        plant_symbols(merges, symbols, ids, first, length)
        merge_tree(merges, symbols, length)
        stop = write_symbols(symbols, length, ids, first)
    for at in range(stop, last + 1):
        ids[at] = _GONE


@inlined
def _merge_phrase(phrases: Phrases, ids: Int32s, first: int, stop: int, count: int) -> int:
    """Merge `ids[first:stop]` and write the result from `count` on, which is no later. Returns its end."""
    ranks, ready, found, last = phrases.ranks, phrases.ready, 0, -1
    for at in range(first, stop - 1):
        ranks[at] = rank = look_up(phrases.junctions, ids[at], ids[at + 1])
        ready[found], found = at, found + (rank < _NOT_YET)
    ranks[max(stop - 1, first)] = MISSING
    for index in range(found):
        if ready[index] > last:
            start = last = ready[index]
            while start > first and ranks[start - 1] == _NOT_YET:
                start -= 1
            while ranks[last] != MISSING:
                last += 1
            _merge_run(phrases, ids, start, last)
    for at in range(first, stop):
        ids[count], count = ids[at], count + (ids[at] != _GONE)
    return count


@kernel
def merge_phrases(chunk: Chunk, phrases: Phrases) -> None:
    """Make the phrases the chunk's pre-tokens again, and run the late merges on their words' ids."""
    id_offsets, word, first, count = chunk.id_offsets, 0, 0, 0
    for phrase in range(phrases.count):
        while chunk.ends[word] != phrases.ends[phrase]:
            word += 1
        word += 1
        stop, id_offsets[phrase] = id_offsets[word], count
        first, count = stop, _merge_phrase(phrases, chunk.model_ids, first, stop, count)
    id_offsets[phrases.count], chunk.pre_token_count = count, phrases.count
    copy_items(chunk.starts, 0, phrases.starts, 0, phrases.count)
    copy_items(chunk.ends, 0, phrases.ends, 0, phrases.count)
    copy_items(chunk.first_pre_tokens, 0, phrases.firsts, 0, chunk.segment_count + 1)
