"""The patterns that split text into phrases, inside which superwords are learned and found."""

from ..formats.gguf.splits import SPLITS
from ..runtime.steps.patterns.named import pattern_name

# K-EXAONE's pattern matches runs of words with single spaces between them, and single digits.
# llama.cpp knows it.
NAMED = {"k-exaone": next(split.patterns[0] for split in SPLITS if split.name == "exaone-moe")}

# Each default pattern matches every character, as tiktoken needs.
_BETWEEN_NUMBERS = r"[^\p{N}\r\n]+[\r\n]*|[\r\n]+"
_DEFAULTS = {
    **dict.fromkeys(("cl100k", "o200k"), rf"\p{{N}}{{1,3}}|{_BETWEEN_NUMBERS}"),
    **dict.fromkeys(("qwen", "qwen35"), rf"\p{{N}}|{_BETWEEN_NUMBERS}"),
    # A number takes the space before it, which a phrase must leave.
    "gpt2": r" ?\p{N}+|[^\p{N}\r\n]*[^ \p{N}\r\n][\r\n]*|\s+(?!\S)|\s+",
}


def phrase_pattern_source(given: str | None, word_pattern: str) -> str:
    """The regular expression for a recipe's `phrase_pattern`, which is `given`.

    By default phrases end only at digits and line ends, and digits are grouped as `word_pattern` groups them.
    """
    if given:
        if not given.replace("-", "").isalnum() or given in NAMED:
            return NAMED.get(given, given)
        raise ValueError(f"phrase_pattern is {', '.join(NAMED)} or a regular expression, not {given!r}")
    if (name := pattern_name(word_pattern)) is None:
        raise ValueError("superwords_after with a pattern of your own needs a phrase_pattern too")
    return _DEFAULTS[name]
