"""The tokens of a call's texts, before any template. Spans and words are found only on request."""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..engine.alignment import Alignment
from ..engine.decoding import refuse_negative
from ..engine.vocabulary import Vocabulary
from ..folder.forks import lazy
from .call_inputs import Inputs
from .tensors import Kind, sequence_of

# What the stock backend trims from a span: Unicode's White_Space, and the byte-level spelling of a space.
_SPACES = "Ġ\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_VARIES = -1  # the token swallows the white space beside it, so only the text can tell
_spaces_by_id: WeakKeyDictionary[Vocabulary, np.ndarray] = WeakKeyDictionary()


class EncodedTexts:
    """Has one sequence for each text, in the order of `Inputs`. Give it `ids` if they are known."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        inputs: Inputs,
        plain: frozenset[int],
        kind: Kind = list,
        align: bool = False,
        ids: list[Any] | None = None,
    ) -> None:
        self.vocabulary, self.inputs, self._plain = vocabulary, inputs, plain
        self.ids = self._encode(kind, align) if ids is None else ids

    def _encode(self, kind: Kind, align: bool) -> list[Any]:
        engine, strings, is_split = self.vocabulary.engine, self.inputs.strings, self.inputs.is_split
        if align or engine.is_random:  # a random encoder, asked later, would align other tokens than it gave
            ids, bounds = self._alignment[:2]
        elif self.inputs.samples == 1 and not is_split:
            return [kind(engine.encode_one(string, self._plain)) for string in strings]
        elif kind is list and not is_split:
            return engine.encode_lists(strings, plain=self._plain)
        else:
            ids, bounds = engine.encode_flat(strings, plain=self._plain)
        self._string_bounds = bounds
        return self._by_text(sequence_of(kind, ids))

    def spans(self, trim: bool, keep_prefix_space: bool) -> list[list[tuple[int, int]]]:
        """In characters of the text, or of the word if the text came pre-split."""
        spans = self._alignment.spans
        if trim:
            spans = _trimmed(spans, self._edge_spaces(), keep_prefix_space & (spans[:, 0] == 0))
        return self._by_text(as_tuples(spans))

    def opening_spans(self, places: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
        """The trimmed span of each (text, token), where that token keeps its space since it opens a row."""
        tokens = [self._bounds[text] + token for text, token in places]
        return as_tuples(_trimmed(self._alignment.spans[tokens], self._edge_spaces()[tokens], True))

    def words(self) -> list[list[int]]:
        if self.inputs.word_counts is None:
            return self._by_text(self._alignment.words.tolist())
        firsts = np.array(self._first_words[:-1], np.int64).repeat(self.inputs.word_counts)
        lengths = self._string_bounds[1:] - self._string_bounds[:-1]
        return self._by_text((np.arange(len(firsts)) - firsts).repeat(lengths).tolist())

    def _by_text(self, tokens: Any) -> list[Any]:
        return [tokens[start:stop] for start, stop in pairwise(self._bounds)]

    @lazy
    def _alignment(self) -> Alignment:
        return self.vocabulary.engine.encode_aligned(self.inputs.strings, plain=self._plain)

    @lazy
    def _string_bounds(self) -> np.ndarray:
        return self._alignment.offsets

    @lazy
    def _first_words(self) -> list[int]:
        return list(accumulate(self.inputs.word_counts or (), initial=0))

    @lazy
    def _bounds(self) -> list[int]:
        bounds = self._string_bounds
        return (bounds[self._first_words] if self.inputs.is_split else bounds).tolist()

    def _edge_spaces(self) -> np.ndarray:
        """[tokens, 2]: how many spaces each token starts and ends with."""
        ids, bounds, spans, _ = self._alignment
        if (table := _spaces_by_id.get(self.vocabulary)) is None:
            table = _spaces_by_id[self.vocabulary] = _space_table(self.vocabulary)
        spaces = table[ids]
        for at in (spaces[:, 0] == _VARIES).nonzero()[0]:
            text = self.inputs.strings[bounds.searchsorted(at, "right") - 1]
            spaces[at] = _edge_spaces(text[slice(*spans[at])])
        return spaces


def tokens_of(vocabulary: Vocabulary, ids: Sequence[int]) -> list[str | None]:
    """`token_of` for each id."""
    refuse_negative(min(ids, default=0))
    added, token = vocabulary.added, vocabulary.model.tokens.get
    return [added[id_].content if id_ in added else token(id_) for id_ in ids]


def as_tuples(spans: np.ndarray) -> list[tuple[int, int]]:
    return list(struct.iter_unpack("2q", spans))


def _space_table(vocabulary: Vocabulary) -> np.ndarray:
    table = np.zeros((vocabulary.size, 2), np.int32)
    for tokens in vocabulary.model.vocab, vocabulary.added_ids:
        table[list(tokens.values())] = np.reshape(list(map(_edge_spaces, tokens)), (-1, 2))
    table[[id_ for id_, token in vocabulary.added.items() if token.lstrip or token.rstrip]] = _VARIES
    return table


def _edge_spaces(token: str) -> tuple[int, int]:
    return len(token) - len(token.lstrip(_SPACES)), len(token) - len(token.rstrip(_SPACES))


def _trimmed(spans: np.ndarray, spaces: np.ndarray, keeps_space: np.ndarray | bool) -> np.ndarray:
    """The spans without the spaces that byte-level tokens carry, by the stock backend's rule."""
    (starts, ends), (leading, trailing) = spans.T, spaces.T
    trimmed = np.empty_like(spans)
    trimmed[:, 0] = starts = np.minimum(starts + leading - (keeps_space & (leading == 1)), ends)
    trimmed[:, 1] = np.where(ends >= trailing, np.maximum(ends - trailing, starts), ends)
    return trimmed
