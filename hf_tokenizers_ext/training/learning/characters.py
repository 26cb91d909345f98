"""Counted words as characters, for the algorithms that start from characters and not from bytes."""

from collections.abc import Iterable

import numpy as np

from ..pre_token_table import PreTokenTable
from .pair_index import Words


def characters_of(table: PreTokenTable) -> Words:
    """The table's words, with code points for ids."""
    code_points = np.frombuffer(table.text.tobytes().decode().encode("utf-32-le"), "<i4")
    characters_before = np.append(0, np.cumsum(table.text & 0xC0 != 0x80))  # by byte
    return Words(code_points, characters_before[table.offsets], table.counts)


def rank_characters(words: Words, initial: Iterable[str]) -> dict[str, int]:
    """Characters with their counts: the `initial` ones first, then the most frequent, then by code point."""
    required, totals = set(initial), np.bincount(words.ids, words.weights)
    counts = dict.fromkeys(required, 0) | {chr(code): int(totals[code]) for code in np.flatnonzero(totals)}
    return dict(sorted(counts.items(), key=lambda item: (item[0] not in required, -item[1], item[0])))
