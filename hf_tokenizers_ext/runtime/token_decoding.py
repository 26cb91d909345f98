"""Ids back to bytes and text, all at once or one token at a time."""

import codecs
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .batch_decoding import DecodingTable, Spellings

_CLEANUPS = (
    *((b" " + mark, mark) for mark in (b".", b"?", b"!", b",")),
    (b" ' ", b"'"),
    *((b" " + ending, ending) for ending in (b"n't", b"'m")),
    (b" do not", b" don't"),
    *((b" " + ending, ending) for ending in (b"'s", b"'ve", b"'re")),
)
_ANY_CLEANUP = re.compile(b"|".join(re.escape(spaced) for spaced, _ in _CLEANUPS))


@dataclass(frozen=True)
class Joiner:
    """What a token adds to the decoded text. By default, exactly its bytes."""

    def first(self, token: bytes) -> bytes:
        return token

    def later(self, token: bytes) -> bytes:
        return token


@dataclass(frozen=True)
class WordJoiner(Joiner):
    """WordPiece's rule: a token starts a word unless it has the prefix. `cleanup` re-attaches punctuation."""

    prefix: bytes
    cleanup: bool = True

    def first(self, token: bytes) -> bytes:
        if self.cleanup and _ANY_CLEANUP.search(token):
            for spaced, joined in _CLEANUPS:
                token = token.replace(spaced, joined)
        return token

    def later(self, token: bytes) -> bytes:
        return self.first(token[len(self.prefix) :] if token.startswith(self.prefix) else b" " + token)


class Decoder(dict[int, bytes]):
    """The bytes that each id adds to a text, filled in as ids are met.

    Being a dict lets `bytes.join` and `map` do a whole row without a Python loop, and leaves unknown
    and negative ids to `__missing__`. `tokens` has None for an id that decodes to nothing.
    """

    def __init__(self, tokens: Sequence[bytes | None], joiner: Joiner) -> None:
        self._tokens = tokens
        self._joiner = joiner

    def __missing__(self, id_: int) -> bytes:
        index = operator.index(id_)
        token = self._bytes_of(index)
        if token is None:
            return b""
        piece = self[index] = self._joiner.later(token)
        return piece

    def opening(self, id_: int) -> bytes | None:
        """The bytes of `id_` at the start of a text, or None if it does not show."""
        token = self._bytes_of(operator.index(id_))
        return None if token is None else self._joiner.first(token)

    def decode(self, ids: Sequence[int]) -> bytes:
        remaining = iter(ids)
        for id_ in remaining:
            if (opening := self.opening(id_)) is not None:
                return opening + b"".join(map(self.__getitem__, remaining))
        return b""

    @cached_property
    def table(self) -> DecodingTable:
        """All ids at once, for batches."""
        tokens = [token or b"" for token in self._tokens]
        if type(self._joiner) is Joiner:
            first = later = Spellings(tokens)
        else:
            first = Spellings(list(map(self._joiner.first, tokens)))
            later = Spellings(list(map(self._joiner.later, tokens)))
        return DecodingTable(shown=[token is not None for token in self._tokens], first=first, later=later)

    def __getstate__(self) -> dict[str, object]:
        """A stream may be pickled, but the table holds addresses."""
        return {name: value for name, value in vars(self).items() if name != "table"}

    def _bytes_of(self, id_: int) -> bytes | None:
        refuse_negative(id_)
        return self._tokens[id_] if id_ < len(self._tokens) else None


class IncrementalDecoder:
    """Decodes a stream of ids in constant time per token.

    The bytes of an unfinished character are held back, so text once returned is final. All the results
    of `step`, and then `flush`, add up to what `decode` gives for the same ids.
    """

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._characters = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._has_started = False

    def step(self, token_id: int) -> str:
        """The text that this token completes, which may be empty."""
        piece = self._decoder[token_id] if self._has_started else self._decoder.opening(token_id)
        self._has_started = piece is not None
        return self._characters.decode(piece or b"")

    def flush(self) -> str:
        """End the stream, and get ready for another. An unfinished character comes out as U+FFFD."""
        self._has_started = False
        return self._characters.decode(b"", final=True)


def refuse_negative(id_: int) -> None:
    if id_ < 0:
        raise ValueError(f"cannot decode the negative id {id_}; remove ignored labels such as -100 first")
