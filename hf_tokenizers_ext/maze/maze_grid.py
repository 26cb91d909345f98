"""A maze on a rectangular grid, checked once so that the writers can trust it."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from .maze_vocabulary import MOVES, Cell

Edge = tuple[Cell, Cell]

DOWN, RIGHT = 0, 1


@dataclass(eq=False)
class Maze:
    """A maze in maze-dataset's layout, with cells as (row, column).

    The grid need not be square. A `ValueError` refuses an opening in the outer wall, and a solution that
    crosses a wall, skips a cell, or disagrees with `start_pos` or `end_pos`.
    """

    connection_list: Any
    """Booleans of shape `(2, rows, columns)`. `[0, r, c]` opens the way down, and `[1, r, c]` rightwards."""
    start_pos: Cell | None = None
    """The first cell. Give both ends or neither; by default they are the ends of the solution."""
    end_pos: Cell | None = None
    """The last cell."""
    solution: list[Cell] | None = None
    """Every cell on the way from the start to the end."""

    def __post_init__(self) -> None:
        self.connection_list = _checked_connections(self.connection_list)
        if self.start_pos is not None:
            self.start_pos = self._checked_cell(self.start_pos, "start_pos")
        if self.end_pos is not None:
            self.end_pos = self._checked_cell(self.end_pos, "end_pos")
        if self.solution is not None:
            self.solution = [self._checked_cell(cell, "a cell of the solution") for cell in self.solution]
            self._follow(self.solution)
        if (self.start_pos is None) != (self.end_pos is None):
            raise ValueError("a maze needs both start_pos and end_pos, or neither")

    @classmethod
    def of(cls, maze: Any) -> "Maze":
        """Read any object, or mapping, that has the fields of a `Maze`."""
        read = maze.get if isinstance(maze, Mapping) else lambda field: getattr(maze, field, None)
        if read("connection_list") is None:
            raise ValueError(f"a maze needs a connection_list, and this {type(maze).__name__} has none")
        return cls(read("connection_list"), read("start_pos"), read("end_pos"), read("solution"))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Maze)
            and np.array_equal(self.connection_list, other.connection_list)
            and (self.start_pos, self.end_pos, self.solution)
            == (other.start_pos, other.end_pos, other.solution)
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        _, rows, columns = self.connection_list.shape
        return rows, columns

    def _follow(self, solution: list[Cell]) -> None:
        if not solution:
            raise ValueError("the solution is empty: leave it out for an unsolved maze")
        for step, edge in enumerate(pairwise(solution), 1):
            if not are_neighbours(edge):
                raise ValueError(f"step {step} of the solution, {edge[0]} to {edge[1]}, is not a single move")
            if not self.connection_list[slot(edge)]:
                raise ValueError(f"step {step} of the solution, {edge[0]} to {edge[1]}, goes through a wall")
        if self.start_pos not in (None, solution[0]) or self.end_pos not in (None, solution[-1]):
            raise ValueError(
                f"the solution runs from {solution[0]} to {solution[-1]}, "
                f"but start_pos is {self.start_pos} and end_pos is {self.end_pos}"
            )
        self.start_pos, self.end_pos = solution[0], solution[-1]

    def _checked_cell(self, cell: Any, role: str) -> Cell:
        try:
            row, column = map(operator.index, cell)
        except (TypeError, ValueError):
            raise ValueError(f"{role} must be two integers, row and column, not {cell!r}") from None
        rows, columns = self.shape
        if not (0 <= row < rows and 0 <= column < columns):
            raise ValueError(f"{role}, {(row, column)}, is outside the {rows}×{columns} maze")
        return row, column


def lattice_edges(shape: tuple[int, int], axis: int) -> list[Edge]:
    """Every pair of neighbours along one axis, row by row."""
    (rows, columns), (down, right) = shape, MOVES["SOUTH" if axis == DOWN else "EAST"]
    return [
        ((row, column), (row + down, column + right))
        for row in range(rows - down)
        for column in range(columns - right)
    ]


def move(edge: Edge) -> Cell:
    """The change of row and of column from the first cell to the second."""
    (row, column), (next_row, next_column) = edge
    return next_row - row, next_column - column


def are_neighbours(edge: Edge) -> bool:
    return move(edge) in MOVES.values()


def slot(edge: Edge) -> tuple[int, int, int]:
    """Where `connection_list` stores the edge between two neighbours."""
    return (DOWN if move(edge)[0] else RIGHT, *min(edge))


def _checked_connections(connection_list: Any) -> np.ndarray:
    connections = np.asarray(connection_list)
    if connections.ndim != 3 or len(connections) != 2 or not connections.size:
        raise ValueError(f"connection_list must have the shape (2, rows, columns), not {connections.shape}")
    if not np.isin(connections, (0, 1)).all():
        raise ValueError("connection_list must hold only booleans, or 0 and 1")
    if connections[DOWN, -1, :].any() or connections[RIGHT, :, -1].any():
        raise ValueError(
            "connection_list opens a way out of the maze, below its last row or past its last column"
        )
    return connections.astype(bool)
