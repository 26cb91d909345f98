"""Reading the `model` entry of tokenizer.json as the model of its type."""

from collections.abc import Callable

from ..steps.step import Json
from .character_bpe import read_bpe
from .model import Model, check_options
from .sentencepiece import SentencePieceBpe, SentencePieceUnigram
from .unigram import Unigram
from .word_level import WordLevel
from .wordpiece import WordPiece

MODELS: dict[str, Callable[[Json, bool], Model]] = {
    "BPE": read_bpe,
    "SentencePieceBPE": SentencePieceBpe.from_json,
    "SentencePieceUnigram": SentencePieceUnigram.from_json,
    "Unigram": Unigram.from_json,
    "WordLevel": WordLevel.from_json,
    "WordPiece": WordPiece.from_json,
}
# Early files name no type, but have an entry that gives it away.
_TELLING_KEYS = {"merges": "BPE", "max_input_chars_per_word": "WordPiece", "unk_id": "Unigram"}


def read_model(table: Json, is_byte_level: bool) -> Model:
    implied = next((kind for key, kind in _TELLING_KEYS.items() if key in table), "WordLevel")
    if (kind := table.get("type") or implied) not in MODELS:
        raise ValueError(f"the model {kind} is not supported")
    check_options(table)
    return MODELS[kind](table, is_byte_level)
