"""id_map.json: the changes that led to a vocabulary, so that a model can follow from any earlier one.

The file holds the last change, and under `earlier` the changes before it.
"""

import json
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Literal, Self

import pydantic
from transformers import PreTrainedTokenizerBase

from ...speeding.changing import attachments_of

ID_MAP_FILE = "id_map.json"
VERSION = 2

# By new id: the one old id of a token that was kept, or the old ids of the parts of a new token.
OldIds = list[list[int]]


class Change(pydantic.BaseModel):
    """One call of `extend` or `prune`, between the vocabularies that have these fingerprints."""

    old_vocabulary: str
    new_vocabulary: str
    old_size: pydantic.PositiveInt
    old_ids: list[list[pydantic.NonNegativeInt]]

    @pydantic.model_validator(mode="after")
    def _check_range(self) -> Self:
        if not self.old_ids or any(old >= self.old_size for parts in self.old_ids for old in parts):
            raise ValueError("old_ids must list ids below old_size")
        return self


class _File(Change):
    """The last change, and the ones before it from the first on."""

    version: Literal[2]
    earlier: list[Change]


def fingerprint(tokenizer: PreTrainedTokenizerBase) -> str:
    """A short digest of the ids. Added tokens are left out, since naming or appending one moves no id."""
    added = tokenizer.get_added_vocab()
    rows = sorted((id_, token) for token, id_ in tokenizer.get_vocab().items() if token not in added)
    return _digest(rows)


def id_count(tokenizer: PreTrainedTokenizerBase) -> int:
    """The highest id plus one. A stock tokenizer's `len` is less if its ids have gaps."""
    return max(tokenizer.get_vocab().values()) + 1


def record_change(old: PreTrainedTokenizerBase, new: PreTrainedTokenizerBase, old_ids: OldIds) -> None:
    """Attach the id map to `new`. It replaces the card and the recipe, which describe `old`."""
    file = _File(
        version=2,
        old_vocabulary=fingerprint(old),
        new_vocabulary=fingerprint(new),
        old_size=id_count(old),
        old_ids=old_ids,
        earlier=changes_of(old),
    )
    new.attachments = {ID_MAP_FILE: file.model_dump_json() + "\n"}


def changes_of(tokenizer: PreTrainedTokenizerBase) -> list[Change]:
    """The changes that led to this tokenizer, from the first on. A damaged map raises `ValueError`."""
    text = attachments_of(tokenizer).get(ID_MAP_FILE)
    if text is None:
        return []
    try:
        file = _File.model_validate(_upgraded(json.loads(text)))
    except pydantic.ValidationError as mistakes:
        raise ValueError(f"{ID_MAP_FILE} is damaged: {mistakes.errors()[0]['msg']}") from None
    except json.JSONDecodeError as mistake:
        raise ValueError(f"{ID_MAP_FILE} is damaged: {mistake}") from None
    return [*file.earlier, Change.model_validate(file, from_attributes=True)]


def composed(changes: Sequence[Change], size: int) -> OldIds:
    """For each of `size` ids after all `changes`, the ids before the first.

    A token that `add_tokens` appended between or after the changes has none.
    """
    if not changes:
        return [[id_] for id_ in range(size)]
    old_ids = changes[0].old_ids
    for change in changes[1:]:
        old_ids = [
            [old for part in parts if part < len(old_ids) for old in old_ids[part]]
            for parts in change.old_ids
        ]
    return old_ids + [[] for _ in range(len(old_ids), size)]


def _upgraded(stored: Any) -> Any:
    """Version 1 held one change and no fingerprints, so its two vocabularies are named after the map."""
    version = stored.get("version", 1) if isinstance(stored, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"{ID_MAP_FILE} is of a newer version: upgrade hf-tokenizers-ext")
    if version != 1:
        return stored
    names = {key: _digest([key, stored]) for key in ("old_vocabulary", "new_vocabulary")}
    return stored | names | {"version": VERSION, "earlier": []}


def _digest(data: Any) -> str:
    return sha256(json.dumps(data).encode()).hexdigest()[:16]
