"""What all steps share. A step is a frozen dataclass with the fields of its component in tokenizer.json."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import Any, Generic, Self, TypeVar

Json = dict[str, Any]

# Early files name no types. The stock backend knows these components by their fields, in this order.
_UNTYPED = {
    "normalizers": {
        "clean_text handle_chinese_chars lowercase": "BertNormalizer",
        "strip_left strip_right": "Strip",
        "normalizers": "Sequence",
        "precompiled_charsmap": "Precompiled",
        "pattern content": "Replace",
        "prepend": "Prepend",
    },
    "processors": {
        "sep cls trim_offsets add_prefix_space": "RobertaProcessing",
        "sep cls": "BertProcessing",
        "single pair special_tokens": "TemplateProcessing",
    },
    "decoders": {
        "suffix": "BPEDecoder",
        "prefix cleanup": "WordPiece",
        "pad_token word_delimiter_token cleanup": "CTC",
        "pattern content": "Replace",
        "content start stop": "Strip",
    },
}


class Cut(Enum):
    """A step's answer to whether a long text may be cut between two of its characters."""

    UNSAFE = auto()
    HARMLESS = auto()  # The step does to the two sides what it does to the whole, so the next step decides.
    ENDS_PRE_TOKEN = auto()  # The cut is harmless, and the step splits there anyway.


@dataclass(frozen=True)
class Step:
    @property
    def has_stock_twin(self) -> bool:
        """Whether the stock backend has a component that does exactly what this step does."""
        return True

    def nearest_entries(self) -> list[Json] | None:
        """The stock components that come closest to this step, or None if the stock backend has its type."""
        return None

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if not isinstance(value, each.type) or (each.type is int and isinstance(value, bool)):  # type: ignore[arg-type]
                raise ValueError(f"{each.name} of {type(self).__name__} cannot be {value!r:.80}")

    def __str__(self) -> str:
        """The switches that are on, and the other settings."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        shown = [name if value is True else str(value) for name, value in values.items() if value]
        return type(self).__name__ + (f"({', '.join(shown)})" if shown else "")

    @classmethod
    def from_json(cls, entry: Json) -> Self:
        names = [
            each.name for each in fields(cls) if each.name in entry or each.default is dataclasses.MISSING
        ]
        return cls(**{name: entry[name] for name in names})

    def to_json(self) -> Json:
        return {each.name: getattr(self, each.name) for each in fields(self)}


SomeStep = TypeVar("SomeStep", bound=Step)


@dataclass(frozen=True)
class StepKind(Generic[SomeStep]):
    """Reads and writes one entry of tokenizer.json: a component, or a Sequence of them."""

    title: str
    sequence_key: str
    classes: Mapping[str, type[SomeStep]]  # The key is the `type` in tokenizer.json.

    def read(self, component: Json | None) -> tuple[SomeStep, ...]:
        entries = flattened(component, self.sequence_key)
        for entry in entries:
            if entry["type"] not in self.classes:
                raise ValueError(f"the {self.title} {entry['type']} is not supported")
        return tuple(self.classes[entry["type"]].from_json(entry) for entry in entries)

    def write(self, steps: Sequence[SomeStep], for_stock: bool = False) -> Json | None:
        names = {step_class: name for name, step_class in self.classes.items()}
        entries: list[Json] = []
        for step in steps:
            nearest = step.nearest_entries() if for_stock else None
            entries += [{"type": names[type(step)], **step.to_json()}] if nearest is None else nearest
        return (
            {"type": "Sequence", self.sequence_key: entries}
            if len(entries) > 1
            else next(iter(entries), None)
        )


def flattened(component: Json | None, sequence_key: str) -> list[Json]:
    if component is None:
        return []
    if "type" not in component:
        known = (
            name for keys, name in _UNTYPED.get(sequence_key, {}).items() if set(keys.split()) <= {*component}
        )
        component = component | {"type": next(known, "without a type")}
    if component["type"] != "Sequence":
        return [component]
    return [entry for member in component[sequence_key] for entry in flattened(member, sequence_key)]
