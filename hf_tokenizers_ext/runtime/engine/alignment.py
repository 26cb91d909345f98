"""Where each token came from. No stage tracks this: it follows from the tokens' widths, when asked."""

from typing import NamedTuple

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.structs import Int32s, Int64s, Struct
from ..models.model import Encoder
from ..text.batch import TextBatch
from ..text.chunk import TEXT, Chunk, origin_start, segment_at
from ..text.utf8 import SPACE, is_continuation


class Alignment(NamedTuple):
    """Text i has the tokens from `offsets[i]` to `offsets[i + 1]`."""

    ids: Int32s
    offsets: Int64s
    spans: Int64s  # Each token has its first character, and the one after its last.
    words: Int64s  # Each token has the number of its word in the text.


class Widths(Struct):
    """The facts of an `Encoder` from which the kernel works out spans and words."""

    first: Int32s
    later: Int32s
    has_words: int
    unknown_id: int

    def __init__(self, encoder: Encoder) -> None:
        first, later = encoder.widths or ((), ())
        super().__init__(first=first, later=later, has_words=encoder.has_words, unknown_id=encoder.unknown_id)


def align(chunk: Chunk, count: int, widths: Widths) -> tuple[Int64s, Int64s]:
    """The spans and word numbers of the `count` tokens of an aligned chunk."""
    _align(chunk, widths)
    return chunk.spans[: 2 * count].astype(np.int64).reshape(count, 2), chunk.words[:count].astype(np.int64)


def join_parts(parts: Alignment, word_counts: Int32s, batch: TextBatch) -> Alignment:
    """The alignment of whole texts, from that of their parts and the number of words that each ends."""
    for row in np.flatnonzero(np.diff(batch.first_parts) > 1):
        characters = words = 0
        for part in range(batch.first_parts[row], batch.first_parts[row + 1]):
            tokens = slice(parts.offsets[part], parts.offsets[part + 1])
            parts.spans[tokens] += characters
            parts.words[tokens] += words
            characters, words = characters + batch.characters(part), words + word_counts[part]
    return parts._replace(offsets=parts.offsets[batch.first_parts])


@kernel
def number_characters(chunk: Chunk) -> None:
    """Set the origins of a freshly gathered chunk."""
    text, origins = chunk.text, chunk.origins
    for segment in range(chunk.segment_count):
        start, end, _, _ = segment_at(chunk, segment)
        origins[start] = character = 0
        for at in range(start + 1, end):
            character += not is_continuation(text[at])
            origins[at] = character


@inlined
def _note(chunk: Chunk, token: int, start: int, end: int, word: int) -> None:
    chunk.spans[2 * token] = origin_start(chunk.origins[start])
    chunk.spans[2 * token + 1] = origin_start(chunk.origins[end - 1]) + (chunk.origins[end - 1] >= 0)
    chunk.words[token] = word


@kernel
def _align(chunk: Chunk, known: Widths) -> None:
    text, current_row, word, count = chunk.text, -1, -1, 0
    for row in range(chunk.row_count):
        chunk.word_counts[row] = 0
    for segment in range(chunk.segment_count):
        start, end, token, row = segment_at(chunk, segment)
        if row != current_row:
            current_row, word = row, -1
        if token != TEXT:
            word += 1
            _note(chunk, count, start, end, word)
            count += 1
        for pre_token in range(chunk.first_pre_tokens[segment], chunk.first_pre_tokens[segment + 1]):
            at, widths = chunk.starts[pre_token], known.first
            word += known.has_words
            first, last = chunk.id_offsets[pre_token], chunk.id_offsets[pre_token + 1] - 1
            for index in range(first, last + 1):
                if not known.has_words:
                    word += (at == start) | (text[at] <= SPACE) | (text[at - 1] < SPACE)
                if len(widths):
                    stop = min(at + widths[chunk.model_ids[index]], chunk.ends[pre_token])
                else:
                    place = chunk.starts[pre_token] + index - first
                    at, stop = chunk.token_starts[place], chunk.token_ends[place]
                if first == last and chunk.model_ids[index] == known.unknown_id:
                    stop = chunk.ends[pre_token]
                _note(chunk, count, at, stop, word)
                at, widths, count = stop, known.later, count + 1
        chunk.word_counts[row] = word + 1
