"""Noticing that someone has changed a `tokenizers.Tokenizer`, at the cost of one comparison in a call.

That class can be neither subclassed nor wrapped, since Rust code takes it as an argument, and its components
change in place. So the methods that change them are made to leave a mark. They do nothing else differently.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

ANY = "any"
PARTS = ("table", "added_tokens", "model_options", "normalizer", "pre_tokenizer", "post_processor", "decoder")

_COMPONENTS: dict[str, Any] = {
    "model_options": models.Model,
    "normalizer": normalizers.Normalizer,
    "pre_tokenizer": pre_tokenizers.PreTokenizer,
    "post_processor": processors.PostProcessor,
    "decoder": decoders.Decoder,
}
_METHODS = {
    "add_tokens": ("added_tokens",),
    "add_special_tokens": ("added_tokens",),
    "train": ("table", "added_tokens"),
    "train_from_iterator": ("table", "added_tokens"),
    "__setstate__": PARTS,
}
_MODEL_OPTIONS = {
    kind: [name for name in dir(kind) if hasattr(getattr(kind, name), "__set__") and name[0] != "_"]
    for kind in (models.BPE, models.Unigram, models.WordLevel, models.WordPiece)
}


@cache
def change_marks() -> dict[str, object] | None:
    """For ANY and each part, an object that is replaced whenever that part of any backend may have changed.

    It is None if this version of `tokenizers` does not let us see changes.
    """
    if not hasattr(Tokenizer, "_hftok_marks"):  # Each saved folder brings its own copy of this code.
        try:
            _watch(marks := dict.fromkeys((ANY, *PARTS)))
            Tokenizer._hftok_marks = marks  # type: ignore[attr-defined]
        except (AttributeError, TypeError):
            return None
    marks, step = Tokenizer._hftok_marks, normalizers.Strip()  # type: ignore[attr-defined]
    before, step.left = marks["normalizer"], False
    return marks if marks["normalizer"] is not before else None


def sign_of(backend: Tokenizer, part: str) -> Any:
    """A value to compare with an earlier one, to see whether one part of a backend has changed."""
    if part == "model_options":
        model = backend.model
        return tuple(getattr(model, name) for name in _MODEL_OPTIONS.get(type(model), ()))
    if part in _COMPONENTS:
        return state_of(getattr(backend, part))
    if change_marks():  # The table and the added tokens are too large to compare.
        return vars(backend).get(f"_hftok_{part}")
    return backend.model.__getstate__() if part == "table" else repr(backend.get_added_tokens_decoder())


def state_of(component: Any) -> Any:
    """A component's JSON, or NotImplemented if it is Python code."""
    try:
        return None if component is None else component.__getstate__()
    except Exception:  # The library raises nothing narrower.
        return NotImplemented


def _watch(marks: dict[str, Any]) -> None:
    """Wrap every method of `tokenizers` that changes a backend, so that it renews the marks of its parts."""

    def mark_calls(kind: type, name: str, parts_of: Callable[..., tuple[str, ...]]) -> None:
        method = getattr(kind, name)

        @wraps(method)
        def marking(owner: Any, /, *arguments: Any, **options: Any) -> Any:
            try:
                return method(owner, *arguments, **options)
            finally:
                parts, mark = parts_of(*arguments[:1]), object()
                if kind is Tokenizer:
                    vars(owner).update({f"_hftok_{part}": mark for part in parts if part not in _COMPONENTS})
                marks.update(dict.fromkeys((*parts, ANY), mark))

        setattr(kind, name, marking)

    assigned = {"model": ("table", "model_options")} | {part: (part,) for part in _COMPONENTS}
    mark_calls(Tokenizer, "__setattr__", lambda name: assigned.get(name, ()))
    for name, parts in _METHODS.items():
        mark_calls(Tokenizer, name, lambda *_, parts=parts: parts)
    for part, base in _COMPONENTS.items():
        mark_calls(base, "__setattr__", lambda _, part=part: (part,))
        for kind in base.__subclasses__():
            if "__setitem__" in vars(kind):
                mark_calls(kind, "__setitem__", lambda _, part=part: (part,))
