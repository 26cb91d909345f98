"""Ids back to bytes and text, all at once or one token at a time.

Any chain of decoders can run on the tokens themselves. In most published chains each token stands for bytes
of its own, so a text is a join of entries from a table.
"""

import codecs
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ..jit.background import as_allowed
from ..jit.lazy_attributes import lazy
from ..steps.decoders import (
    BYTE_OF_TOKEN,
    REPLACEMENT_CHARACTER,
    ByteFallback,
    ByteLevelDecoder,
    Decoder,
    Memory,
    ReplaceDecoder,
    SentencePieceDecoder,
    StripOpening,
    TokenDecoder,
    streamable,
)
from ..text.byte_alphabet import unspell
from ..text.errors import BadInput
from .batch_decoding import DecodingTable, Spellings

TokenById = Sequence[str | None]  # An id that decodes to nothing has None.


class TokenRule(NamedTuple):
    """Gives a token its bytes, whatever stands around it."""

    steps: Sequence[TokenDecoder]
    encode: Callable[[str], bytes]
    stripped: bytes  # These bytes are removed from the start of a text.

    def __call__(self, tokens: list[str], are_first: bool) -> list[bytes]:
        for step in self.steps:
            tokens = step.rewrite(tokens, are_first)
        data = list(map(self.encode, tokens))
        return [each.removeprefix(self.stripped) for each in data] if are_first and self.stripped else data


def _token_rule(chain: Sequence[Decoder], tokens: TokenById) -> TokenRule | None:
    """The rule that equals a chain of decoders, or None if a token's bytes depend on its neighbours."""
    rest, stripped = list(chain), b""
    encode: Callable[[str], bytes] = str.encode
    match rest:
        case [SentencePieceDecoder() as step]:
            return TokenRule([step], _fallback_bytes if step.byte_fallback else encode, stripped)
    match rest[-1:]:
        case [StripOpening(content, start=1)] if content.isascii():
            rest, stripped = rest[:-1], content.encode()
    match rest[-1:]:
        case [ByteLevelDecoder()]:
            rest, encode = rest[:-1], unspell
        case [ByteFallback()]:
            rest, encode = rest[:-1], _fallback_bytes
    steps = [step for step in rest if isinstance(step, TokenDecoder)]
    # An empty token would hide the start of the text, or the border between two runs of bytes.
    keeps_text = all(isinstance(step, ReplaceDecoder) and step.content for step in steps)
    if (stripped or encode is _fallback_bytes) and (not keeps_text or "" in tokens):
        return None
    return TokenRule(steps, encode, stripped) if len(steps) == len(rest) else None


def _fallback_bytes(token: str) -> bytes:
    return BYTE_OF_TOKEN.get(token) or token.encode()


def _token_at(tokens: TokenById, id_: int) -> str | None:
    refuse_negative(id_ := operator.index(id_))
    return tokens[id_] if id_ < len(tokens) else None


class TextById(dict[int, bytes]):
    """The bytes that each id adds to a text, filled in as ids are met.

    Being a dict lets `bytes.join` and `map` do a whole row without a Python loop, and leaves unknown
    and negative ids to `__missing__`.
    """

    def __init__(self, tokens: TokenById, rule: TokenRule) -> None:
        self._tokens, self._rule = tokens, rule
        self._only_encodes = not (rule.steps or rule.stripped)
        self._openings: dict[int, bytes] = {}

    def __missing__(self, id_: int) -> bytes:
        if (token := _token_at(self._tokens, id_)) is None:
            return b""
        text = self._rule.encode(token) if self._only_encodes else self._rule([token], False)[0]
        self[operator.index(id_)] = text
        return text

    def opening(self, id_: int) -> bytes | None:
        """The bytes of `id_` at the start of a text, or None if it does not show."""
        id_ = operator.index(id_)
        if id_ not in self._openings and (token := _token_at(self._tokens, id_)) is not None:
            self._openings[id_] = self[id_] if self._only_encodes else self._rule([token], True)[0]
        return self._openings.get(id_)

    def decode(self, ids: Sequence[int]) -> bytes:
        remaining = iter(ids)
        for id_ in remaining:
            if (opening := self.opening(id_)) is not None:
                return opening + b"".join(map(self.__getitem__, remaining))
        return b""

    @lazy
    def table(self) -> DecodingTable:
        """The bytes of all ids, laid out for the kernel that decodes batches."""
        tokens = [token or "" for token in self._tokens]
        first = later = Spellings(self._rule(tokens, False))
        if not self._only_encodes:
            first = Spellings(self._rule(tokens, True))
        return DecodingTable(shown=[token is not None for token in self._tokens], first=first, later=later)

    def __getstate__(self) -> dict[str, object]:
        """A stream may be pickled, but the table holds addresses."""
        return {name: value for name, value in vars(self).items() if name != "table"}


class Decoding:
    """A vocabulary's tokens and its decoders."""

    def __init__(self, tokens: TokenById, decoders: Sequence[Decoder]) -> None:
        self.tokens, self.chain = tokens, streamable(decoders)
        rule = _token_rule(self.chain, tokens)
        self._texts = None if rule is None else TextById(tokens, rule)
        # One bad byte spoils its whole run, which the table cannot know.
        self._has_byte_runs = not {ByteFallback, SentencePieceDecoder}.isdisjoint(map(type, self.chain))
        # The table takes a space from the first token only.
        self._strips_spaces = any(getattr(step, "remove_extra_whitespaces", False) for step in self.chain)

    def text(self, ids: Sequence[int]) -> str:
        if self._texts is not None:
            text = self._texts.decode(ids).decode(errors="replace")
            if self._is_sure(text):
                return text
        return self.join(self.shown(ids))

    def texts(self, rows: Sequence[list[int]]) -> list[str]:
        """The texts of many rows, from a kernel if it is ready."""
        by_id = self._texts
        texts = None if by_id is None else as_allowed(lambda: by_id.table.decode(rows))
        if texts is None:
            return list(map(self.text, rows))
        return [text if self._is_sure(text) else self.text(rows[at]) for at, text in enumerate(texts)]

    def data(self, ids: Sequence[int]) -> bytes:
        return self.text(ids).encode() if self._texts is None else self._texts.decode(ids)

    def stream(self) -> "IncrementalDecoder":
        return _ChainStream(self) if self._texts is None or self._has_byte_runs else _TableStream(self._texts)

    def shown(self, ids: Iterable[int]) -> list[str]:
        return [token for id_ in ids if (token := _token_at(self.tokens, id_)) is not None]

    def join(self, tokens: list[str], memories: Sequence[Memory] = (), is_final: bool = True) -> str:
        for step, memory in zip(self.chain, memories or [Memory() for _ in self.chain], strict=True):
            tokens = step.decode(tokens, memory, is_final)
        return "".join(tokens)

    def _is_sure(self, text: str) -> bool:
        """Whether a text that was joined from the table is certainly what the decoders would give."""
        if self._strips_spaces and text.startswith(" "):
            return False
        return not (self._has_byte_runs and REPLACEMENT_CHARACTER in text)


class IncrementalDecoder(ABC):
    """Decodes a stream of ids in constant time per token.

    What a later token could change, such as an unfinished character, is held back, so text once returned is
    final. All the results of `step`, and then `flush`, add up to what `decode` gives for the same ids.
    """

    @abstractmethod
    def step(self, token_id: int) -> str:
        """The text that this token completes, which may be empty."""

    @abstractmethod
    def flush(self) -> str:
        """End the stream, and get ready for another. An unfinished character comes out as U+FFFD."""


class _TableStream(IncrementalDecoder):
    def __init__(self, texts: TextById) -> None:
        self._texts = texts
        self._characters = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._has_started = False

    def step(self, token_id: int) -> str:
        text = self._texts[token_id] if self._has_started else self._texts.opening(token_id)
        self._has_started = text is not None
        return self._characters.decode(text or b"")

    def flush(self) -> str:
        self._has_started = False
        return self._characters.decode(b"", final=True)


class _ChainStream(IncrementalDecoder):
    def __init__(self, decoding: Decoding) -> None:
        self._decoding, self._memories = decoding, [Memory() for _ in decoding.chain]

    def step(self, token_id: int) -> str:
        return self._decoding.join(self._decoding.shown([token_id]), self._memories, is_final=False)

    def flush(self) -> str:
        memories, self._memories = self._memories, [Memory() for _ in self._memories]
        return self._decoding.join([], memories)


def refuse_negative(id_: int) -> None:
    if id_ < 0:
        raise BadInput(f"cannot decode the negative id {id_}; remove ignored labels such as -100 first")
