"""Templates: which special tokens stand around one text or a pair, and the type id of each part."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from .step import Json, flattened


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
    # If true, trimming leaves the space that opens a text in its token's span.
    keep_prefix_space: bool = False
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

    def renumbered(self, new_id: Callable[[int], int]) -> "Template":
        """This layout with new ids for its special tokens."""
        single, pair = (
            tuple(slot._replace(id=new_id(slot.id)) if slot.sequence is None else slot for slot in slots)
            for slots in (self.single, self.pair)
        )
        return replace(self, single=single, pair=pair)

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


NO_TEMPLATE = Template()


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


_TEXT_NAMES = ("A", "B")


def read_template(post_processor: Json | None) -> Template:
    """The template that the post-processors of tokenizer.json amount to."""
    steps = flattened(post_processor, "processors")
    template, shaped_by = NO_TEMPLATE, None
    for step in steps:
        if (kind := step["type"]) == "ByteLevel":
            continue
        # The stock backend would take the earlier special tokens for text, or for a text of their own.
        if shaped_by:
            raise ValueError(
                f"the post-processor {kind} after a {shaped_by} that adds or moves tokens is not supported"
            )
        template = _laid_out(step, template)
        if template.special_ids or _sequences(template.pair) != [0, 1]:
            shaped_by = kind
    trimmers = [step for step in steps if step.get("trim_offsets")]
    if len(trimmers) > 1:
        raise ValueError("a Sequence of two post-processors with trim_offsets is not supported")
    if trimmers:
        return replace(template, trim_offsets=True, keep_prefix_space=trimmers[0]["add_prefix_space"])
    return template


def _laid_out(step: Json, earlier: Template) -> Template:
    """The template of one post-processor. Only BERT's keeps the type ids that `earlier` gave the texts."""
    if step["type"] == "TemplateProcessing":
        return Template(_read_slots(step, "single"), _read_slots(step, "pair"))
    if step["type"] == "RobertaProcessing":
        return roberta_template(step["cls"][1], step["sep"][1])
    if step["type"] != "BertProcessing":
        raise ValueError(f"the post-processor {step['type']} is not supported")
    bert = bert_template(step["cls"][1], step["sep"][1])
    single, pair = (
        tuple(slot if slot.sequence is None else texts[slot.sequence] for slot in slots)
        for slots, texts in ((bert.single, earlier.single), (bert.pair, earlier.pair))
    )
    return Template(single, pair)


def _read_slots(processor: Json, key: str) -> tuple[Slot, ...]:
    slots = []
    for piece in processor[key]:
        ((kind, entry),) = piece.items()
        if kind == "Sequence":
            slots.append(Slot(sequence=_TEXT_NAMES.index(entry["id"]), type_id=entry["type_id"]))
        else:
            ids = processor["special_tokens"][entry["id"]]["ids"]
            slots += [Slot(id=id_, type_id=entry["type_id"]) for id_ in ids]
    if not all(isinstance(slot.type_id, int) and 0 <= slot.type_id < 2**32 for slot in slots):
        raise ValueError("the template has a type id that is not a natural number")
    return tuple(slots)


def write_template(template: Template, token_of: Callable[[int], str | None]) -> Json:
    trimming = {"add_prefix_space": template.keep_prefix_space, "trim_offsets": template.trim_offsets}
    cls, sep = template.single[0].id, template.single[-1].id
    roberta = roberta_template(cls, sep)
    if (template.single, template.pair) == (roberta.single, roberta.pair):
        return {
            "type": "RobertaProcessing",
            "sep": [token_of(sep), sep],
            "cls": [token_of(cls), cls],
            **trimming,
        }

    def piece(slot: Slot) -> Json:
        if slot.sequence is None:
            return {"SpecialToken": {"id": token_of(slot.id), "type_id": slot.type_id}}
        return {"Sequence": {"id": _TEXT_NAMES[slot.sequence], "type_id": slot.type_id}}

    tokens = {token_of(id_): id_ for id_ in template.special_ids}
    layout = {
        "type": "TemplateProcessing",
        "single": [piece(slot) for slot in template.single],
        "pair": [piece(slot) for slot in template.pair],
        "special_tokens": {
            token: {"id": token, "ids": [id_], "tokens": [token]} for token, id_ in tokens.items()
        },
    }
    if not template.trim_offsets:
        return layout
    return {"type": "Sequence", "processors": [{"type": "ByteLevel", **trimming, "use_regex": True}, layout]}
