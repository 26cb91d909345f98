"""Counted words as characters, for the algorithms that start from characters and not from bytes."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..pre_token_table import PreTokenTable
from .pair_index import Words


def characters_of(table: PreTokenTable) -> Words:
    """The table's words, with code points for ids."""
    code_points = np.frombuffer(str(table.text.data, "utf-8").encode("utf-32-le"), "<i4")
    lengths = pc.utf8_length(strings_of(table)).to_numpy()
    return Words(code_points, np.append(0, np.cumsum(lengths)), table.counts)


def strings_of(table: PreTokenTable) -> pa.Array:
    """The table's words as Arrow strings, which share its memory."""
    return pa.LargeStringArray.from_buffers(len(table), pa.py_buffer(table.offsets), pa.py_buffer(table.text))


def rank_characters(words: Words, initial: Iterable[str]) -> dict[str, int]:
    """Characters with their counts: the `initial` ones first, then the most frequent, then by code point."""
    required, totals = set(initial), np.zeros(words.ids.max(initial=0) + 1, np.int64)
    np.add.at(totals, words.ids, words.weights)
    counts = dict.fromkeys(required, 0) | {chr(code): int(totals[code]) for code in np.flatnonzero(totals)}
    return dict(sorted(counts.items(), key=lambda item: (item[0] not in required, -item[1], item[0])))
