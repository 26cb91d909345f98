import subprocess
import sys

import pytest

from hf_tokenizers_ext.maze import (
    CANONICAL_SCHEMES,
    Adjacency,
    MazeScheme,
    OneToken,
    RowColumn,
    Steps,
    all_tokenizers,
)
from hf_tokenizers_ext.spaces import Choice, Product, config_hash, config_name

SPACE = all_tokenizers()
DEFAULT_NAME = (
    "MazeTokenizerModular-AOTP(UT(), AdjListCoord(pre=F, post=T, shuffle_d0=T, "
    "Ungrouped(connection_token_ordinal=1), ConnectionEdges(walls=F), RandomCoords()), Unlabeled(post=F), "
    "StepSequence(Singles(), step_tokenizers=(Coord(), ), pre=F, intra=F, post=F))"
)


WHOLE_SPACE = """
import tracemalloc
from hf_tokenizers_ext.maze import all_tokenizers

all_tokenizers()  # as this module does on import
tracemalloc.start()
space = all_tokenizers()
answers = len(space), space.index(space[-1]), next(iter(space)), len(space.sample(10))
_, peak = tracemalloc.get_traced_memory()
assert answers == (5_878_656, 5_878_655, space[0], 10)
print(peak)
"""


def test_the_whole_space_takes_almost_no_memory():
    """In a new process, because tracemalloc also counts the threads that other tests leave running."""
    assert int(subprocess.check_output([sys.executable, "-c", WHOLE_SPACE])) < 200_000


def test_index_and_names_invert_lookup():
    for position in range(0, len(SPACE), 2_939):
        scheme = SPACE[position]
        assert SPACE.index(scheme) == position
        assert SPACE.parse(config_name(scheme)) == MazeScheme.from_name(scheme.name) == scheme


def test_the_default_has_a_pinned_name_and_hash():
    assert MazeScheme().name == DEFAULT_NAME
    assert config_hash(MazeScheme()) == 0xAF706104DE687515  # b2sum -l 64


def test_a_scheme_can_be_a_field_of_a_larger_space():
    runs = Product(scheme=SPACE, rate=Choice(0.1, 0.01))
    assert all(runs.parse(config_name(run)) == run for run in runs.sample(20))


@pytest.mark.parametrize(
    ("elements", "settings", "size"),
    [
        ([OneToken()], {}, 1 * 216 * 1008 * 3),
        ([RowColumn], {}, 8 * 216 * 1008 * 3),
        ([RowColumn(), Adjacency(), Steps()], {}, 3),
        (["distance"], {}, 9 * 216 * (2 * 48 * 8) * 3),
        ([], {"shuffle": False, "target": "none"}, 9 * 108 * 1008),
        ([], {"parts": ("distance",)}, 0),
    ],
)
def test_narrowed_sizes(elements, settings, size):
    assert len(SPACE.having(*elements, **settings)) == size


def test_a_test_sample_holds_the_canonical_schemes():
    assert SPACE.sample(5, including=CANONICAL_SCHEMES)[:2] == list(CANONICAL_SCHEMES)
    with pytest.raises(ValueError, match="too small"):
        SPACE.sample(1, including=CANONICAL_SCHEMES)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("(Coord(), )", "(Distance(), )", "not distance alone"),
        ("(Coord(), )", "(Coord(), Coord(), )", "distinct"),
        ("(Coord(), )", "()", "distinct"),
        ("Singles()", "Straightaways()", r"'Straightaways\(\)' where one of"),
        ("ordinal=1", "ordinal=3", "connector must be one of"),
        ("AOTP", "AOP", "not a maze tokenizer's name"),
        ("Coord(pre=F", "Coord(pre=T", "not a maze tokenizer's name"),
    ],
)
def test_a_name_outside_the_space_is_refused(right, wrong, message):
    with pytest.raises(ValueError, match=message):
        MazeScheme.from_name(DEFAULT_NAME.replace(right, wrong))


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (Adjacency, "edges", "doors"),
        (Adjacency, "connector", True),
        (RowColumn, "before", "no"),
        (Steps, "parts", ["coordinate"]),
        (MazeScheme, "target", None),
        (MazeScheme, "coordinates", RowColumn),
        (MazeScheme, "path", Adjacency()),
    ],
)
def test_an_invalid_scheme_cannot_be_built(kind, field, value):
    with pytest.raises(ValueError, match=f"{field} must be"):
        kind(**{field: value})
