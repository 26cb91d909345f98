"""PLaMo's rule for segmenting text, which llama.cpp follows too.

PLaMo's own encoder is remote code, which is never run here. A conversion is checked against the plain
reading of the rule in this file instead, which shares nothing with the kernel.
"""

from collections.abc import Callable, Sequence
from typing import Any

_SCORE_SCALE = 10_000
_FALLBACK_SCORE = -1000  # One character that is written as bytes has this score.
_ROW = ""  # In a node of the trie, this key holds the piece that ends there.


def plain_segmenter(
    pieces: Sequence[str], scores: Sequence[float], byte_rows: Sequence[int]
) -> Callable[[str], list[int]]:
    byte_ids = {int(pieces[i][3:5], 16): i for i in byte_rows}
    trie: dict[str, Any] = {}
    for i in sorted(set(range(len(pieces))) - set(byte_rows)):  # If a piece repeats, the later row wins.
        node = trie
        for character in pieces[i]:
            node = node.setdefault(character, {})
        node[_ROW] = i, round(scores[i] * _SCORE_SCALE)
    return lambda text: _segment(text, trie, byte_ids)


def _segment(text: str, trie: dict[str, Any], byte_ids: dict[int, int]) -> list[int]:
    """Find the best total from each position to the end. A longer piece wins a tie, and bytes lose it."""
    totals = [0] * (len(text) + 1)
    steps: dict[int, tuple[int, list[int]]] = {}
    for start in reversed(range(len(text))):
        totals[start] = totals[start + 1] + _FALLBACK_SCORE * _SCORE_SCALE
        steps[start] = start + 1, [byte_ids[byte] for byte in text[start].encode()]
        node, end = trie, start
        while end < len(text) and text[end] in node:
            node, end = node[text[end]], end + 1
            if _ROW in node:
                i, score = node[_ROW]
                if score + totals[end] >= totals[start]:
                    totals[start], steps[start] = score + totals[end], (end, [i])
    ids, position = [], 0
    while position < len(text):
        position, found = steps[position]
        ids += found
    return ids
