"""A codec that follows a `tokenizers.Tokenizer`, which anyone may change at any time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from threading import RLock
from typing import Any

from tokenizers import AddedToken, Tokenizer

from ..engine.codec import Codec
from ..engine.folding import ends_as_bytes
from ..engine.pipeline import Pipeline
from ..engine.tokenizer_json import read_decoders
from ..jit.forks import fork_safe
from ..steps.added_tokens import Added
from ..steps.normalizers import NORMALIZERS
from ..steps.pre_tokenizers import PRE_TOKENIZERS
from ..steps.templates import read_template
from .backend_changes import ANY, PARTS, change_marks, sign_of
from .backend_reading import as_added, entry_of, read_backend

STEP_FIELDS = {"normalizer": "normalizers", "pre_tokenizer": "pre_tokenizers", "decoder": "decoders"}
_STEP_READERS: dict[str, Callable[[Any], Any]] = {
    "normalizer": NORMALIZERS.read,
    "pre_tokenizer": PRE_TOKENIZERS.read,
    "decoder": read_decoders,
}
_RECENT_CODECS = 4  # Code Llama's class and NLLB's switch between a few pipelines in every call.

Build = Callable[[Codec], Tokenizer]

_changing = fork_safe(RLock())


class Live:
    """Holds a tokenizer's codec, and keeps it up to date with its backend if it has one.

    A pickle or a copy has the codec, and no backend.
    """

    def __init__(self, codec: Codec | None, backend: Tokenizer | None = None) -> None:
        self.codec: Any = codec  # It is None until the backend could be read.
        self.backend: Any = None
        self.last_call: Any = None  # `usual_options` keeps the options that it read last here.
        self._fault: str | None = None  # This says why the backend, as last seen, cannot be followed.
        if backend is not None:
            self._follow(backend)

    def lend(self, build: Build) -> Tokenizer:
        """The backend, which is built and followed from the first request on."""
        with _changing:
            if self.backend is None:
                self._follow(build(self.codec))
        return self.backend

    def current(self) -> Codec:
        """The codec, caught up with the backend. A `ValueError` names what cannot be run."""
        if self.backend is not None:
            if not self._marks or self._marks[ANY] is not self._marks_seen.get(ANY):
                self._catch_up()
            if self._fault:
                raise ValueError(self._fault)
        return self.codec

    def change(self, codec: Codec, build: Build) -> None:
        """Take another codec. The backend stays the same object, which callers may be holding."""
        with _changing:
            self.codec = codec
            if self.backend is not None:
                self.backend.__setstate__(build(codec).__getstate__())
                self._follow(self.backend)

    def add_tokens(self, tokens: Sequence[Added], build: Build) -> int:
        """Add tokens to the codec and to the backend, and return how many were new or changed."""
        with _changing:
            self.codec, count = self.current().with_tokens(tokens)
            if count and self.backend is not None:
                texts = [token.content for token in tokens]
                ids = list(map(self.codec.id_of, texts))
                self.backend.add_tokens([AddedToken(**self.codec.added[id_]._asdict()) for id_ in ids])
                if list(map(self.backend.token_to_id, texts)) == ids:
                    self._follow(self.backend)
                else:  # The backend numbers added tokens another way where the ids have gaps.
                    self.change(self.codec, build)
        return count

    # A subclass may make its codecs another way.
    codec_of: Callable[[Pipeline, Mapping[int, Added]], Codec] = Codec

    def _accept(self, codec: Codec) -> None:
        """A subclass raises `ValueError` here to refuse the backend as it is now."""

    def _follow(self, backend: Tokenizer) -> None:
        """Watch a backend for changes from now on. The codec, if there is one yet, must describe it."""
        self._marks = change_marks() or {}
        self._marks_seen = self._marks | {ANY: object()}
        self._seen = self._read = tuple(sign_of(backend, part) for part in PARTS)
        self._listed = backend.get_added_tokens_decoder()
        self._recent: dict[tuple[Any, ...], Codec] = {self._read: self.codec}
        self.backend = backend  # This comes last, because other threads look at it without the lock.

    def _catch_up(self) -> None:
        with _changing:
            marks, seen = self._marks.copy(), self._marks_seen
            self._seen = signs = tuple(
                sign if marks and marks[part] is seen[part] else sign_of(self.backend, part)
                for part, sign in zip(PARTS, self._seen, strict=True)
            )
            try:
                if signs != self._read or self.codec is None:
                    self._read_changes(signs)
                self._accept(self.codec)
                self._fault = None
            except ValueError as error:
                self._fault = str(error)
            self._marks_seen = marks  # This comes last, because other threads look at it without the lock.

    def _read_changes(self, signs: tuple[Any, ...]) -> None:
        changed = {part for part, new, old in zip(PARTS, signs, self._read, strict=True) if new != old}
        has_other_tokens = not changed.isdisjoint(("table", "added_tokens"))
        listed = self.backend.get_added_tokens_decoder() if has_other_tokens else self._listed
        self.codec = self._recent.get(signs) or self._changed_codec(changed, listed)
        kept = [] if has_other_tokens else [*self._recent.items()][1 - _RECENT_CODECS :]
        self._listed, self._read, self._recent = listed, signs, dict([*kept, (signs, self.codec)])

    def _changed_codec(self, changed: set[str], listed: Mapping[int, AddedToken]) -> Codec:
        """Only what has changed is read again. The rest stays as it is, with its compiled tables."""
        backend, codec = self.backend, self.codec
        if codec is None:
            source = read_backend(backend)
            return self.codec_of(source.pipeline, source.added_tokens)
        steps = changed & STEP_FIELDS.keys()
        fields = {STEP_FIELDS[part]: _STEP_READERS[part](entry_of(backend, part)) for part in steps}
        # The pre-tokenizer decides whether a BPE table is of bytes or of characters.
        is_byte_level = ends_as_bytes(fields.get("pre_tokenizers", codec.pipeline.pre_tokenizers))
        is_other_kind = codec.model.has_stock_twin and is_byte_level != codec.pipeline.is_byte_level
        if is_other_kind or changed & {"table", "model_options"}:
            source = read_backend(backend)
            fields["model"] = source.pipeline.model
            codec = self.codec_of(replace(codec.pipeline, **fields), source.added_tokens)
        else:
            codec = self.codec_of(replace(codec.pipeline, **fields), codec.added) if fields else codec
            if "added_tokens" in changed:
                codec = _grown(codec, self._listed, listed)
        if "post_processor" in changed:
            codec = codec.with_template(read_template(entry_of(backend, "post_processor")))
            codec.check_template()
        return codec

    def __reduce__(self) -> tuple[Any, ...]:
        return Live, (self.current(),)


def _grown(codec: Codec, old: Mapping[int, AddedToken], new: Mapping[int, AddedToken]) -> Codec:
    """The codec with the tokens that a backend has gained or changed between two listings."""
    tokens = {id_: as_added(new[id_]) for id_ in sorted(new) if new[id_] != old.get(id_)}
    grown, _ = codec.with_tokens(tokens.values())
    if all(grown.id_of(token.content) == id_ for id_, token in tokens.items()):
        return grown
    return Codec(codec.pipeline, codec.added | tokens)
