"""The stage that splits by a pattern that has no automaton, through `regex`, and slowly."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from time import thread_time

import numpy as np
import regex

from ...text.byte_alphabet import spell
from ...text.chunk import TEXT, Chunk
from ...text.unicode_tables import CATEGORIES, class_table, code_point_ranges
from ...text.utf8 import NOT_A_CHARACTER
from .automaton import BEHAVIORS
from .dialects import OURS, REGEX_MODULE
from .folder_format_1 import VERBATIM
from .parser import parse_pattern
from .printer import translate_pattern
from .tree import ATOMIC, LOOKS, Group, Opaque, Tree, essence

_NEVER_ASSIGNED = 0xFFFF
_MAX_UNROLLED = 1_000_000
_SECONDS_FOR_A_SEARCH, _SECONDS_FOR_A_CHARACTER = 2.0, 1e-4


@lru_cache
def compile_pattern(pattern: str) -> regex.Pattern[str]:
    try:
        if pattern.startswith(VERBATIM):
            return regex.compile(pattern.removeprefix(VERBATIM), regex.MULTILINE)
        if _unrolled_size(parse_pattern(pattern)) > _MAX_UNROLLED:
            raise ValueError(f"the counts in the pattern {pattern!r:.200} multiply to over {_MAX_UNROLLED:,}")
        if construct := _disputed(essence(parse_pattern(pattern))):
            raise ValueError(f"the pattern {pattern!r:.200} has {construct}, on which the engines disagree")
        return regex.compile(translate_pattern(pattern, OURS, REGEX_MODULE), regex.MULTILINE)
    except regex.error as error:
        raise ValueError(f"the pattern {pattern!r:.200} is not a regular expression: {error}") from None


def _unrolled_size(tree: Tree) -> int:
    """The number of nodes once `regex` has written out the counts, which can exhaust the memory."""
    return max(getattr(tree, "least", 1), 1) * max(sum(map(_unrolled_size, _parts_in(tree))), 1)


def _disputed(tree: Tree, is_atomic: bool = False) -> str | None:
    """The first construct that `regex` would run otherwise than Oniguruma."""
    match tree:
        # Backtracking does not undo this reset in `regex`, so a match could end before it starts.
        case Opaque(r"\K") if is_atomic:
            return r"`\K` in a look-around, an atomic group or a possessive repeat"
        case Opaque(construct="a back-reference", any_case=True):
            return "a back-reference that ignores case"
    is_atomic |= isinstance(tree, Group) and tree.opening in (ATOMIC, *LOOKS)
    return next(filter(None, (_disputed(part, is_atomic) for part in _parts_in(tree))), None)


def _parts_in(tree: Tree) -> Sequence[Tree]:
    return getattr(tree, "items", None) or ([item] if (item := getattr(tree, "item", None)) else [])


def _search(pattern: regex.Pattern[str], text: str, at: int) -> regex.Match[str] | None:
    """Search within a limit of time, as Oniguruma does, since backtracking can take exponential time."""
    limit = _SECONDS_FOR_A_SEARCH + _SECONDS_FOR_A_CHARACTER * len(text)
    with suppress(TimeoutError):
        return pattern.search(text, at, timeout=limit / 16)
    # The clock of `regex` counts the time of all threads, so ours decides.
    began, allowed = thread_time(), limit
    while thread_time() - began < limit / 2:
        with suppress(TimeoutError):
            return pattern.search(text, at, timeout=allowed)
        allowed *= 2
    raise ValueError(
        f"the pattern {pattern.pattern[:80]!r} backtracks too long on the text {text[at : at + 40]!r}"
    )


def find_matches(pattern: regex.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    """As in the stock backend, an empty match cannot touch the last one, and ends the search there."""
    searched, at, last_end = _as_pinned(text), 0, -1
    while at <= len(text) and (match := _search(pattern, searched, at)):
        if match.start() == match.end() == last_end:
            at += 1
        else:
            yield match.span()
            at = last_end = match.end()


class RegexSplitter:
    def __init__(self, pattern: str, behavior: str, invert: bool, bytewise: bool) -> None:
        self._pattern, self._is_verbatim = compile_pattern(pattern), pattern.startswith(VERBATIM)
        self._behavior, self._invert, self._bytewise = behavior, invert, bytewise

    def __call__(self, chunk: Chunk) -> None:
        count = chunk.first_pre_tokens[0] = 0
        for segment, (start, end, token, _) in enumerate(chunk.segment_list()):
            if token == TEXT and (spans := self._byte_spans(chunk.text[start:end].tobytes())):
                stop = count + len(spans)
                chunk.starts[count:stop], chunk.ends[count:stop] = np.add(spans, start).T
                count = stop
            chunk.first_pre_tokens[segment + 1] = count
        chunk.pre_token_count = count

    def _byte_spans(self, data: bytes) -> list[tuple[int, int]]:
        text = spell(data) if self._bytewise else data.decode(errors="surrogateescape")
        spans = self._spans(text)
        if len(text) == len(data):
            return spans
        edges = [0, *(edge for span in spans for edge in span)]
        sizes = (len(text[first:stop].encode(errors="surrogateescape")) for first, stop in pairwise(edges))
        offsets = list(accumulate(sizes))
        return list(zip(offsets[::2], offsets[1::2], strict=True))

    def _spans(self, text: str) -> list[tuple[int, int]]:
        if self._is_verbatim:  # A verbatim pattern's matches may come in any order.
            found = (match.span() for match in self._pattern.finditer(_as_pinned(text)))
            return list(pairwise(sorted({0, len(text)}.union(*found))))
        edges = [0, *(edge for span in find_matches(self._pattern, text) for edge in span), len(text)]
        spans, last, stay_apart = list[tuple[int, int]](), False, BEHAVIORS[self._behavior]
        for index, (start, end) in enumerate(pairwise(edges)):
            if (is_gap := index % 2 == 0) and start == end:
                continue
            is_delimiter = is_gap == self._invert
            if spans and not stay_apart(last, is_delimiter):
                spans[-1] = spans[-1][0], end
            elif not (is_delimiter and self._behavior == "Removed"):
                spans.append((start, end))
            last = is_delimiter
        return [(start, end) for start, end in spans if start < end]


def _as_pinned(text: str) -> str:
    return text if text.isascii() else text.translate(_pinned_substitutes())


@cache
def _pinned_substitutes() -> dict[int, int]:
    """For each character whose category the installed `regex` has changed, one with the pinned category."""
    pinned = class_table({name: number for number, name in enumerate(CATEGORIES, 1)})[:NOT_A_CHARACTER]
    installed = np.zeros_like(pinned)
    everything = np.arange(NOT_A_CHARACTER, dtype=np.uint32).tobytes().decode("utf-32-le", "surrogatepass")
    for run in regex.finditer("|".join(rf"(\p{{{name}}}+)" for name in CATEGORIES), everything):
        installed[run.start() : run.end()] = run.lastindex
    # The last of a category is obscure, so a pattern is unlikely to name it.
    examples = [_NEVER_ASSIGNED, *(code_point_ranges(name)[-1][-1] for name in CATEGORIES)]
    return {point: examples[pinned[point]] for point in np.flatnonzero(pinned != installed).tolist()}
