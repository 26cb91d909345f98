"""Where a long document can be cut, so that separate calls give the ids of the whole."""

from dataclasses import replace

import pyarrow as pa

from ...runtime.api.backend_reading import as_added
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.long_texts import LONG_TEXT, cut_long_rows
from ...runtime.engine.pipeline import Plan
from ...runtime.steps.normalizers import Normalizer, Prepend, Replace
from ...runtime.text.batch import LENGTH, locate_texts
from ..reading.rows import text_array


class Cutter:
    """Cuts where the engine itself would cut a long text.

    The engine never cuts for Llama 2, which puts a space before every text. There a piece starts at a space
    and is encoded without it, so that the tokenizer's own space takes its place.
    """

    def __init__(self, tokenizer: PipelineTokenizer) -> None:
        pipeline = tokenizer.pipeline
        self._prepends_a_space = _prepends_a_space(pipeline.normalizers)
        if self._prepends_a_space:
            pipeline = replace(pipeline, normalizers=pipeline.normalizers[1:])
        added = {id_: as_added(token) for id_, token in tokenizer.added_tokens_decoder.items()}
        self._plan = Plan(pipeline, added, frozenset())
        self._token_edges = {token.content[end] for token in added.values() for end in (0, -1)}

    def last_cut(self, stretch: bytes) -> int:
        """A place near the end of the stretch, or else 0."""
        parts = cut_long_rows(locate_texts([stretch[-LONG_TEXT - 1 :]]), self._can_cut)
        return len(stretch) - int(parts.table[-1, LENGTH]) if len(parts) > 1 else 0

    def after_a_cut(self, piece: pa.Array) -> pa.Array:
        """The text to encode for a piece that is not the first of its document."""
        return text_array([piece[0].as_buffer()[1:].to_pybytes()]) if self._prepends_a_space else piece

    def _can_cut(self, before: str, after: str) -> bool:
        if self._prepends_a_space:
            # The tokenizer also puts a space after each added token, so none may touch the cut.
            is_before_a_word = after[:1] == " " and after[1:2].isalnum()
            if not is_before_a_word or not self._token_edges.isdisjoint(before[-1:] + after[1]):
                return False
        return self._plan.can_cut(before, after)


def _prepends_a_space(normalizers: tuple[Normalizer, ...]) -> bool:
    match normalizers:
        case [Prepend(" "), *_]:
            return True
        case [Prepend(mark), Replace({"String": " "}, replacement), *_]:
            return mark == replacement
    return False
