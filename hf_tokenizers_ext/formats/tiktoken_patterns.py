"""Split patterns between tiktoken and this package.

They differ in their anchors. For tiktoken `^` and `$` are the ends of the text; here, as in
`tokenizers`, they are the ends of any line.
"""

import re
from collections.abc import Iterable

from ..runtime.steps.patterns.named import pattern_name, pattern_source

# Escapes and classes are matched only so that no anchor is looked for inside them.
_ANCHOR_OR_SKIPPED = re.compile(r"\\[pP]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^]])*\]|\(\?m:[$^]\)|[$^]", re.DOTALL)
_MULTILINE_FLAG = re.compile(r"\(\?[a-z]*m[a-z]*\)")
_FROM_TIKTOKEN = {"^": r"\A", "$": r"\Z", r"\z": r"\Z", "(?m:^)": "^", "(?m:$)": "$"}
_TO_TIKTOKEN = {"^": "(?m:^)", "$": "(?m:$)", r"\Z": r"\z"}

# How tiktoken's own source spells two of the named patterns.
_GPT2 = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
_CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
_BLANK_PAST_A_LINE_END = re.compile(rb"[\s\x80-\xff]*[\r\n][\t\v\f \x80-\xff]+")


def from_tiktoken(pattern: str, tokens: Iterable[bytes]) -> str:
    """The name of a pattern that gives the same ids with these tokens, or else the pattern as we spell it."""
    if pattern == _GPT2:
        return "gpt2"
    # This spelling keeps the white space that ends a text in one piece, where the named one cuts it after
    # the last line end. Only a token that spans that cut can tell.
    if pattern == _CL100K and not any(map(_BLANK_PAST_A_LINE_END.fullmatch, tokens)):
        return "cl100k"
    if _MULTILINE_FLAG.match(pattern):
        return pattern
    return pattern_name(pattern) or _respelled(pattern, _FROM_TIKTOKEN)


def to_tiktoken(pattern: str) -> str:
    return _respelled(pattern_source(pattern), _TO_TIKTOKEN)


def _respelled(pattern: str, anchors: dict[str, str]) -> str:
    return _ANCHOR_OR_SKIPPED.sub(lambda match: anchors.get(match[0], match[0]), pattern)
