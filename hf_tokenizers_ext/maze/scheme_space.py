"""Every valid maze scheme, as a space."""

from itertools import permutations

from ..spaces import Choice, Product, Space, Union
from .maze_scheme import (
    CONNECTOR_POSITIONS,
    DIRECTIONS,
    EDGES,
    NEIGHBOURS,
    STEP_PARTS,
    STRIDES,
    TARGETS,
    Adjacency,
    MazeScheme,
    OneToken,
    RowColumn,
    Steps,
    tells_the_way,
)

CANONICAL_SCHEMES = (MazeScheme(), MazeScheme(coordinates=RowColumn()))
"""The default scheme, and the default with `RowColumn()`. A sample for tests should include both."""


def all_tokenizers() -> Space[MazeScheme]:
    """The 9 × 216 × 1,008 × 3 = 5,878,656 schemes that a `MazeTokenizer` can follow."""
    flag = Choice(False, True)
    delimiters = {"before": flag, "between": flag, "after": flag}
    selections = (parts for n in range(1, len(STEP_PARTS) + 1) for parts in permutations(STEP_PARTS, n))
    return Product(
        MazeScheme,
        coordinates=Union(Choice(OneToken()), Product(RowColumn, **delimiters)),
        adjacency=Product(
            Adjacency,
            neighbour=Choice(*NEIGHBOURS),
            after=flag,
            shuffle=flag,
            connector=Choice(*CONNECTOR_POSITIONS),
            edges=Choice(*EDGES),
            direction=Choice(*DIRECTIONS),
        ),
        path=Product(
            Steps, stride=Choice(*STRIDES), parts=Choice(*selections).where(tells_the_way), **delimiters
        ),
        target=Choice(*TARGETS),
    )
