"""BPE on a chunk."""

from ..jit.compiler import inlined, kernel
from ..jit.structs import Int32s, Struct
from ..steps.safe_cuts import SafeCuts, loses_bytes, whole_token
from ..text.chunk import Chunk
from ..text.rng import Rng, sample_pre_tokens
from ..text.trie import NO_VALUE
from .bpe_merging import (
    GROUP,
    SHORT_PRE_TOKEN,
    Merges,
    Symbols,
    keep_known_bytes,
    merge_long,
    merge_once,
    merge_with_dropout,
    start_short,
    write_short,
)

_DONE = -1


class BpeScratch(Struct):
    merges: Merges
    cuts: SafeCuts
    symbols: Symbols
    group: Int32s  # by member: the miss that it works on
    leftovers: Int32s  # the misses for `merge_leftovers`
    leftover_count: int
    lost_bytes: int


@kernel
def merge_misses(chunk: Chunk, scratch: BpeScratch) -> int:
    """Encode the short misses, and count the others.

    A merge waits for memory far longer than it computes. So the members of a group, each with a pre-token,
    make one merge each in turn, and their waits overlap.
    """
    merges, cuts, symbols = scratch.merges, scratch.cuts, scratch.symbols
    group, text = scratch.group, chunk.text
    members = min(GROUP, chunk.miss_count)
    for member in range(members):
        group[member] = _DONE
    miss, busy, scratch.leftover_count = 0, 0, 0
    while busy or miss < chunk.miss_count:
        for member in range(members):
            if group[member] != _DONE:
                if merge_once(merges, symbols, member):
                    continue
                start = chunk.miss_starts[group[member]]
                chunk.miss_counts[group[member]] = write_short(symbols, member, chunk.miss_ids, start) - start
                group[member], busy = _DONE, busy - 1
            if miss < chunk.miss_count:
                start, end = chunk.miss_starts[miss], chunk.miss_ends[miss]
                token = whole_token(cuts, text, start, end)
                if token != NO_VALUE:
                    chunk.miss_ids[start], chunk.miss_counts[miss] = token, 1
                elif end - start > SHORT_PRE_TOKEN or loses_bytes(cuts, text, start, end):
                    scratch.leftovers[scratch.leftover_count] = miss
                    scratch.leftover_count += 1
                else:
                    start_short(merges, symbols, member, text, start, end)
                    group[member], busy = miss, busy + 1
                miss += 1
    return scratch.leftover_count


@kernel
def merge_leftovers(chunk: Chunk, scratch: BpeScratch) -> int:
    """Returns how many bytes were lost."""
    lost = 0
    for index in range(scratch.leftover_count):
        miss = scratch.leftovers[index]
        start, end = chunk.miss_starts[miss], chunk.miss_ends[miss]
        length = keep_known_bytes(scratch.merges, scratch.symbols, chunk.text, start, end)
        stop = merge_long(scratch.merges, scratch.symbols, length, chunk.miss_ids, start)
        chunk.miss_counts[miss] = stop - start
        lost += end - start - length
    return lost


@inlined
def _sample_pre_token(scratch: BpeScratch, rng: Rng, chunk: Chunk, start: int, end: int, at: int) -> int:
    length = keep_known_bytes(scratch.merges, scratch.symbols, chunk.text, start, end)
    scratch.lost_bytes += end - start - length
    return merge_with_dropout(scratch.merges, scratch.symbols, rng, length, chunk.model_ids, at)


@kernel
def sample_chunk(chunk: Chunk, rng: Rng, scratch: BpeScratch) -> int:
    """Returns how many bytes were lost."""
    scratch.lost_bytes = 0
    sample_pre_tokens(chunk, rng, scratch, _sample_pre_token)
    return scratch.lost_bytes
