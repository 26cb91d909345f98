"""The settings of one modular maze tokenizer, and the name that maze-dataset knows them by."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

T = TypeVar("T")

# These tables map each of our values to its spelling in maze-dataset's names.
NEIGHBOURS = {"coordinate": "AdjListCoord", "cardinal": "AdjListCardinal"}
EDGES = {
    "all": "AllLatticeEdges()",
    "connections": "ConnectionEdges(walls=F)",
    "walls": "ConnectionEdges(walls=T)",
}
DIRECTIONS = {"sorted": "SortedCoords()", "random": "RandomCoords()", "both": "BothCoords()"}
STRIDES = {"single": "Singles()", "fork": "Forks()"}
STEP_PARTS = {
    "coordinate": "Coord()",
    "cardinal": "Cardinal()",
    "relative": "Relative()",
    "distance": "Distance()",
}
TARGETS = {"plain": "Unlabeled(post=F), ", "delimited": "Unlabeled(post=T), ", "none": ""}
CONNECTOR_POSITIONS = (0, 1, 2)

_FLAGS = {False: "F", True: "T"}
_DELIMITERS = {
    (before, between, after): f"pre={_FLAGS[before]}, intra={_FLAGS[between]}, post={_FLAGS[after]}"
    for before, between, after in product(_FLAGS, _FLAGS, _FLAGS)
}


def tells_the_way(parts: tuple[str, ...]) -> bool:
    """The validity rule of a step: known parts, none twice, and one that says where the step goes."""
    return len(STEP_PARTS.keys() & parts) == len(parts) and any(part != "distance" for part in parts)


def _require(element: object, **allowed: Iterable[object]) -> None:
    for field, options in allowed.items():
        value = getattr(element, field)
        if not any(type(value) is type(option) and value == option for option in options):
            raise ValueError(f"{field} must be one of {list(options)}, not {value!r}")


@dataclass(frozen=True)
class OneToken:
    """A cell is one token: `(1,2)`."""


@dataclass(frozen=True)
class RowColumn:
    """A cell is its row and column, with optional delimiters: `( 1 , 2 )`."""

    before: bool = True
    """Whether `(` comes first."""
    between: bool = True
    """Whether `,` follows the row."""
    after: bool = True
    """Whether `)` comes last."""

    def __post_init__(self) -> None:
        _require(self, before=_FLAGS, between=_FLAGS, after=_FLAGS)


@dataclass(frozen=True)
class Adjacency:
    """How the edges are listed: `(0,0) <--> (0,1) ;`. The connector of a wall is `<XX>`."""

    neighbour: str = "coordinate"
    """The second cell is a `"coordinate"`, or a `"cardinal"` direction from the first."""
    after: bool = True
    """Whether `;` follows each edge."""
    shuffle: bool = True
    """Whether the edges come in random order."""
    connector: int = 1
    """How many of the two cells stand before the connector: 0, 1 or 2."""
    edges: str = "connections"
    """Which edges are listed: `"connections"`, `"walls"` or `"all"`."""
    direction: str = "random"
    """An edge starts from a `"random"` end, from its upper or left one (`"sorted"`), or from `"both"`."""

    def __post_init__(self) -> None:
        _require(self, neighbour=NEIGHBOURS, after=_FLAGS, shuffle=_FLAGS)
        _require(self, connector=CONNECTOR_POSITIONS, edges=EDGES, direction=DIRECTIONS)


@dataclass(frozen=True)
class Steps:
    """How the solution is told: `STEP (0,1) : EAST : THEN`."""

    stride: str = "single"
    """A step is a `"single"` move, or the whole way from one `"fork"` to the next."""
    parts: tuple[str, ...] = ("coordinate",)
    """What is written for each step, in the order given.

    `"coordinate"` is the cell that it reaches, `"cardinal"` the direction in which it sets out, `"relative"`
    the turn that it begins with, and `"distance"` its number of moves, which cannot stand alone. The walker
    starts out facing north.
    """
    before: bool = False
    """Whether `STEP` comes before each step."""
    between: bool = False
    """Whether `:` follows each part of a step."""
    after: bool = False
    """Whether `THEN` follows each step."""

    def __post_init__(self) -> None:
        _require(self, stride=STRIDES, before=_FLAGS, between=_FLAGS, after=_FLAGS)
        if not (isinstance(self.parts, tuple) and tells_the_way(self.parts)):
            raise ValueError(
                f"parts must be a tuple of distinct values from {', '.join(STEP_PARTS)}, and not "
                f"distance alone, but is {self.parts!r}"
            )


@dataclass(frozen=True)
class MazeScheme:
    """One way to write a maze as tokens. The defaults are maze-dataset's."""

    coordinates: OneToken | RowColumn = OneToken()
    """How a cell is written."""
    adjacency: Adjacency = Adjacency()
    """How the edges between cells are listed."""
    path: Steps = Steps()
    """How the solution is written."""
    target: str = "plain"
    """`"plain"` writes the last cell, `"delimited"` adds `||`, and `"none"` leaves the section empty."""

    def __post_init__(self) -> None:
        _require(self, target=TARGETS)
        for field, kind in (("coordinates", OneToken | RowColumn), ("adjacency", Adjacency), ("path", Steps)):
            if not isinstance(getattr(self, field), kind):
                raise ValueError(
                    f"{field} must be like {getattr(MazeScheme, field)}, not {getattr(self, field)!r}"
                )

    @property
    def name(self) -> str:
        """The name that maze-dataset gives this scheme."""
        cells, edges, path = self.coordinates, self.adjacency, self.path
        return (
            f"MazeTokenizerModular-{'AOP' if self.target == 'none' else 'AOTP'}("
            f"{f'CTT({_delimiters(cells)})' if isinstance(cells, RowColumn) else 'UT()'}, "
            f"{NEIGHBOURS[edges.neighbour]}(pre=F, post={_FLAGS[edges.after]}, "
            f"shuffle_d0={_FLAGS[edges.shuffle]}, Ungrouped(connection_token_ordinal={edges.connector}), "
            f"{EDGES[edges.edges]}, {DIRECTIONS[edges.direction]}), {TARGETS[self.target]}"
            f"StepSequence({STRIDES[path.stride]}, "
            f"step_tokenizers=({''.join(f'{STEP_PARTS[part]}, ' for part in path.parts)}), "
            f"{_delimiters(path)}))"
        )

    @classmethod
    def from_name(cls, name: str) -> "MazeScheme":
        """The scheme that maze-dataset calls `name`. Any other text is a `ValueError`."""
        if match := _NAME.fullmatch(name.strip()):
            cells = match["cells"]
            parts = match["parts"].split(", ")[:-1]
            scheme = cls(
                RowColumn(*_meaning(_DELIMITERS, cells)) if cells else OneToken(),
                Adjacency(
                    _meaning(NEIGHBOURS, match["neighbour"]),
                    _meaning(_FLAGS, match["after"]),
                    _meaning(_FLAGS, match["shuffle"]),
                    int(match["connector"]),
                    _meaning(EDGES, match["edges"]),
                    _meaning(DIRECTIONS, match["direction"]),
                ),
                Steps(
                    _meaning(STRIDES, match["stride"]),
                    tuple(_meaning(STEP_PARTS, part) for part in parts),
                    *_meaning(_DELIMITERS, match["delimiters"]),
                ),
                _meaning(TARGETS, match["target"] or ""),
            )
            if scheme.name == match[0]:
                return scheme
        raise ValueError(f"{name!r} is not a maze tokenizer's name; those look like {cls().name!r}")


_NAME = re.compile(
    r"MazeTokenizerModular-AOT?P\((?:UT\(\)|CTT\((?P<cells>[^()]+)\)), "
    r"(?P<neighbour>\w+)\(pre=F, post=(?P<after>\w), shuffle_d0=(?P<shuffle>\w), "
    r"Ungrouped\(connection_token_ordinal=(?P<connector>\d)\), (?P<edges>\S+), (?P<direction>\S+)\), "
    r"(?P<target>Unlabeled\S+ )?"
    r"StepSequence\((?P<stride>\S+), step_tokenizers=\((?P<parts>(?:\w+\(\), )*)\), "
    r"(?P<delimiters>[^()]+)\)\)"
)


def _delimiters(element: RowColumn | Steps) -> str:
    return _DELIMITERS[element.before, element.between, element.after]


def _meaning(spellings: Mapping[T, str], spelled: str) -> T:
    for value, spelling in spellings.items():
        if spelling == spelled:
            return value
    raise ValueError(
        f"a maze tokenizer's name has {spelled!r} where one of {list(spellings.values())} belongs"
    )
