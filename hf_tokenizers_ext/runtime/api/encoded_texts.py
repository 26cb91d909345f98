"""The tokens of a call's texts, before any template. Spans and words are found only on request."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from ..engine.vocabulary import Vocabulary
from ..folder.forks import lazy
from .call_inputs import Inputs

# What the stock backend trims from a span: Unicode's White_Space, and the byte-level spelling of a space.
_SPACES = "Ġ\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


class EncodedTexts:
    """Text i is `ids[bounds[i]:bounds[i + 1]]`, in the order of `Inputs`."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        inputs: Inputs,
        ids: np.ndarray,
        bounds: np.ndarray,
        align: Callable[[], Any],
    ) -> None:
        self.vocabulary = vocabulary
        self.inputs = inputs
        self.ids = ids
        self.bounds = self._string_bounds = bounds
        self._align = align
        if inputs.word_counts is not None:
            self._first_words = np.cumsum((0, *inputs.word_counts))
            self.bounds = bounds[self._first_words]

    @classmethod
    def encode(cls, vocabulary: Vocabulary, inputs: Inputs, plain: frozenset[int], align: bool) -> Self:
        engine = vocabulary.engine
        aligned = partial(engine.encode_aligned, inputs.strings, plain=plain)
        # A random encoder, asked later, would align other tokens than it gave.
        if align or engine.is_random:
            alignment = aligned()
            return cls(vocabulary, inputs, alignment.ids, alignment.offsets, lambda: alignment)
        ids, bounds = engine.encode_flat(inputs.strings, plain=plain)
        return cls(vocabulary, inputs, ids, bounds, aligned)

    @classmethod
    def from_lists(cls, vocabulary: Vocabulary, inputs: Inputs, rows: list[list[int]]) -> Self:
        """Ids that were made some other way, and so have no alignment."""
        ids = np.fromiter(chain.from_iterable(rows), np.int32)
        return cls(vocabulary, inputs, ids, np.cumsum([0, *map(len, rows)]), lambda: None)

    @lazy
    def _alignment(self) -> Any:
        return self._align()

    @property
    def spans(self) -> np.ndarray:
        """[tokens, 2], in characters of the text, or of the word if the text came pre-split."""
        return self._alignment.spans

    @property
    def words(self) -> np.ndarray:
        if self.inputs.word_counts is None:
            return self._alignment.words
        first_word = np.repeat(self._first_words[:-1], self.inputs.word_counts)
        return np.repeat(np.arange(len(first_word)) - first_word, np.diff(self._string_bounds))

    def edge_spaces(self) -> np.ndarray:
        """[tokens, 2]: how many spaces each token starts and ends with."""
        distinct, inverse = np.unique(self.ids, return_inverse=True)
        counts = [_edge_spaces(self.vocabulary.token_of(id_) or "") for id_ in distinct.tolist()]
        spaces = np.array(counts, np.int64).reshape(-1, 2)[inverse]

        # These tokens swallow the white space beside them, so only the text can tell.
        stripping = [id_ for id_, token in self.vocabulary.added.items() if token.lstrip or token.rstrip]
        positions = np.flatnonzero(np.isin(self.ids, stripping))
        strings = np.searchsorted(self._string_bounds, positions, side="right") - 1
        for position, string in zip(positions, strings, strict=True):
            start, end = self.spans[position]
            spaces[position] = _edge_spaces(self.inputs.strings[string][start:end])
        return spaces


def _edge_spaces(token: str) -> tuple[int, int]:
    return len(token) - len(token.lstrip(_SPACES)), len(token) - len(token.rstrip(_SPACES))
