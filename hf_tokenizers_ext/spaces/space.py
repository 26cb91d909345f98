"""A numbered set of configurations that is described, never stored.

`Choice`, `Product` and `Union` each know their size, so a position is a mixed-radix number:

    >>> space = Product(algorithm=Choice("bpe", "unigram"), size=Choice(8, 16, 32))
    >>> len(space), space[4], space.index({"algorithm": "bpe", "size": 32})
    (6, {'algorithm': 'unigram', 'size': 16}, 2)
"""

from __future__ import annotations

import math
import operator
import random
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from itertools import accumulate, combinations, starmap
from typing import Any, Generic, TypeVar

from .names import arguments_of, config_name, fields_of, label

MAX_RULE_CANDIDATES = 1_000_000

T = TypeVar("T")


@dataclass(frozen=True)
class _Setting:
    """The element that `having(field=value)` looks for."""

    field: str
    value: Any


class Space(ABC, Generic[T]):
    """An immutable sequence of distinct configurations: JSON values, dataclasses, or nests of them."""

    size: int  # `len` cannot report more than 2**63 - 1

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
        """The position of a configuration: the inverse of `space[position]`."""
        position = self._find(config)
        if position is None:
            raise ValueError(f"{config!r} is not in this space")
        return position

    def parse(self, name: str) -> T:
        """The configuration of this space whose `config_name` is `name`."""
        for config in self._named(name):
            return config
        raise ValueError(f"no configuration of this space is named {name!r}")

    def sample(self, n: int, *, seed: int = 0, including: Iterable[T] = ()) -> list[T]:
        """Draw `n` distinct configurations: those of `including`, then uniformly from the rest.

        With the same seed, a larger sample starts with the smaller one.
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

        A rule can only be counted by trying it, so put it on the smallest part that it concerns.
        """
        if self.size > MAX_RULE_CANDIDATES:
            raise ValueError(
                f"a rule can be tried on at most {MAX_RULE_CANDIDATES:,} configurations, not "
                f"{self.size:,}: put it on the part that it concerns"
            )
        return Choice(*filter(rule, self))

    def having(self, /, *elements: Any, **settings: Any) -> Space[T]:
        """Narrow to the configurations that hold, at any depth, every given value, class and `field=value`.

        Only the description is rewritten: no product is enumerated.
        """
        space = self
        for element in (*elements, *starmap(_Setting, settings.items())):
            space, _ = space._split(element)
        return space

    @abstractmethod
    def __iter__(self) -> Iterator[T]: ...

    @abstractmethod
    def _at(self, position: int) -> T: ...

    @abstractmethod
    def _find(self, config: Any) -> int | None: ...

    @abstractmethod
    def _named(self, name: str) -> Iterator[T]:
        """Yield the configuration of that name, if there is one."""

    @abstractmethod
    def _split(self, element: Any) -> tuple[Space[T], Space[T]]:
        """The configurations that hold the element, and the others."""

    @abstractmethod
    def _without(self, config: Any) -> Space[T]: ...


class Choice(Space[T]):
    """One of the given values."""

    def __init__(self, *values: T) -> None:
        self._values = values
        self.size = len(values)
        # Keyed by name, because lists have no hash and `True == 1`.
        self._positions: dict[str, int] = {}
        for position, name in enumerate(map(config_name, values)):
            if self._positions.setdefault(name, position) != position:
                raise ValueError(f"{name} is listed twice")

    def __iter__(self) -> Iterator[T]:
        return iter(self._values)

    def _at(self, position: int) -> T:
        return self._values[position]

    def _find(self, config: Any) -> int | None:
        try:
            return self._positions.get(config_name(config))
        except TypeError:  # what has no name is in no space
            return None

    def _named(self, name: str) -> Iterator[T]:
        if name in self._positions:
            yield self._values[self._positions[name]]

    def _split(self, element: Any) -> tuple[Space[T], Space[T]]:
        return (
            Choice(*(value for value in self if _holds(value, element))),
            Choice(*(value for value in self if not _holds(value, element))),
        )

    def _without(self, config: Any) -> Space[T]:
        unwanted = self._find(config)
        return Choice(*(value for position, value in enumerate(self) if position != unwanted))


class Product(Space[Any]):
    """Every combination of its fields, as instances of a dataclass or as dicts. The last varies fastest."""

    def __init__(self, kind: type = dict, /, **parts: Space[Any]) -> None:
        if kind is not dict and not is_dataclass(kind):
            raise TypeError(f"a product builds dicts or instances of a dataclass, not {kind!r}")
        for field, part in parts.items():
            if not isinstance(part, Space):
                raise TypeError(f"{field} must be a Space, such as Choice(...), not {type(part).__name__}")
        self._kind: type = kind
        self._parts = parts
        self.size = math.prod(part.size for part in parts.values())
        # A field that is left at its default is a choice of one.
        if self and kind is not dict:
            defaults = (fields_of(self._at(0)) or {}).items()
            self._parts = parts | {field: Choice(value) for field, value in defaults if field not in parts}

    def __iter__(self) -> Iterator[Any]:
        # itertools.product would store each part, and a part may hold millions.
        def extend(rows: Iterable[dict[str, Any]], field: str) -> Iterator[dict[str, Any]]:
            return (row | {field: value} for row in rows for value in self._parts[field])

        rows: Iterable[dict[str, Any]] = [{}] if self else []
        for field in self._parts:
            rows = extend(rows, field)
        return (self._kind(**row) for row in rows)

    def _at(self, position: int) -> Any:
        fields, stride = {}, self.size
        for field, part in self._parts.items():
            stride //= part.size
            digit, position = divmod(position, stride)
            fields[field] = part._at(digit)
        return self._kind(**fields)

    def _find(self, config: Any) -> int | None:
        fields = fields_of(config) or {}
        if type(config) is not self._kind or fields.keys() != self._parts.keys():
            return None
        position = 0
        for field, part in self._parts.items():
            if (digit := part._find(fields[field])) is None:
                return None
            position = position * part.size + digit
        return position

    def _named(self, name: str) -> Iterator[Any]:
        try:
            config = getattr(self._kind, "from_name", self._from_arguments)(name)
        except ValueError:
            return
        if config in self and config_name(config) == name:
            yield config

    def _from_arguments(self, name: str) -> Any:
        arguments, fields = arguments_of(name), {}
        for field, part in self._parts.items():
            spelled = next((argument for argument in arguments if argument.startswith(label(field))), "")
            fields[field] = part.parse(spelled.removeprefix(label(field)))
        return self._kind(**fields)

    def _split(self, element: Any) -> tuple[Space[Any], Space[Any]]:
        if not self or (isinstance(element, type) and issubclass(self._kind, element)):
            return self, Choice()
        if element in self:
            holding, others = self._without(element)._split(element)
            return _Disjoint(Choice(element), holding), others

        def split_field(field: str, part: Space[Any]) -> tuple[Space[Any], Space[Any]]:
            if isinstance(element, _Setting) and element.field == field and element.value in part:
                holding, others = part._without(element.value)._split(element)
                return _Disjoint(Choice(element.value), holding), others
            return part._split(element)

        return self._divide(split_field)

    def _without(self, config: Any) -> Space[Any]:
        if config not in self:
            return self
        fields = fields_of(config) or {}
        differing, _ = self._divide(lambda field, part: (part._without(fields[field]), Choice(fields[field])))
        return differing

    def _divide(
        self, halve: Callable[[str, Space[Any]], tuple[Space[Any], Space[Any]]]
    ) -> tuple[Space[Any], Space[Any]]:
        """The configurations with some field in the first half of its part, and those with none.

        Grouping by the first such field counts each configuration once.
        """
        groups, parts = [], dict(self._parts)
        for field, part in self._parts.items():
            first, parts[field] = halve(field, part)
            groups.append(Product(self._kind, **parts | {field: first}))
        return _Disjoint(*groups), Product(self._kind, **parts)


class _Disjoint(Space[T]):
    """A union of spaces that are already known to share nothing."""

    def __init__(self, *alternatives: Space[T]) -> None:
        self._alternatives = [alternative for alternative in alternatives if alternative]
        *self._starts, self.size = accumulate((space.size for space in self._alternatives), initial=0)

    def __iter__(self) -> Iterator[T]:
        return (config for alternative in self._alternatives for config in alternative)

    def _at(self, position: int) -> T:
        which = bisect_right(self._starts, position) - 1
        return self._alternatives[which]._at(position - self._starts[which])

    def _find(self, config: Any) -> int | None:
        for start, alternative in zip(self._starts, self._alternatives, strict=True):
            if (position := alternative._find(config)) is not None:
                return start + position
        return None

    def _named(self, name: str) -> Iterator[T]:
        return (config for alternative in self._alternatives for config in alternative._named(name))

    def _split(self, element: Any) -> tuple[Space[T], Space[T]]:
        halves = [alternative._split(element) for alternative in self._alternatives]
        return _Disjoint(*(holding for holding, _ in halves)), _Disjoint(*(others for _, others in halves))

    def _without(self, config: Any) -> Space[T]:
        return _Disjoint(*(alternative._without(config) for alternative in self._alternatives))


class Union(_Disjoint[Any]):
    """The configurations of several spaces, one space after another. No two may share one."""

    def __init__(self, *alternatives: Space[Any]) -> None:
        for (first, one), (second, other) in combinations(enumerate(alternatives, 1), 2):
            if _overlap(one, other):
                raise ValueError(f"alternatives {first} and {second} of the union share a configuration")
        super().__init__(*alternatives)


def _overlap(one: Space[Any], other: Space[Any]) -> bool:
    if isinstance(one, _Disjoint):
        return any(_overlap(alternative, other) for alternative in one._alternatives)
    if not isinstance(one, Product):
        return any(value in other for value in one)
    if not isinstance(other, Product):
        return _overlap(other, one)
    return (
        one._kind is other._kind
        and one._parts.keys() == other._parts.keys()
        and all(_overlap(part, other._parts[field]) for field, part in one._parts.items())
    )


def _holds(config: Any, element: Any) -> bool:
    fields = fields_of(config) or {}
    if isinstance(element, _Setting):
        found = element.field in fields and element.value in Choice(fields[element.field])
    else:
        found = isinstance(config, element) if isinstance(element, type) else element in Choice(config)
    inner = config if isinstance(config, list | tuple) else fields.values()
    return found or any(_holds(value, element) for value in inner)


def _shuffled_range(size: int, generator: random.Random) -> Iterator[int]:
    """A Fisher-Yates shuffle that stores only the entries it has moved."""
    moved: dict[int, int] = {}
    for drawn in range(size):
        pick = generator.randrange(drawn, size)
        yield moved.get(pick, pick)
        moved[pick] = moved.get(drawn, drawn)
