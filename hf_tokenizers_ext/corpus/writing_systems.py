"""Which scripts a text is written in."""

import functools
from collections import Counter
from collections.abc import Iterable

import numpy as np
import regex

SCRIPTS = (
    *("Latin", "Han", "Hiragana", "Katakana", "Hangul", "Cyrillic", "Greek", "Arabic"),
    *("Hebrew", "Devanagari", "Bengali", "Gurmukhi", "Gujarati", "Oriya", "Tamil", "Telugu"),
    *("Kannada", "Malayalam", "Sinhala", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"),
    *("Georgian", "Armenian", "Ethiopic", "Mongolian", "Thaana", "Syriac", "Cherokee", "Tifinagh"),
)
# Letters and marks that scripts share, such as the Japanese length mark, belong to none.
SCRIPT = regex.compile(
    r"(?=[\p{L}\p{M}])(?![\p{Common}\p{Inherited}])(?:"
    + "".join(rf"(?P<{name}>\p{{Script={name}}})|" for name in SCRIPTS)
    + "(?P<Other>.))"
)
WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")


def count_characters(texts: Iterable[str]) -> Counter[str]:
    points, counts = np.unique(np.frombuffer("".join(texts).encode("utf-32-le"), "<u4"), return_counts=True)
    return Counter(dict(zip(map(chr, points.tolist()), counts.tolist(), strict=True)))


def script_shares(characters: Counter[str]) -> dict[str, float]:
    """Each script's share of the letters, the largest first."""
    letters: Counter[str] = Counter()
    for character, count in characters.items():
        if script := _script(character):
            letters[script] += count
    return {script: count / letters.total() for script, count in letters.most_common()}


@functools.cache
def _script(character: str) -> str | None:
    match = SCRIPT.match(character)
    return match.lastgroup if match else None
