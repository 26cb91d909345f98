"""Decoders: steps that turn tokens into the parts of a text. Each can take its tokens in instalments."""

import codecs
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from string import hexdigits

from ..text.byte_alphabet import unspell
from ..text.gathering import rewritten
from .normalizers import TEXT_STARTS, Replace, SentencePieceNormalizer
from .pre_tokenizers import Metaspace
from .sentencepiece_rules import SPACE_MARK
from .step import Json, Step, StepKind

REPLACEMENT_CHARACTER = "\ufffd"
# The stock backend reads the digits in either case, and takes a plus sign for the first.
BYTE_OF_TOKEN = {f"<0x{a}{b}>": bytes([int(a + b, 16)]) for a in hexdigits + "+" for b in hexdigits}

# `surrogateescape` writes a bad byte as one of these code points.
_BAD_BYTES = dict.fromkeys(range(0xDC80, 0xDD00), REPLACEMENT_CHARACTER)
_OPENING_SPACES = {
    start + run: most for start in TEXT_STARTS for run, most in ((" ", 1), (" +", sys.maxsize))
}
_CLEANUPS = (
    *((" " + mark, mark) for mark in ".?!,"),
    (" ' ", "'"),
    *((" " + ending, ending) for ending in ("n't", "'m")),
    (" do not", " don't"),
    *((" " + ending, ending) for ending in ("'s", "'ve", "'re")),
)
_ANY_CLEANUP = re.compile("|".join(re.escape(spaced) for spaced, _ in _CLEANUPS))


@dataclass
class Memory:
    """What a decoder keeps from one instalment of a text for the next."""

    count: int = 0
    tokens: list[str] = field(default_factory=list)
    data: bytearray = field(default_factory=bytearray)


class Decoder(Step):
    def decode(self, tokens: list[str], memory: Memory, is_final: bool) -> list[str]:
        """The parts that no later token can change."""
        raise NotImplementedError


class TokenDecoder(Decoder):
    """A decoder that needs no context but whether a token is the first."""

    def rewrite(self, tokens: list[str], are_first: bool) -> list[str]:
        raise NotImplementedError

    def decode(self, tokens: list[str], memory: Memory, is_final: bool) -> list[str]:
        if memory.count or not tokens:
            return self.rewrite(tokens, are_first=False)
        memory.count = 1
        return self.rewrite(tokens[:1], are_first=True) + self.rewrite(tokens[1:], are_first=False)


@dataclass(frozen=True)
class Spaced(TokenDecoder):
    """What the stock backend does without a decoder."""

    def rewrite(self, tokens: list[str], are_first: bool) -> list[str]:
        return tokens if are_first else [" " + token for token in tokens]


@dataclass(frozen=True)
class WordPieceDecoder(TokenDecoder):
    """A token starts a word unless it has the prefix. `cleanup` re-attaches punctuation."""

    prefix: str
    cleanup: bool = True

    def rewrite(self, tokens: list[str], are_first: bool) -> list[str]:
        if not are_first:
            prefix = self.prefix
            tokens = [token[len(prefix) :] if token.startswith(prefix) else " " + token for token in tokens]
        return list(map(_cleaned_up, tokens)) if self.cleanup else tokens


@dataclass(frozen=True)
class MetaspaceDecoder(TokenDecoder, Metaspace):
    split: bool = field(default=True, repr=False)  # Only the pre-tokenizer obeys `split`.

    def rewrite(self, tokens: list[str], are_first: bool) -> list[str]:
        space = "" if are_first and self.prepend_scheme != "never" else " "
        return [token.replace(self.replacement, space) for token in tokens]


@dataclass(frozen=True)
class ReplaceDecoder(TokenDecoder, Replace):
    def rewrite(self, tokens: list[str], are_first: bool) -> list[str]:
        if string := self.literal:
            return [token.replace(string, self.content) for token in tokens]
        return list(map(self.applied_to, tokens))


@dataclass(frozen=True)
class StripDecoder(TokenDecoder):
    """Takes up to `start` of a character from the front of each token, and up to `stop` from its end."""

    content: str
    start: int
    stop: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.content) != 1 or min(self.start, self.stop) < 0:
            raise ValueError(f"the decoder {self} needs one character, and counts from 0 up")

    def rewrite(self, tokens: list[str], are_first: bool) -> list[str]:
        return list(map(self._stripped, tokens))

    def _stripped(self, token: str) -> str:
        token = token[: self.start].lstrip(self.content) + token[self.start :]
        kept = max(len(token) - self.stop, 0)
        return token[:kept] + token[kept:].rstrip(self.content)


@dataclass(frozen=True)
class BPEDecoder(Decoder):
    """The suffix ends a word. It becomes a space, except in the last token."""

    suffix: str

    def decode(self, tokens: list[str], memory: Memory, is_final: bool) -> list[str]:
        tokens = memory.tokens + tokens
        memory.tokens = [tokens.pop()] if tokens and self.suffix in tokens[-1] else []
        last = [token.replace(self.suffix, "") for token in memory.tokens if is_final]
        return [token.replace(self.suffix, " ") for token in tokens] + last


@dataclass(frozen=True)
class CTC(Decoder):
    """The decoder of speech models, which repeat a token for as long as it sounds."""

    pad_token: str
    word_delimiter_token: str
    cleanup: bool

    def decode(self, tokens: list[str], memory: Memory, is_final: bool) -> list[str]:
        parts = []
        for token in tokens:
            if [token] != memory.tokens:
                memory.tokens, part = [token], token.replace(self.pad_token, "")
                if self.cleanup:
                    part = _cleaned_up(part).replace(self.word_delimiter_token, " ")
                parts.append(part)
        return list(filter(None, parts))


@dataclass(frozen=True)
class ByteFallback(Decoder):
    """A run of tokens such as `<0x0A>` becomes its text, or else U+FFFD for every one of its bytes."""

    def decode(self, tokens: list[str], memory: Memory, is_final: bool) -> list[str]:
        parts, run = [], memory.data
        for token in tokens:
            if byte := BYTE_OF_TOKEN.get(token):
                run += byte
                continue
            if run:
                parts += self._emptied(run)
            parts.append(token)
        return parts + self._emptied(run) if is_final and run else parts

    @staticmethod
    def _emptied(run: bytearray) -> list[str]:
        try:
            return [run.decode()]
        except UnicodeDecodeError:
            return [REPLACEMENT_CHARACTER] * len(run)
        finally:
            run.clear()


@dataclass(frozen=True)
class SentencePieceDecoder(TokenDecoder):
    """Unlike `ByteFallback`, sentencepiece keeps the sound characters of a broken run of bytes."""

    unk_piece: str
    unk_surface: str
    byte_fallback: bool
    add_dummy_prefix: bool  # The first piece loses its mark.
    remove_extra_whitespaces: bool  # Every piece loses its mark, until there is some text.

    has_stock_twin = False

    def rewrite(self, tokens: list[str], are_first: bool) -> list[str]:
        if are_first and (self.add_dummy_prefix or self.remove_extra_whitespaces):
            tokens = [token.removeprefix(SPACE_MARK) for token in tokens]
        return [
            self.unk_surface if token == self.unk_piece else token.replace(SPACE_MARK, " ")
            for token in tokens
        ]

    def decode(self, tokens: list[str], memory: Memory, is_final: bool) -> list[str]:
        parts, run = [], memory.data
        for token in tokens:
            if self.byte_fallback and (byte := BYTE_OF_TOKEN.get(token)):
                run += byte
                memory.count = 1
                continue
            if run:
                parts.append(self._emptied(run))
            parts += self.rewrite([token], are_first=not memory.count)
            memory.count |= bool(parts[-1]) or not self.remove_extra_whitespaces
        return [*parts, self._emptied(run)] if is_final and run else parts

    @staticmethod
    def _emptied(run: bytearray) -> str:
        text = run.decode(errors="surrogateescape").translate(_BAD_BYTES)
        run.clear()
        return text

    def nearest_entries(self) -> list[Json]:
        spaces = {"type": "Replace", "pattern": {"String": SPACE_MARK}, "content": " "}
        unprefix = {"type": "Strip", "content": " ", "start": int(self.add_dummy_prefix), "stop": 0}
        return [spaces, {"type": "ByteFallback"}, {"type": "Fuse"}, unprefix]


@dataclass(frozen=True)
class Denormalizer(Decoder, SentencePieceNormalizer):
    """sentencepiece's rules for decoded text, which need all of it."""

    def decode(self, tokens: list[str], memory: Memory, is_final: bool) -> list[str]:
        memory.tokens += tokens
        return (
            [data.decode() for data in rewritten([self.rewriter()], ["".join(memory.tokens)])]
            if is_final
            else []
        )

    def nearest_entries(self) -> list[Json]:
        return []


@dataclass(frozen=True)
class Fuse(Decoder):
    """Joins all tokens into one."""

    def decode(self, tokens: list[str], memory: Memory, is_final: bool) -> list[str]:
        memory.tokens += tokens
        return ["".join(memory.tokens)] if is_final else []


@dataclass(frozen=True)
class ByteLevelDecoder(Decoder):
    """Turns the byte-level alphabet back into text.

    No reader obeys its fields, but each one expects them. The stock step also fuses its tokens, so
    `streamable` adds a Fuse.
    """

    add_prefix_space: bool = True
    trim_offsets: bool = True
    use_regex: bool = True

    def decode(self, tokens: list[str], memory: Memory, is_final: bool) -> list[str]:
        memory.data += b"".join(map(unspell, tokens))
        text, used = codecs.utf_8_decode(memory.data, "replace", is_final)
        del memory.data[:used]
        return [text]


@dataclass(frozen=True)
class StripOpening(Decoder):
    """Fuse and then Strip at the front, without waiting for the end of the text."""

    content: str
    start: int

    def decode(self, tokens: list[str], memory: Memory, is_final: bool) -> list[str]:
        text, allowed = "".join(tokens), self.start - memory.count
        rest = text[:allowed].lstrip(self.content) + text[allowed:]
        memory.count = self.start if rest else memory.count + len(text)
        return [rest]


DECODERS = StepKind[Decoder](
    "decoder",
    "decoders",
    {
        "BPEDecoder": BPEDecoder,
        "ByteFallback": ByteFallback,
        "ByteLevel": ByteLevelDecoder,
        "CTC": CTC,
        "Fuse": Fuse,
        "Metaspace": MetaspaceDecoder,
        "Replace": ReplaceDecoder,
        "SentencePiece": SentencePieceDecoder,
        "SentencePieceDenormalizer": Denormalizer,
        "Strip": StripDecoder,
        "WordPiece": WordPieceDecoder,
    },
)


def streamable(decoders: Sequence[Decoder]) -> tuple[Decoder, ...]:
    """The steps to run. A Fuse holds all text back, so one at the end is left to whoever joins the parts."""
    steps: list[Decoder] = []
    for step in decoders or [Spaced()]:
        if not (isinstance(step, Fuse) and steps[-1:] == [step]):
            steps += [step, Fuse()] if isinstance(step, ByteLevelDecoder) else [step]
    match steps:
        case [*others, Fuse()]:
            return tuple(others)
        case [*others, Fuse(), StripDecoder(content, start, stop=0)]:
            return (*others, StripOpening(content, start))
        case [*others, Fuse(), ReplaceDecoder({"Regex": pattern}, "")] if pattern in _OPENING_SPACES:
            return (*others, StripOpening(" ", _OPENING_SPACES[pattern]))
    return tuple(steps)


def _cleaned_up(token: str) -> str:
    if _ANY_CLEANUP.search(token):
        for spaced, joined in _CLEANUPS:
            token = token.replace(spaced, joined)
    return token
