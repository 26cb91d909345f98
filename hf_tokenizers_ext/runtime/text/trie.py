"""A trie over bytes or code points, built a level at a time with numpy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..jit.compiler import inlined
from ..jit.structs import Bytes, Int32s, Int64s, Struct, huge_page_zeros
from .perfect_table import HALF_KEY_BITS, MISSING, PerfectTable, look_up

ROOT = 0
NO_VALUE = -1
MAX_STATES = (1 << HALF_KEY_BITS) - 1


class Strings(NamedTuple):
    """Many strings end to end."""

    symbols: NDArray[np.unsignedinteger]
    lengths: Int64s

    @classmethod
    def of_bytes(cls, items: Sequence[bytes]) -> "Strings":
        return cls(np.frombuffer(b"".join(items), np.uint8), np.fromiter(map(len, items), np.int64))

    @classmethod
    def of_text(cls, items: Sequence[str]) -> "Strings":
        points = np.frombuffer("".join(items).encode("utf-32-le"), np.uint32)
        return cls(points, np.fromiter(map(len, items), np.int64))

    @property
    def starts(self) -> Int64s:
        return np.cumsum(self.lengths) - self.lengths


class Trie(Struct):
    """States are numbered by depth, so a parent comes before its children."""

    edges: PerfectTable  # An edge leads from a state and a symbol to a state.
    edge_keys: Int64s  # Each state notes the key of the edge that leads to it.
    values: Int32s  # A state at which no string ends has NO_VALUE.

    def __init__(self, strings: Strings, values: ArrayLike) -> None:
        """The strings must be distinct. An empty one never matches."""
        starts, lengths = strings.starts, strings.lengths
        states = np.full(len(lengths), ROOT)
        growing = np.flatnonzero(lengths)
        levels, count = [np.zeros(1, np.int64)], 1
        while len(growing):
            depth = len(levels) - 1
            steps = states[growing] << HALF_KEY_BITS | strings.symbols[starts[growing] + depth]
            level, children = np.unique(steps, return_inverse=True)
            states[growing] = count + children
            levels.append(level)
            count += len(level)
            growing = growing[lengths[growing] > depth + 1]
        if count > MAX_STATES:
            raise ValueError(f"the vocabulary has {count:,} distinct prefixes; the limit is {MAX_STATES:,}")
        by_state = huge_page_zeros(count, np.int32)
        by_state.fill(NO_VALUE)
        by_state[states] = values
        by_state[ROOT] = NO_VALUE
        keys = np.concatenate(levels)
        super().__init__(edges=PerfectTable(keys[1:], np.arange(1, count)), edge_keys=keys, values=by_state)


@inlined
def longest_match(trie: Trie, text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The value and the end of the longest string that starts at `at`, or NO_VALUE."""
    state, value, match_end = ROOT, NO_VALUE, at
    while at < end:
        state = look_up(trie.edges, state, text[at])
        if state == MISSING:
            break
        at += 1
        if trie.values[state] != NO_VALUE:
            value, match_end = trie.values[state], at
    return value, match_end
