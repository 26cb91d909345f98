"""Choosing the characters that a unigram or WordPiece vocabulary starts from."""

from collections import Counter
from collections.abc import Iterable


def rank_characters(words: Iterable[tuple[str, int]], initial: Iterable[str]) -> dict[str, int]:
    """Characters with their counts: the `initial` ones first, then the most frequent, then by code point."""
    required = set(initial)
    counts = Counter(dict.fromkeys(required, 0))
    for word, count in words:
        for char in word:
            counts[char] += count
    return dict(sorted(counts.items(), key=lambda item: (item[0] not in required, -item[1], item[0])))
