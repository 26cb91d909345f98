"""Ids back to bytes and text, all at once or one token at a time."""

import codecs
import operator
from collections.abc import Sequence

from ..folder.forks import lazy
from ..steps.decoders import Decoder, decoded
from .batch_decoding import DecodingTable, Spellings


class TextById(dict[int, bytes]):
    """The bytes that each id adds to a text, filled in as ids are met.

    Being a dict lets `bytes.join` and `map` do a whole row without a Python loop, and leaves unknown
    and negative ids to `__missing__`. `tokens` has None for an id that decodes to nothing.
    """

    def __init__(self, tokens: Sequence[bytes | None], decoders: Sequence[Decoder]) -> None:
        self._tokens = tokens
        self._decoders = [decoder for decoder in decoders if decoder.changes_tokens]

    def __missing__(self, id_: int) -> bytes:
        index = operator.index(id_)
        token = self._bytes_of(index)
        if token is None:
            return b""
        text = self[index] = decoded(self._decoders, token, is_first=False)
        return text

    def opening(self, id_: int) -> bytes | None:
        """The bytes of `id_` at the start of a text, or None if it does not show."""
        token = self._bytes_of(operator.index(id_))
        return None if token is None else decoded(self._decoders, token, is_first=True)

    def decode(self, ids: Sequence[int]) -> bytes:
        remaining = iter(ids)
        for id_ in remaining:
            if (opening := self.opening(id_)) is not None:
                return opening + b"".join(map(self.__getitem__, remaining))
        return b""

    @lazy
    def table(self) -> DecodingTable:
        """All ids at once, for batches."""
        tokens = [token or b"" for token in self._tokens]
        if self._decoders:
            first, later = (
                Spellings([decoded(self._decoders, token, is_first) for token in tokens])
                for is_first in (True, False)
            )
        else:
            first = later = Spellings(tokens)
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

    def __init__(self, texts: TextById) -> None:
        self._texts = texts
        self._characters = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._has_started = False

    def step(self, token_id: int) -> str:
        """The text that this token completes, which may be empty."""
        text = self._texts[token_id] if self._has_started else self._texts.opening(token_id)
        self._has_started = text is not None
        return self._characters.decode(text or b"")

    def flush(self) -> str:
        """End the stream, and get ready for another. An unfinished character comes out as U+FFFD."""
        self._has_started = False
        return self._characters.decode(b"", final=True)


def refuse_negative(id_: int) -> None:
    if id_ < 0:
        raise ValueError(f"cannot decode the negative id {id_}; remove ignored labels such as -100 first")
