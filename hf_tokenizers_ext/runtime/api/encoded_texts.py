"""The tokens of a call's texts, before any template. Spans and words are found only on request."""

from itertools import accumulate, chain

import numpy as np

from ..engine.alignment import Alignment
from ..engine.codec import Codec
from ..jit.lazy_attributes import lazy
from .call_inputs import Inputs
from .spans import Span, as_tuples, edge_spaces, trimmed
from .tensors import Kind

KnownIds = list[list[int]] | None  # A call may have the ids of each text already.


class EncodedTexts:
    """Text i is `ids[bounds[i]:bounds[i + 1]]`, in the order of `Inputs`."""

    def __init__(
        self, codec: Codec, inputs: Inputs, plain: frozenset[int], kind: Kind, align: bool, known: KnownIds
    ) -> None:
        self.codec, self.inputs, self._plain = codec, inputs, plain
        engine, strings, word_counts = codec.engine, inputs.strings, inputs.word_counts
        align = align or engine.is_random  # If it were asked later, a random encoder would give other tokens.
        if known is None and inputs.samples == 1 and word_counts is None and not align:
            known = [engine.encode_one(string, plain) for string in strings]
        if known is None:
            ids, bounds = self._alignment[:2] if align else engine.encode_flat(strings, plain=plain)
            self.ids = ids.tolist() if kind is list else kind(ids.astype(np.int64).tobytes())
            self.bounds, self._string_bounds = bounds.tolist(), bounds
        else:
            self.ids, self.bounds = kind(chain.from_iterable(known)), [0, *accumulate(map(len, known))]
        if word_counts is not None:
            self.bounds = [self.bounds[word] for word in accumulate(word_counts, initial=0)]

    def spans(self) -> list[Span]:
        """Each token's span, in characters of its text, or of its word if the text came pre-split."""
        spans, template = self._alignment.spans, self.codec.template
        if template.trim_offsets:
            spans = trimmed(spans, self._edge_spaces, template.keep_prefix_space & (spans[:, 0] == 0))
        return as_tuples(spans if self.inputs.starts is None else spans + self._shifts)

    def opening_spans(self, tokens: list[int]) -> list[Span]:
        """The trimmed spans of some tokens, each with its prefix space kept."""
        spans = trimmed(self._alignment.spans[tokens], self._edge_spaces[tokens], True)
        return as_tuples(spans if self.inputs.starts is None else spans + self._shifts[tokens])

    def words(self) -> list[int]:
        if (word_counts := self.inputs.word_counts) is None:
            return self._alignment.words.tolist()
        if len(word_counts) == 1:
            words = np.arange(word_counts[0])
        else:
            words = np.fromiter(chain.from_iterable(map(range, word_counts)), np.int64)
        return words.repeat(self._string_bounds[1:] - self._string_bounds[:-1]).tolist()

    @lazy
    def _alignment(self) -> Alignment:
        return self.codec.engine.encode_aligned(self.inputs.strings, plain=self._plain)

    @lazy
    def _shifts(self) -> np.ndarray:
        """A column that says, for each token, how many characters were dropped before its string."""
        return np.array(self.inputs.starts).repeat(np.diff(self.bounds))[:, None]

    @lazy
    def _edge_spaces(self) -> np.ndarray:
        return edge_spaces(self.codec, self._alignment, self.inputs.strings)
