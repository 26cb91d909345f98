"""The usual split patterns over a window of ASCII, as arithmetic on one bit a byte.

A window begins where a pre-token begins, so no state is carried from one to the next. Each function returns
the bytes at which pre-tokens start. With the first byte written leftmost:

    text                       it was  so
    letters                    1101110011
    letters & ~(letters << 1)  1001000010    a run of letters starts,
    ... & ~(spaces << 1)       1000000000    unless a space goes before and starts the pre-token instead
    starts                     1010001100
"""

from ...jit.compiler import inlined
from ...jit.intrinsics import bit_length, bytes_in_range, low_bits, trailing_zeros, without_lowest_bit
from ...jit.structs import Bytes, Struct
from ...text.byte_windows import classify, white_space
from ...text.utf8 import CAPITAL_A, CAPITAL_Z, CASE_BIT, CR, FIRST_NON_ASCII, LF, SMALL_A, SMALL_Z, SPACE

_APOSTROPHE, _FIRST_PRINTED, _LAST_PRINTED = b"'!~"
_S, _T, _M, _D = b"stmd"
_RE, _VE, _LL = (int.from_bytes(pair) for pair in (b"re", b"ve", b"ll"))


class Masks(Struct):
    """The settings in which a pattern may differ from cl100k or o200k."""

    contractions: int
    max_digits: int  # A number is cut into groups of 1 or 3 digits.
    # In o200k, symbols take this byte along with their line ends. It is a slash, or just a line end.
    tail_byte: int


@inlined
def _contraction_end(text: Bytes, at: int, end: int, any_case: bool) -> int:
    """The end of 's, 't, 'm, 'd, 're, 've or 'll for the apostrophe at `at`, or `at` if there is none."""
    fold = CASE_BIT * any_case
    letter, pair = text[at + 1] | fold, (text[at + 1] | fold) << 8 | text[at + 2] | fold
    if (letter == _S) | (letter == _T) | (letter == _M) | (letter == _D):
        return at + 2 if at + 2 <= end else at
    return at + 3 if ((pair == _RE) | (pair == _VE) | (pair == _LL)) & (at + 3 <= end) else at


@inlined
def _cut_contractions(text: Bytes, at: int, end: int, starts: int, any_case: bool) -> int:
    """Make a contraction a pre-token of its own wherever its apostrophe starts a pre-token."""
    apostrophes = starts & bytes_in_range(text, at, _APOSTROPHE, _APOSTROPHE)
    while apostrophes:
        first = trailing_zeros(apostrophes)
        stop = _contraction_end(text, at + first, end, any_case) - at
        if stop > first:
            starts = starts & ~(2 << first) | 1 << stop
        apostrophes = without_lowest_bit(apostrophes)
    return starts


@inlined
def gpt2_starts(masks: Masks, text: Bytes, at: int, end: int, known: int) -> int:
    letters, digits, symbols, white = classify(text, at, known)
    runs = letters & ~(letters << 1) | digits & ~(digits << 1) | symbols & ~(symbols << 1)
    last_white = white & (known & ~white) >> 1
    starts = runs & ~(bytes_in_range(text, at, SPACE, SPACE) << 1) | white & ~(white << 1) | last_white
    return _cut_contractions(text, at, end, starts, False)


@inlined
def _shared_starts(masks: Masks, text: Bytes, at: int, known: int, tail_slashes: int) -> int:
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

    starts |= digits & ~(digits << 1) if masks.max_digits > 1 else digits
    fourths = digits & digits << 1 & digits << 2 & digits << 3
    groups = (starts & digits) << 3 & fourths & ~starts
    while groups:
        starts |= groups
        groups = groups << 3 & fourths

    # White space is cut after its last line end. A carry runs through each indent to what follows it.
    indents = blanks & newlines << 1
    blank_lines = (blanks + indents) & ~blanks & newlines
    while blank_lines:
        indents ^= 1 << bit_length(indents & low_bits(trailing_zeros(blank_lines))) - 1
        blank_lines = without_lowest_bit(blank_lines)
    starts |= indents
    return starts


@inlined
def o200k_starts(masks: Masks, text: Bytes, at: int, end: int, known: int) -> int:
    capitals = bytes_in_range(text, at, CAPITAL_A, CAPITAL_Z) & known
    small = bytes_in_range(text, at, SMALL_A, SMALL_Z)
    starts = _shared_starts(
        masks, text, at, known, bytes_in_range(text, at, masks.tail_byte, masks.tail_byte)
    )
    starts |= capitals & small << 1

    # A word takes one contraction along.
    apostrophes = bytes_in_range(text, at, _APOSTROPHE, _APOSTROPHE) & (capitals | small) << 1 & known
    while apostrophes and masks.contractions:
        first = trailing_zeros(apostrophes)
        stop = _contraction_end(text, at + first, end, True) - at
        if stop > first:
            starts = starts & ~(low_bits(stop - first) << first) | 1 << stop
        apostrophes = without_lowest_bit(apostrophes) & ~(1 << stop)
    return starts


@inlined
def cl100k_starts(masks: Masks, text: Bytes, at: int, end: int, known: int) -> int:
    starts = _shared_starts(masks, text, at, known, 0)
    return _cut_contractions(text, at, end, starts, True) if masks.contractions else starts


@inlined
def beyond_ascii(text: Bytes, at: int) -> int:
    return bytes_in_range(text, at, FIRST_NON_ASCII, 0xFF)


@inlined
def beyond_prose(text: Bytes, at: int) -> int:
    """The mask of digits, control characters and bytes that are not ASCII."""
    printed = bytes_in_range(text, at, _FIRST_PRINTED, _LAST_PRINTED) | white_space(text, at)
    return ~printed | classify(text, at, -1)[1]


@inlined
def word_ends(text: Bytes, at: int, known: int) -> int:
    """The known bytes before which a word or a number ends for certain, whatever lies around them."""
    letters, digits, _, _ = classify(text, at, known)
    apostrophes = bytes_in_range(text, at, _APOSTROPHE, _APOSTROPHE)
    return (letters << 1 & ~(letters | apostrophes) | digits << 1 & ~digits) & known
