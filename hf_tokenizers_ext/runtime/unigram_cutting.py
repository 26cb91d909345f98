"""The stage that cuts text for the PLaMo-style model.

The rule knows no words, but every segmentation passes through a boundary that no piece spans. Cutting
there changes neither the best one nor its ties, and leaves short stretches that the cache remembers.
"""

import numpy as np

from .byte_windows import MAX_KNOWN, append_positions, close_segment
from .cpu_intrinsics import bytes_in_range, low_bits, trailing_zeros, without_lowest_bit
from .junction_filter import JunctionFilter, is_safe_cut
from .kernel_compiler import kernel
from .kernel_structs import Bytes, Struct
from .symbol_trie import Strings
from .text_chunk import TEXT, Chunk, segment_at
from .utf8_codec import FIRST_LEAD, FIRST_NON_ASCII


class Boundaries(Struct):
    """Two bytes say enough about a boundary before an ASCII character; others take more context."""

    apart: Bytes  # by byte * 256 + next byte: no piece has these two together
    junctions: JunctionFilter

    def __init__(self, pieces: Strings) -> None:
        data = pieces.symbols
        before = np.arange(len(data)) - np.repeat(pieces.starts, pieces.lengths)
        after = np.repeat(pieces.lengths, pieces.lengths) - before
        inner = np.flatnonzero(before)
        apart = np.ones((256, 256), bool)
        apart[data[inner - 1], data[inner]] = False
        leads = inner[data[inner] >= FIRST_LEAD]
        super().__init__(
            apart=apart.ravel(), junctions=JunctionFilter(data, leads, np.minimum(before, after)[leads])
        )

    def __call__(self, chunk: Chunk) -> None:
        _cut(chunk, self)

    def separate(self, before: str, after: str) -> bool:
        if after[0].isascii():
            return bool(self.apart[before.encode()[-1] << 8 | ord(after[0])])
        return self.junctions.separates(before, after)


@kernel
def _cut(chunk: Chunk, boundaries: Boundaries) -> None:
    text, ends, apart, count = chunk.text, chunk.piece_ends, boundaries.apart, 0
    chunk.first_pieces[0] = 0
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        if token == TEXT:
            for window in range(start + 1, end, MAX_KNOWN):
                known, cuts = low_bits(min(end - window, MAX_KNOWN)), 0
                narrow = bytes_in_range(text, window, 0, FIRST_NON_ASCII - 1) & known
                while narrow:
                    at = trailing_zeros(narrow)
                    cuts |= apart[text[window + at - 1] << 8 | text[window + at]] << at
                    narrow = without_lowest_bit(narrow)
                leads = bytes_in_range(text, window, FIRST_LEAD, 0xFF) & known
                while leads:
                    at = trailing_zeros(leads)
                    cuts |= is_safe_cut(boundaries.junctions, text, window + at) << at
                    leads = without_lowest_bit(leads)
                count = append_positions(ends, count, window, cuts)
            ends[count] = end
            count += 1
        close_segment(chunk, segment, start, count)
    chunk.piece_count = count
