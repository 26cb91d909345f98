"""Where a text may be cut without a change to its tokens, as far as the steps can prove it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from threading import local

from ..jit.lazy_attributes import lazy
from ..steps.added_tokens import Added
from ..steps.normalizers import Normalizer, Prepend
from ..steps.pre_tokenizers import Metaspace, PreTokenizer
from ..steps.safe_cuts import SafeCuts
from ..steps.step import Cut
from ..text.byte_alphabet import spell
from ..text.chunk import Chunk
from ..text.gathering import rewritten
from .folding import MarksToSpaces

_scratch = local()  # Each thread keeps a chunk, since making one would be most of a truncated call.


class TokenEdges:
    """Tells where added tokens might be, by the first two and the last two characters of each."""

    def __init__(self, tokens: Sequence[tuple[str, Added]]) -> None:
        """`tokens` pairs the text that is searched for, which may be normalized, with its token."""
        sought = [text for text, _ in tokens if text]
        self._pairs = {pair for text in sought for pair in pairwise(text)}
        self._heads, self._tails = {text[:2] for text in sought}, {text[-2:] for text in sought}
        self._firsts, self._lasts = {text[0] for text in sought}, {text[-1] for text in sought}
        self._strips_left = any(token.lstrip for _, token in tokens)
        self._strips_right = any(token.rstrip for _, token in tokens)

    def free_text(self, before: str, after: str) -> tuple[str, str]:
        """The text on each side of a cut, as far as it surely belongs to no token. It may be empty."""
        if not (before and after) or (before[-1], after[0]) in self._pairs:
            return "", ""
        start = 0 if self._lasts.isdisjoint(before) else len(before)
        stop = len(after) if self._firsts.isdisjoint(after) else 0
        while start > 1 and self._tails.isdisjoint((before[start - 1], before[start - 2 : start])):
            start -= 1
        while stop < len(after) - 1 and self._heads.isdisjoint((after[stop], after[stop : stop + 2])):
            stop += 1
        before = before[start:].lstrip() if self._strips_right else before[start:]
        return before, after[:stop].rstrip() if self._strips_left else after[:stop]


@dataclass(frozen=True)
class CutRule:
    """Judges a place by the few characters `before` and `after` it, whatever lies beyond them."""

    normalizers: Sequence[Normalizer]
    pre_tokenizers: Sequence[PreTokenizer]
    raw_tokens: TokenEdges
    normalized_tokens: TokenEdges
    model_cuts: SafeCuts | None = None

    def cut(self, before: str, after: str) -> Cut:
        """How the two sides fare as texts of their own. HARMLESS is inside a pre-token, between tokens."""
        if self._needs_origins:
            return Cut.UNSAFE
        # Each stage narrows the two sides to text of which it is sure, and an empty side forbids the cut.
        before, after = self.raw_tokens.free_text(before, after)
        for normalizer in self.normalizers:
            before, after = self._normalized_around(normalizer, before, after)
        before, after = self.normalized_tokens.free_text(before, after)
        if not (before and after):
            return Cut.UNSAFE
        seen = before, after
        for step in self.pre_tokenizers:
            if (answer := step.cut(*seen)) is not Cut.HARMLESS:
                return answer
            if step.spells_bytes:
                seen = spell(before.encode()), spell(after.encode())
        return Cut.HARMLESS if self.model_cuts and self.model_cuts.separates(before, after) else Cut.UNSAFE

    def shields(self, before: str, after: str) -> bool:
        """Whether the text may end here, or start with `before`, and keep its tokens on the other side.

        In neither case does a text start at the cut itself, so a prefix that every text gets is no obstacle.
        """
        return not self._needs_origins and self._without_prefixes.cut(before, after) is not Cut.UNSAFE

    @lazy
    def _needs_origins(self) -> bool:
        return needs_origins(self.normalizers, self.pre_tokenizers)

    @lazy
    def _without_prefixes(self) -> "CutRule":
        steps = self.pre_tokenizers
        match steps:
            case [Metaspace() as marks] | [MarksToSpaces(), Metaspace() as marks]:
                steps = [*steps[:-1], replace(marks, prepend_scheme="never")]
        normalizers = [step for step in self.normalizers if not isinstance(step, Prepend)]
        return replace(self, normalizers=normalizers, pre_tokenizers=steps)

    def _normalized_around(self, step: Normalizer, before: str, after: str) -> Iterable[str]:
        """The text on each side of a cut after one normalizer, or nothing if the cut would change it.

        The far ends are first moved to places where the step allows a cut too. It would otherwise take them
        for the ends of the text, as `Strip` and `$` do, and later steps would judge a text that never occurs.
        """
        if not (before and after) or not self._separates(step, before, after):
            return "", ""
        text, middle = before + after, len(before)
        start, stop = (
            next((at for at in places if self._separates(step, text[:at], text[at:])), middle)
            for places in (range(1, middle), range(len(text) - 1, middle, -1))
        )
        return self._normalize(step, [text[start:middle], text[middle:stop]])

    def _separates(self, step: Normalizer, before: str, after: str) -> bool:
        return step.cut(before, after) is not Cut.UNSAFE

    def _normalize(self, step: Normalizer, texts: Sequence[str]) -> Iterable[str]:
        if step.keeps_ascii and all(map(str.isascii, texts)):
            return texts
        stage = step.rewriter()
        chunk = vars(_scratch).get("chunk") or vars(_scratch).setdefault("chunk", Chunk())
        return map(bytes.decode, rewritten([stage] if stage else [], texts, chunk))


def needs_origins(normalizers: Sequence[Normalizer], pre_tokenizers: Sequence[PreTokenizer]) -> bool:
    """Whether a step can find the start of a text only by offsets, since an earlier one may have moved it."""
    ordinary = [step for step in pre_tokenizers if not isinstance(step, MarksToSpaces)]
    return any(step.minds_origins for step in ordinary[0 if normalizers else 1 :])
