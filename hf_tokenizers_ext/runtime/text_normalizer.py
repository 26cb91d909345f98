"""The normalising stage: NFC, NFKC, and BERT's."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain

import numpy as np

from .gather_stage import gather
from .normalizer_kernel import KEEPS, OPENS, Cluster, Rules, normalize_segments
from .normalizer_tables import Replacements, composition_table, compositions, decompositions
from .text_batch import locate_texts
from .text_chunk import END, MARGIN, START, Chunk
from .unicode_tables import TABLE_LENGTH, character_mapping, code_point_ranges
from .utf8_codec import CAPITAL_A, NOT_A_CHARACTER, SPACE

Replacing = Mapping[int, Sequence[int]]

_USUAL_CLUSTER = 512  # cells


class Normalizer:
    def __init__(self, first: Replacing, reorders: bool, pairs: Replacing, last: Replacing) -> None:
        classes = np.zeros(TABLE_LENGTH, np.uint8)
        if reorders:
            marks = character_mapping("combining_class")
            classes[list(marks)] = np.ravel(list(marks.values()))
        opens = classes == 0
        opens[[second for _, second in pairs.values()]] = False
        opens[list(first)] = [bool(points) and opens[points[0]] for points in first.values()]
        keeps = np.ones(TABLE_LENGTH, bool)
        keeps[[*first, *last]] = False
        keeps[list(_recomposed(first, pairs))] = True
        self._rules = Rules(
            flags=opens * np.uint8(OPENS) | keeps * np.uint8(KEEPS),
            combining_classes=classes,
            first=Replacements(first),
            composites=composition_table(pairs),
            last=Replacements(last),
            lowercase=CAPITAL_A in last,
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
    return Normalizer(decompositions(compatible=form == "nfkc"), True, compositions(), {})


@cache
def bert_normalizer(
    clean_text: bool, space_ideographs: bool, strip_accents: bool, lowercase: bool
) -> Normalizer:
    first: dict[int, Sequence[int]] = dict(decompositions(compatible=False)) if strip_accents else {}
    if space_ideographs:
        first |= {point: [SPACE, *first.get(point, [point]), SPACE] for point in _points("bert_ideograph")}
    if clean_text:
        first |= dict.fromkeys(set(_points("white_space")) - {SPACE}, (SPACE,))
        first |= dict.fromkeys([*_points("bert_removed"), NOT_A_CHARACTER], ())
    last: dict[int, Sequence[int]] = dict(character_mapping("lowercase")) if lowercase else {}
    if strip_accents:
        last |= dict.fromkeys(_points("bert_accent"), ())
    return Normalizer(first, strip_accents, {}, last)


def _points(name: str) -> list[int]:
    return list(chain.from_iterable(code_point_ranges(name)))


def _recomposed(first: Replacing, pairs: Replacing) -> list[int]:
    """The composites that decomposing and composing give back."""
    canonical = character_mapping("canonical")
    return [point for point in pairs if first[point] == canonical.get(point, first[point])]
