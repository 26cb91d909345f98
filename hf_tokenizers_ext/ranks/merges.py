"""The merge list that gives the same ids as a table of tiktoken ranks.

tiktoken has no merges: it joins whichever two neighbours spell the token of lowest rank. Until a token
is complete, no join has crossed its ends, so the joins inside it are those made when it is encoded on
its own. Each token is therefore only ever made from one pair, and one merge a token is exact.

With the ranks `bc` < `ab` < `abc`, the text `abc` becomes `a bc`, so the merge is (`a`, `bc`).
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from ..runtime.jit.background import is_patient
from ..runtime.jit.compiler import inlined, kernel

MAX_TOKEN_BYTES = 1024  # Encoding a token is quadratic in its length. OpenAI's longest has 128.
_NONE = np.iinfo(np.int64).max  # This value means no token, and ranks after all of them.
_SCATTER = 0x2545F491  # Any large odd number would do.


def merges_of(ranks: Mapping[bytes, int]) -> list[tuple[bytes, bytes]]:
    """The pair that makes each token, by rank. A token that no joins reach has none."""
    if missing := [byte for byte in range(256) if bytes([byte]) not in ranks]:
        raise ValueError(
            f"tiktoken needs a token for every byte, and {len(missing)} have none, such as {missing[0]:#04x}"
        )
    tokens = sorted(ranks, key=ranks.__getitem__)
    lengths = np.fromiter(map(len, tokens), np.int64, len(tokens))
    if lengths.max() > MAX_TOKEN_BYTES:
        raise ValueError(f"token {ranks[tokens[lengths.argmax()]]} is over {MAX_TOKEN_BYTES} bytes long")
    if not is_patient():  # A server may not wait, and the background compiler takes no array kernels.
        return [pair for token in tokens if (pair := _pair_of(token, ranks))]
    ends = np.cumsum(lengths)
    text = np.frombuffer(b"".join(tokens), np.uint8)
    token_of_byte = np.empty(256, np.int64)
    token_of_byte[text[ends[lengths == 1] - 1]] = np.flatnonzero(lengths == 1)
    lefts, rights = np.full((2, len(tokens)), _NONE)
    slots = np.full(2 ** (2 * len(tokens)).bit_length(), _NONE)
    _find_pairs(token_of_byte[text], ends - lengths, ends, np.argsort(lengths), slots, lefts, rights)
    pairs = zip(lefts.tolist(), rights.tolist(), strict=True)
    return [(tokens[left], tokens[right]) for left, right in pairs if left != _NONE]


def _pair_of(token: bytes, ranks: Mapping[bytes, int]) -> tuple[bytes, bytes] | None:
    """What `_find_pairs` finds for one token, in plain Python."""
    parts = [token[i : i + 1] for i in range(len(token))]
    while len(parts) > 2:
        joined = [ranks.get(left + right, _NONE) for left, right in pairwise(parts)]
        if (best := min(joined)) == _NONE:
            return None
        place = joined.index(best)
        parts[place] += parts.pop(place + 1)
    return (parts[0], parts[1]) if len(parts) == 2 else None


@kernel
def _find_pairs(
    parts: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    shortest_first: np.ndarray,
    slots: np.ndarray,
    lefts: np.ndarray,
    rights: np.ndarray,
) -> None:
    """Encode each token with the merges of the shorter ones; if two parts remain, they are its merge.

    Tokens are numbered by rank. parts[starts[t]:ends[t]] holds the single-byte tokens of t, and is used up.
    `slots` is a hash table of the tokens whose pair is known.
    """
    for token in shortest_first:
        start, end = starts[token], ends[token]
        while end - start > 2:
            best, place = _NONE, start
            for i in range(start, end - 1):
                joined = slots[_slot_of(parts[i], parts[i + 1], slots, lefts, rights)]
                if joined < best:
                    best, place = joined, i
            if best == _NONE:
                break
            parts[place] = best
            end -= 1
            for i in range(place + 1, end):
                parts[i] = parts[i + 1]
        if end - start == 2:
            lefts[token], rights[token] = parts[start], parts[start + 1]
            slots[_slot_of(parts[start], parts[start + 1], slots, lefts, rights)] = token


@inlined
def _slot_of(left: int, right: int, slots: np.ndarray, lefts: np.ndarray, rights: np.ndarray) -> int:
    """The slot of the token made from this pair, or the free one where it belongs."""
    mask = len(slots) - 1
    slot = (((left * _SCATTER + right) * _SCATTER) >> 24) & mask
    while slots[slot] != _NONE and (lefts[slots[slot]] != left or rights[slots[slot]] != right):
        slot = (slot + 1) & mask
    return slot
