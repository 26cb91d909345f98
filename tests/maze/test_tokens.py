import json
import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from hf_tokenizers_ext.maze import (
    CANONICAL_SCHEMES,
    Adjacency,
    Maze,
    MazeScheme,
    MazeTokenizer,
    RowColumn,
    Steps,
    all_tokenizers,
)

#  (0,0)-(0,1)-(0,2)
#          |     |
#  (1,0)-(1,1) (1,2)
SMALL = Maze(
    np.array([[[0, 1, 1], [0, 0, 0]], [[1, 1, 0], [1, 0, 0]]]), solution=[(0, 0), (0, 1), (1, 1), (1, 0)]
)
IN_ORDER = Adjacency(shuffle=False, direction="sorted")


def random_maze(seed):
    """A rectangle with some walls, and a walk through it that may turn back."""
    generator = np.random.default_rng(seed)
    rows, columns = generator.integers(3, 13, size=2)
    connections = generator.random((2, rows, columns)) < 0.6
    connections[0, -1, :] = connections[1, :, -1] = False
    connections[0, -2, -1] = True
    walk = [(rows - 1, columns - 1)]
    for _ in range(generator.integers(12)):
        row, column = walk[-1]
        ways = [(row + step, column) for step in (-1, 1) if connections[0, row + min(step, 0), column]]
        ways += [(row, column + step) for step in (-1, 1) if connections[1, row, column + min(step, 0)]]
        walk.append(ways[generator.integers(len(ways))])
    return Maze(connections, solution=walk)


def open_square(side):
    connections = np.ones((2, side, side), bool)
    connections[0, -1, :] = connections[1, :, -1] = False
    return SimpleNamespace(connection_list=connections)


def test_the_ids_are_those_of_maze_dataset(data):
    tokens = (data / "maze/vocab.txt").read_text().splitlines()
    assert len(tokens) == 4096
    assert MazeTokenizer().get_vocab() == {token: token_id for token_id, token in enumerate(tokens)}


def test_the_tokens_are_those_of_maze_dataset(data):
    cases = [json.loads(line) for line in (data / "maze/cases.jsonl").read_text().splitlines()]
    assert len(cases) == 300
    for case in cases:
        tokenizer = MazeTokenizer.from_name(case["name"])
        assert tokenizer.name == case["name"]
        assert tokenizer.maze_to_tokens(SimpleNamespace(**case["maze"])) == case["tokens"].split()


def test_a_worked_example():
    path = Steps("fork", ("relative", "cardinal", "distance", "coordinate"), after=True)
    assert " ".join(MazeTokenizer(MazeScheme(adjacency=IN_ORDER, path=path)).maze_to_tokens(SMALL)) == (
        "<ADJLIST_START> (0,0) <--> (0,1) ; (0,1) <--> (0,2) ; (0,1) <--> (1,1) ; (0,2) <--> (1,2) ; "
        "(1,0) <--> (1,1) ; <ADJLIST_END> <ORIGIN_START> (0,0) <ORIGIN_END> "
        "<TARGET_START> (1,0) <TARGET_END> "
        "<PATH_START> (0,0) RIGHT EAST +1 (0,1) THEN RIGHT SOUTH +2 (1,0) THEN <PATH_END>"
    )


def entries_and_rest(scheme, maze, seed, **adjacency):
    scheme = replace(scheme, adjacency=replace(scheme.adjacency, after=True, **adjacency))
    listed, rest = " ".join(MazeTokenizer(scheme).maze_to_tokens(maze, seed)[1:]).split("<ADJLIST_END>")
    return [entry.strip() for entry in listed.split(";")[:-1]], rest


def test_shuffling_changes_only_the_order_of_the_edges():
    for seed, scheme in enumerate(
        all_tokenizers().having(shuffle=True).sample(60, including=CANONICAL_SCHEMES)
    ):
        maze = random_maze(seed)
        shuffled, rest = entries_and_rest(scheme, maze, seed)
        twin, twin_rest = entries_and_rest(scheme, maze, seed, shuffle=False)
        assert (Counter(shuffled), rest) == (Counter(twin), twin_rest)
        assert shuffled != twin or len(twin) < 6


def test_random_directions_give_each_edge_one_way_or_the_other():
    for seed, scheme in enumerate(all_tokenizers().having(direction="random", edges="all").sample(30)):
        maze = random_maze(seed)
        drawn, _ = entries_and_rest(scheme, maze, seed, shuffle=False)
        both, _ = entries_and_rest(scheme, maze, seed, shuffle=False, direction="both")
        pairs = zip(both[: len(drawn)], both[len(drawn) :], strict=True)
        assert {pair.index(entry) for entry, pair in zip(drawn, pairs, strict=True)} == {0, 1}


def test_shuffles_come_from_the_seed_alone():
    tokenizer, maze = MazeTokenizer(), open_square(6)
    state = random.getstate()
    assert tokenizer.maze_to_tokens(maze) != tokenizer.maze_to_tokens(maze)
    assert tokenizer.maze_to_tokens(maze, 0) == MazeTokenizer().maze_to_tokens(maze, np.int64(0))
    assert tokenizer.maze_to_tokens(maze, 0) != tokenizer.maze_to_tokens(maze, 1)
    assert random.getstate() == state


def test_tokens_parse_back_into_the_maze():
    readable = all_tokenizers().having(stride="single").sample(150, including=CANONICAL_SCHEMES)
    for seed, scheme in enumerate(scheme for scheme in readable if "coordinate" in scheme.path.parts):
        tokenizer, maze = MazeTokenizer(scheme), random_maze(seed)
        shape = maze.shape if scheme.adjacency.edges == "walls" else None
        assert tokenizer.tokens_to_maze(tokenizer.maze_to_tokens(maze, seed), shape) == maze


@pytest.mark.parametrize("scheme", CANONICAL_SCHEMES)
@pytest.mark.parametrize(
    "maze",
    [
        SMALL,
        Maze(SMALL.connection_list),
        Maze(SMALL.connection_list, (0, 0), (0, 0)),
        Maze(np.zeros((2, 1, 1))),
    ],
)
def test_each_kind_of_maze_survives_padded_ids(scheme, maze):
    tokenizer = MazeTokenizer(scheme)
    ids = tokenizer(" ".join(tokenizer.maze_to_tokens(maze)), padding="max_length", max_length=128).input_ids
    assert tokenizer.tokens_to_maze(tokenizer.decode(ids)) == maze != Maze(np.zeros((2, 2, 3)))


@pytest.mark.parametrize(("scheme", "side"), [(MazeScheme(), 50), (MazeScheme(RowColumn()), 128)])
def test_the_largest_maze_fits_and_the_next_is_refused(scheme, side):
    tokenizer = MazeTokenizer(scheme)
    assert set(tokenizer.maze_to_tokens(open_square(side))) <= set(tokenizer.get_vocab())
    with pytest.raises(ValueError, match=f"a {side + 1}×{side + 1} maze is too large for the vocabulary"):
        tokenizer.maze_to_tokens(open_square(side + 1))


def test_a_corridor_longer_than_the_distances_is_refused():
    connections = np.zeros((2, 17, 17), bool)
    connections[1, :, :-1] = connections[0, 0:-1:2, -1] = connections[0, 1:-1:2, 0] = True
    snake = [(row, 16 - column if row % 2 else column) for row in range(17) for column in range(17)]
    tokenizer = MazeTokenizer(MazeScheme(path=Steps("fork", ("cardinal", "distance"))))
    assert tokenizer.maze_to_tokens(Maze(connections, solution=snake[:256]))[-3:-1] == ["EAST", "+255"]
    with pytest.raises(ValueError, match=r"the 256 moves from .* are too many"):
        tokenizer.maze_to_tokens(Maze(connections, solution=snake[:257]))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"solution": [(0, 1), (0, 0), (1, 0)]}, r"step 2 .* \(0, 0\) to \(1, 0\), goes through a wall"),
        ({"solution": [(0, 0), (0, 2)]}, "not a single move"),
        ({"solution": [(0, 0), (0, 0)]}, "not a single move"),
        ({"solution": [(0, 0), (-1, 0)]}, "outside the 2×3 maze"),
        ({"solution": []}, "the solution is empty"),
        ({"solution": [(0, 0), (0, 1)], "end_pos": (0, 2)}, r"but .* end_pos is \(0, 2\)"),
        ({"start_pos": (0, 0)}, "both start_pos and end_pos"),
        ({"start_pos": (0.5, 0), "end_pos": (0, 0)}, "start_pos must be two integers"),
        ({"connection_list": None}, "needs a connection_list"),
        ({"connection_list": np.zeros((3, 3, 2))}, r"shape \(2, rows, columns\)"),
        ({"connection_list": np.full((2, 2, 2), 0.5)}, "only booleans"),
        ({"connection_list": np.ones((2, 2, 2))}, "a way out of the maze"),
    ],
)
def test_an_impossible_maze_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        MazeTokenizer().maze_to_tokens({"connection_list": SMALL.connection_list} | fields)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (" <PATH_END>", "", "whole <ADJLIST_START> section"),
        ("(0,0) <--> (0,1)", "(0,0) <--> (1,1)", "entry 1 .* no edge"),
        ("(0,0) <--> (0,1)", "(0,0) (0,1)", "entry 1 .* no edge"),
        ("(1,0) <--> (1,1)", "(1,0) <-->", "entry 5 .* no edge"),
        ("(0,1) <--> (0,2)", "(0,1) <XX> (0,0)", "both a connection and a wall"),
        ("(0,0) <--> (0,1)", "(0,0) <--> (0,50)", "token 3, .* not in the maze vocabulary"),
        ("(0,0) <ORIGIN_END>", "<ORIGIN_END>", "origin must be one cell"),
        ("(0,1) (1,1) (1,0)", "(1,0)", "through a wall"),
        ("(0,1) (1,1) (1,0)", "EAST", "the path must be"),
    ],
)
def test_tokens_that_describe_no_maze_are_refused(right, wrong, message):
    tokenizer = MazeTokenizer(MazeScheme(adjacency=IN_ORDER))
    with pytest.raises(ValueError, match=message):
        tokenizer.tokens_to_maze(" ".join(tokenizer.maze_to_tokens(SMALL)).replace(right, wrong))


@pytest.mark.parametrize(
    ("scheme", "maze", "shape", "message"),
    [
        (MazeScheme(path=Steps("fork")), SMALL, None, "single steps with coordinates"),
        (MazeScheme(adjacency=Adjacency(edges="walls")), SMALL, None, "pass shape"),
        (MazeScheme(target="none"), replace(SMALL, solution=None), None, "writes no target"),
        (MazeScheme(), SMALL, (2, 2), "outside the 2×2 maze"),
    ],
)
def test_reading_does_not_guess(scheme, maze, shape, message):
    tokenizer = MazeTokenizer(scheme)
    with pytest.raises(ValueError, match=message):
        tokenizer.tokens_to_maze(tokenizer.maze_to_tokens(maze), shape)
