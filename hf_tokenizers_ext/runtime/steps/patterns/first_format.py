"""The patterns in folders of format 1, which keep the meaning that they had to the code that saved them."""

from .dialects import FIRST_FORMAT, OURS
from .parser import parse_pattern
from .printer import translate_pattern
from .tree import Alternation, Concatenation, Group, Repeat, Tree, can_be_empty, essence


def from_first_format(source: str) -> str:
    tree = essence(parse_pattern(source, FIRST_FORMAT))
    pattern = translate_pattern(source, FIRST_FORMAT, OURS)
    if can_be_empty(tree) and _may_prefer_less(tree):
        # That code went on to look for a longer match where it had found an empty one.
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
