"""The patterns in folders of format 1, which keep the meaning that they had to the code that saved them."""

import re

from .dialects import FOLDER_FORMAT_1, OURS
from .parser import parse_pattern
from .printer import translate_pattern
from .tree import Alternation, Concatenation, Group, Repeat, Tree, can_be_empty, essence

# The prefix marks a pattern that runs on `regex` as it stands. The stock backend refuses the prefix, and so
# cannot misread the pattern.
VERBATIM = "(*regex)"

_BRACKET_ESCAPE_OR_FLAGS = re.compile(
    r"\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^]])*+\]|\\.|(\(\?[a-z-]+[:)])", re.DOTALL
)
_READ_AS = {r"\z": r"\Z", r"\h": "[0-9A-Fa-f]", r"\H": "[^0-9A-Fa-f]"}


def as_verbatim(source: str) -> str:
    """The very expression that the code of format 1 ran, for a pattern with syntax that only `regex` has."""
    return VERBATIM + _BRACKET_ESCAPE_OR_FLAGS.sub(
        lambda part: part[0].replace("m", "s") if part[1] else _READ_AS.get(part[0], part[0]), source
    )


def upgraded_pattern(source: str) -> str:
    tree = essence(parse_pattern(source, FOLDER_FORMAT_1))
    pattern = translate_pattern(source, FOLDER_FORMAT_1, OURS)
    if can_be_empty(tree) and _may_prefer_less(tree):
        # The code of format 1 went on to look for a longer match where it had found an empty one.
        return rf"(?:{pattern})(?!\G)|(?={pattern})"
    return pattern


def _may_prefer_less(tree: Tree) -> bool:
    match tree:
        case Alternation(items):
            return any(map(can_be_empty, items[:-1])) or any(map(_may_prefer_less, items))
        case Concatenation(items):
            return any(map(_may_prefer_less, items))
        case Repeat(item, mode=mode):
            return mode == "?" or _may_prefer_less(item)
    return isinstance(tree, Group) and _may_prefer_less(tree.item)
