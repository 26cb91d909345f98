"""Read tokens back into the maze that they describe."""

import re
from collections.abc import Sequence

import numpy as np

from .maze_grid import DOWN, RIGHT, Edge, Maze, are_neighbours, slot
from .maze_scheme import MazeScheme
from .maze_vocabulary import CONNECTION, MOVES, PAD, TOKEN_IDS, WALL, Cell

_SECTIONS = re.compile(
    r"<ADJLIST_START>(?P<edges>.*?)<ADJLIST_END>"
    r"(?: <ORIGIN_START>(?P<origin>.*?)<ORIGIN_END> <TARGET_START>(?P<target>.*?)<TARGET_END>"
    r"(?: <PATH_START>(?P<path>.*?)<PATH_END>)?)?"
)
_SECTION_MARKS = frozenset({"(", ",", ")", ";", "||", "STEP", ":", "THEN"})
_CELL_OR_WORD = re.compile(r"\((\d+),(\d+)\)|(\d+) (\d+)|\S+")


def read_maze(tokens: Sequence[str], scheme: MazeScheme, shape: tuple[int, int] | None) -> Maze:
    for position, token in enumerate(tokens):
        if token not in TOKEN_IDS:
            raise ValueError(f"token {position}, {token!r}, is not in the maze vocabulary")
    sections = _SECTIONS.fullmatch(" ".join(token for token in tokens if token != PAD))
    if not sections:
        raise ValueError(
            "the tokens must be a whole <ADJLIST_START> section, then optionally ORIGIN and TARGET, then PATH"
        )
    edges = _edges(_symbols(sections["edges"]), scheme.adjacency.connector)
    start, end, solution = None, None, None
    if sections["path"] is not None:
        solution = _solution(_symbols(sections["path"]), scheme)
    if sections["origin"] is not None:
        start = _only_cell(sections["origin"], "origin")
        if scheme.target != "none":
            end = _only_cell(sections["target"], "target")
        elif solution is None:
            raise ValueError("this scheme writes no target, so an unsolved maze cannot be read back")

    only_walls = scheme.adjacency.edges == "walls"
    if shape is None:
        if only_walls:
            raise ValueError("a list of walls does not tell the maze's size: pass shape=(rows, columns)")
        cells = [(0, 0), *(cell for edge in edges for cell in edge), *filter(None, (start, end))]
        shape = 1 + max(row for row, _ in cells), 1 + max(column for _, column in cells)
    return Maze(_connection_list(edges, shape, unlisted=only_walls), start, end, solution)


def _symbols(section: str) -> list[Cell | str]:
    """The cells and words of a section, without its delimiters."""
    bare = " ".join(token for token in section.split() if token not in _SECTION_MARKS)
    return [
        (int(found[1] or found[3]), int(found[2] or found[4])) if found.lastindex else found[0]
        for found in _CELL_OR_WORD.finditer(bare)
    ]


def _only_cell(section: str, role: str) -> Cell:
    match _symbols(section):
        case [(int(row), int(column))]:
            return row, column
    raise ValueError(f"the {role} must be one cell, not {section.strip()!r}")


def _edges(symbols: list[Cell | str], connector: int) -> dict[Edge, bool]:
    """Whether each listed edge is open."""
    edges: dict[Edge, bool] = {}
    for number, start in enumerate(range(0, len(symbols), 3), 1):
        entry = symbols[start : start + 3]
        edge = _edge(entry[:connector] + entry[connector + 1 :])
        if len(entry) < 3 or edge is None or entry[connector] not in (CONNECTION, WALL):
            raise ValueError(f"entry {number} of the adjacency list, {entry}, is no edge between neighbours")
        is_open = entry[connector] == CONNECTION
        if edges.setdefault(edge, is_open) != is_open:
            raise ValueError(f"the adjacency list has both a connection and a wall at {edge}")
    return edges


def _edge(ends: list[Cell | str]) -> Edge | None:
    match ends:
        case [(int(row), int(column)), str(direction)] if direction in MOVES:
            return _edge([(row, column), (row + MOVES[direction][0], column + MOVES[direction][1])])
        case [tuple(cell), tuple(neighbour)] if are_neighbours((cell, neighbour)):
            return min(cell, neighbour), max(cell, neighbour)
    return None


def _solution(symbols: list[Cell | str], scheme: MazeScheme) -> list[Cell]:
    parts = scheme.path.parts
    if scheme.path.stride != "single" or "coordinate" not in parts:
        raise ValueError("only a path of single steps with coordinates can be read back")
    cells = symbols[:1] + symbols[1 + parts.index("coordinate") :: len(parts)]
    solution = [cell for cell in cells if isinstance(cell, tuple)]
    if len(solution) != len(cells) or len(symbols) != 1 + (len(cells) - 1) * len(parts):
        raise ValueError(f"the path must be a cell, followed by steps of {', '.join(parts)}")
    return solution


def _connection_list(edges: dict[Edge, bool], shape: tuple[int, int], unlisted: bool) -> np.ndarray:
    rows, columns = shape
    connections = np.full((2, rows, columns), unlisted)
    connections[DOWN, -1:, :] = connections[RIGHT, :, -1:] = False
    for edge, is_open in edges.items():
        if not all(0 <= row < rows and 0 <= column < columns for row, column in edge):
            raise ValueError(f"the edge {edge} is outside the {rows}×{columns} maze")
        connections[slot(edge)] = is_open
    return connections
