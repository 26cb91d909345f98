"""Modular maze tokenizers, with the names, tokens and ids of the maze-dataset library."""

from .maze_grid import Maze
from .maze_scheme import Adjacency, MazeScheme, OneToken, RowColumn, Steps
from .scheme_space import CANONICAL_SCHEMES, all_tokenizers
from .tokenization_maze import MazeTokenizer

__all__ = [
    "CANONICAL_SCHEMES",
    "Adjacency",
    "Maze",
    "MazeScheme",
    "MazeTokenizer",
    "OneToken",
    "RowColumn",
    "Steps",
    "all_tokenizers",
]
