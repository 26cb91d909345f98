"""Decoders: steps that say what each token adds to the decoded text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from .step import Step, StepKind

_CLEANUPS = (
    *((b" " + mark, mark) for mark in (b".", b"?", b"!", b",")),
    (b" ' ", b"'"),
    *((b" " + ending, ending) for ending in (b"n't", b"'m")),
    (b" do not", b" don't"),
    *((b" " + ending, ending) for ending in (b"'s", b"'ve", b"'re")),
)

_ANY_CLEANUP = re.compile(b"|".join(re.escape(spaced) for spaced, _ in _CLEANUPS))


class Decoder(Step):
    changes_tokens: ClassVar[bool] = True

    def text_of(self, token: bytes, is_first: bool) -> bytes:
        return token


@dataclass(frozen=True)
class ByteLevelDecoder(Decoder):
    """The tokens arrive as bytes already. No reader obeys these fields, but each one expects them."""

    add_prefix_space: bool = True
    trim_offsets: bool = True
    use_regex: bool = True

    changes_tokens = False


@dataclass(frozen=True)
class WordPieceDecoder(Decoder):
    """A token starts a word unless it has the prefix. `cleanup` re-attaches punctuation."""

    prefix: str
    cleanup: bool = True

    def text_of(self, token: bytes, is_first: bool) -> bytes:
        if not is_first:
            prefix = self.prefix.encode()
            token = token[len(prefix) :] if token.startswith(prefix) else b" " + token
        if self.cleanup and _ANY_CLEANUP.search(token):
            for spaced, joined in _CLEANUPS:
                token = token.replace(spaced, joined)
        return token


DECODERS = StepKind[Decoder](
    "decoder",
    "decoders",
    {
        "ByteLevel": ByteLevelDecoder,
        "WordPiece": WordPieceDecoder,
    },
)


def decoded(decoders: Sequence[Decoder], token: bytes, is_first: bool) -> bytes:
    for decoder in decoders:
        token = decoder.text_of(token, is_first)
    return token
