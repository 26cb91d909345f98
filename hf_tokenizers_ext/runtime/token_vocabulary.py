"""A model together with its added tokens, and everything that is derived from the two."""

import io
import pickle
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tokenizers import AddedToken

from .encoding_engine import Engine
from .model_checks import MAX_ID
from .token_decoding import Decoder, Joiner, refuse_negative


class Vocabulary:
    """Immutable: adding a token makes a new one, so threads and lazy encodings never see a change.

    Derived tables are built on first use and left out of pickles. That also keeps them out of the
    fingerprint that `datasets` takes of a tokenizer.
    """

    def __init__(self, model: Any, added: Mapping[int, AddedToken], joiner: Joiner) -> None:
        self.model = model
        self.joiner = joiner
        self.added = {id_: AddedToken(**token.__getstate__()) for id_, token in sorted(added.items())}
        self.added_ids = {token.content: id_ for id_, token in self.added.items()}
        self.table_size: int = model.id_count
        self.size = max(self.table_size, max(self.added, default=-1) + 1)
        self._check_added()

    def _check_added(self) -> None:
        for id_, token in self.added.items():
            name = f"the added token {token.content!r} (id {id_})"
            if not token.content:
                raise ValueError(f"{name} is empty")
            if not 0 <= id_ <= MAX_ID:
                raise ValueError(f"{name} needs an id between 0 and {MAX_ID:,}")
            if self.added_ids[token.content] != id_:
                raise ValueError(f"{name} is listed again with id {self.added_ids[token.content]}")
            if id_ < self.table_size and self.model.vocab.get(token.content) != id_:
                holder = self._table_tokens.get(id_, token.content)
                if holder != token.content:
                    raise ValueError(f"{name} takes an id that is already in use by {holder!r}")

    def __reduce__(self) -> tuple[Any, ...]:
        # `datasets` hashes with a pickler written in Python, which takes seconds over a large table but no
        # time over bytes. Without the memo, the bytes do not depend on which equal strings are one object.
        model = io.BytesIO()
        pickler = pickle.Pickler(model)
        pickler.fast = True
        pickler.dump(self.model)
        return _unpickled, (model.getvalue(), self.added, self.joiner)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Vocabulary":
        return self

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.model, self.added)

    def id_of(self, token: str) -> int | None:
        id_ = self.added_ids.get(token)
        return self.model.vocab.get(token) if id_ is None else id_

    def token_of(self, id_: int) -> str | None:
        refuse_negative(id_)
        return self.added[id_].content if id_ in self.added else self._table_tokens.get(id_)

    def bytes_of(self, id_: int) -> bytes | None:
        """An added token stands for its own text, unless ordinary text needs its id for other bytes."""
        refuse_negative(id_)
        if id_ in self.added and not self.spells_other_bytes(self.added[id_].content):
            return self.added[id_].content.encode()
        return self._table_bytes[id_] if id_ < self.table_size else None

    def spells_other_bytes(self, text: str) -> bool:
        """Whether BPE makes a token of this spelling from other text, as it makes "Ċ" from a line feed."""
        return not text.isascii() and text in self.model.vocab and text in self._byte_spellings

    @cached_property
    def _byte_spellings(self) -> frozenset[str]:
        return self.model.byte_spellings()

    def decoder(self, skip_special_tokens: bool) -> Decoder:
        return self._decoders[bool(skip_special_tokens)]

    @cached_property
    def _decoders(self) -> tuple[Decoder, Decoder]:
        tokens = [*self._table_bytes, *[None] * (self.size - self.table_size)]
        ordinary = tokens.copy()
        for id_, token in self.added.items():
            tokens[id_] = self.bytes_of(id_)
            ordinary[id_] = None if token.special else tokens[id_]
        return Decoder(tokens, self.joiner), Decoder(ordinary, self.joiner)

    @cached_property
    def _table_tokens(self) -> dict[int, str]:
        return self.model.tokens_by_id()

    @cached_property
    def _table_bytes(self) -> list[bytes | None]:
        return self.model.token_bytes()


def _unpickled(model: bytes, added: Mapping[int, AddedToken], joiner: Joiner) -> Vocabulary:
    return Vocabulary(pickle.loads(model), added, joiner)
