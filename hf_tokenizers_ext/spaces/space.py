"""A numbered set of configurations that is described, never stored. composites.py combines such sets."""

from __future__ import annotations

import operator
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
from typing import Any, Generic, TypeVar

from .elements import Setting, holds
from .names import config_name, name_if_any

MAX_RULE_CANDIDATES = 1_000_000

T = TypeVar("T")


class Space(ABC, Generic[T]):
    """An immutable sequence of distinct configurations: JSON values, dataclasses, or nests of them.

    A space holds only a description and builds each configuration on demand, so it can be very large. `len`,
    `space[i]`, `in` and iteration work as for a list. Looking up takes time in proportion to the number of
    fields, whatever the size. Values are told apart by `config_name`, so `1`, `1.0` and `True` all differ.
    """

    size: int
    """The number of configurations. Unlike `len`, it can exceed 2**63 - 1."""

    def __len__(self) -> int:
        return self.size

    def __bool__(self) -> bool:
        return self.size > 0

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.size:,} configurations>"

    def __getitem__(self, position: int) -> T:
        position = operator.index(position)
        if not -self.size <= position < self.size:
            raise IndexError(f"position {position:,} is outside a space of {self.size:,} configurations")
        return self._at(position % self.size)

    def __contains__(self, config: object) -> bool:
        return self._find(config) is not None

    def index(self, config: T) -> int:
        """The position of a configuration: the inverse of `space[position]`, or a `ValueError`."""
        position = self._find(config)
        if position is None:
            raise ValueError(f"{config!r} is not in this space")
        return position

    def parse(self, name: str) -> T:
        """The configuration of this space whose `config_name` is `name`, or a `ValueError`."""
        for config in self._named(name):
            return config
        raise ValueError(f"no configuration of this space is named {name!r}")

    def sample(self, n: int, *, seed: int = 0, including: Iterable[T] = ()) -> list[T]:
        """Draw `n` distinct configurations: those of `including`, then uniformly from the rest.

        With the same seed, a larger sample starts with the smaller one. An `n` that is too small to hold
        `including`, or larger than the space, is a `ValueError`.
        """
        chosen = dict.fromkeys(map(self.index, including))
        if n < len(chosen):
            raise ValueError(f"a sample of {n} is too small to include {len(chosen)} configurations")
        if n > self.size:
            raise ValueError(f"a sample of {n:,} is larger than the space of {self.size:,} configurations")
        shuffled = _shuffled_range(self.size, random.Random(operator.index(seed)))
        while len(chosen) < n:
            chosen.setdefault(next(shuffled))
        return [self._at(position) for position in chosen]

    def where(self, rule: Callable[[T], object]) -> Space[T]:
        """Keep the configurations that obey a validity rule.

        A rule can only be counted by trying it, so put it on the smallest part that it concerns. A part of
        more than 1,000,000 configurations is a `ValueError`.
        """
        if self.size > MAX_RULE_CANDIDATES:
            raise ValueError(
                f"a rule can be tried on at most {MAX_RULE_CANDIDATES:,} configurations, not "
                f"{self.size:,}: put it on the part that it concerns"
            )
        return Choice(*filter(rule, self))

    def having(self, /, *elements: Any, **settings: Any) -> Space[T]:
        """Narrow to the configurations that hold, at any depth, every given value, class and `field=value`.

        Only the description is rewritten: no product is enumerated. The order may change.
        """
        space = self
        for element in (*elements, *starmap(Setting, settings.items())):
            space, _ = space._split(element)
        return space

    @abstractmethod
    def __iter__(self) -> Iterator[T]: ...

    @abstractmethod
    def _at(self, position: int) -> T: ...

    @abstractmethod
    def _find(self, config: Any) -> int | None:
        """The position of the configuration, or None."""

    @abstractmethod
    def _named(self, name: str) -> Iterator[T]:
        """Yield the configuration of that name, if there is one."""

    @abstractmethod
    def _split(self, element: Any) -> tuple[Space[T], Space[T]]:
        """The configurations that hold the element, and the others."""

    @abstractmethod
    def _without(self, config: Any) -> Space[T]:
        """All the other configurations."""


class Choice(Space[T]):
    """The space of the given values, which must be distinct."""

    def __init__(self, *values: T) -> None:
        self._values = values
        self.size = len(values)
        # The keys are names, because lists have no hash and `True == 1`.
        self._positions: dict[str | None, int] = {}
        for position, name in enumerate(map(config_name, values)):
            if self._positions.setdefault(name, position) != position:
                raise ValueError(f"{name} is listed twice")

    def __iter__(self) -> Iterator[T]:
        return iter(self._values)

    def _at(self, position: int) -> T:
        return self._values[position]

    def _find(self, config: Any) -> int | None:
        return self._positions.get(name_if_any(config))

    def _named(self, name: str) -> Iterator[T]:
        if name in self._positions:
            yield self._values[self._positions[name]]

    def _split(self, element: Any) -> tuple[Space[T], Space[T]]:
        return (
            Choice(*(value for value in self if holds(value, element))),
            Choice(*(value for value in self if not holds(value, element))),
        )

    def _without(self, config: Any) -> Space[T]:
        unwanted = self._find(config)
        return Choice(*(value for position, value in enumerate(self) if position != unwanted))


def _shuffled_range(size: int, generator: random.Random) -> Iterator[int]:
    """A Fisher-Yates shuffle that stores only the entries it has moved."""
    moved: dict[int, int] = {}
    for drawn in range(size):
        pick = generator.randrange(drawn, size)
        yield moved.get(pick, pick)
        moved[pick] = moved.get(drawn, drawn)
