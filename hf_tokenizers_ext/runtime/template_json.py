"""Templates to and from the `post_processor` of tokenizer.json."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .token_templates import Slot, Template, bert_template, roberta_template

_TEXT_NAMES = ("A", "B")


def read_template(steps: list[dict[str, Any]]) -> Template:
    """The template that these post-processors amount to."""
    layouts, trimmers = [], []
    for step in steps:
        kind = step["type"]
        if kind == "TemplateProcessing":
            layouts.append(Template(_read_slots(step, "single"), _read_slots(step, "pair")))
        elif kind in ("BertProcessing", "RobertaProcessing"):
            layout = bert_template if kind == "BertProcessing" else roberta_template
            layouts.append(layout(step["cls"][1], step["sep"][1]))
        elif kind != "ByteLevel":
            raise ValueError(f"the post-processor {kind} is not supported")
        if step.get("trim_offsets"):
            trimmers.append(step)
    if len(layouts) > 1 or len(trimmers) > 1:
        raise ValueError("a post-processor Sequence with two templates or two trims is not supported")
    template = layouts[0] if layouts else Template()
    if trimmers:
        return replace(template, trim_offsets=True, keep_prefix_space=trimmers[0]["add_prefix_space"])
    return template


def _read_slots(processor: dict[str, Any], key: str) -> tuple[Slot, ...]:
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


def write_template(template: Template, token_of: Callable[[int], str | None]) -> dict[str, Any]:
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

    def piece(slot: Slot) -> dict[str, Any]:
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
