"""Templates: which special tokens stand around one text or a pair, and the type id of each part."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple


class Slot(NamedTuple):
    """One place in a template: the first text (`sequence` 0), the second (1), or the token `id`."""

    sequence: int | None = None
    id: int = 0
    type_id: int = 0


FIRST = Slot(sequence=0)
SECOND = Slot(sequence=1, type_id=1)


@dataclass(frozen=True)
class Template:
    """The layout of a row. `before`, `after` and `is_untyped` describe `single` for the direct call."""

    single: tuple[Slot, ...] = (FIRST,)
    pair: tuple[Slot, ...] = (FIRST, SECOND)
    trim_offsets: bool = False
    keep_prefix_space: bool = False  # when trimming, the space that opens a text stays in its span
    before: tuple[int, ...] = field(init=False)
    after: tuple[int, ...] = field(init=False)
    is_untyped: bool = field(init=False)

    def __post_init__(self) -> None:
        if _sequences(self.single) != [0] or sorted(_sequences(self.pair)) != [0, 1]:
            raise ValueError("a template must place each of its texts exactly once")
        ids = tuple(slot.id for slot in self.single)
        text = [slot.sequence for slot in self.single].index(0)
        object.__setattr__(self, "before", ids[:text])
        object.__setattr__(self, "after", ids[text + 1 :])
        object.__setattr__(self, "is_untyped", not any(slot.type_id for slot in self.single))

    def slots(self, pair: bool, add_special_tokens: bool = True) -> tuple[Slot, ...]:
        slots = self.pair if pair else self.single
        return slots if add_special_tokens else tuple(slot for slot in slots if slot.sequence is not None)

    @property
    def is_bos_eos(self) -> bool:
        """Whether `bos_eos_template` gives this layout."""
        layout = bos_eos_template(next(iter(self.before), None), next(iter(self.after), None))
        return (self.single, self.pair) == (layout.single, layout.pair)

    @property
    def special_ids(self) -> list[int]:
        return sorted({slot.id for slot in self.single + self.pair if slot.sequence is None})


def _sequences(slots: tuple[Slot, ...]) -> list[int]:
    return [slot.sequence for slot in slots if slot.sequence is not None]


@lru_cache(maxsize=64)
def bos_eos_template(bos: int | None, eos: int | None) -> Template:
    """`bos A eos`, where each text of a pair gets its own BOS and EOS."""

    def framed(text: Slot) -> tuple[Slot, ...]:
        before, after = ([] if id_ is None else [Slot(id=id_, type_id=text.type_id)] for id_ in (bos, eos))
        return (*before, text, *after)

    return Template(framed(FIRST), framed(FIRST) + framed(SECOND))


def bert_template(cls: int, sep: int) -> Template:
    """`cls A sep B sep`."""
    single = (Slot(id=cls), FIRST, Slot(id=sep))
    return Template(single, (*single, SECOND, Slot(id=sep, type_id=1)))


def roberta_template(cls: int, sep: int) -> Template:
    """`cls A sep sep B sep`, all of type 0."""
    single = (Slot(id=cls), FIRST, Slot(id=sep))
    return Template(single, (*single, Slot(id=sep), Slot(sequence=1), Slot(id=sep)))
