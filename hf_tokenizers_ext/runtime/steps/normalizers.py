"""Normalisers: steps that rewrite the text between added tokens."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..jit.structs import Int64s
from ..text.unicode_tables import character_mapping, code_point_ranges
from ..text.utf8 import NOT_A_CHARACTER, SPACE
from .rewrite_tables import Rewrites, compositions, decompositions
from .rewriting import Rewriter
from .step import Cut, Step, StepKind


class Normalizer(Step, ABC):
    @abstractmethod
    def rewriter(self) -> Rewriter | None:
        """The stage, or None if these settings change nothing."""

    def cut(self, before: str, after: str) -> Cut:
        rewriter = self.rewriter()
        return Cut.HARMLESS if rewriter is None or rewriter.opens_cluster(after[0]) else Cut.UNSAFE


@dataclass(frozen=True)
class NFC(Normalizer):
    def rewriter(self) -> Rewriter:
        return _composing(compatible=False)


@dataclass(frozen=True)
class NFKC(Normalizer):
    def rewriter(self) -> Rewriter:
        return _composing(compatible=True)


@dataclass(frozen=True)
class BertNormalizer(Normalizer):
    clean_text: bool
    handle_chinese_chars: bool
    lowercase: bool
    strip_accents: bool | None = None  # None follows `lowercase`

    @property
    def strips_accents(self) -> bool:
        return self.lowercase if self.strip_accents is None else self.strip_accents

    def rewriter(self) -> Rewriter | None:
        switches = self.clean_text, self.handle_chinese_chars, self.strips_accents, self.lowercase
        return _bert_rules(*switches) if any(switches) else None


NORMALIZERS = StepKind[Normalizer](
    "normalizer",
    "normalizers",
    {
        "BertNormalizer": BertNormalizer,
        "NFC": NFC,
        "NFKC": NFKC,
    },
)


@cache
def _composing(compatible: bool) -> Rewriter:
    parts, pairs = decompositions(compatible), compositions()
    canonical = character_mapping("canonical")
    recomposed = [point for point in pairs if parts[point] == canonical.get(point, parts[point])]
    return Rewriter([Rewrites.of(parts)], True, pairs, [], recomposed)


@cache
def _bert_rules(clean_text: bool, space_ideographs: bool, strip_accents: bool, lowercase: bool) -> Rewriter:
    parts = decompositions(compatible=False) if strip_accents else {}
    first, last = [Rewrites.of(parts)], []
    if space_ideographs:
        ideographs = _points("bert_ideograph")
        decomposed = ideographs[np.isin(ideographs, first[0].sources)].tolist()
        first.append(Rewrites.alike(ideographs, SPACE, ideographs, SPACE))
        first.append(Rewrites.of({point: [SPACE, *parts[point], SPACE] for point in decomposed}))
    if clean_text:
        white = _points("white_space")
        first.append(Rewrites.alike(white[white != SPACE], SPACE))
        first.append(Rewrites.alike(np.append(_points("bert_removed"), NOT_A_CHARACTER)))
    if lowercase:
        last.append(Rewrites.of(character_mapping("lowercase")))
    if strip_accents:
        last.append(Rewrites.alike(_points("bert_accent")))
    return Rewriter(first, strip_accents, {}, last)


def _points(name: str) -> Int64s:
    return np.concatenate([np.arange(points.start, points.stop) for points in code_point_ranges(name)])
