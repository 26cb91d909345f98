"""The named split patterns over a window of ASCII, as arithmetic on one bit a byte.

A window begins where a pre-token begins, so no state is carried from one to the next. Each function returns
the bytes at which pre-tokens start. With the first byte written leftmost:

    text                       it was  so
    letters                    1101110011
    letters & ~(letters << 1)  1001000010    a run of letters starts,
    ... & ~(spaces << 1)       1000000000    unless a space goes before and starts the pre-token instead
    starts                     1010001100
"""

from ...jit.compiler import inlined
from ...jit.intrinsics import bytes_in_range, low_bits, trailing_zeros, without_lowest_bit
from ...jit.structs import Bytes
from ...text.byte_windows import classify
from ...text.utf8 import CAPITAL_A, CAPITAL_Z, CR, LF, SMALL_A, SMALL_Z, SPACE
from .characters import APOSTROPHE, SLASH, Pattern, contraction_end


@inlined
def _cut_contractions(text: Bytes, at: int, end: int, starts: int, any_case: bool) -> int:
    """Make a contraction a pre-token of its own wherever its apostrophe starts a pre-token."""
    apostrophes = starts & bytes_in_range(text, at, APOSTROPHE, APOSTROPHE)
    while apostrophes:
        first = trailing_zeros(apostrophes)
        stop = contraction_end(text, at + first, end, any_case) - at
        if stop > first:
            starts = starts & ~(2 << first) | 1 << stop
        apostrophes = without_lowest_bit(apostrophes)
    return starts


@inlined
def gpt2_starts(pattern: Pattern, text: Bytes, at: int, end: int, known: int) -> int:
    letters, digits, symbols, white = classify(text, at, known)
    runs = letters & ~(letters << 1) | digits & ~(digits << 1) | symbols & ~(symbols << 1)
    last_white = white & (known & ~white) >> 1
    starts = runs & ~(bytes_in_range(text, at, SPACE, SPACE) << 1) | white & ~(white << 1) | last_white
    return _cut_contractions(text, at, end, starts, False)


@inlined
def _shared_starts(pattern: Pattern, text: Bytes, at: int, known: int, tail_slashes: int) -> int:
    """What cl100k and o200k have in common: all but contractions and letter case."""
    letters, digits, symbols, white = classify(text, at, known)
    newlines = (bytes_in_range(text, at, LF, LF) | bytes_in_range(text, at, CR, CR)) & known
    blanks = white & ~newlines

    # Symbols take the line ends after them. A carry runs from the first of these to the last.
    tail_bytes, tail_firsts = newlines | tail_slashes & known, newlines & symbols << 1
    tails = ((tail_bytes + tail_firsts) ^ tail_bytes) & tail_bytes | tail_firsts
    symbols, loose_white = symbols & ~tails, white & ~tails

    starts = symbols & ~(symbols << 1) & ~(bytes_in_range(text, at, SPACE, SPACE) << 1)
    starts |= letters & ~((letters | blanks | starts) << 1)
    starts |= loose_white & ~(loose_white << 1) | blanks & (known & ~white) >> 1

    groups = digits & ~(digits << 1) if pattern.max_digits > 1 else digits
    while groups & ~starts:
        starts |= groups
        groups = groups << 3 & digits & digits << 1 & digits << 2

    # White space is cut after its last line end.
    indents = blanks & newlines << 1
    while indents:
        first = indents & -indents
        if not (blanks + first) & newlines & ~blanks:
            starts |= first
        indents ^= first
    return starts


@inlined
def cl100k_starts(pattern: Pattern, text: Bytes, at: int, end: int, known: int) -> int:
    return _cut_contractions(text, at, end, _shared_starts(pattern, text, at, known, 0), True)


@inlined
def o200k_starts(pattern: Pattern, text: Bytes, at: int, end: int, known: int) -> int:
    capitals = bytes_in_range(text, at, CAPITAL_A, CAPITAL_Z) & known
    small = bytes_in_range(text, at, SMALL_A, SMALL_Z)
    starts = _shared_starts(pattern, text, at, known, bytes_in_range(text, at, SLASH, SLASH))
    starts |= capitals & small << 1

    # A word takes one contraction along.
    apostrophes = bytes_in_range(text, at, APOSTROPHE, APOSTROPHE) & (capitals | small) << 1 & known
    while apostrophes:
        first = trailing_zeros(apostrophes)
        stop = contraction_end(text, at + first, end, True) - at
        if stop > first:
            starts = starts & ~(low_bits(stop - first) << first) | 1 << stop
        apostrophes = without_lowest_bit(apostrophes) & ~(1 << stop)
    return starts
