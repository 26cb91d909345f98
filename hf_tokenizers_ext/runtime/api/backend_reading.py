"""The objects of the `tokenizers` library as our own data."""

import json
from dataclasses import replace
from typing import Any

from tokenizers import AddedToken, Tokenizer

from ..engine.pipeline import Pipeline
from ..engine.tokenizer_json import TokenizerJson, parse_tokenizer_json
from ..jit.collector import paused_collector
from ..models.model import check_encodable
from ..steps.added_tokens import Added
from .backend_changes import state_of


@paused_collector()
def read_backend(backend: Tokenizer) -> TokenizerJson:
    """A backend's current pipeline, with its scores exactly as they are in its memory."""
    try:
        document = json.loads(backend.to_str())
    except Exception as error:  # The library raises nothing narrower.
        raise ValueError(f"a component of the backend is Python code: {error}") from None
    if getattr(backend.model, "alpha", None):
        raise ValueError("the backend's Unigram model samples, which is not supported")
    source = parse_tokenizer_json(document, "the backend")
    pipeline = replace(source.pipeline, model=source.pipeline.model.with_exact_scores())
    return TokenizerJson(pipeline, _still_special(backend, source.added_tokens, pipeline), source.settings)


def entry_of(backend: Tokenizer, part: str) -> Any:
    """One component, as tokenizer.json has it."""
    if (state := state_of(getattr(backend, part))) is NotImplemented:
        raise ValueError(f"a component of the backend is Python code: its {part}")
    return json.loads(state or "null")


def as_added(token: str | AddedToken | Added, special: bool = False) -> Added:
    if isinstance(token, str):
        if not token.isascii():
            check_encodable([token])
        return Added._make((token, False, False, False, not special, special))
    if isinstance(token, Added):
        return token
    if not isinstance(token, AddedToken):
        raise TypeError(f"a token must be a str or an AddedToken, not {type(token).__name__}")
    if special:
        token.special = True  # Only the caller's object knows whether `normalized` was chosen.
    return Added(**token.__getstate__())


def may_panic(pipeline: Pipeline) -> bool:
    """The stock `Strip` decoder panics if it is to strip the end of an empty text."""
    return any(getattr(step, "stop", 0) for step in pipeline.decoders)


def _still_special(backend: Tokenizer, added: dict[int, Added], pipeline: Pipeline) -> dict[int, Added]:
    """A special token that was added again as an ordinary one is listed as ordinary, but is still skipped."""

    def is_skipped(ids: list[int]) -> bool:
        return backend.decode_batch([ids], True) != backend.decode_batch([ids], False)

    ordinary = [id_ for id_, token in added.items() if not token.special]
    if may_panic(pipeline) or not ordinary or not is_skipped(ordinary):
        return added
    return added | {id_: added[id_]._replace(special=True) for id_ in ordinary if is_skipped([id_])}
