"""The named split patterns, a character at a time: each function gives the end of the pre-token at `at`.

These handle any text. pattern_windows.py does the same for ASCII, many pre-tokens at once.
"""

from functools import cache

from ...jit.compiler import inlined
from ...jit.structs import Bytes, Struct
from ...text.unicode_tables import class_table
from ...text.utf8 import CASE_BIT, CR, LF, SPACE, read_character

UPPER, LOWER, CASELESS, MARK, NUMBER, BLANK, NEWLINE, OTHER = (1 << bit for bit in range(8))
LETTER = UPPER | LOWER | CASELESS
SYMBOL = MARK | OTHER  # [^\s\p{L}\p{N}]
WORD_PREFIX = SYMBOL | BLANK  # [^\r\n\p{L}\p{N}]
EITHER_CASE = CASELESS | MARK

APOSTROPHE, SLASH = b"'/"

_S, _T, _M, _D = b"stmd"
_RE, _VE, _LL, _LONG_S = (int.from_bytes(pair.encode()) for pair in ("re", "ve", "ll", "ſ"))


class Pattern(Struct):
    classes: Bytes  # by code point
    max_digits: int


@cache
def character_classes() -> Bytes:
    groups = {UPPER: "Lu Lt", LOWER: "Ll", CASELESS: "Lm Lo", MARK: "Mn Mc Me", NUMBER: "Nd Nl No"}
    named = {name: value for value, names in groups.items() for name in names.split()}
    classes = class_table(named | {"white_space": BLANK}, OTHER)
    classes[[LF, CR]] = NEWLINE
    return classes


@inlined
def contraction_end(text: Bytes, at: int, end: int, any_case: bool) -> int:
    """The end of 's, 't, 'm, 'd, 're, 've or 'll at `at`, or `at` if there is none."""
    if at + 2 > end or text[at] != APOSTROPHE:
        return at
    fold = CASE_BIT * any_case
    letter, pair = text[at + 1] | fold, text[at + 1] << 8 | text[at + 2]
    if (letter == _S) | (letter == _T) | (letter == _M) | (letter == _D):
        return at + 2
    folded = pair | fold << 8 | fold
    found = (folded == _RE) | (folded == _VE) | (folded == _LL) | any_case & (pair == _LONG_S)
    return at + 3 if found & (at + 3 <= end) else at


@inlined
def _peek(pattern: Pattern, text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The class of a character and its end. Past the end there is no class."""
    if at >= end:
        return 0, at
    point, after = read_character(text, at, end)
    return pattern.classes[point], after


@inlined
def _skip(pattern: Pattern, text: Bytes, at: int, end: int, wanted: int) -> int:
    classes = pattern.classes
    while at < end:
        point, after = read_character(text, at, end)
        if not classes[point] & wanted:
            break
        at = after
    return at


@inlined
def _white_space_end(pattern: Pattern, text: Bytes, at: int, end: int, by_line: bool) -> int:
    r"""`\s*[\r\n]+` if `by_line`, or else `\s+(?!\S)|\s+`."""
    start = last = line_end = at
    kind, after = _peek(pattern, text, at, end)
    while kind & (BLANK | NEWLINE):
        last, at = at, after
        if kind == NEWLINE:
            line_end = at
        kind, after = _peek(pattern, text, at, end)
    if by_line and line_end > start:
        return line_end
    return at if at == end or last == start else last


@inlined
def _non_word_end(pattern: Pattern, text: Bytes, at: int, end: int, with_slashes: bool) -> int:
    """The alternatives that cl100k and o200k share: digits, symbols with their line ends, white space."""
    kind, after = _peek(pattern, text, at + (text[at] == SPACE), end)
    if kind & SYMBOL:
        at = _skip(pattern, text, after, end, SYMBOL)
        while at < end and (text[at] == LF) | (text[at] == CR) | with_slashes & (text[at] == SLASH):
            at += 1
        return at
    if kind != NUMBER or text[at] == SPACE:
        return _white_space_end(pattern, text, at, end, True)
    for _ in range(pattern.max_digits):
        if kind == NUMBER:
            at = after
            kind, after = _peek(pattern, text, at, end)
    return at


@inlined
def gpt2_match_end(pattern: Pattern, text: Bytes, at: int, end: int) -> int:
    after = contraction_end(text, at, end, False)
    if after > at:
        return after
    kind, after = _peek(pattern, text, at + (text[at] == SPACE), end)
    if not kind & (LETTER | NUMBER | SYMBOL):
        return _white_space_end(pattern, text, at, end, False)
    return _skip(pattern, text, after, end, LETTER if kind & LETTER else SYMBOL if kind & SYMBOL else NUMBER)


@inlined
def cl100k_match_end(pattern: Pattern, text: Bytes, at: int, end: int) -> int:
    after = contraction_end(text, at, end, True)
    if after > at:
        return after
    kind, after = _peek(pattern, text, at, end)
    if kind & WORD_PREFIX:
        kind, after = _peek(pattern, text, after, end)
    if kind & LETTER:
        return _skip(pattern, text, after, end, LETTER)
    return _non_word_end(pattern, text, at, end, False)


@inlined
def o200k_match_end(pattern: Pattern, text: Bytes, at: int, end: int) -> int:
    """A word is capitals, then small letters; marks and caseless letters count as either."""
    first_kind, after = _peek(pattern, text, at, end)
    body = after if first_kind & WORD_PREFIX else at
    capitals_end = either_end = body
    while True:
        capitals_end = _skip(pattern, text, capitals_end, end, UPPER)
        after = _skip(pattern, text, capitals_end, end, EITHER_CASE)
        if after == capitals_end:
            break
        capitals_end = either_end = after
    word_end = _skip(pattern, text, capitals_end, end, LOWER | EITHER_CASE)
    if word_end == capitals_end and (either_end > body or first_kind == MARK):
        word_end = either_end  # the regex gives capitals back until a character can count as small
    elif word_end == body:
        return _non_word_end(pattern, text, at, end, True)
    return contraction_end(text, word_end, end, True)
