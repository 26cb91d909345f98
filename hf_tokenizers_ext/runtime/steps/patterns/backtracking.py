"""The stage that splits segments by any other pattern, through `regex`.

As in the stock backend, the text between two matches is a pre-token too, so nothing is dropped, and `^` and
`$` match at every line.
"""

from functools import cache
from itertools import pairwise

import numpy as np
import regex

from ...text.chunk import TEXT, Chunk
from ...text.unicode_tables import CATEGORIES, class_table, code_point_ranges
from ...text.utf8 import NOT_A_CHARACTER
from .named import PATTERNS, pattern_source

_NEVER_ASSIGNED = 0xFFFF


def compile_pattern(pattern: str) -> regex.Pattern[str]:
    if pattern not in PATTERNS and regex.fullmatch(r"[\w-]*", pattern):  # it would match only itself
        raise ValueError(f"unknown pattern {pattern!r}; give {', '.join(PATTERNS)} or a regular expression")
    try:
        return regex.compile(pattern_source(pattern), regex.MULTILINE)
    except regex.error as error:
        raise ValueError(f"the pattern {pattern!r} is not a regular expression: {error}") from None


class RegexSplitter:
    def __init__(self, pattern: str) -> None:
        self._pattern = compile_pattern(pattern)

    def __call__(self, chunk: Chunk) -> None:
        count = chunk.first_pre_tokens[0] = 0
        for segment, (start, end, token, _) in enumerate(chunk.segment_list()):
            if token == TEXT:
                edges = np.add(self._edges(chunk.text[start:end].tobytes()), start)
                stop = count + len(edges) - 1
                chunk.starts[count:stop], chunk.ends[count:stop] = edges[:-1], edges[1:]
                count = stop
            chunk.first_pre_tokens[segment + 1] = count
        chunk.pre_token_count = count

    def _edges(self, data: bytes) -> list[int]:
        """The byte offsets around the pre-tokens."""
        text = data.decode(errors="surrogateescape")
        searched = text if text.isascii() else text.translate(_stand_ins())
        edges = sorted({0, len(text)}.union(*(match.span() for match in self._pattern.finditer(searched))))
        if len(text) == len(data):
            return edges
        offsets = [0]
        for first, stop in pairwise(edges):
            offsets.append(offsets[-1] + len(text[first:stop].encode(errors="surrogateescape")))
        return offsets


@cache
def _stand_ins() -> dict[int, int]:
    """For each character whose category the installed `regex` has changed, one with the pinned category."""
    pinned = class_table({name: number for number, name in enumerate(CATEGORIES, 1)})[:NOT_A_CHARACTER]
    installed = np.zeros_like(pinned)
    everything = np.arange(NOT_A_CHARACTER, dtype=np.uint32).tobytes().decode("utf-32-le", "surrogatepass")
    for run in regex.finditer("|".join(rf"(\p{{{name}}}+)" for name in CATEGORIES), everything):
        installed[run.start() : run.end()] = run.lastindex
    # The last of a category is obscure, so a pattern is unlikely to name it.
    examples = [_NEVER_ASSIGNED, *(code_point_ranges(name)[-1][-1] for name in CATEGORIES)]
    return {point: examples[pinned[point]] for point in np.flatnonzero(pinned != installed).tolist()}
