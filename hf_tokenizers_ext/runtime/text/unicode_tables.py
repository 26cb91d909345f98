"""Reading the pinned Unicode data, which keeps ids independent of the installed Python and `regex`."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from ..jit.structs import Bytes
from .unicode_data import TABLES
from .utf8 import NOT_A_CHARACTER

TABLE_LENGTH = NOT_A_CHARACTER + 1
CATEGORIES = tuple(name for name in TABLES if len(name) == len("Lu"))


@cache
def code_point_ranges(name: str) -> list[range]:
    edges: set[int] = set()  # Membership changes at each edge.
    for entry in TABLES[name].split():
        if entry in TABLES:
            spans = code_point_ranges(entry)
        elif (run := _parse_run(entry)).step == 1:
            spans = [run]
        else:
            spans = [range(point, point + 1) for point in run]
        for span in spans:
            edges ^= {span.start, span.stop}
    ordered = sorted(edges)
    return list(map(range, ordered[::2], ordered[1::2]))


@cache
def character_mapping(name: str) -> dict[int, list[int]]:
    mapping: dict[int, list[int]] = {}
    for entry in TABLES[name].split():
        if entry in TABLES:
            mapping |= fully_applied(character_mapping(entry))
        elif ">" in entry:
            sources, first = entry.split(">")
            run = _parse_run(sources)
            mapping |= {source: [int(first, 16) + source - run.start] for source in run}
        else:
            sources, target = entry.split(":")
            for source in _parse_run(sources):
                mapping[source] = [int(point, 16) for point in target.split(",")]
    return {source: target for source, target in sorted(mapping.items()) if target != [source]}


def fully_applied(mapping: Mapping[int, list[int]]) -> dict[int, list[int]]:
    """The mapping, applied to its own results until nothing changes."""

    def final(source: int) -> list[int]:
        return [end for point in mapping[source] for end in final(point)] if source in mapping else [source]

    return {source: final(source) for source in mapping}


def _parse_run(entry: str) -> range:
    span, _, step = entry.partition("/")
    first, _, last = span.partition("-")
    return range(int(first, 16), int(last or first, 16) + 1, int(step or 1))


def class_table(classes: Mapping[str, int], default: int = 0) -> Bytes:
    """The class of every code point, given that of some named sets. A later set overrides an earlier."""
    table = np.full(TABLE_LENGTH, default, np.uint8)
    for name, value in classes.items():
        for points in code_point_ranges(name):
            table[points.start : points.stop] = value
    return table
