"""A split as two finite automata, one for each direction: a bimachine.

A backtracking engine tries a branch to learn whether it leads to a match. Here the *backward* automaton
learns that first, for every branch at once, by reading the text from its end. Its state is the set of takes
that lead to a match from this place, and it leaves a *view* at each place: the way that every fork goes
there. The *forward* automaton then follows the one right path through the views, and marks where pre-tokens
start and end. Each reads every character once, so time is linear whatever the pattern, and look-ahead of
any length is free.

    a*b|a       text    a   a   b   a   a
                views   a*b a*b a*b a   a       backward: the first option leads somewhere only before a `b`
                marks   |           |   |   |   forward
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from graphlib import TopologicalSorter
from itertools import pairwise, starmap

import numpy as np

from ...jit.structs import Bytes, Int32s
from ..step import Cut
from .character_sets import EVERYTHING, Points
from .graph import ACCEPT, FAIL, Graph, NoAutomaton
from .tree import Tree, can_be_empty, essence

MAX_CLASSES = 256
# The limit bounds both the steps that building the backward states takes, and the entries of the forward
# table.
MAX_WORK = 2_000_000
_STATE_WORK = 50  # Even the simplest state costs this many steps.

EDGE = 0  # EDGE is the class of what lies before the text, and also the backward state at the text's end.
AT_START, IN_GAP = range(2)  # Any other forward state is in a match.
# A mark says that a pre-token ends or starts here, or that a glance cannot tell.
ENDS, STARTS, UNSURE = 1, 2, 4

# A behavior tells whether two neighbours stay apart, given whether each is a match.
BEHAVIORS: dict[str, Callable[[bool, bool], bool]] = {
    "Removed": lambda left, right: True,
    "Isolated": lambda left, right: True,
    "MergedWithPrevious": lambda left, right: left or not right,
    "MergedWithNext": lambda left, right: right or not left,
    "Contiguous": lambda left, right: left != right,
}


class Automaton:
    """The tables of both automata. Characters that no set of the pattern tells apart are one class."""

    backward: Int32s  # A backward state and the class of the character before it give the next state.
    views: Int32s  # The index of `backward` also gives the view between the two characters.
    forward: Int32s  # A forward state and a view give the next state.
    marks: Bytes  # The index of `forward` also gives the marks.

    def __init__(self, tree: Tree, behavior: str = "Isolated", invert: bool = False) -> None:
        self._behavior, self._invert, self._graph = behavior, invert, Graph(tree := essence(tree))
        graph = self._graph
        self.looks_behind, self.may_be_empty = bool(graph.behinds), can_be_empty(tree)
        self._edges, self._classes, self._members = _partition(list(graph.sets))
        # A forward state in a match is the node to go on from.
        self._resumes = sorted({graph.takes[node].then for node in graph.matching})
        self._state_after = np.full(graph.size, IN_GAP, np.int32)
        for node in graph.matching:
            self._state_after[node] = IN_GAP + 1 + bisect_left(self._resumes, graph.takes[node].then)
        self._build_forward(*self._build_backward())
        self.size = len(self.backward) + len(self.forward)
        self.cut = cache(self._cut)

    @property
    def drops_text(self) -> bool:
        before_a_character = list(set(self.backward[:, EDGE + 1 :].ravel().tolist()))
        has_gaps = (self._fresh[self.views[before_a_character]] <= ACCEPT).any()
        return not self._keeps(is_match=True) or (bool(has_gaps) and not self._keeps(is_match=False))

    def class_of(self, character: str) -> int:
        return self._classes[bisect_right(self._edges, ord(character)) - 1]

    def class_table(self) -> Bytes:
        """The class of each code point."""
        return np.repeat(np.array(self._classes, np.uint8), np.diff(self._edges))

    def is_inert(self, character: str) -> bool:
        """Whether this character is always in a gap, and hides all that lies beyond it."""
        return not (self.looks_behind or self.may_be_empty or self._members[self.class_of(character)])

    def marks_of(self, text: str) -> list[int]:
        """The marks before each character. This is what the kernel computes."""
        state, views = EDGE, []
        for kind in reversed([EDGE, *map(self.class_of, text)]):
            views.append(self.views[state, kind])
            state = self.backward[state, kind]
        state, marks = AT_START, []
        for view in reversed(views[1:]):
            marks.append(int(self.marks[state, view]))
            state = self.forward[state, view]
        return marks

    def glances(self) -> tuple[Int32s, Bytes]:
        """Like `forward` and `marks`, but by the classes of the next two characters in place of the view.

        Two mostly settle the step, which saves the backward pass. Where they do not, the mark is UNSURE.
        """
        steps, columns = np.stack([self.forward, self.marks]), []

        @cache
        def agreed(states: frozenset[int]) -> Int32s:
            views = list(set(self.views[list(states), EDGE : None if self.looks_behind else EDGE + 1].flat))
            possible = self._possible[:, views]
            lowest = np.where(possible, steps[:, :, views], self.size + UNSURE).min(axis=2)
            highest = np.where(possible, steps[:, :, views], 0).max(axis=2)
            return np.where((lowest == highest).all(axis=0), lowest, [[AT_START], [UNSURE]])

        by_class = self.backward.T.tolist()
        beyond = [{EDGE}, *map(set, by_class[EDGE + 1 :])]
        for next_states in by_class:
            columns += [agreed(frozenset(next_states[state] for state in states)) for states in beyond]
        forward, marks = np.stack(columns, axis=2)
        return forward, marks

    def _build_backward(self) -> tuple[list[int], Int32s]:
        """The subset construction, on sets of takes as bits. Returns the nodes in a view, and the views."""
        graph, members = self._graph, self._members
        order = TopologicalSorter(graph.forks).static_order()
        forks = [(node, *graph.forks[node]) for node in order if node in graph.forks]
        shown = [graph.entry, *(node for node in self._resumes if node in graph.forks)]
        # Most takes lead to the take numbered just before, and one shift serves all of those.
        chained, leading_to, by_set = 0, defaultdict[int, int](int), defaultdict[int, int](int)
        for node, take in graph.takes.items():
            by_set[take.characters] |= 1 << node
            if take.then == node - 1 and take.then in graph.takes:
                chained |= 1 << node
            else:
                leading_to[take.then] |= 1 << node
        takers = [sum(by_set[number] for number in numbers) for numbers in members]
        asked = graph.takes.keys() & {graph.entry, *leading_to}.union(*graph.forks.values())
        classes_by_past = defaultdict(list)
        for kind, numbers in enumerate(members):
            classes_by_past[tuple(node for node in graph.behinds if graph.behinds[node] in numbers)].append(
                kind
            )
        work = (
            _STATE_WORK + len(members) + len(classes_by_past) * (len(forks) + len(asked) + len(graph.behinds))
        )

        self._viable, states, views = [0], {0: EDGE}, dict[tuple[int, ...], int]()
        backward, seen = [], []
        for viable in self._viable:
            if len(states) * work > MAX_WORK:
                raise NoAutomaton(f"more than {MAX_WORK // work:,} states, the limit for one of its size")
            backward.append([EDGE] * len(members))
            seen.append([0] * len(members))
            for past, kinds in classes_by_past.items():
                # The path from each node leads to the take that it chooses, to ACCEPT or to FAIL.
                reaches = {node: node if viable >> node & 1 else FAIL for node in asked}
                reaches |= {FAIL: FAIL, ACCEPT: ACCEPT} | {node: int(node in past) for node in graph.behinds}
                for node, test, then, otherwise in forks:
                    reaches[node] = reaches[then if reaches[test] else otherwise]
                view = views.setdefault(tuple(reaches[node] for node in shown), len(views))
                useful = viable << 1 & chained | sum(
                    bits for node, bits in leading_to.items() if reaches[node]
                )
                for kind in kinds:
                    if (before := useful & takers[kind]) not in states:
                        states[before] = len(states)
                        self._viable.append(before)
                    backward[-1][kind], seen[-1][kind] = states[before], view
        if len(views) * len(self._resumes) > MAX_WORK:
            raise NoAutomaton(f"a table of more than {MAX_WORK:,} entries")
        self.backward, self.views = np.array(backward, np.int32), np.array(seen, np.int32)
        return shown, np.array(list(views), np.int32).T

    def _build_forward(self, shown: list[int], reached: Int32s) -> None:
        by_node, self._fresh = dict(zip(shown, reached, strict=True)), reached[0]
        # No match goes on at the start or in a gap. Where one does not go on, a new one is looked for.
        rows = [
            by_node[node] if node in by_node else np.full_like(self._fresh, node)
            for node in (FAIL, FAIL, *self._resumes)
        ]
        chosen = np.where(np.arange(len(rows))[:, None] > IN_GAP, rows, FAIL)
        goes_on = chosen > ACCEPT
        # A match that has begun never fails.
        self._possible = (chosen != FAIL) | (np.arange(len(rows))[:, None] <= IN_GAP)
        self.forward = self._state_after[np.where(goes_on, chosen, self._fresh)]
        marks = np.array([[self._marks(state, found) for found in range(3)] for state in range(3)], np.uint8)
        kinds = np.minimum(np.arange(len(rows)), IN_GAP + 1)
        self.marks = marks[kinds][:, np.minimum(self._fresh, ACCEPT + 1)] * ~goes_on

    def _marks(self, state: int, found: int) -> int:
        """The marks where no match goes on.

        A search from there has `found` no match (FAIL), an empty one (ACCEPT) or a longer one.
        """
        before = [] if state == AT_START else [state != IN_GAP]
        # An empty match cannot touch the match before it.
        empty = [True] if found == ACCEPT and before != [True] else []
        stretches = [is_match != self._invert for is_match in (*before, *empty, found > ACCEPT)]
        if state == AT_START:
            return STARTS * self._keeps(found > ACCEPT)
        if (state, found) == (IN_GAP, FAIL) or not any(
            starmap(BEHAVIORS[self._behavior], pairwise(stretches))
        ):
            return 0
        return ENDS * self._keeps(state != IN_GAP) | STARTS * self._keeps(found > ACCEPT)

    def _keeps(self, is_match: bool) -> bool:
        return self._behavior != "Removed" or is_match == self._invert

    def _cut(self, left: int, right: int) -> Cut:
        """Whether cutting between characters of two classes changes nothing, whatever text is around them."""
        beyond = sorted(set(self.backward[:, right].tolist()))
        at_end = self.backward[EDGE, left]
        if (self.backward[beyond, left] != at_end).any():  # The left side depends on the right.
            return Cut.UNSAFE
        viable = self._viable[at_end]
        states = {int(self._state_after[node]) for node in self._graph.matching if viable >> node & 1}
        if (self._fresh[self.views[at_end]] <= ACCEPT).any():
            states.add(IN_GAP)
        joined, apart = self.views[beyond, left], self.views[beyond, EDGE]
        if any((self.forward[state, joined] != self.forward[AT_START, apart]).any() for state in states):
            return Cut.UNSAFE
        kept = (state for state in states if self._keeps(state != IN_GAP))
        always_ends = all((self.marks[state, joined] & ENDS).all() for state in kept)
        return Cut.ENDS_PRE_TOKEN if always_ends else Cut.HARMLESS


def _partition(sets: Sequence[Points]) -> tuple[list[int], list[int], list[frozenset[int]]]:
    """The code points where the class may change, the class from each on, and the sets that hold each."""
    changes = defaultdict[int, int](int)
    for number, points in enumerate(sets):
        for point in points:
            changes[point] ^= 1 << number
    edges, classes, numbers, holding = sorted({*changes, *EVERYTHING}), [], dict[int, int](), 0
    for point in edges[:-1]:
        holding ^= changes[point]
        classes.append(numbers.setdefault(holding, EDGE + 1 + len(numbers)))
        if len(numbers) >= MAX_CLASSES:
            raise NoAutomaton(f"more than {MAX_CLASSES - 1} classes of characters")
    members = [frozenset(number for number in range(len(sets)) if bits >> number & 1) for bits in numbers]
    return edges, classes, [frozenset(), *members]


def split_alike(first: Automaton, second: Automaton, alphabet: str) -> bool:
    """Whether two automata that do not look behind mark every text over an alphabet in the same way."""
    kinds = {(first.class_of(character), second.class_of(character)) for character in alphabet}
    backward, views, forward, marks = (
        [getattr(automaton, table).tolist() for automaton in (first, second)]
        for table in ("backward", "views", "forward", "marks")
    )
    # `places` lists the pairs of backward states that some text leads to, and `further` gives each the pairs
    # that lie one character further on.
    places, further = [(EDGE, EDGE)], {(EDGE, EDGE): set[tuple[int, int]]()}
    for place in places:
        for kind in kinds:
            before = backward[0][place[0]][kind[0]], backward[1][place[1]][kind[1]]
            if before not in further:
                places.append(before)
            further.setdefault(before, set()).add(place)
    pending = [(AT_START, AT_START, place) for place in places]
    seen = set(pending)
    for one, other, place in pending:
        if not further[place]:  # The text ends here.
            continue
        view, other_view = views[0][place[0]][EDGE], views[1][place[1]][EDGE]
        if marks[0][one][view] != marks[1][other][other_view]:
            return False
        following = {(forward[0][one][view], forward[1][other][other_view], each) for each in further[place]}
        pending += following - seen
        seen |= following
    return True
