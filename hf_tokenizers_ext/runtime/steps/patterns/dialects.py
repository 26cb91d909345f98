r"""How the engines differ in reading a pattern, as data for the parser and the printer.

Users write for `regex`; tokenizer.json is read by Oniguruma; tiktoken uses Rust's fancy-regex. The same
text can mean three things: `\h` is a blank or a hexadecimal digit, `\d{3}+` is possessive or repeated.
Meanings are themselves patterns, as users write them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True, eq=False)
class Dialect:
    name: str
    # `\w`, `[:alpha:]` and their like have these members. The capital form, `\W`, has all other characters.
    classes: Mapping[str, str]
    # `\p{Word}` and the other properties that Unicode lacks have these members.
    properties: Mapping[str, str]
    # Shorthands hold outside brackets. A key such as `m$` is the anchor under the flag `m`.
    shorthands: Mapping[str, str]
    flags: Mapping[str, str]  # Each of the dialect's letters maps to our letter for that flag.
    escapes: str  # The expression matches a character that is given by number or by name.
    controls: str  # A backslash before one of these letters is a control character, as in `\n`.
    multiline: bool = True
    nests_classes: bool = True
    intersects: bool = True  # A dialect whose classes do not nest may still allow `&&[`.
    stacks_counts: bool = False  # If true, `a{2}?` and `a{1,2}+` are a repeat of a repeat.
    folding: str = "simple"  # Folding "dotted" adds the Turkish `İ` and `ı`, and "full" makes `ß` equal `ss`.


def _around_words(members: str) -> dict[str, str]:
    word = f"[{members}]"
    return {
        r"\w": word,
        r"\W": f"[^{members}]",
        r"\b": f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))",
        r"\B": f"(?:(?<={word})(?={word})|(?<!{word})(?!{word}))",
    }


# `regex` counts the zero-width joiners as word characters. Oniguruma does not, but outside brackets it
# counts the superscripts and fractions of Latin-1.
_WORD_MEMBERS = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}"
_JOINED_WORD = rf"\u200c\u200d{_WORD_MEMBERS}"
LATIN_WORD_MEMBERS = "²³¹¼½¾"
_HEXADECIMAL = "0-9A-Fa-f"

_TEXT_START, _TEXT_END = r"(?<![\s\S])", r"(?![\s\S])"
_LAST_LINE_END, _LINE_END = r"(?=\n?\Z)", r"(?![^\n])"
_LINE_START = r"(?:\A|(?<=\n)(?!\Z))"  # For Oniguruma no line starts at the end of the text.
_ANY_LINE_START = r"(?<![^\n])"

_SHARED_CLASSES = {"d": r"\p{Nd}", "s": r"\p{White_Space}", "ascii": r"\x00-\x7f", "xdigit": _HEXADECIMAL}
_UNICODE_CLASSES = _SHARED_CLASSES | {
    "alpha": r"\p{Alphabetic}",
    "upper": r"\p{Uppercase}",
    "lower": r"\p{Lowercase}",
    "space": r"\p{White_Space}",
    "blank": r"\t\p{Zs}",
    "cntrl": r"\p{Cc}",
    "graph": r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Co}",
    "print": r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Co}\p{Zs}",
}
_SHARED_PROPERTIES = {name: _UNICODE_CLASSES[name] for name in ("blank", "graph", "print")} | {
    "alnum": r"\p{Nd}\p{Alphabetic}"
}
_SHARED_SHORTHANDS = {r"\A": _TEXT_START, r"\R": r"(?>\r\n|[\n-\r\x85\u2028\u2029])", "m$": _LINE_END}
_FOUR_DIGITS, _TWO_DIGITS, _EIGHT_DIGITS = (
    rf"{letter}[{_HEXADECIMAL}]{{{count}}}" for letter, count in (("u", 4), ("x", 2), ("U", 8))
)
_BRACED, _OCTAL = rf"\{{[{_HEXADECIMAL}]{{1,8}}\}}", "0[0-7]{0,2}|[1-3][0-7]{2}"

# Users write this dialect. It is that of `regex`, except that it follows the other engines on `&&[` and on a
# line start at the end of the text.
OURS = Dialect(
    "regex",
    _UNICODE_CLASSES
    | {"w": _JOINED_WORD, "word": _JOINED_WORD, "h": r"\t\p{Zs}", "digit": "0-9"}
    | {"alnum": r"0-9\p{Alphabetic}", "punct": r"\p{P}\p{S}&&[\P{Alphabetic}]"},
    _SHARED_PROPERTIES | {"word": _JOINED_WORD, "xdigit": r"\p{Nd}A-Fa-f\uff21-\uff26\uff41-\uff46"},
    _SHARED_SHORTHANDS
    | _around_words(_JOINED_WORD)
    | {r"\m": r"(?<!\w)(?=\w)", r"\M": r"(?<=\w)(?!\w)", r"\Z": _TEXT_END, r"\z": _TEXT_END}
    | {"m^": _LINE_START, "^": _TEXT_START, "$": _LAST_LINE_END},
    flags={letter: letter for letter in "imsxau"},
    escapes=rf"{_TWO_DIGITS}|{_FOUR_DIGITS}|{_EIGHT_DIGITS}|{_OCTAL}|N\{{[^}}]*\}}",
    controls="afnrtv",
    nests_classes=False,
    folding="dotted",
)

REGEX_MODULE = replace(OURS, shorthands={**OURS.shorthands, "m^": _ANY_LINE_START}, intersects=False)

ONIGURUMA = Dialect(
    "Oniguruma",
    _UNICODE_CLASSES
    | {"w": _WORD_MEMBERS, "word": _WORD_MEMBERS, "h": _HEXADECIMAL, "digit": r"\p{Nd}"}
    | {"alnum": r"\p{Nd}\p{Alphabetic}", "punct": r"\p{P}\p{S}"},
    _SHARED_PROPERTIES | {"word": _WORD_MEMBERS, "xdigit": _HEXADECIMAL},
    _SHARED_SHORTHANDS
    | _around_words(LATIN_WORD_MEMBERS + _WORD_MEMBERS)
    | {r"\z": _TEXT_END, r"\Z": _LAST_LINE_END, "m^": _LINE_START, r"\N": r"[^\n]", r"\O": r"[\s\S]"},
    flags={"i": "i", "m": "s", "x": "x"},
    # A `\x` without braces is one byte of UTF-8.
    escapes=rf"x{_BRACED}|x[C-Fc-f]\w(?:\\x[89ABab]\w)+|x[{_HEXADECIMAL}]{{1,2}}|{_FOUR_DIGITS}|{_OCTAL}",
    controls="aefnrtv",
    stacks_counts=True,
    folding="full",
)

ASCII_CLASSES = {
    "ascii": r"\x00-\x7f",
    "xdigit": _HEXADECIMAL,
    "alpha": "A-Za-z",
    "upper": "A-Z",
    "lower": "a-z",
    "space": r"\t-\r\x20",
    "blank": r"\t\x20",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "print": r"\x20-~",
    "alnum": "0-9A-Za-z",
    "word": "0-9A-Za-z_",
    "punct": r"!-/:-@\[-`{-~",
}

TIKTOKEN = Dialect(
    "tiktoken",
    _SHARED_CLASSES | ASCII_CLASSES | {"w": _JOINED_WORD, "h": _HEXADECIMAL},
    {},
    {r"\A": _TEXT_START, r"\z": _TEXT_END, "^": _TEXT_START, "$": _TEXT_END, "m^": _LINE_START}
    | {"m$": _LINE_END, r"\<": r"\m", r"\>": r"\M"}
    | _around_words(_JOINED_WORD),
    flags={letter: letter for letter in "imsxu"},
    escapes=rf"[xuU]{_BRACED}|{_TWO_DIGITS}|{_FOUR_DIGITS}|{_EIGHT_DIGITS}",
    controls="aefnrtv",
    multiline=False,
)

# Folders of format 1 hold patterns that were only partly put into Oniguruma's terms.
FOLDER_FORMAT_1 = replace(
    OURS,
    classes={**OURS.classes, **{name: ONIGURUMA.classes[name] for name in ("w", "digit", "alnum")}},
    shorthands={**OURS.shorthands, **ONIGURUMA.shorthands, r"\h": f"[{_HEXADECIMAL}]"}
    | {r"\H": f"[^{_HEXADECIMAL}]"},
    flags={**OURS.flags, "m": "s"},
)
