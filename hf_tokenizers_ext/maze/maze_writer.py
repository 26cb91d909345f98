"""Write a maze as tokens: its adjacency list, then origin, target and path as far as it has them."""

import random
from collections import Counter
from itertools import pairwise

from .maze_grid import DOWN, RIGHT, Edge, Maze, lattice_edges, move, slot
from .maze_scheme import Adjacency, MazeScheme, OneToken, RowColumn
from .maze_vocabulary import CONNECTION, MAX_DISTANCE, MOVES, ONE_TOKEN_SIDE, ROW_COLUMN_SIDE, WALL, Cell

_COMPASS = {step: direction for direction, step in MOVES.items()}
_CLOCKWISE = ("NORTH", "EAST", "SOUTH", "WEST")
_QUARTER_TURNS = ("FORWARD", "RIGHT", "BACKWARD", "LEFT")


def write_maze(maze: Maze, scheme: MazeScheme, generator: random.Random) -> list[str]:
    cells = scheme.coordinates
    _require_fit(maze, cells)
    tokens = _section("ADJLIST", _adjacency_list(maze, scheme, generator))
    if maze.start_pos is not None and maze.end_pos is not None:
        target = [*_cell(maze.end_pos, cells), *_optional("||", scheme.target == "delimited")]
        tokens += _section("ORIGIN", _cell(maze.start_pos, cells))
        tokens += _section("TARGET", [] if scheme.target == "none" else target)
    if maze.solution is not None:
        tokens += _section("PATH", _path(maze, maze.solution, scheme))
    return tokens


def _require_fit(maze: Maze, cells: OneToken | RowColumn) -> None:
    if max(maze.shape) > (ROW_COLUMN_SIDE if isinstance(cells, RowColumn) else ONE_TOKEN_SIDE):
        raise ValueError(
            f"a {maze.shape[0]}×{maze.shape[1]} maze is too large for the vocabulary, which covers "
            f"{ONE_TOKEN_SIDE} cells a side with OneToken coordinates and {ROW_COLUMN_SIDE} with RowColumn"
        )


def _section(name: str, tokens: list[str]) -> list[str]:
    return [f"<{name}_START>", *tokens, f"<{name}_END>"]


def _optional(delimiter: str, wanted: bool) -> list[str]:
    return [delimiter] if wanted else []


def _cell(cell: Cell, style: OneToken | RowColumn) -> list[str]:
    row, column = cell
    if not isinstance(style, RowColumn):
        return [f"({row},{column})"]
    return [
        *_optional("(", style.before),
        str(row),
        *_optional(",", style.between),
        str(column),
        *_optional(")", style.after),
    ]


def _adjacency_list(maze: Maze, scheme: MazeScheme, generator: random.Random) -> list[str]:
    style, tokens = scheme.adjacency, []
    for edge in _arranged(_listed_edges(maze, style.edges), style, generator):
        cell, neighbour = (_cell(end, scheme.coordinates) for end in edge)
        parts = [cell, [_COMPASS[move(edge)]] if style.neighbour == "cardinal" else neighbour]
        parts.insert(style.connector, [CONNECTION if maze.connection_list[slot(edge)] else WALL])
        tokens += [token for part in parts for token in part] + _optional(";", style.after)
    return tokens


def _listed_edges(maze: Maze, which: str) -> list[Edge]:
    # maze-dataset lists the whole lattice across first, but connections and walls down first.
    down, across = lattice_edges(maze.shape, DOWN), lattice_edges(maze.shape, RIGHT)
    if which == "all":
        return across + down
    return [edge for edge in down + across if maze.connection_list[slot(edge)] == (which == "connections")]


def _arranged(edges: list[Edge], style: Adjacency, generator: random.Random) -> list[Edge]:
    # Of the generator's methods, Python keeps only `random()` the same from version to version.
    if style.direction == "sorted":
        edges = sorted(edges)
    elif style.direction == "both":
        edges = edges + [(second, first) for first, second in edges]
    else:
        edges = [(second, first) if generator.random() < 0.5 else (first, second) for first, second in edges]
    return sorted(edges, key=lambda _: generator.random()) if style.shuffle else edges


def _path(maze: Maze, solution: list[Cell], scheme: MazeScheme) -> list[str]:
    style = scheme.path
    before, between = _optional("STEP", style.before), _optional(":", style.between)
    # headings[i] is the direction in which the walker reaches solution[i]. It starts out facing north.
    headings = ["NORTH", *(_COMPASS[move(edge)] for edge in pairwise(solution))]

    def part_of_step(part: str, start: int, end: int) -> list[str]:
        if part == "coordinate":
            return _cell(solution[end], scheme.coordinates)
        if part == "cardinal":
            return [headings[start + 1]]
        if part == "relative":
            return [_QUARTER_TURNS[_CLOCKWISE.index(headings[start + 1]) - _CLOCKWISE.index(headings[start])]]
        if end - start > MAX_DISTANCE:
            raise ValueError(
                f"the {end - start} moves from {solution[start]} to the next fork are too many for the "
                f"vocabulary, whose distances end at {MAX_DISTANCE}: use single steps, or no distance"
            )
        return [f"+{end - start}"]

    tokens = before + _cell(solution[0], scheme.coordinates) + between if "coordinate" in style.parts else []
    for start, end in pairwise(_forks(maze, solution) if style.stride == "fork" else range(len(solution))):
        tokens += before
        for part in style.parts:
            tokens += part_of_step(part, start, end) + between
        tokens += _optional("THEN", style.after)
    return tokens


def _forks(maze: Maze, solution: list[Cell]) -> list[int]:
    """The positions in the solution of its two ends, and of each cell with more than one way on."""
    ways = Counter(cell for edge in _listed_edges(maze, "connections") for cell in edge)
    ends = (0, len(solution) - 1)
    return [position for position, cell in enumerate(solution) if position in ends or ways[cell] > 2]
