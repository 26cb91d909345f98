"""A whole tokenizer without transformers: a pipeline, its added tokens, and what encodes and decodes."""

import io
import operator
import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..jit.lazy_attributes import lazy
from ..models.model import MAX_ID
from ..steps.added_tokens import Added
from ..steps.decoders import ByteLevelDecoder, Decoder
from ..steps.normalizers import ByteLevelNormalizer, Prepend, Replace, SentencePieceNormalizer
from ..steps.templates import Template
from ..text.byte_alphabet import spell
from .decoding import Decoding, refuse_negative
from .engine import Engine
from .pipeline import Pipeline
from .special_pieces import without_special_pieces

_MARKING_STEPS = (Prepend, Replace, ByteLevelNormalizer, SentencePieceNormalizer)


class Codec:
    """Immutable: adding a token makes a new one, so threads and lazy encodings never see a change.

    Derived tables are built on first use and left out of pickles. That also keeps them out of the
    fingerprint that `datasets` takes of a tokenizer.
    """

    def __init__(self, pipeline: Pipeline, added: Mapping[int, Added]) -> None:
        self.pipeline, self.model, self.template = pipeline, pipeline.model, pipeline.template
        # A codec that grows from this one appends to this log, so that adding a token copies nothing.
        self._log, self._length = list(added.items()), len(added)
        self._latest = {token.content: (id_, token) for id_, token in self._log}
        self.size = max(self.model.id_count, max(added, default=-1) + 1)
        for id_, token in self._log:
            self._check_added(id_, token)
            if (other := self._latest[token.content][0]) != id_:
                raise _bad_token(id_, token, f"is listed again with id {other}")

    def with_tokens(self, tokens: Iterable[Added]) -> tuple["Codec", int]:
        """A codec with more tokens, and how many were new or changed. Only one thread at a time may call."""
        if self._length < len(self._log):  # A copy of the tokenizer has grown another way.
            return Codec(self.pipeline, self.added).with_tokens(tokens)
        size, changed, count, vocab = self.size, dict[str, tuple[int, Added]](), 0, self.model.vocab
        for token in tokens:
            text = token.content
            id_, known = changed.get(text) or self._latest.get(text) or (None, None)
            if known and known.special:  # As in the stock backend, a special token stays special.
                token = token._replace(special=True)
            if token != known:
                id_ = self.model.row_of(text) if id_ is None and text in vocab else id_
                if id_ is None:
                    id_, size = size, size + 1
                if not text or id_ > MAX_ID:
                    self._check_added(id_, token)
                changed[text], count = (id_, token), count + 1
        if not count:
            return self, 0
        self._log += changed.values()
        self._latest |= changed
        grown = object.__new__(Codec)
        grown.pipeline, grown.model, grown.template = self.pipeline, self.model, self.template
        grown.size = size
        grown._log, grown._length, grown._latest = self._log, len(self._log), self._latest
        return grown, count

    def has_added(self, text: str) -> bool:
        """Like `text in added_ids`, but the newest codec answers without building that dict."""
        return text in (self._latest if self._length == len(self._log) else self.added_ids)

    def _check_added(self, id_: int, token: Added) -> None:
        if not token.content:
            raise _bad_token(id_, token, "is empty")
        if not 0 <= id_ <= MAX_ID:
            raise _bad_token(id_, token, f"needs an id between 0 and {MAX_ID:,}")
        may_clash = id_ < self.model.id_count and self.model.vocab.get(token.content) != id_
        if may_clash and (holder := self.model.tokens.get(id_, token.content)) != token.content:
            raise _bad_token(id_, token, f"takes an id that is already in use by {holder!r}")

    def with_template(self, template: Template) -> "Codec":
        """The new codec shares this one's engine and decoding tables, which no template affects."""
        return self._with(pipeline=replace(self.pipeline, template=template), template=template)

    def strict(self) -> "Codec":
        """A twin for `allowed_special`, whose model never finds a special token among its own pieces."""
        return self._with(engine=self.strict_engine)

    def _with(self, **changes: Any) -> "Codec":
        other = object.__new__(Codec)
        vars(other).update(vars(self), **changes)
        return other

    def check_template(self) -> None:
        for id_ in self.template.special_ids:
            if type(id_) is not int or id_ < 0 or self.token_of(id_) is None:
                raise ValueError(f"the post-processor uses the id {id_!r}, which is not in the vocabulary")

    def __reduce__(self) -> tuple[Any, ...]:
        # `datasets` hashes with a pickler written in Python, which takes seconds over a large table but no
        # time over bytes. Without the memo, the bytes do not depend on which equal strings are one object.
        pickler = pickle.Pickler(content := io.BytesIO())
        pickler.fast = True
        pickler.dump((self.pipeline, self.added))
        return _unpickled, (content.getvalue(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Codec":
        return self

    @lazy
    def added(self) -> dict[int, Added]:
        return dict(sorted(self._log[: self._length], key=operator.itemgetter(0)))

    @lazy
    def added_ids(self) -> dict[str, int]:
        return {token.content: id_ for id_, token in self.added.items()}

    @lazy
    def engine(self) -> Engine:
        return Engine(self.pipeline, self.added)

    @lazy
    def strict_engine(self) -> Engine:
        model = without_special_pieces(self.model, self.added)
        return self.engine if model is self.model else Engine(replace(self.pipeline, model=model), self.added)

    def id_of(self, token: str) -> int | None:
        id_ = self.added_ids.get(token)
        return self.model.vocab.get(token) if id_ is None else id_

    def token_of(self, id_: int) -> str | None:
        refuse_negative(id_)
        return self.added[id_].content if id_ in self.added else self.model.tokens.get(id_)

    def tokens_of(self, ids: Sequence[int]) -> list[Any]:
        """`token_of` for each id."""
        refuse_negative(min(ids, default=0))
        added, token = self.added, self.model.tokens.get
        return [added[id_].content if id_ in added else token(id_) for id_ in ids]

    def join(self, tokens: Sequence[str]) -> str:
        """The text of tokens given by their spelling, which need not be in the vocabulary."""
        decoding = self.decoding(skip_special_tokens=False)

        def spelling(token: str) -> str:
            if (id_ := self.id_of(token)) is not None:
                return decoding.tokens[id_] or ""
            return spell(token.encode()) if self._decodes_to_bytes else token

        return decoding.join(list(map(spelling, tokens)))

    def decoding(self, skip_special_tokens: bool) -> Decoding:
        return self._decodings[bool(skip_special_tokens)]

    @lazy
    def _decodings(self) -> tuple[Decoding, Decoding]:
        tokens = list(map(self.model.tokens.get, range(self.size)))
        decoders = (ByteLevelDecoder(),) if self._decodes_to_bytes else self.pipeline.decoders
        if self._decodes_to_bytes:
            tokens[: self.model.id_count] = [spell(data or b"") for data in self.model.token_bytes()]
        ordinary = tokens.copy()
        for id_, token in self._added_spellings(decoders).items():
            tokens[id_], ordinary[id_] = token, None if self.added[id_].special else token
        return Decoding(tokens, decoders), Decoding(ordinary, decoders)

    @property
    def _decodes_to_bytes(self) -> bool:
        return not (self.model.needs_decoder or self.pipeline.decoders)

    def _added_spellings(self, decoders: Sequence[Decoder]) -> dict[int, str]:
        """The added tokens as the decoders should see them.

        Each stands for its own text, unless ordinary text needs its id for other bytes. One that matches
        normalized text gets the marks, such as `▁`, that it took from there, but keeps its case and accents.
        """
        texts = {id_: token.content for id_, token in self.added.items()}
        marking = [step for step in self.pipeline.normalizers if isinstance(step, _MARKING_STEPS)]
        marked = [id_ for id_, token in self.added.items() if token.normalized and marking]
        for step in marking:
            texts |= {id_: step.applied_to(texts[id_]) for id_ in marked}
        if decoders and isinstance(decoders[0], ByteLevelDecoder):
            spelled = set(marked if ByteLevelNormalizer() in marking else ())
            for id_, text in texts.items():
                if id_ not in spelled and not self.model.spells_other_bytes(text):
                    texts[id_] = spell(text.encode())
        return texts


def _bad_token(id_: int, token: Added, fault: str) -> ValueError:
    return ValueError(f"the added token {token.content!r} (id {id_}) {fault}")


def _unpickled(content: bytes) -> Codec:
    return Codec(*pickle.loads(content))
