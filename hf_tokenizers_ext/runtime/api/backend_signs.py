"""Cheap signs of the parts of a `tokenizers.Tokenizer`, by which a call sees whether any has changed.

That class can be neither subclassed nor wrapped, since Rust code takes it as an argument, and its
components change in place.
"""

import ctypes
from collections.abc import Callable
from enum import IntEnum
from functools import cache, wraps
from typing import Any, cast

from tokenizers import Tokenizer, models, normalizers

PARTS = ("table", "added_tokens", "normalizer", "decoder", "pre_tokenizer", "post_processor", "model_options")


class Parts(IntEnum):
    """How many of the first `PARTS` a use depends on."""

    TOKENS = 2
    DECODING = 4
    ALL = 7


# What these methods do to a part is too large to compare at every call, so their calls are counted.
_COUNTED = {
    "add_tokens": "_hftok_additions",
    "add_special_tokens": "_hftok_additions",
    "train": "_hftok_trainings",
    "train_from_iterator": "_hftok_trainings",
}
_MODEL_OPTIONS = {
    kind: [name for name in dir(kind) if hasattr(getattr(kind, name), "__set__") and name[0] != "_"]
    for kind in (models.BPE, models.Unigram, models.WordLevel, models.WordPiece)
}
# A character map takes half a millisecond to write out. This text tells sentencepiece's maps apart.
_MAP_PROBE = "Ａ\u200b\t\x01ﬁßé e\u0301▁～"


def signs_of(backend: Tokenizer, parts: int = Parts.ALL) -> tuple[Any, ...]:
    """One value for each of the first `PARTS`. The table's is unique only while its model is kept alive."""
    model, counts = backend.model, vars(backend)
    if can_be_watched():
        signs = (_address_of(model), counts.get("_hftok_trainings")), counts.get("_hftok_additions")
    else:
        signs = model.__getstate__(), repr(backend.get_added_tokens_decoder())
    if parts <= len(signs):
        return signs
    decoding = *signs, _normalizer_sign(backend.normalizer), state_of(backend.decoder)
    if parts <= len(decoding):
        return decoding
    options = tuple([getattr(model, name) for name in _MODEL_OPTIONS.get(type(model), ())])
    return *decoding, state_of(backend.pre_tokenizer), state_of(backend.post_processor), options


def state_of(component: Any) -> Any:
    """A component's JSON, or NotImplemented if it is Python code."""
    try:
        return None if component is None else component.__getstate__()
    except Exception:  # The library raises nothing narrower.
        return NotImplemented


@cache
def can_be_watched() -> bool:
    """Start counting calls, and check that `_address_of` still holds. If not, signs are right but slow."""
    backend, other = Tokenizer(models.WordLevel()), models.WordLevel()
    first, again = backend.model, backend.model
    has_field = type(first).__basicsize__ >= object.__basicsize__ + ctypes.sizeof(ctypes.c_void_p)
    if not (has_field and _address_of(first) == _address_of(again) != _address_of(other)):
        return False
    try:
        for name, counter in _COUNTED.items():  # On the class, an unbound call is counted too.
            setattr(Tokenizer, name, _counting(getattr(Tokenizer, name), counter))
    except (AttributeError, TypeError):
        return False
    return True


def _address_of(model: models.Model) -> int | None:
    """`backend.model` is a new Python object each time, whose first field points to the table itself."""
    return ctypes.c_void_p.from_address(id(model) + object.__basicsize__).value


def _counting(method: Callable[..., Any], counter: str) -> Callable[..., Any]:
    @wraps(method)
    def counted(backend: Tokenizer, *arguments: Any, **options: Any) -> Any:
        try:
            return method(backend, *arguments, **options)
        finally:
            vars(backend)[counter] = vars(backend).get(counter, 0) + 1

    return counted


def _normalizer_sign(normalizer: Any) -> Any:
    if type(normalizer) is normalizers.Sequence:
        return tuple(map(_normalizer_sign, cast(Any, normalizer)))
    if type(normalizer) is normalizers.Precompiled:
        return normalizer.normalize_str(_MAP_PROBE)
    return state_of(normalizer)
