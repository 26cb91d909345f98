"""A vocabulary and a template that follow a `tokenizers.Tokenizer`, which anyone may change at any time.

That class can be neither subclassed nor wrapped, since Rust code takes it as an argument, and its
components change in place. So each use compares cheap signs of its parts with those last seen.
"""

import ctypes
import json
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from threading import RLock
from typing import Any, Self, cast

from tokenizers import AddedToken, Tokenizer, models, normalizers

from ..engine.tokenizer_json import TokenizerJson, parse_tokenizer_json
from ..engine.vocabulary import Vocabulary, as_added
from ..folder.forks import fork_safe, paused_collector
from ..steps.added_tokens import Added
from ..steps.templates import Template, read_template

# The parts of the backend on which each kind of use depends.
TOKENS = ("added_tokens", "table")
DECODING = (*TOKENS, "normalizer", "decoder")
EVERYTHING = (*DECODING, "model_options", "pre_tokenizer", "post_processor")

STEP_FIELDS = {"normalizer": "normalizers", "pre_tokenizer": "pre_tokenizers", "decoder": "decoders"}
_MODEL_OPTIONS = {
    kind: [name for name in dir(kind) if hasattr(getattr(kind, name), "__set__") and name[0] != "_"]
    for kind in (models.BPE, models.Unigram, models.WordLevel, models.WordPiece)
}
# What these methods do is too large to compare at every call, so their calls are counted.
_COUNTED = ("add_tokens", "add_special_tokens", "train", "train_from_iterator")
# A character map takes half a millisecond to write out. This text tells sentencepiece's maps apart.
_MAP_PROBE = "Ａ\u200b\t\x01ﬁßé e\u0301▁～"

_changing = fork_safe(RLock())


class Live:
    """Without a backend this is two plain fields. A pickle or a copy has the fields, and no backend."""

    __slots__ = ("__weakref__", "_calls", "_fault", "_read", "_seen", "backend", "template", "vocabulary")

    def __init__(self, vocabulary: Vocabulary | None, template: Template | None) -> None:
        self.vocabulary: Any = vocabulary  # None until the backend could be read
        self.template: Any = template  # None if the owner works it out
        self.backend: Any = None
        self._fault: str | None = None  # why the backend, as last seen, cannot be followed
        self._calls = dict.fromkeys(_COUNTED, 0)

    @classmethod
    def following(cls, backend: Tokenizer) -> Self:
        """The one that follows this backend."""
        with _changing:
            live = vars(backend).get("_follower", lambda: None)()
            if live is None:
                live = cls(None, None)
                live._attach(backend)
                live._catch_up()
            return live

    def lend(self, build: Callable[[], Tokenizer]) -> Tokenizer:
        """The backend, which is built and followed from the first request on."""
        if self.backend is None:
            with _changing:
                if self.backend is None:
                    self._attach(build())
        return self.backend

    def current(self, parts: Sequence[str] = EVERYTHING) -> Self:
        """Itself, caught up with these parts of the backend. A `ValueError` names what cannot be run."""
        if self.backend is not None:
            backend, calls, seen = self.backend, self._calls, self._seen
            for part in EVERYTHING if self._fault else parts:
                if _SIGNS[part](backend, calls) != seen[part]:
                    self._catch_up()
                    break
            if self._fault:
                raise ValueError(self._fault)
        return self

    def add_tokens(self, tokens: Sequence[Added], build: Callable[[], Tokenizer]) -> int:
        """Returns how many were new or changed."""
        with _changing:
            self.vocabulary, count = self.current(TOKENS).vocabulary.with_tokens(tokens)
            if count and self.backend is not None:
                Tokenizer.add_tokens(self.backend, [AddedToken(**token._asdict()) for token in tokens])
                texts = [token.content for token in tokens]
                if list(map(self.backend.token_to_id, texts)) != list(map(self.vocabulary.id_of, texts)):
                    self.rewrite_backend(build)  # it numbers them another way where ids have gaps
        return count

    def rewrite_backend(self, build: Callable[[], Tokenizer]) -> None:
        """After a change on this side. It stays the same object, which callers may be holding."""
        if self.backend is not None:
            with _changing:
                self.backend.__setstate__(build().__getstate__())
                self._seen = self._read = self._signs(self.backend)

    def _attach(self, backend: Tokenizer) -> None:
        hooks: dict[str, Any] = {name: partial(_counted, self._calls, name, backend) for name in self._calls}
        hooks["_follower"] = weakref.ref(self)
        vars(backend).update(hooks)
        # The hooks refer to the backend, and tokenizers 0.22 hides such a cycle from the collector.
        weakref.finalize(self, _unhook, backend, hooks)
        self._seen = self._read = self._signs(backend)
        self.backend = backend  # last, for other threads

    def _signs(self, backend: Tokenizer) -> dict[str, Any]:
        # While the model is held, no other can take its address.
        return {"held": backend.model} | {part: sign(backend, self._calls) for part, sign in _SIGNS.items()}

    def _catch_up(self) -> None:
        with _changing:
            signs = self._signs(self.backend)
            try:
                self._adopt({part for part in EVERYTHING if signs[part] != self._read[part]})
                self._read, self._fault = signs, None
            except ValueError as error:
                self._fault = str(error)
            self._seen = signs

    def _adopt(self, changed: set[str]) -> None:
        """What has not changed stays as it is, with its compiled tables."""
        if self.vocabulary is None:
            source = read_backend(self.backend)
            self.template = source.pipeline.template
            self.vocabulary = Vocabulary(source.pipeline, source.added_tokens)
            return
        backend, pipeline, added = self.backend, self.vocabulary.pipeline, self.vocabulary.added
        if changed - {"added_tokens", "post_processor"}:
            new = read_backend(backend).pipeline
            fields = {field: getattr(new, field) for part, field in STEP_FIELDS.items() if part in changed}
            # The pre-tokenizer decides whether a BPE table is of bytes or of characters.
            is_other_kind = pipeline.model.has_stock_twin and type(pipeline.model) is not type(new.model)
            if is_other_kind or changed & {"table", "model_options"}:
                fields["model"] = new.model
            pipeline = replace(pipeline, **fields)
        if changed & {"added_tokens", "table"}:
            added = {id_: as_added(token) for id_, token in backend.get_added_tokens_decoder().items()}
        template = self.template
        if "post_processor" in changed:
            template = read_template(json.loads(_state_of(backend.post_processor) or "null"))
        vocabulary = Vocabulary(pipeline, added) if changed - {"post_processor"} else self.vocabulary
        if template is not None and "post_processor" in changed:
            vocabulary.check_template(template)
        self.vocabulary, self.template = vocabulary, template

    def __reduce__(self) -> tuple[Any, ...]:
        return Live, (self.current().vocabulary, self.template)


@paused_collector()
def read_backend(backend: Tokenizer) -> TokenizerJson:
    """What a backend does now. Its scores are those in its memory, which no reading of a file rounds."""
    try:
        document = json.loads(backend.to_str())
    except Exception as error:  # the library raises nothing narrower
        raise ValueError(f"a component of the backend is Python code: {error}") from None
    if getattr(backend.model, "alpha", None):
        raise ValueError("the backend's Unigram model samples, which is not supported")
    source = parse_tokenizer_json(document, "the backend")
    return replace(source, pipeline=replace(source.pipeline, model=source.pipeline.model.with_exact_scores()))


def _counted(calls: dict[str, int], name: str, backend: Tokenizer, *arguments: Any, **options: Any) -> Any:
    try:
        return getattr(Tokenizer, name)(backend, *arguments, **options)
    finally:
        calls[name] += 1


def _unhook(backend: Tokenizer, hooks: dict[str, Any]) -> None:
    for name, hook in hooks.items():
        if vars(backend).get(name) is hook:
            del vars(backend)[name]


def _state_of(component: Any) -> Any:
    try:
        return None if component is None else component.__getstate__()
    except Exception:  # Python code, which `read_backend` refuses
        return NotImplemented


def _normalizer_sign(normalizer: Any) -> Any:
    if type(normalizer) is normalizers.Sequence:
        return list(map(_normalizer_sign, cast(Any, normalizer)))
    if type(normalizer) is normalizers.Precompiled:
        return normalizer.normalize_str(_MAP_PROBE)
    return _state_of(normalizer)


def _table_sign(backend: Tokenizer, calls: dict[str, int]) -> Any:
    # `backend.model` is a new Python object each time, whose one field points to the table itself.
    model = backend.model
    address = ctypes.c_void_p.from_address(id(model) + object.__basicsize__).value
    return address, calls["train"] + calls["train_from_iterator"]


def _options_sign(backend: Tokenizer, calls: dict[str, int]) -> Any:
    model = backend.model
    return [getattr(model, name) for name in _MODEL_OPTIONS.get(type(model), ())]


_SIGNS: dict[str, Callable[[Tokenizer, dict[str, int]], Any]] = {
    "added_tokens": lambda _, calls: calls["add_tokens"] + calls["add_special_tokens"],
    "table": _table_sign,
    "model_options": _options_sign,
    "normalizer": lambda backend, _: _normalizer_sign(backend.normalizer),
    "pre_tokenizer": lambda backend, _: _state_of(backend.pre_tokenizer),
    "post_processor": lambda backend, _: _state_of(backend.post_processor),
    "decoder": lambda backend, _: _state_of(backend.decoder),
}
