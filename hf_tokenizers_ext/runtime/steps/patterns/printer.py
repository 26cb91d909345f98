"""Writing a tree in any dialect.

A spelling is used only if the dialect's parser reads it back with the same meaning. The author's own comes
first, so a pattern changes only where it must.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from ...text.utf8 import FIRST_SURROGATE, LAST_SURROGATE, NOT_A_CHARACTER
from .character_sets import EVERYTHING, Points, complement, holds, intersection, spans_of
from .dialects import ONIGURUMA, OURS, REGEX_MODULE, Dialect
from .parser import default_flags, escaped, escaped_member, parse_pattern, switched
from .tree import (
    Alternation,
    Characters,
    Concatenation,
    Flagged,
    Group,
    Opaque,
    Repeat,
    Shorthand,
    Tree,
    essence,
)

_SCALARS = (0, FIRST_SURROGATE, LAST_SURROGATE + 1, NOT_A_CHARACTER)


@lru_cache(maxsize=256)
def translate_pattern(source: str, origin: Dialect, target: Dialect) -> str:
    tree = parse_pattern(source, origin)
    # Case folding in `regex` follows the installed Unicode, so that dialect never keeps the flags.
    if target is not REGEX_MODULE:
        # The printer leaves out comments and all flags but three. Shard manifests hold `\Z`, never `\z`.
        as_it_is = [source] if re.search(r"\(\?(?:#|V0|[a-z]*[xau])", source) and r"\z" not in source else []
        for spelling in *as_it_is, _Printer(target, keeps_flags=True).write(tree):
            if _reading(spelling, target) == essence(tree):
                return spelling
    return _Printer(target, keeps_flags=False).write(tree)


def _reading(spelling: str, dialect: Dialect, flags: frozenset[str] | None = None) -> Tree | None:
    try:
        return essence(parse_pattern(spelling, dialect, flags))
    except ValueError:
        return None


class _Printer:
    def __init__(self, dialect: Dialect, keeps_flags: bool) -> None:
        self.dialect, self.keeps_flags, self.flags = dialect, keeps_flags, default_flags(dialect)

    def write(self, tree: Tree) -> str:
        match tree:
            case Characters():
                return self.characters(tree)
            case Concatenation(items):
                return "".join(map(self.write, items))
            case Alternation(items):
                return "|".join(map(self.write, items))
            case Repeat():
                return self.repeat(tree)
            case Group(item, opening):
                return self.group(opening, item, self.flags)
            case Flagged():
                return self.flagged(tree)
            case Shorthand():
                return self.shorthand(tree)
            case Opaque(spelling, _, any_case):
                if self.dialect is ONIGURUMA:
                    spelling = re.sub(r"^\(\?P=(\w+)\)", r"\\k<\1>", spelling)
                return f"(?i:{spelling})" if any_case and "i" not in self.flags else spelling

    def group(self, opening: str, item: Tree, flags: frozenset[str]) -> str:
        outer_flags, self.flags = self.flags, flags
        inside, self.flags = self.write(item), outer_flags
        return f"{opening}{inside})"

    def flagged(self, tree: Flagged) -> str:
        theirs = {ours: letter for letter, ours in self.dialect.flags.items() if ours in "ims"} | {"-": "-"}
        letters = "".join(letter for letter in tree.letters if letter in theirs and self.keeps_flags).rstrip(
            "-"
        )
        spelled, flags = "".join(theirs[letter] for letter in letters), switched(self.flags, letters)
        if tree.item is not None:
            return self.group(f"(?{spelled}:", tree.item, flags)
        self.flags = flags
        return f"(?{spelled})" if spelled else ""

    def repeat(self, tree: Repeat) -> str:
        item, count = self.write(tree.item), tree.spelling
        if isinstance(tree.item, Repeat) or (isinstance(tree.item, Shorthand) and len(item) > len(r"\b")):
            item = f"(?:{item})"
        if count[0] != "{" or not self.dialect.stacks_counts:
            return item + count + tree.mode
        if tree.mode == "+":
            return f"(?>{item}{count})"
        return item + count + (tree.mode if tree.least != tree.most else "")

    def shorthand(self, tree: Shorthand) -> str:
        keys = [key for key, meaning in self.dialect.shorthands.items() if meaning == tree.meaning]
        spellings = [key.removeprefix("m") for key in keys] + [
            f"(?m:{key[1]})" for key in keys if key[0] == "m"
        ]
        for spelling in spellings:
            if _reading(spelling, self.dialect, self.flags) == essence(tree):
                return spelling
        return self.write(parse_pattern(tree.meaning, OURS))

    def characters(self, tree: Characters) -> str:
        def is_right(spelling: str, flags: frozenset[str]) -> bool:
            return _reading(spelling, self.dialect, flags) == tree

        for spelling in self.spellings(tree):
            if is_right(spelling, self.flags):
                return spelling
            if "i" in self.flags and is_right(spelling, self.flags - {"i"}):
                return f"(?-i:{spelling})"
        listed = _listed(tree.points)
        return f"(?-i:{listed})" if "i" in self.flags else listed

    def spellings(self, tree: Characters) -> Iterator[str]:
        # Alone, `{` and `\0` are literals, but beside others they may make a count or a back-reference.
        is_doubtful = not self.keeps_flags and tree.spellings[:1] in [("{",), (r"\0",)]
        yield from tree.spellings[is_doubtful:]
        if tree.spellings and (last := tree.spellings[-1])[0] == "[":
            yield from self.completed(last, tree.points)

    def completed(self, bracket: str, points: Points) -> Iterator[str]:
        """The bracket with the members that case folding had added."""
        if isinstance(written := _reading(bracket, self.dialect, frozenset()), Characters):
            differing = tuple(sorted(set(written.points) ^ set(points)))
            opening = "[^" if bracket.startswith("[^") else "["
            yield opening + _members(differing) + bracket[len(opening) :]


def _listed(points: Points) -> str:
    """A set by its ranges."""
    if len(points) == 2 and points[1] - points[0] == 1 and holds(_SCALARS, chr(points[0])):
        return escaped(chr(points[0]))
    negated = points[-1:] == EVERYTHING[-1:]
    members = _members(complement(points) if negated else points)
    return f"[{'^' * negated}{members}]" if members else rf"[{'^' * (not negated)}\s\S]"


def _members(points: Points) -> str:
    spans = spans_of(intersection(points, _SCALARS))
    ends = ((escaped_member(chr(start)), escaped_member(chr(stop - 1))) for start, stop in spans)
    return "".join(first if first == last else f"{first}-{last}" for first, last in ends)
