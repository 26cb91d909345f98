"""Which boundaries in a text a vocabulary could ever join.

A boundary that no token spans is a safe cut: both sides encode alone as they would together. Safe cuts turn
a Japanese sentence, which never repeats, into short parts that do.

Each junction is known by up to three bytes on either side, as many as its shorter side has, and kept as
one bit at a hashed position. A false hit only misses a cut.
"""

from typing import Self

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import (
    WINDOW,
    bytes_in_range,
    copy_items,
    load_u64,
    low_bits,
    shift_right,
    trailing_zeros,
    without_lowest_bit,
    wrapping_multiply,
)
from ..jit.structs import Bytes, Int32s, Int64s, Struct
from ..text.byte_windows import MAX_KNOWN, append_positions
from ..text.chunk import Call, Chunk
from ..text.perfect_table import SPREAD
from ..text.trie import NO_VALUE, Strings, Trie, longest_match
from ..text.utf8 import FIRST_LEAD, FIRST_NON_ASCII, SMALL_A, SMALL_Z

REACH = 3
_BITS_PER_JUNCTION = 32
_WORD_BYTES = 8


class JunctionFilter(Struct):
    bits: Bytes
    shift: int

    def __init__(self, data: Bytes, positions: Int64s, reaches: Int64s) -> None:
        """Each junction lies before `data[position]`, and has at least `reach` bytes on both sides."""
        padded = np.pad(data, (REACH, _WORD_BYTES))
        words = np.ndarray(len(data), np.int64, padded, strides=(1,))[positions]
        reaches = np.minimum(reaches, REACH)
        keys = np.sort((words >> 8 * (REACH - reaches) & (1 << 16 * reaches) - 1) << 2 | reaches)
        # np.unique would import numpy.ma, which slows the start.
        distinct = 1 + int(np.count_nonzero(np.diff(keys)))
        size_bits = (distinct * _BITS_PER_JUNCTION).bit_length()
        marked = np.zeros(1 << size_bits, bool)
        marked[(keys * SPREAD).view(np.uint64) >> np.uint64(64 - size_bits)] = True
        super().__init__(bits=np.packbits(marked, bitorder="little"), shift=64 - size_bits)

    def separates(self, before: str, after: str) -> bool:
        left, right = (side.encode(errors="replace") for side in (before[-REACH:], after[:REACH]))
        if min(len(left), len(right)) < REACH:
            return False
        around = np.frombuffer(left[-REACH:] + right.ljust(_WORD_BYTES), np.uint8)
        return _separates(self, _Text(data=around))


class _Text(Struct):
    data: Bytes


@inlined
def is_safe_cut(junctions: JunctionFilter, text: Bytes, at: int) -> bool:
    around, joined = load_u64(text, at - REACH), 0
    for reach in range(1, REACH + 1):
        key = (around >> 8 * (REACH - reach) & low_bits(16 * reach)) << 2 | reach
        bit = shift_right(wrapping_multiply(key, SPREAD), junctions.shift)
        joined |= junctions.bits[bit >> 3] >> (bit & 7)
    return not joined & 1


@kernel
def _separates(junctions: JunctionFilter, text: _Text) -> bool:
    return is_safe_cut(junctions, text.data, REACH)


class SafeCuts(Struct):
    """The stage that cuts pre-tokens into parts, which are then encoded as if they were pre-tokens."""

    is_needed: int  # If true, even a caller who wants whole pre-tokens gets the cuts.
    has_junctions: int
    junctions: JunctionFilter  # The filter judges the places before characters that are not ASCII.
    # Before ASCII, two bytes tell whether a cut is safe, at byte * 256 + next byte. The table is empty for a
    # model whose ASCII words are left whole.
    apart: Bytes
    spares_words: int  # If true, no cut is sought between two small letters, where one is too rare to pay.
    # A flag marks each byte that the model drops, which would bring together what a cut keeps apart. The
    # array is empty if no byte is lost.
    lost: Bytes
    has_wholes: int
    wholes: Trie  # The model gives these tokens only for a whole pre-token.

    @classmethod
    def at_junctions(cls, data: Bytes, positions: Int64s, reaches: Int64s, in_ascii: bool) -> Self:
        """Cut wherever a model joins nothing. The junctions are given as for `JunctionFilter`."""
        leads, apart = data[positions] >= FIRST_LEAD, np.ones((256, 256), bool)
        apart[data[positions - 1], data[positions]] = False
        junctions = JunctionFilter(data, positions[leads], reaches[leads])
        return cls(has_junctions=True, junctions=junctions, apart=apart.ravel() if in_ascii else [], lost=[])

    @classmethod
    def between(cls, pieces: Strings) -> Self:
        """Cut wherever none of these pieces could span the cut."""
        before = np.arange(len(pieces.symbols)) - np.repeat(pieces.starts, pieces.lengths)
        after, inner = np.repeat(pieces.lengths, pieces.lengths) - before, np.flatnonzero(before)
        return cls.at_junctions(pieces.symbols, inner, np.minimum(before, after)[inner], in_ascii=True)

    def __call__(self, chunk: Chunk) -> None:
        _cut_pre_tokens(chunk, self)

    def calls(self) -> list[Call]:
        return [(_cut_pre_tokens, self)]

    def separates(self, before: str, after: str) -> bool:
        if len(self.lost) or self.has_wholes:
            return False
        if after[0].isascii():
            return bool(len(self.apart) and self.apart[before.encode()[-1] << 8 | ord(after[0])])
        return self.junctions.separates(before, after)


@inlined
def whole_token(cuts: SafeCuts, text: Bytes, start: int, end: int) -> int:
    if not cuts.has_wholes:
        return NO_VALUE
    token, stop = longest_match(cuts.wholes, text, start, end)
    return token if stop == end else NO_VALUE


@inlined
def loses_bytes(cuts: SafeCuts, text: Bytes, start: int, end: int) -> bool:
    lost = False
    for at in range(start, end if len(cuts.lost) else start):
        lost |= cuts.lost[text[at]] != 0
    return lost


@inlined
def _cut_before_leads(cuts: SafeCuts, text: Bytes, start: int, end: int, ends: Int32s, count: int) -> int:
    for window in range(start + 1, end, WINDOW - 1):
        leads = bytes_in_range(text, window, FIRST_LEAD, 0xFF) & low_bits(min(end - window, WINDOW - 1))
        while leads:
            at = ends[count] = window + trailing_zeros(leads)
            count += is_safe_cut(cuts.junctions, text, at)
            leads = without_lowest_bit(leads)
    return count


@inlined
def _cut_anywhere(cuts: SafeCuts, text: Bytes, start: int, end: int, ends: Int32s, count: int) -> int:
    apart = cuts.apart
    for window in range(start + 1, end, MAX_KNOWN):
        known, safe = low_bits(min(end - window, MAX_KNOWN)), 0
        narrow = bytes_in_range(text, window, 0, FIRST_NON_ASCII - 1) & known
        if cuts.spares_words:
            small = bytes_in_range(text, window - 1, SMALL_A, SMALL_Z)
            narrow &= ~(small & shift_right(small, 1))
        while narrow:
            at = trailing_zeros(narrow)
            safe |= apart[text[window + at - 1] << 8 | text[window + at]] << at
            narrow = without_lowest_bit(narrow)
        leads = bytes_in_range(text, window, FIRST_LEAD, 0xFF) & known
        while leads:
            at = trailing_zeros(leads)
            safe |= is_safe_cut(cuts.junctions, text, window + at) << at
            leads = without_lowest_bit(leads)
        count = append_positions(ends, count, window, safe)
    return count


@inlined
def _close_parts(
    cuts: SafeCuts, text: Bytes, start: int, end: int, ends: Int32s, first: int, count: int
) -> int:
    """A pre-token stays whole if it or a part is one of `wholes`, or if a lost byte hides a junction."""
    ends[count], count = end, count + 1
    spoilt = loses_bytes(cuts, text, start, end) or whole_token(cuts, text, start, end) != NO_VALUE
    for part in range(first, count if cuts.has_wholes else first):
        spoilt |= whole_token(cuts, text, start, ends[part]) != NO_VALUE
        start = ends[part]
    if spoilt:
        ends[first] = end
        return first + 1
    return count


@inlined
def append_parts(cuts: SafeCuts, text: Bytes, start: int, end: int, ends: Int32s, first: int) -> int:
    """Append the ends of a pre-token's parts, cutting only before characters that are not ASCII."""
    count = _cut_before_leads(cuts, text, start, end, ends, first)
    return _close_parts(cuts, text, start, end, ends, first, count)


@kernel
def _cut_pre_tokens(chunk: Chunk, cuts: SafeCuts) -> None:
    if chunk.whole_pre_tokens and not cuts.is_needed:
        return
    text, starts, ends, count, pre_token = chunk.text, chunk.starts, chunk.ends, 0, 0
    # The arrays of misses are free until the cache is asked.
    whole_starts, whole_ends = chunk.miss_starts, chunk.miss_ends
    copy_items(whole_starts, 0, starts, 0, chunk.pre_token_count)
    copy_items(whole_ends, 0, ends, 0, chunk.pre_token_count)
    for segment in range(chunk.segment_count):
        wide = 0  # No byte from the start of the pre-token up to `wide` is a lead.
        while pre_token < chunk.first_pre_tokens[segment + 1]:
            start, end, first = whole_starts[pre_token], whole_ends[pre_token], count
            starts[first], pre_token = start, pre_token + 1
            if len(cuts.apart):
                count = _cut_anywhere(cuts, text, start, end, ends, count)
            else:
                wide = max(wide, start)
                while wide < end and text[wide] < FIRST_LEAD:
                    wide += trailing_zeros(bytes_in_range(text, wide, FIRST_LEAD, 0xFF))
                if wide >= end:
                    ends[count], count = end, count + 1
                    continue
                count = _cut_before_leads(cuts, text, start, end, ends, count)
            count = _close_parts(cuts, text, start, end, ends, first, count)
            copy_items(starts, first + 1, ends, first, count - first - 1)
        chunk.first_pre_tokens[segment + 1] = count
    chunk.pre_token_count = count
