"""Cutting a piece that is not ASCII into the parts that BPE would never merge across."""

from .bpe_merging import LOST
from .cpu_intrinsics import WINDOW, bytes_in_range, low_bits, trailing_zeros, without_lowest_bit
from .junction_filter import JunctionFilter, is_safe_cut
from .kernel_compiler import inlined
from .kernel_structs import Bytes, Int32s, Struct
from .symbol_trie import NO_VALUE, Trie, longest_match
from .utf8_codec import FIRST_LEAD


class Cutter(Struct):
    junctions: JunctionFilter
    byte_ids: Int32s
    lacks_bytes: int
    shortcuts: Trie  # under `ignore_merges`, the tokens that merging would not give
    has_shortcuts: int


@inlined
def shortcut(cutter: Cutter, text: Bytes, start: int, end: int) -> int:
    if not cutter.has_shortcuts:
        return NO_VALUE
    token, stop = longest_match(cutter.shortcuts, text, start, end)
    return token if stop == end else NO_VALUE


@inlined
def loses_bytes(cutter: Cutter, text: Bytes, start: int, end: int) -> bool:
    lost = False
    for at in range(start, end if cutter.lacks_bytes else start):
        lost |= cutter.byte_ids[text[at]] == LOST
    return lost


@inlined
def append_parts(cutter: Cutter, text: Bytes, start: int, end: int, ends: Int32s, first: int) -> int:
    """Append the ends of a piece's parts, which are then encoded as if they were pieces.

    So a piece stays whole if it or a part would take a shortcut, or if a lost byte hides a junction.
    """
    count = first
    for window in range(start + 1, end, WINDOW - 1):
        leads = bytes_in_range(text, window, FIRST_LEAD, 0xFF) & low_bits(min(end - window, WINDOW - 1))
        while leads:
            at = ends[count] = window + trailing_zeros(leads)
            count += is_safe_cut(cutter.junctions, text, at)
            leads = without_lowest_bit(leads)
    ends[count], count = end, count + 1
    spoilt = loses_bytes(cutter, text, start, end) or shortcut(cutter, text, start, end) != NO_VALUE
    for part in range(first, count if cutter.has_shortcuts else first):
        spoilt |= shortcut(cutter, text, start, ends[part]) != NO_VALUE
        start = ends[part]
    if spoilt:
        ends[first] = end
        return first + 1
    return count
