"""Tables for the normalizer, from the pinned Unicode data."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..jit.structs import Int32s, Int64s, Struct
from ..text.perfect_table import HALF_KEY_BITS, PerfectTable
from ..text.unicode_tables import TABLE_LENGTH, character_mapping

UNCHANGED = 0

# Hangul syllables follow a formula: a leading consonant, a vowel, and perhaps a trailing consonant.
_SYLLABLE, _LEADING, _VOWEL, _NO_TRAILING = 0xAC00, 0x1100, 0x1161, 0x11A7
_LEADINGS, _VOWELS, _TRAILINGS = 19, 21, 28


class Rewrites(NamedTuple):
    """Code points, and what each one becomes."""

    sources: Int64s
    lengths: Int64s
    points: Int64s  # The replacements lie end to end.

    @classmethod
    def of(cls, mapping: Mapping[int, Sequence[int]]) -> "Rewrites":
        columns = mapping, map(len, mapping.values()), chain.from_iterable(mapping.values())
        return cls(*(np.fromiter(column, np.int64) for column in columns))

    @classmethod
    def alike(cls, sources: Int64s, *targets: int | Int64s) -> "Rewrites":
        """Rewrite all sources to `targets`, each a code point or an array of one for each source.

        Without targets, the sources are removed.
        """
        points = np.empty((len(sources), len(targets)), np.int64)
        for column, target in enumerate(targets):
            points[:, column] = target
        return cls(sources, np.full(len(sources), len(targets)), points.ravel())


class Replacements(Struct):
    """Each code point's replacement, of any length."""

    # A code point has UNCHANGED, or an entry e that stands for points[bounds[e - 1] : bounds[e]].
    entries: Int32s
    bounds: Int32s
    points: Int32s

    def __init__(self, layers: Sequence[Rewrites]) -> None:
        """A later layer overrides an earlier."""
        sources, lengths, points = map(np.concatenate, zip(Rewrites.of({}), *layers, strict=True))
        entries = np.zeros(TABLE_LENGTH, np.int32)
        entries[sources] = np.arange(1, len(sources) + 1)
        super().__init__(entries=entries, bounds=np.append(0, lengths.cumsum()), points=points)


def decompositions(compatible: bool) -> dict[int, list[int]]:
    syllables = {
        syllable: [leading, vowel, trailing] if trailing != _NO_TRAILING else [leading, vowel]
        for syllable, leading, vowel, trailing in _syllables()
    }
    return (
        character_mapping("canonical") | syllables | (character_mapping("compatible") if compatible else {})
    )


def compositions() -> dict[int, list[int]]:
    """The two characters that make each composite."""
    return character_mapping("composed_of") | {
        syllable: [syllable - (trailing - _NO_TRAILING), trailing]
        if trailing != _NO_TRAILING
        else [leading, vowel]
        for syllable, leading, vowel, trailing in _syllables()
    }


def composition_table(pairs: Mapping[int, Sequence[int]]) -> PerfectTable:
    return PerfectTable([first << HALF_KEY_BITS | second for first, second in pairs.values()], list(pairs))


def _syllables() -> list[list[int]]:
    leading, vowel, trailing = np.indices((_LEADINGS, _VOWELS, _TRAILINGS)).reshape(3, -1)
    parts = [_SYLLABLE + np.arange(len(leading)), _LEADING + leading, _VOWEL + vowel, _NO_TRAILING + trailing]
    return np.column_stack(parts).tolist()
