"""PLaMo's rule for segmenting text, and what it means for other libraries' unigram formats.

PLaMo's own encoder is remote code, which is never run here. A conversion is checked against the plain
reading of the rule in this file instead, which shares nothing with the kernel.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.models.plamo import PlamoUnigram
from ..comparison import Encode
from ..kinds import require_model

TIES_CAVEAT = "the libraries settle ties between segmentations differently"

_SCORE_SCALE = 10_000
_FALLBACK_SCORE = -1000  # for one character written as bytes
_ROW = ""  # in a node of the trie, the key of the piece that ends there


def plain_encoder(tokenizer: PipelineTokenizer) -> Encode:
    model = require_model(tokenizer, PlamoUnigram, "follow the PLaMo rule")
    segment = plain_segmenter(model.pieces, model.scores, model.byte_rows)
    added = {t.content: i for i, t in tokenizer.added_tokens_decoder.items() if i >= len(model.pieces)}
    around_added = re.compile(f"({'|'.join(map(re.escape, sorted(added, key=len, reverse=True))) or '(?!)'})")

    def encode(text: str) -> list[int]:
        ids = []
        for part in around_added.split(text):
            ids += [added[part]] if part in added else segment(part)
        return ids

    return lambda texts: [encode(text) for text in texts]


def plain_segmenter(
    pieces: Sequence[str], scores: Sequence[float], byte_rows: Sequence[int]
) -> Callable[[str], list[int]]:
    byte_values = {i: int(pieces[i][3:5], 16) for i in byte_rows}
    trie: dict[str, Any] = {}
    for i, (piece, score) in enumerate(zip(pieces, scores, strict=True)):
        if i not in byte_values:
            node = trie
            for character in piece:
                node = node.setdefault(character, {})
            node[_ROW] = i, round(score * _SCORE_SCALE)
    byte_ids = {byte: i for i, byte in byte_values.items()}
    return lambda text: _segment(text, trie, byte_ids)


def _segment(text: str, trie: dict[str, Any], byte_ids: dict[int, int]) -> list[int]:
    """The best total from each position to the end. A longer piece wins a tie, and bytes lose it."""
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
