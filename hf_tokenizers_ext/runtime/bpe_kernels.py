"""BPE on a chunk."""

from .bpe_cutting import Cutter, loses_bytes, shortcut
from .bpe_merging import (
    GROUP,
    SHORT_PIECE,
    Merges,
    Symbols,
    keep_known_bytes,
    merge_long,
    merge_once,
    merge_with_dropout,
    start_short,
    write_short,
)
from .kernel_compiler import inlined, kernel
from .kernel_structs import Int32s, Struct
from .random_pieces import Dice, sample_pieces
from .symbol_trie import NO_VALUE
from .text_chunk import Chunk

_DONE = -1


class BpeScratch(Struct):
    merges: Merges
    cutter: Cutter
    symbols: Symbols
    group: Int32s  # by member: the miss that it works on
    leftovers: Int32s  # the misses for `merge_leftovers`
    leftover_count: int
    lost_bytes: int


@kernel
def merge_misses(chunk: Chunk, scratch: BpeScratch) -> int:
    """Encode the short misses, and count the others.

    A merge waits for memory far longer than it computes. So the members of a group, each with a piece,
    make one merge each in turn, and their waits overlap.
    """
    merges, cutter, symbols = scratch.merges, scratch.cutter, scratch.symbols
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
                token = shortcut(cutter, text, start, end)
                if token != NO_VALUE:
                    chunk.miss_ids[start], chunk.miss_counts[miss] = token, 1
                elif end - start > SHORT_PIECE or loses_bytes(cutter, text, start, end):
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
def _sample_piece(scratch: BpeScratch, dice: Dice, chunk: Chunk, start: int, end: int, at: int) -> int:
    length = keep_known_bytes(scratch.merges, scratch.symbols, chunk.text, start, end)
    scratch.lost_bytes += end - start - length
    return merge_with_dropout(scratch.merges, scratch.symbols, dice, length, chunk.piece_ids, at)


@kernel
def sample_chunk(chunk: Chunk, dice: Dice, scratch: BpeScratch) -> int:
    """Returns how many bytes were lost."""
    scratch.lost_bytes = 0
    sample_pieces(chunk, dice, scratch, _sample_piece)
    return scratch.lost_bytes
