"""Texts to ids, by the kernels where they are ready and by their stand-in where they are not."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..jit.background import Job, if_possible, if_ready, is_patient, why_unavailable
from ..jit.lazy_attributes import lazy
from ..jit.machine_code import KERNELS, STAND_IN, KernelsUnavailable, forced_engine
from ..jit.structs import Int32s, Int64s
from ..models.model import MAX_ID
from ..steps.added_tokens import Added
from ..text.batch import TextBatch, Texts, checked_texts
from ..text.chunk import NO_FRAME, Frame
from ..text.errors import BadInput
from .alignment import Alignment
from .kernel_engine import KernelEngine
from .long_texts import LONG_TEXT
from .pipeline import Pipeline, sought_tokens
from .stand_in import NeedsKernels, StandIn
from .turn_cache import SHORTEST_CHAT, TurnCache

Answer = TypeVar("Answer")

NOTHING: frozenset[int] = frozenset()

_SECONDS_TO_COMPILE = 10
# Some kernels run only for some texts: one that has a long word, a space mark, or a Japanese phrase.
_REHEARSED = "It's  1 café\n▁ " + "microscopic" * 30 + " 日本語の文章には空白がないのです。" * 3


class Engine:
    """Encodes with one pipeline and one set of added tokens. Any number of threads may share it.

    Every method takes `plain`, the ids of added tokens to read as plain text, and some take `before` and
    `after`, the ids to put around each text.
    """

    def __init__(self, pipeline: Pipeline, added_tokens: Mapping[int, Added]) -> None:
        for id_ in min(added_tokens, default=0), max(added_tokens, default=0):
            if not 0 <= id_ <= MAX_ID:
                raise ValueError(f"{added_tokens[id_].content!r} has id {id_}; ids run from 0 to {MAX_ID:,}")
        self._added, self._model, self._forced = added_tokens, pipeline.model, forced_engine()
        self.special_ids = self._model.control_ids | {i for i, token in self._added.items() if token.special}
        self.is_random = self._model.is_random
        self._id_count = max(self._model.id_count, max(self._added, default=-1) + 1)
        self._kernels = KernelEngine(pipeline, self._added, self._id_count)
        self._stand_in = StandIn(pipeline, self._added)

    @property
    def name(self) -> str:
        """Whether the "kernels" or the "stand-in" would answer now."""
        return self._serve(lambda engine: engine.name(), ())

    def encode_flat(
        self,
        texts: Texts,
        *,
        plain: frozenset[int] = NOTHING,
        before: Sequence[int] = (),
        after: Sequence[int] = (),
        dtype: DTypeLike = np.int32,
    ) -> tuple[Int32s, Int64s]:
        """Text i has `ids[offsets[i]:offsets[i + 1]]`. The caller sees to it that `dtype` holds every id."""
        texts, frame = _reusable(texts), _frame(tuple(before), tuple(after), self._id_count)
        return self._serve(lambda engine: engine.encode_flat(texts, plain, frame, dtype), texts)

    def encode_lists(
        self,
        texts: Texts,
        *,
        plain: frozenset[int] = NOTHING,
        before: Sequence[int] = (),
        after: Sequence[int] = (),
    ) -> list[list[int]]:
        texts, frame = _reusable(texts), _frame(tuple(before), tuple(after), self._id_count)
        return self._serve(lambda engine: engine.encode_lists(texts, plain, frame), texts)

    def encode_one(self, text: str | bytes, plain: frozenset[int] = NOTHING) -> list[int]:
        may_be_chat = type(text) is str and len(text) >= SHORTEST_CHAT and not (plain or self.is_random)
        if may_be_chat and self.name == KERNELS:  # The cache counts on the kernels' shared ints.
            with suppress(BadInput):  # The error should name a place in the whole text.
                if (ids := self._turns.ids_of(str(text), self.encode_lists)) is not None:
                    return ids
        return self._serve(lambda engine: engine.encode_one(text, plain), (text,))

    def encode_aligned(self, texts: Texts, *, plain: frozenset[int] = NOTHING) -> Alignment:
        texts = _reusable(texts)
        return self._serve(lambda engine: engine.encode_aligned(texts, plain), texts)

    def count(self, texts: Texts, *, plain: frozenset[int] = NOTHING) -> Int64s:
        """The number of ids of each text."""
        texts = _reusable(texts)
        return self._serve(lambda engine: engine.count(texts, plain), texts)

    def shields(self, before: str, after: str, *, plain: frozenset[int] = NOTHING) -> bool:
        """Whether a text may be cut off between `before` and `after`, as `CutRule.shields` defines it."""
        return self._serve(lambda engine: engine.cut_rule(plain).shields(before, after), ())

    def ones_like(self, rows: list[list[int]]) -> list[list[int]]:
        """The attention masks of rows without padding."""
        return self._serve(lambda engine: engine.ones_like(rows), ())

    def rehearsals(self) -> list[Job]:
        """Calls that between them need all the kernels of this pipeline."""
        text = _REHEARSED + "".join(token.content for token in [*self._added.values()][-1:])
        kernels = self._kernels
        return [
            partial(kernels.encode_lists, [text], NOTHING, NO_FRAME),
            partial(kernels.encode_aligned, [text], NOTHING),
            partial(kernels.encode_flat, ["a b c d " * (LONG_TEXT // 8 + 1)], NOTHING, NO_FRAME),
            partial(kernels.ones_like, [[]]),
        ]

    @lazy
    def _turns(self) -> TurnCache:
        return TurnCache(sought_tokens(self._model, self._added))

    def _serve(self, call: Callable[[KernelEngine | StandIn], Answer], texts: Texts) -> Answer:
        """Answer on the kernels if they are ready or worth waiting for, and otherwise on the stand-in."""
        if self._forced == KERNELS:
            return call(self._kernels)
        on_kernels, may_compile = partial(call, self._kernels), self._forced != STAND_IN
        if may_compile and not self.is_random:
            if (answer := if_ready(on_kernels, self._model, self.rehearsals)) is not None:
                return answer
            may_compile = is_patient()
            is_worth_waiting = may_compile and self._stand_in.seconds_for(texts) > _SECONDS_TO_COMPILE
            if is_worth_waiting and (answer := if_possible(on_kernels)):
                return answer
        try:
            return call(self._stand_in)
        except NeedsKernels as need:
            reason = str(need)
        if may_compile and (answer := if_possible(on_kernels)) is not None:
            return answer
        raise KernelsUnavailable(f"only the kernels can encode {reason}, but {why_unavailable()}")


@lru_cache(maxsize=64)
def _frame(before: tuple[int, ...], after: tuple[int, ...], id_count: int) -> Frame:
    for token_id in before + after:
        if not 0 <= token_id < id_count:
            raise ValueError(f"the template has id {token_id}, which is not in the vocabulary")
    return Frame(before=before, after=after)


def _reusable(texts: Texts) -> Texts:
    """The texts in a form that can be read twice, since the stand-in may take over from the kernels."""
    return texts if isinstance(texts, (list, tuple, TextBatch)) else checked_texts(texts)
