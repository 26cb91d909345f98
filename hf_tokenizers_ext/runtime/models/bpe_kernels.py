"""The kernels that run byte-level BPE on the pre-tokens of a chunk."""

from ..jit.compiler import inlined, kernel
from ..jit.structs import Int32s, Struct
from ..steps.safe_cuts import SafeCuts, loses_bytes, whole_token
from ..text.chunk import Chunk
from ..text.rng import Rng, sample_pre_tokens
from ..text.trie import NO_VALUE
from .bpe_merging import (
    SHORT_PRE_TOKEN,
    Merges,
    Symbols,
    keep_known_bytes,
    merge_in_turns,
    merge_long,
    merge_with_dropout,
    start_short,
    write_short,
)


class BpeScratch(Struct):
    merges: Merges
    cuts: SafeCuts
    symbols: Symbols
    group: Int32s  # Each member of the group notes the miss that it works on.
    leftovers: Int32s  # Misses that are too long for the group, or that lose bytes, wait here.
    leftover_count: int
    lost_bytes: int


@inlined
def _begin_bytes(chunk: Chunk, scratch: BpeScratch, member: int, miss: int) -> bool:
    text, start, end = chunk.text, chunk.miss_starts[miss], chunk.miss_ends[miss]
    token = whole_token(scratch.cuts, text, start, end)
    if token != NO_VALUE:
        chunk.miss_ids[start], chunk.miss_counts[miss] = token, 1
    elif end - start > SHORT_PRE_TOKEN or loses_bytes(scratch.cuts, text, start, end):
        scratch.leftovers[scratch.leftover_count] = miss
        scratch.leftover_count += 1
    else:
        start_short(scratch.merges, scratch.symbols, member, text, start, end)
        return True
    return False


@inlined
def _finish_bytes(chunk: Chunk, scratch: BpeScratch, member: int, miss: int) -> None:
    start = chunk.miss_starts[miss]
    chunk.miss_counts[miss] = write_short(scratch.symbols, member, chunk.miss_ids, start) - start


@kernel
def merge_misses(chunk: Chunk, scratch: BpeScratch) -> int:
    """Encode the chunk's misses, and return how many bytes had no token."""
    scratch.leftover_count = lost = 0
    merge_in_turns(chunk, scratch, _begin_bytes, _finish_bytes)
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
    """Encode the chunk with dropout, and return how many bytes had no token."""
    scratch.lost_bytes = 0
    sample_pre_tokens(chunk, rng, scratch, _sample_pre_token)
    return scratch.lost_bytes
