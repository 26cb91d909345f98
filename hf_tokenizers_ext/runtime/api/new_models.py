"""What follows a tokenizer to another model: its steps, its added tokens, its roles and its template."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tokenizers import AddedToken

from ..engine.codec import Codec
from ..engine.pipeline import Pipeline
from ..models.model import Model
from ..steps.added_tokens import Added
from ..steps.templates import Template
from .backend_reading import as_added
from .presets import Preset, local_preset


def with_table(
    codec: Codec, model: Preset | Model | Pipeline, added_tokens: Mapping[int, AddedToken] | None
) -> Codec:
    """The codec on another model. Its template keeps the old ids, until `moved_template` replaces them."""
    model = local_preset(model)
    if isinstance(model, Pipeline):
        pipeline = model
    elif isinstance(model, Preset):
        pipeline = model.put_into(codec.pipeline)
    else:
        pipeline = replace(codec.pipeline, model=model)
    if added_tokens is None:
        return Codec(pipeline, _carried_tokens(codec, pipeline.model))
    return Codec(pipeline, {int(id_): as_added(token) for id_, token in added_tokens.items()})


def moved_template(old: Codec, new: Codec, renamed: Mapping[str, str]) -> Template:
    def new_id(id_: int) -> int:
        token = str(old.token_of(id_))
        if (found := new.id_of(renamed.get(token, token))) is None:
            raise ValueError(f"the template needs the token {token!r}, which the new vocabulary lacks")
        return found

    return old.template.renumbered(new_id)


def renamed_roles(settings: Mapping[str, Any], renamed: Mapping[str, str]) -> dict[str, Any]:
    def respelled(setting: Any) -> Any:
        if isinstance(setting, dict):
            return {role: respelled(token) for role, token in setting.items()}
        if isinstance(setting, list):
            return list(map(respelled, setting))
        return renamed.get(setting, setting) if isinstance(setting, str) else setting

    return {
        key: respelled(value) if key.endswith(("_token", "_tokens")) else value
        for key, value in settings.items()
    }


def _carried_tokens(codec: Codec, model: Model) -> dict[int, Added]:
    """The added tokens by their new ids: each takes its row in the new table, or else an id after it."""
    if model.vocab == codec.model.vocab:
        return codec.added
    added, next_id = {}, model.id_count
    for token in codec.added.values():
        if (id_ := model.vocab.get(token.content)) is None:
            id_, next_id = next_id, next_id + 1
        added[id_] = token
    return added
