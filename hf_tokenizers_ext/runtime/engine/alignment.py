"""Where each token came from. No stage tracks this: it follows from the tokens' widths, when asked."""

from typing import NamedTuple

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.structs import Int32s, Int64s
from ..models.model import Encoder
from ..text.batch import TextBatch
from ..text.chunk import TEXT, Chunk, origin_start, segment_at
from ..text.utf8 import SPACE, is_continuation


class Alignment(NamedTuple):
    """Text i has the tokens from `offsets[i]` to `offsets[i + 1]`."""

    ids: Int32s
    offsets: Int64s
    spans: Int64s  # by token: its first character, and the one after its last
    words: Int64s  # by token: the number of its word in the text


_NO_WIDTHS = (np.empty(0, np.int32),) * 2


def align(chunk: Chunk, count: int, encoder: Encoder) -> tuple[Int64s, Int64s, Int64s]:
    """The spans and word numbers of the `count` tokens of an aligned chunk, and each row's word count."""
    spans, words = np.empty((count, 2), np.int64), np.empty(count, np.int64)
    word_counts, widths = np.zeros(chunk.row_count, np.int64), encoder.widths or _NO_WIDTHS
    # Not a struct, which would take longer to make than a short text takes to align.
    _align(chunk, *widths, int(encoder.has_words), encoder.unknown_id, spans, words, word_counts)
    return spans, words, word_counts


def join_parts(parts: Alignment, word_counts: Int64s, batch: TextBatch) -> Alignment:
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
def _note(spans: Int64s, token: int, origins: Int32s, start: int, end: int) -> None:
    spans[token, 0] = origin_start(origins[start])
    spans[token, 1] = origin_start(origins[end - 1]) + (origins[end - 1] >= 0)


@kernel
def _align(
    chunk: Chunk,
    first_widths: Int32s,
    later_widths: Int32s,
    has_words: int,
    unknown_id: int,
    spans: Int64s,
    words: Int64s,
    word_counts: Int64s,
) -> None:
    text, origins, current_row, word, count = chunk.text, chunk.origins, -1, -1, 0
    for segment in range(chunk.segment_count):
        start, end, token, row = segment_at(chunk, segment)
        if row != current_row:
            current_row, word = row, -1
        if token != TEXT:
            word += 1
            _note(spans, count, origins, start, end)
            words[count], count = word, count + 1
        for pre_token in range(chunk.first_pre_tokens[segment], chunk.first_pre_tokens[segment + 1]):
            at, widths = chunk.starts[pre_token], first_widths
            word += has_words
            first, last = chunk.id_offsets[pre_token], chunk.id_offsets[pre_token + 1] - 1
            for index in range(first, last + 1):
                if not has_words:
                    word += (at == start) | (text[at] <= SPACE) | (text[at - 1] < SPACE)
                if len(widths):
                    stop = min(at + widths[chunk.model_ids[index]], chunk.ends[pre_token])
                else:
                    place = chunk.starts[pre_token] + index - first
                    at, stop = chunk.token_starts[place], chunk.token_ends[place]
                if first == last and chunk.model_ids[index] == unknown_id:
                    stop = chunk.ends[pre_token]
                _note(spans, count, origins, at, stop)
                words[count], count = word, count + 1
                at, widths = stop, later_widths
        word_counts[row] = word + 1
