"""A space against the plain list that it stands for."""

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_tokenizers_ext.spaces import Choice, Product, Union, config_hash, config_name, hashes, save_hashes


@dataclass(frozen=True)
class Box:
    left: object
    right: object = "x"


LEAVES = st.sampled_from(
    [0, 1, True, 1.0, None, "x", "1", 'a", b=(', "\\", "漢\n", [], [1, "x"], {"left": 1}]
)


def product(kind, parts):
    combinations = itertools.product(*(listed for _, listed in parts.values()))
    listed = [kind(**dict(zip(parts, values, strict=True))) for values in combinations]
    return Product(kind, **{field: space for field, (space, _) in parts.items()}), listed


def union(first, second):
    if set(names(first[1])) & set(names(second[1])):
        with pytest.raises(ValueError, match="alternatives 1 and 2 of the union share"):
            Union(first[0], second[0])
        return first
    return Union(first[0], second[0]), first[1] + second[1]


def composites(parts):
    return st.one_of(
        st.builds(product, st.just(dict), st.dictionaries(st.sampled_from(["left", "b", "a=, b"]), parts)),
        st.builds(product, st.just(Box), st.fixed_dictionaries({"left": parts}, optional={"right": parts})),
        st.builds(union, parts, parts),
    )


CHOICES = st.lists(LEAVES, max_size=3, unique_by=repr).map(lambda values: (Choice(*values), values))
SPACES = st.recursive(CHOICES, composites, max_leaves=5)
HUGE = Product(**{f"field{number}": Choice(*range(10)) for number in range(30)})


def names(configs):
    return [config_name(config) for config in configs]


def walk(config, field=None):
    """Each value at any depth, with the field that it stands in."""
    yield field, config
    if isinstance(config, list):
        for value in config:
            yield from walk(value)
    elif isinstance(config, Box | dict):
        for inner, value in (config if isinstance(config, dict) else vars(config)).items():
            yield from walk(value, inner)


def assert_is_a_sequence_of(space, listed):
    assert len(space) == len(listed)
    assert names(space) == names(listed) == names(space[position] for position in range(len(listed)))
    assert [space.index(config) for config in listed] == list(range(len(listed)))
    assert names(map(space.parse, names(listed))) == names(listed)


@given(SPACES, SPACES)
def test_a_space_behaves_like_its_list(built, other):
    space, listed = built
    assert_is_a_sequence_of(space, listed)
    for config in other[1]:
        assert (config in space) == (config_name(config) in names(listed))


@given(SPACES, st.data())
def test_narrowing_equals_filtering(built, data):
    space, listed = built
    present = [found for config in listed for found in walk(config)]
    for _ in range(2):
        field, value = data.draw(st.sampled_from([*present, ("left", "absent")]))
        by_field = field is not None and data.draw(st.booleans())
        space = space.having(**{field: value}) if by_field else space.having(value)
        listed = [
            config
            for config in listed
            if any(
                config_name(inner) == config_name(value) and (not by_field or place == field)
                for place, inner in walk(config)
            )
        ]
        assert sorted(names(space)) == sorted(names(listed))
        assert_is_a_sequence_of(space, list(space))


@given(SPACES)
def test_narrowing_to_a_class(built):
    space, listed = built
    expected = [config for config in listed if any(isinstance(value, Box) for _, value in walk(config))]
    assert sorted(names(space.having(Box))) == sorted(names(expected))


def test_a_space_too_large_to_list_answers_everything():
    assert HUGE.size == 10**30
    position = 123456789012345678901234567890
    assert "".join(map(str, HUGE[position].values())) == str(position)
    assert HUGE.index(HUGE[position]) == position
    assert HUGE[-1] == HUGE[10**30 - 1]
    assert HUGE.parse(config_name(HUGE[position])) == HUGE[position]
    assert HUGE.having(7).size == 10**30 - 9**30
    assert next(iter(Product(first=HUGE, second=HUGE))) == {"first": HUGE[0], "second": HUGE[0]}
    assert len(set(names(HUGE.sample(50)))) == 50


def test_a_rule_on_a_part_counts_in_the_whole():
    ordered = Product(low=Choice(1, 2, 3), high=Choice(1, 2, 3)).where(lambda it: it["low"] < it["high"])
    space = Product(bounds=ordered, rest=HUGE)
    assert space.size == 3 * 10**30
    assert {"bounds": {"low": 2, "high": 2}, "rest": HUGE[0]} not in space


def test_samples_repeat_grow_and_include_the_canonical_set():
    space = Choice(*range(100))
    assert space.sample(5, seed=1) == space.sample(9, seed=1)[:5] != space.sample(5, seed=2)
    assert space.sample(2, including=[7, 3, 7]) == [7, 3]
    everything = space.sample(100, including=[7, 3])
    assert everything[:2] == [7, 3]
    assert sorted(everything) == list(space)


def test_samples_are_uniform():
    orders = Counter(tuple(Choice(*"abc").sample(3, seed=seed)) for seed in range(3000))
    assert len(orders) == 6
    assert all(430 < count < 570 for count in orders.values())


def test_names_and_hashes_are_pinned():
    config = {"size": 8, "box": Box([1.5, None], True), "algorithm": "bpe"}
    assert config_name(config) == '(algorithm="bpe", box=Box(left=[1.5, null], right=true), size=8)'
    assert config_hash(config) == 0xB5F5A7C027DE0A0D  # b2sum -l 64


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: Choice(1, 2, 1), ValueError, "1 is listed twice"),
        (lambda: Choice(1, 2)[2], IndexError, "outside a space of 2"),
        (lambda: Choice(1, 2)[-3], IndexError, "outside a space of 2"),
        (lambda: Choice(1, 2).index(True), ValueError, "not in this space"),
        (lambda: Choice(1, 2).index(object()), ValueError, "not in this space"),
        (lambda: Choice(1, 2).sample(1, including=[1, 2]), ValueError, "too small to include 2"),
        (lambda: Choice(1, 2).sample(3), ValueError, "larger than the space"),
        (lambda: Choice(1, 2).sample(2, including=[3]), ValueError, "not in this space"),
        (lambda: Product(a=Choice(1)).parse("(a=1, b=2)"), ValueError, "no configuration"),
        (lambda: Product(a=[1, 2]), TypeError, "a must be a Space"),
        (lambda: Product(list, a=Choice(1)), TypeError, "dataclass"),
        (lambda: HUGE.where(bool), ValueError, "at most 1,000,000"),
        (lambda: save_hashes(HUGE, "hashes.npz"), ValueError, "the limit is"),
        (lambda: save_hashes(Choice(1), "notes.txt"), ValueError, "must end in .npz"),
    ],
)
def test_mistakes_are_named(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()


def test_hashes_are_saved_sorted(tmp_path, capsys):
    space = Product(a=Choice(*range(30)), b=Choice(*"xyz"))
    save_hashes(space, tmp_path / "hashes.npz")
    with np.load(tmp_path / "hashes.npz") as saved:
        assert saved["hashes"].dtype == np.uint64
        assert saved["hashes"].tolist() == sorted(map(config_hash, space))
        assert saved["version"] == 1
    assert "100%" in capsys.readouterr().err


def test_a_collision_is_named_and_nothing_is_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(hashes, "config_hash", lambda number: number % 10)
    with pytest.raises(ValueError, match="3 and 13 share the hash"):
        save_hashes(Choice(1, 3, 5, 13), tmp_path / "hashes.npz", show_progress=False)
    assert not list(tmp_path.iterdir())
