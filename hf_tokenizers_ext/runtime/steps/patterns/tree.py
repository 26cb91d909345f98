"""A pattern as a tree. Nodes compare by what they match; how they were spelled is kept for the printer."""

from dataclasses import dataclass, field, replace

from .character_sets import Points


@dataclass(frozen=True)
class Characters:
    """One character out of a set, with every flag already applied."""

    points: Points
    spellings: tuple[str, ...] = field(default=(), compare=False)
    # A literal that matches in any case has its folded text here.
    folded: str = field(default="", compare=False)


@dataclass(frozen=True)
class Concatenation:
    items: tuple["Tree", ...]


@dataclass(frozen=True)
class Alternation:
    items: tuple["Tree", ...]  # The first item that leads to a match wins.


@dataclass(frozen=True)
class Repeat:
    item: "Tree"
    least: int
    most: int | None
    mode: str = ""  # The mode "?" is lazy, and "+" is possessive.
    spelling: str = field(default="", compare=False)


@dataclass(frozen=True)
class Group:
    item: "Tree"
    # The opening is as `regex` spells it: "(", "(?<name>", "(?:", ATOMIC, one of LOOKS, or "(?(1)".
    opening: str


@dataclass(frozen=True)
class Flagged:
    """`(?i:item)`, or without an item `(?i)`, which holds to the end of its group."""

    item: "Tree | None"
    letters: str  # The letters are as `regex` spells them, such as "i-s".


@dataclass(frozen=True)
class Shorthand:
    r"""A short spelling, such as `$` or `\b`, that stands for a longer pattern."""

    item: "Tree"
    meaning: str


@dataclass(frozen=True)
class Opaque:
    """A construct that only backtracking engines run, and that all of them read alike."""

    spelling: str
    construct: str
    any_case: bool = False


Tree = Characters | Concatenation | Alternation | Repeat | Group | Flagged | Shorthand | Opaque

ATOMIC = "(?>"
AHEAD, NOT_AHEAD, BEHIND, NOT_BEHIND = LOOKS = "(?=", "(?!", "(?<=", "(?<!"
CONDITION = "(?("
NOTHING_AT_ALL = Concatenation(())


def essence(tree: Tree) -> Tree:
    """The tree without what is only spelling: flags, shorthands, plain groups and possessive marks."""
    match tree:
        case Concatenation(items) | Alternation(items):
            kind, flat = type(tree), list[Tree]()
            for item in map(essence, items):
                flat += item.items if isinstance(item, kind) else [item]
            return flat[0] if len(flat) == 1 else kind(tuple(flat))
        case Repeat(mode="+"):
            return Group(essence(replace(tree, mode="")), ATOMIC)
        case Repeat(item, least, most, mode):
            return Repeat(essence(item), least, most, "" if least == most else mode)
        case Group(item, opening) if opening.startswith((ATOMIC, *LOOKS, CONDITION)):
            return Group(essence(item), opening)
        case Group(item) | Flagged(item) | Shorthand(item):
            return NOTHING_AT_ALL if item is None else essence(item)
    return tree


def can_be_empty(tree: Tree) -> bool:
    """Whether an essence might match without taking a character."""
    match tree:
        case Concatenation(items):
            return all(map(can_be_empty, items))
        case Alternation(items):
            return any(map(can_be_empty, items))
        case Repeat(item, least):
            return least == 0 or can_be_empty(item)
        case Group(item, opening):
            return opening != ATOMIC or can_be_empty(item)
    return not isinstance(tree, Characters)
