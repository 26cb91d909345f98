"""The normalising stage: NFC, NFKC, and BERT's."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from .gather_stage import gather
from .kernel_structs import Int64s
from .normalizer_kernel import KEEPS, OPENS, Cluster, Rules, normalize_segments
from .normalizer_tables import Replacements, Rewrites, composition_table, compositions, decompositions
from .text_batch import locate_texts
from .text_chunk import END, MARGIN, START, Chunk
from .unicode_tables import TABLE_LENGTH, character_mapping, code_point_ranges
from .utf8_codec import CAPITAL_A, NOT_A_CHARACTER, SPACE

Replacing = Mapping[int, Sequence[int]]

_USUAL_CLUSTER = 512  # cells


class Normalizer:
    def __init__(
        self,
        first: Sequence[Rewrites],
        reorders: bool,
        pairs: Replacing,
        last: Sequence[Rewrites],
        recomposed: Sequence[int] = (),
    ) -> None:
        """`recomposed` are the characters that `first` takes apart and `pairs` give back."""
        classes = np.zeros(TABLE_LENGTH, np.uint8)
        if reorders:
            marks = character_mapping("combining_class")
            classes[list(marks)] = np.ravel(list(marks.values()))
        opens_as_is = classes == 0
        opens_as_is[[second for _, second in pairs.values()]] = False
        opens, keeps = opens_as_is.copy(), np.ones(TABLE_LENGTH, bool)
        for sources, lengths, points in first:
            kept = lengths > 0
            opens[sources] = False
            opens[sources[kept]] = opens_as_is[points[(lengths.cumsum() - lengths)[kept]]]
        for layer in (*first, *last):
            keeps[layer.sources] = False
        keeps[list(recomposed)] = True
        self._rules = Rules(
            flags=opens * np.uint8(OPENS) | keeps * np.uint8(KEEPS),
            combining_classes=classes,
            first=Replacements(first),
            composites=composition_table(pairs),
            last=Replacements(last),
            lowercase=any(CAPITAL_A in layer.sources for layer in last),
        )
        self._idle_clusters: list[Cluster] = []

    def __call__(self, chunk: Chunk) -> None:
        try:
            usual = self._idle_clusters.pop()
        except IndexError:
            usual = Cluster.empty(_USUAL_CLUSTER)
        cluster, done = usual, 0
        while (done := normalize_segments(chunk, self._rules, cluster, done)) < chunk.segment_count:
            if cluster.overflowed:
                cluster = Cluster.empty(2 * len(cluster.cells) + chunk.capacity)
            else:
                chunk.reserve(2 * chunk.capacity)
        self._idle_clusters.append(usual)

    def apply(self, text: str) -> str:
        chunk = Chunk()
        chunk.reserve(MARGIN + 4 * len(text.encode()))
        gather(chunk, locate_texts([text]), 0, 1)
        self(chunk)
        return chunk.text[chunk.segments[START] : chunk.segments[END]].tobytes().decode() if text else ""


@cache
def unicode_normalizer(form: str) -> Normalizer:
    parts, pairs = decompositions(compatible=form == "nfkc"), compositions()
    canonical = character_mapping("canonical")
    recomposed = [point for point in pairs if parts[point] == canonical.get(point, parts[point])]
    return Normalizer([Rewrites.of(parts)], True, pairs, [], recomposed)


@cache
def bert_normalizer(
    clean_text: bool, space_ideographs: bool, strip_accents: bool, lowercase: bool
) -> Normalizer:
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
    return Normalizer(first, strip_accents, {}, last)


def _points(name: str) -> Int64s:
    return np.concatenate([np.arange(points.start, points.stop) for points in code_point_ranges(name)])
