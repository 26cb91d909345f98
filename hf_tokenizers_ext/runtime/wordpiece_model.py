"""WordPiece as data: a vocabulary, and the settings of BERT's normaliser."""

from dataclasses import dataclass, field

from .model_checks import check_encodable, check_vocab
from .model_encoder import Model, by_id
from .wordpiece_encoder import WordPieceEncoder

_SWITCHES = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")


@dataclass(frozen=True, eq=False)
class WordPieceModel(Model):
    vocab: dict[str, int] = field(repr=False)
    unk_token: str = "[UNK]"
    continuing_subword_prefix: str = "##"
    max_input_chars_per_word: int = 100
    clean_text: bool = True
    handle_chinese_chars: bool = True
    strip_accents: bool = False
    lowercase: bool = False

    def __post_init__(self) -> None:
        check_vocab(self.vocab)
        prefix, longest = self.continuing_subword_prefix, self.max_input_chars_per_word
        if not isinstance(self.unk_token, str) or self.unk_token not in self.vocab:
            raise ValueError(f"the unknown token {self.unk_token!r} is not in the vocabulary")
        if not isinstance(prefix, str):
            raise ValueError(f"continuing_subword_prefix must be a string, not {prefix!r}")
        check_encodable([prefix])
        if not isinstance(longest, int) or not 0 <= longest < 1 << 63:
            raise ValueError(f"max_input_chars_per_word must be a number of characters, not {longest!r}")
        for name in _SWITCHES:
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name} must be true or false, not {getattr(self, name)!r}")

    def token_bytes(self) -> list[bytes | None]:
        return by_id(self.vocab, str.encode)

    def encoder(self, banned: frozenset[int]) -> WordPieceEncoder:
        return WordPieceEncoder(self)
