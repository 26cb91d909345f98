"""WordPiece: take the longest token that starts the word, then the longest that continues it, and so on.

With `un`, `##aff` and `##able`, "unaffable" is those three. A word that cannot be finished is unknown.
"""

from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from .bert_scanner import bert_scanner
from .kernel_compiler import inlined, kernel
from .kernel_structs import Bytes, Int32s, Struct
from .model_encoder import Encoder
from .symbol_trie import NO_VALUE, Strings, Trie, longest_match
from .text_chunk import Chunk
from .text_normalizer import bert_normalizer
from .utf8_codec import is_continuation

if TYPE_CHECKING:
    from .wordpiece_model import WordPieceModel


class _Words(Struct):
    openings: Trie
    continuations: Trie  # without their prefix
    unknown: int
    max_characters: int


class WordPieceEncoder(Encoder):
    def __init__(self, model: "WordPieceModel") -> None:
        super().__init__(model)
        steps = model.clean_text, model.handle_chinese_chars, model.strip_accents, model.lowercase
        self.normalizer = bert_normalizer(*steps) if any(steps) else None
        self.splitting = [bert_scanner()]
        self.unknown_id = model.vocab[model.unk_token]

        prefix = model.continuing_subword_prefix.encode()
        tokens, ids = list(map(str.encode, model.vocab)), np.fromiter(model.vocab.values(), np.int64)
        continuing = np.array([token.startswith(prefix) for token in tokens])
        openings = Strings.of_bytes(tokens)
        continuations = Strings.of_bytes([token[len(prefix) :] for token in compress(tokens, continuing)])
        self._words = _Words(
            openings=Trie(openings, ids),
            continuations=Trie(continuations, ids[continuing]),
            unknown=self.unknown_id,
            max_characters=model.max_input_chars_per_word,
        )
        self._widths = np.zeros((2, model.id_count), np.int32)
        self._widths[0, ids], self._widths[1, ids[continuing]] = openings.lengths, continuations.lengths

    def new_scratch(self, capacity: int) -> None:
        return None

    def encode_misses(self, chunk: Chunk, scratch: None) -> None:
        _encode_misses(chunk, self._words)

    def can_cut(self, before: str, after: str) -> bool:
        return True

    def token_widths(self) -> tuple[Int32s, Int32s]:
        return self._widths[0], self._widths[1]


@inlined
def _is_too_long(words: _Words, text: Bytes, start: int, end: int) -> bool:
    characters = 0
    for at in range(start, end if end - start > words.max_characters else start):
        characters += not is_continuation(text[at])
    return characters > words.max_characters


@kernel
def _encode_misses(chunk: Chunk, words: _Words) -> None:
    text, ids = chunk.text, chunk.miss_ids
    for miss in range(chunk.miss_count):
        start, end = chunk.miss_starts[miss], chunk.miss_ends[miss]
        trie, at, count = words.openings, start, 0
        token = NO_VALUE if _is_too_long(words, text, start, end) else 0
        while at < end and token != NO_VALUE:
            token, at = longest_match(trie, text, at, end)
            ids[start + count] = token
            trie, count = words.continuations, count + 1
        if token == NO_VALUE:
            ids[start], count = words.unknown, 1
        chunk.miss_counts[miss] = count
