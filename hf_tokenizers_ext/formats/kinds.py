"""Refusing a tokenizer whose model a format or a feature has no use for."""

from typing import TypeVar

from ..runtime.api.methods import EngineMethods
from ..runtime.models.model import Model

SomeModel = TypeVar("SomeModel", bound=Model)


def require_model(tokenizer: EngineMethods, kind: type[SomeModel], purpose: str) -> SomeModel:
    if not isinstance(model := tokenizer.pipeline.model, kind):
        raise ValueError(
            f"only a {kind.name} tokenizer (the model {kind.__name__}) can {purpose}, "
            f"not one with the model {type(model).__name__}"
        )
    return model
