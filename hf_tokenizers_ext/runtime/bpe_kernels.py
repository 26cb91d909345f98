"""BPE on a chunk: what happens to a piece that the cache has not seen."""

from .bpe_merging import (
    SHORT_PIECE,
    Merges,
    Symbols,
    keep_known_bytes,
    merge_long,
    merge_short,
    merge_with_dropout,
)
from .junction_filter import JunctionFilter, append_safe_cuts
from .kernel_compiler import inlined, kernel
from .kernel_structs import Bytes, Int32s, Int64s, Struct
from .piece_cache import PieceCache, encode_pieces, one_part
from .random_pieces import Dice, sample_pieces
from .symbol_trie import NO_VALUE, Trie, longest_match
from .text_chunk import Chunk


class BpeTables(Struct):
    merges: Merges
    junctions: JunctionFilter
    lacks_bytes: int
    shortcuts: Trie  # under `ignore_merges`, the tokens that merging would not give
    has_shortcuts: int


class BpeScratch(Struct):
    tables: BpeTables
    symbols: Symbols
    part_ends: Int32s
    lost_bytes: int


class Survey(Struct):
    """Tokens end to end, and how many ids merging makes of each; none if it loses a byte."""

    text: Bytes
    ends: Int64s
    ids: Int32s
    counts: Int32s


@inlined
def _shortcut(tables: BpeTables, text: Bytes, start: int, end: int) -> int:
    if not tables.has_shortcuts:
        return NO_VALUE
    token, stop = longest_match(tables.shortcuts, text, start, end)
    return token if stop == end else NO_VALUE


@inlined
def _loses_bytes(scratch: BpeScratch, text: Bytes, start: int, end: int) -> bool:
    tables = scratch.tables
    return (
        tables.lacks_bytes != 0
        and keep_known_bytes(tables.merges, scratch.symbols, text, start, end) < end - start
    )


@inlined
def _merge(scratch: BpeScratch, text: Bytes, start: int, end: int, out: Int32s, at: int) -> int:
    merges, symbols = scratch.tables.merges, scratch.symbols
    if end - start <= SHORT_PIECE and not _loses_bytes(scratch, text, start, end):
        return merge_short(merges, symbols, text, start, end, out, at)
    length = keep_known_bytes(merges, symbols, text, start, end)
    scratch.lost_bytes += end - start - length
    return merge_long(merges, symbols, length, out, at)


@inlined
def _find_parts(scratch: BpeScratch, text: Bytes, start: int, end: int) -> int:
    """Cuts are tried before non-ASCII characters only: between ASCII letters hardly any is safe."""
    if _shortcut(scratch.tables, text, start, end) != NO_VALUE or _loses_bytes(scratch, text, start, end):
        return one_part(scratch, text, start, end)
    return append_safe_cuts(scratch.tables.junctions, text, start, end, False, scratch.part_ends, 0)


@inlined
def _encode_part(
    scratch: BpeScratch, cache: PieceCache, chunk: Chunk, start: int, end: int, whole: bool, at: int
) -> int:
    token = _shortcut(scratch.tables, chunk.text, start, end)
    if whole and token != NO_VALUE:
        chunk.piece_ids[at] = token
        return at + 1
    at = _merge(scratch, chunk.text, start, end, chunk.piece_ids, at)
    cache.paused = scratch.lost_bytes
    return at


@inlined
def _sample_piece(scratch: BpeScratch, dice: Dice, chunk: Chunk, start: int, end: int, at: int) -> int:
    merges = scratch.tables.merges
    length = keep_known_bytes(merges, scratch.symbols, chunk.text, start, end)
    scratch.lost_bytes += end - start - length
    return merge_with_dropout(merges, scratch.symbols, dice, length, chunk.piece_ids, at)


@kernel
def encode_chunk(chunk: Chunk, cache: PieceCache, scratch: BpeScratch) -> int:
    """Returns how many bytes were lost. After a loss nothing is cached, so that the next is noticed too."""
    scratch.lost_bytes = 0
    encode_pieces(chunk, cache, scratch, _find_parts, _encode_part)
    cache.paused = False
    return scratch.lost_bytes


@kernel
def sample_chunk(chunk: Chunk, dice: Dice, scratch: BpeScratch) -> int:
    scratch.lost_bytes = 0
    sample_pieces(chunk, dice, scratch, _sample_piece)
    return scratch.lost_bytes


@kernel
def count_ids(scratch: BpeScratch, survey: Survey) -> None:
    start = 0
    for token in range(len(survey.ends)):
        end, scratch.lost_bytes = survey.ends[token], 0
        count = _merge(scratch, survey.text, start, end, survey.ids, 0)
        survey.counts[token], start = 0 if scratch.lost_bytes else count, end
