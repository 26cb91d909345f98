"""Where each token came from. No stage tracks this: it follows from the tokens' widths, when asked."""

from typing import NamedTuple

import numpy as np

from .kernel_compiler import inlined, kernel
from .kernel_structs import Int32s, Int64s, Struct
from .text_chunk import TEXT, Chunk, segment_at
from .utf8_codec import SPACE, is_continuation


class Alignment(NamedTuple):
    """Text i has the tokens from `offsets[i]` to `offsets[i + 1]`."""

    ids: Int32s
    offsets: Int64s
    spans: Int64s  # by token: its first character, and the one after its last
    words: Int64s  # by token: the number of its word in the text


class _Aligner(Struct):
    first_widths: Int32s
    later_widths: Int32s
    splits_words: int
    unknown_id: int
    spans: Int64s
    words: Int64s
    count: int


def align(
    chunk: Chunk, count: int, widths: tuple[Int32s, Int32s], splits_words: bool, unknown_id: int
) -> tuple[Int64s, Int64s]:
    """The spans and word numbers of the `count` tokens of an aligned chunk."""
    aligner = _Aligner(
        first_widths=widths[0],
        later_widths=widths[1],
        splits_words=splits_words,
        unknown_id=unknown_id,
        spans=np.empty(2 * count, np.int64),
        words=np.empty(count, np.int64),
    )
    _align(chunk, aligner)
    return aligner.spans.reshape(-1, 2), aligner.words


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
def _note(aligner: _Aligner, origins: Int32s, start: int, end: int, word: int) -> None:
    index = aligner.count
    aligner.spans[2 * index], aligner.spans[2 * index + 1] = origins[start], origins[end - 1] + 1
    aligner.words[index], aligner.count = word, index + 1


@kernel
def _align(chunk: Chunk, aligner: _Aligner) -> None:
    text, origins, current_row, word = chunk.text, chunk.origins, -1, -1
    for segment in range(chunk.segment_count):
        start, end, token, row = segment_at(chunk, segment)
        if row != current_row:
            current_row, word = row, -1
        if token != TEXT:
            word += 1
            _note(aligner, origins, start, end, word)
        for piece in range(chunk.first_pieces[segment], chunk.first_pieces[segment + 1]):
            at, widths = chunk.piece_starts[piece], aligner.first_widths
            word += aligner.splits_words
            first, last = chunk.id_offsets[piece], chunk.id_offsets[piece + 1] - 1
            for index in range(first, last + 1):
                if not aligner.splits_words:
                    word += (at == start) | (text[at] <= SPACE) | (text[at - 1] < SPACE)
                stop = min(at + widths[chunk.piece_ids[index]], chunk.piece_ends[piece])
                if first == last and chunk.piece_ids[index] == aligner.unknown_id:
                    stop = chunk.piece_ends[piece]
                _note(aligner, origins, at, stop, word)
                at, widths = stop, aligner.later_widths
