"""Spaces that are made of other spaces.

Each part knows its size, so a position in a product is a mixed-radix number:

    >>> space = Product(algorithm=Choice("bpe", "unigram"), size=Choice(8, 16, 32))
    >>> len(space), space[4], space.index({"algorithm": "bpe", "size": 32})
    (6, {'algorithm': 'unigram', 'size': 16}, 2)
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import is_dataclass
from itertools import accumulate, combinations
from typing import Any

from .elements import Setting
from .names import arguments_of, config_name, fields_of, label
from .space import Choice, Space, T


class Product(Space[Any]):
    """Every combination of its fields, each of which is a space. The last field varies fastest.

    `Product(**fields)` builds dicts, and `Product(SomeDataclass, **fields)` builds instances of the class.
    """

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
            if isinstance(element, Setting) and element.field == field and element.value in part:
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
    """The configurations of several spaces, one space after another. Sharing one is a `ValueError`."""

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
