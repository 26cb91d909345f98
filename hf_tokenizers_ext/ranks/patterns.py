"""Split patterns between tiktoken and this package."""

import re
from collections.abc import Iterable

from ..runtime.steps.patterns.dialects import OURS, TIKTOKEN
from ..runtime.steps.patterns.named import pattern_name, pattern_source
from ..runtime.steps.patterns.printer import translate_pattern

# tiktoken's own source spells two of the named patterns in these ways.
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
    return pattern_name(pattern) or translate_pattern(pattern, TIKTOKEN, OURS)


def to_tiktoken(pattern: str) -> str:
    return translate_pattern(pattern_source(pattern), OURS, TIKTOKEN)
