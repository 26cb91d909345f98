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
    spans = (span.split("-") for span in TABLES[name].split())
    return [range(int(span[0], 16), int(span[-1], 16) + 1) for span in spans]


@cache
def character_mapping(name: str) -> dict[int, list[int]]:
    entries = (entry.split(":") for entry in TABLES[name].split())
    return {int(source, 16): [int(point, 16) for point in target.split(",")] for source, target in entries}


def class_table(classes: Mapping[str, int], default: int = 0) -> Bytes:
    """The class of every code point, given that of some named sets. A later set overrides an earlier."""
    table = np.full(TABLE_LENGTH, default, np.uint8)
    for name, value in classes.items():
        for points in code_point_ranges(name):
            table[points.start : points.stop] = value
    return table
