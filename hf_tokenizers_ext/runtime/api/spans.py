"""Spans as a call returns them: as tuples, and for some templates without their spaces."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..engine.alignment import Alignment
from ..engine.codec import Codec
from ..engine.engine import Engine

Span = tuple[int, int]

MANY_SPANS = 4096
_unpack: Callable[[Any], Iterator[Span]] = struct.Struct("2q").iter_unpack
_SHARED_STARTS, _SHARED_WIDTHS = 4096, 16

# The stock backend trims Unicode's White_Space from a span, and the byte-level spelling of a space.
_SPACES = "Ġ\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
_SPACES += "".join(map(chr, range(0x2000, 0x200B)))
_VARIES = -1  # This marks a token that swallows the white space beside it, so only the text can tell.
_spaces_by_id: WeakKeyDictionary[Engine, np.ndarray] = WeakKeyDictionary()


def as_tuples(spans: np.ndarray) -> list[Span]:
    """Making and freeing a tuple takes longer than encoding a token, so large calls share the usual ones."""
    if len(spans) < MANY_SPANS:
        return list(_unpack(spans))
    starts, widths = spans[:, 0], spans[:, 1] - spans[:, 0]
    tuples = _shared_spans().take(starts * _SHARED_WIDTHS + widths, mode="clip")
    others = ((starts >= _SHARED_STARTS) | (widths >= _SHARED_WIDTHS) | (widths < 0)).nonzero()[0]
    tuples[others] = np.fromiter(_unpack(spans[others]), object, len(others))
    return tuples.tolist()


@cache
def _shared_spans() -> np.ndarray:
    ints = list(range(_SHARED_STARTS + _SHARED_WIDTHS))
    spans = ((start, end) for start in ints[:_SHARED_STARTS] for end in ints[start : start + _SHARED_WIDTHS])
    return np.fromiter(spans, object)


def trimmed(spans: np.ndarray, spaces: np.ndarray, keeps_space: np.ndarray | bool) -> np.ndarray:
    """The spans without the spaces that byte-level tokens carry, by the stock backend's rule."""
    (starts, ends), (leading, trailing) = spans.T, spaces.T
    result = np.empty_like(spans)
    result[:, 0] = starts = np.minimum(starts + leading - (keeps_space & (leading == 1)), ends)
    result[:, 1] = np.where(ends >= trailing, np.maximum(ends - trailing, starts), ends)
    return result


def edge_spaces(codec: Codec, alignment: Alignment, strings: Sequence[str]) -> np.ndarray:
    """How many spaces each token starts and ends with, as two columns."""
    ids, bounds, spans, _ = alignment
    if (table := _spaces_by_id.get(codec.engine)) is None:
        table = _spaces_by_id[codec.engine] = _space_table(codec)
    spaces = table[ids]
    for at in (spaces[:, 0] == _VARIES).nonzero()[0]:
        text = strings[bounds.searchsorted(at, "right") - 1]
        spaces[at] = _spaces_of(text[slice(*spans[at])])
    return spaces


def _space_table(codec: Codec) -> np.ndarray:
    table = np.zeros((codec.size, 2), np.int32)
    for tokens in codec.model.vocab, codec.added_ids:
        table[list(tokens.values())] = np.reshape(list(map(_spaces_of, tokens)), (-1, 2))
    table[[id_ for id_, token in codec.added.items() if token.lstrip or token.rstrip]] = _VARIES
    return table


def _spaces_of(token: str) -> tuple[int, int]:
    return len(token) - len(token.lstrip(_SPACES)), len(token) - len(token.rstrip(_SPACES))
