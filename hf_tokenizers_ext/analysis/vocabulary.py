"""One reading of a vocabulary, whichever class holds it: what each id stands for in the text."""

import json
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeAlias

import regex
from transformers import PreTrainedTokenizerBase

from ..formats.contents import Contents
from ..formats.opening.door import Opened, open_tokenizer
from ..runtime.models.model import BYTE_TOKENS
from ..runtime.text.byte_alphabet import ALPHABET, unspell

Tokenizer: TypeAlias = PreTrainedTokenizerBase

SPACE_MARK = "▁"

_AFFIXES = ("continuing_subword_prefix", "end_of_word_suffix")
_BYTE_ALPHABET = frozenset(ALPHABET)
# Punctuation and Chinese characters are words of their own to BERT, but no space goes before them.
_SPACED_WORD = regex.compile(r"(?!\p{Han})[\p{L}\p{N}]")


class _ModelFacts(NamedTuple):
    algorithm: str
    read_contents: Callable[[], dict[int, bytes]]
    byte_rows: set[int]
    prefix: str  # The prefix marks a token that continues a word.
    suffix: str  # The suffix marks a token that ends a word.
    # This id comes from the model and not from `unk_token`, which in GPT-2 is the end-of-text marker.
    unknown_id: int | None


class Vocabulary:
    """A tokenizer's tokens by id. Their contents are read on first use, because a model card needs none."""

    def __init__(
        self, model: _ModelFacts, pieces: dict[int, str], added: dict[int, str], own: Opened | None
    ) -> None:
        self._model, self._added = model, added
        self.algorithm, self.unknown_id, self.added_ids = model.algorithm, model.unknown_id, frozenset(added)
        # A piece is a token as the vocabulary spells it, such as "Ġthe", "##ing" or "<0xE3>".
        self.pieces = dict(sorted((pieces | added).items()))
        self.byte_rows = frozenset(model.byte_rows)
        self.own = own  # This is None if the tokenizer cannot run on our kernels.

    def __len__(self) -> int:
        return len(self.pieces)

    @cached_property
    def contents(self) -> dict[int, bytes]:
        """The tokens as they stand in a text: b" the", b"ing", b"\\xe3"."""
        return self._model.read_contents() | {
            index: text.encode() for index, text in self._added.items() if index not in self._model.byte_rows
        }

    @cached_property
    def fallback_ids(self) -> frozenset[int]:
        """Byte rows, and tokens that hold part of a character."""
        partial = {index for index, content in self.contents.items() if not is_whole_text(content)}
        return self.byte_rows | partial

    def running_text(self, index: int) -> bytes:
        """A token's contents, with the space before it that WordPiece and its like only imply.

        "Ġthe", "▁the", "the</w>" and WordPiece's "the" all give b" the", and "##ing" gives b"ing".
        """
        piece, content, prefix = self.pieces[index], self.contents[index], self._model.prefix
        if index in self.added_ids and index not in self.byte_rows:
            return content if piece.strip(SPACE_MARK) else b" " * len(piece)  # Gemma lists its indents so.
        if self._spells_spaces or index in self.byte_rows:
            return content
        is_word = not piece.startswith(prefix) if prefix else piece.endswith(self._model.suffix)
        return b" " + content if is_word and _SPACED_WORD.match(content.decode(errors="replace")) else content

    @cached_property
    def _spells_spaces(self) -> bool:
        learned = (text for index, text in self.contents.items() if index not in self.added_ids)
        return not (self._model.prefix or self._model.suffix) and any(b" " in text for text in learned)


def read_vocabulary(tokenizer: Tokenizer) -> Vocabulary:
    added = {index: token.content for index, token in tokenizer.added_tokens_decoder.items()}
    pieces = {index: piece for piece, index in tokenizer.get_vocab().items()}
    try:
        own = open_tokenizer(tokenizer, "class")
    except ValueError:
        return Vocabulary(_read_stock(tokenizer, pieces), pieces, added, None)
    table = own.pipeline.model
    prefix, suffix = (getattr(table, name, None) or "" for name in _AFFIXES)
    contents = Contents(own.pipeline).by_id
    model = _ModelFacts(table.name, contents, set(table.byte_rows), prefix, suffix, table.unknown_id)
    return Vocabulary(model, pieces | table.tokens, added, own)  # `get_vocab` hides repeated rows.


def without_sampling(tokenizer: Tokenizer) -> Tokenizer:
    """A copy with our BPE dropout or unigram sampling off. A tokenizer with neither is returned as it is."""
    if not getattr(getattr(tokenizer, "model", None), "is_random", False):
        return tokenizer
    own = open_tokenizer(tokenizer, "class")
    return own.with_model(own.pipeline.model.without_sampling())


def is_whole_text(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def _read_stock(tokenizer: Tokenizer, pieces: dict[int, str]) -> _ModelFacts:
    """Read a tokenizer that the kernels cannot run, from its tokenizer.json if it has one."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    settings = json.loads(backend.to_str()) if backend else {}
    model = settings.get("model", {})
    byte_level = '"ByteLevel"' in json.dumps([settings.get("pre_tokenizer"), settings.get("decoder")])
    prefix, suffix = (model.get(name) or "" for name in _AFFIXES)

    contents, byte_rows = {}, set()
    for index, piece in pieces.items():
        bare = piece.removeprefix(prefix).removesuffix(suffix) or piece
        if byte_level and _BYTE_ALPHABET.issuperset(bare):
            contents[index] = unspell(bare)
        elif model.get("byte_fallback", backend is None) and piece in BYTE_TOKENS:
            contents[index] = bytes([BYTE_TOKENS[piece]])
            byte_rows.add(index)
        else:
            contents[index] = bare.replace(SPACE_MARK, " ").encode()
    if backend is None:
        unknown_id = tokenizer.unk_token_id
    else:
        unknown_id = (
            backend.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
        )
    return _ModelFacts(model.get("type", "other"), contents.copy, byte_rows, prefix, suffix, unknown_id)
