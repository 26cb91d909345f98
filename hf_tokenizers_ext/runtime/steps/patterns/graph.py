"""A tree as a graph of two kinds of node, much as in Thompson's construction.

A *take* consumes one character of a set. A *fork* goes one way if some node can reach the end of its
pattern from here, and else the other way. That one question gives everything:

    a|b        fork(test a: a, b)             a+        a, then fork(test a: a, what follows)
    (?=x)      fork(test x: on, FAIL)         (?>a|b)   fork(test a copy of a that ends here: a, b)
"""

from typing import NamedTuple

from .character_sets import Points
from .tree import (
    AHEAD,
    ATOMIC,
    BEHIND,
    NOT_AHEAD,
    NOT_BEHIND,
    Alternation,
    Characters,
    Concatenation,
    Group,
    Opaque,
    Repeat,
    Tree,
    can_be_empty,
)

MAX_NODES = 10_000
FAIL, ACCEPT = range(2)

# A part has one node in the pattern, and a copy for each atomic group around it, the innermost last.
Nodes = tuple[int, ...]


class NoAutomaton(Exception):
    """A pattern has no automaton. The message names what stands in the way."""


class Take(NamedTuple):
    characters: int  # A set of characters is known by its number.
    then: int


class Fork(NamedTuple):
    test: int
    then: int
    otherwise: int


class Graph:
    """The nodes of a pattern, as numbers.

    Building starts from the end, so each part is given the nodes that follow it.
    """

    def __init__(self, essence: Tree) -> None:
        self.sets: dict[Points, int] = {}
        self.takes: dict[int, Take] = {}
        self.forks: dict[int, Fork] = {}
        self.behinds: dict[int, int] = {}  # Each of these nodes tests that the character before is in a set.
        self.matching: set[int] = set()  # These takes add to a match, while the others only look ahead.
        self.size, self._parts, self._looks = ACCEPT + 1, 0, 0
        (self.entry,) = self._build(essence, (ACCEPT,))

    def _new(self, count: int) -> Nodes:
        self.size += count
        return tuple(range(self.size - count, self.size))

    def _number(self, points: Points) -> int:
        return self.sets.setdefault(points, len(self.sets))

    def _fork(self, test: int, thens: Nodes, otherwises: Nodes, nodes: Nodes = ()) -> Nodes:
        nodes = nodes or self._new(len(thens))
        self.forks |= {node: Fork(test, *ways) for node, *ways in zip(nodes, thens, otherwises, strict=True)}
        return nodes

    def _either(self, first: Nodes, second: Nodes, nodes: Nodes = ()) -> Nodes:
        return self._fork(first[-1], first, second, nodes)

    def _build(self, tree: Tree, after: Nodes) -> Nodes:
        self._parts += 1
        if self.size > MAX_NODES or self._parts > 10 * MAX_NODES:
            raise NoAutomaton(f"more than {MAX_NODES:,} nodes")
        match tree:
            case Characters(points):
                nodes, number = self._new(len(after)), self._number(points)
                self.takes |= {node: Take(number, then) for node, then in zip(nodes, after, strict=True)}
                self.matching.update(() if self._looks else nodes[:1])
                return nodes
            case Concatenation(items):
                for item in reversed(items):
                    after = self._build(item, after)
                return after
            case Alternation(items):
                nodes = self._build(items[-1], after)
                for item in reversed(items[:-1]):
                    nodes = self._either(self._build(item, after), nodes)
                return nodes
            case Repeat():
                return self._repeat(tree, after)
            case Group(item, opening) if opening == ATOMIC:
                return self._build(item, (*after, ACCEPT))[:-1]
            case Group(item, opening):
                ways = after, (FAIL,) * len(after)
                return self._fork(
                    self._look(item, opening), *ways[:: 1 if opening in (AHEAD, BEHIND) else -1]
                )
        assert isinstance(tree, Opaque)
        raise NoAutomaton(f"{tree.construct}, `{tree.spelling}`")

    def _repeat(self, tree: Repeat, after: Nodes) -> Nodes:
        if tree.most not in (0, 1) and can_be_empty(tree.item):
            raise NoAutomaton("a repeat of what can match no text")
        order = -1 if tree.mode == "?" else 1
        nodes, copies = after, tree.least
        if tree.most is None:
            loop = self._new(len(after))
            body = self._build(tree.item, loop)
            first, second = (body, after)[::order]
            self._either(first, second, loop)
            nodes, copies = (body, copies - 1) if copies else (loop, 0)
        else:
            for _ in range(tree.most - tree.least):
                nodes = self._either(*(self._build(tree.item, nodes), after)[::order])
        for _ in range(copies):
            nodes = self._build(tree.item, nodes)
        return nodes

    def _look(self, item: Tree, opening: str) -> int:
        if opening in (AHEAD, NOT_AHEAD):
            self._looks += 1
            (test,) = self._build(item, (ACCEPT,))
            self._looks -= 1
        elif opening not in (BEHIND, NOT_BEHIND):
            raise NoAutomaton(f"a condition, `{opening}`")
        elif isinstance(item, Characters):
            (test,) = self._new(1)
            self.behinds[test] = self._number(item.points)
        else:
            raise NoAutomaton("a look-behind that is not one character")
        return test
