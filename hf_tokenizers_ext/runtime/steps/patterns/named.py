"""The split patterns that have names, and their near relatives."""

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s+(?!\S)|\s+"


def usual_pattern(by_case: bool, contractions: bool, max_digits: int, tail_slashes: bool) -> str:
    """The source of cl100k, o200k or a pattern between them.

    It has no possessive count, because engines read those differently.
    """
    if by_case:
        suffix = f"{_CONTRACTION}?" * contractions
        words = f"{_PREFIX}{_UPPER}*{_LOWER}+{suffix}|{_PREFIX}{_UPPER}+{_LOWER}*{suffix}"
    else:
        words = f"{_CONTRACTION}|" * contractions + rf"{_PREFIX}\p{{L}}+"
    numbers = r"\p{N}" + f"{{1,{max_digits}}}" * (max_digits > 1)
    return rf"{words}|{numbers}|{_SYMBOLS}[\r\n{'/' * tail_slashes}]*|\s*[\r\n]+|{_SPACES}"


PATTERNS = {
    "gpt2": rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SYMBOLS}|{_SPACES}",
    "cl100k": usual_pattern(by_case=False, contractions=True, max_digits=3, tail_slashes=False),
    "qwen": usual_pattern(by_case=False, contractions=True, max_digits=1, tail_slashes=False),
    # Qwen 3.5's pattern is qwen with the combining marks counted as letters.
    "qwen35": rf"{_CONTRACTION}|{_PREFIX}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*"
    rf"|\s*[\r\n]+|{_SPACES}",
    "o200k": usual_pattern(by_case=True, contractions=True, max_digits=3, tail_slashes=True),
}

# Two other spellings in wide use match exactly the same pre-tokens in every engine.
_NAMES = {
    **{name: name for name in PATTERNS},
    **{source: name for name, source in PATTERNS.items()},
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": "gpt2",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*"
    r"|\s*[\r\n]|\s+(?!\S)|\s+": "cl100k",
}


def pattern_name(pattern: str) -> str | None:
    """The name of a pattern, given by name or spelled out; None if it has none."""
    return _NAMES.get(pattern)


def pattern_source(pattern: str) -> str:
    """The regular expression for a name; any other pattern as it is."""
    return PATTERNS.get(pattern, pattern)
