"""Many rows of ids to text in one kernel. A dict of bytes objects would miss the CPU's cache at each id."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from ..jit.compiler import kernel
from ..jit.intrinsics import load_u64, store_u64
from ..jit.structs import Bytes, Int64s, Struct

_WORD = 8


class Spellings(Struct):
    """The bytes of id i are `data[bounds[i] : bounds[i + 1]]`."""

    data: Bytes
    bounds: Int64s

    def __init__(self, tokens: Sequence[bytes]) -> None:
        super().__init__(
            data=np.frombuffer(b"".join(tokens) + bytes(_WORD), np.uint8),
            bounds=np.append(0, np.fromiter(map(len, tokens), np.int64).cumsum()),
        )


class DecodingTable(Struct):
    shown: Bytes  # An id that decodes to nothing has 0.
    first: Spellings  # These bytes stand for an id at the start of a text.
    later: Spellings

    def decode(self, rows: Iterable[list[int]]) -> list[str] | None:
        """None if some item is not a number from 0 to 2**63 - 1."""
        ids, ends = array("q"), []
        try:
            for row in rows:
                ids.fromlist(row)
                ends.append(len(ids))
        except (TypeError, OverflowError):
            return None
        batch = _Batch(ids=ids, id_ends=ends, text_ends=np.zeros(len(ends) + 1), text=[])
        if batch.ids.min(initial=0) < 0:
            return None
        size = _spell(self, batch)
        batch.text = np.empty(size + _WORD, np.uint8)
        _spell(self, batch)
        text = batch.text.data
        return [str(text[start:end], "utf-8", "replace") for start, end in pairwise(batch.text_ends.tolist())]


class _Batch(Struct):
    ids: Int64s
    id_ends: Int64s  # Each row has the end of its ids.
    text: Bytes
    text_ends: Int64s  # The first entry is zero.


@kernel
def _spell(table: DecodingTable, batch: _Batch) -> int:
    """Returns the size of the text, and writes it unless `batch.text` is empty."""
    ids, text, shown, index, at = batch.ids, batch.text, table.shown, 0, 0
    for row in range(len(batch.id_ends)):
        spellings = table.first
        while index < batch.id_ends[row]:
            token, index = ids[index], index + 1
            if token < len(shown) and shown[token]:
                start, length = spellings.bounds[token], spellings.bounds[token + 1] - spellings.bounds[token]
                copied = 0
                while copied < length and len(text):
                    store_u64(text, at + copied, load_u64(spellings.data, start + copied))
                    copied += _WORD
                at, spellings = at + length, table.later
        batch.text_ends[row + 1] = at
    return at
