"""The stages of tokenizer.json that make up a WordPiece model."""

from typing import Any

from .token_decoding import WordJoiner
from .wordpiece_model import WordPieceModel

_TABLE_OPTIONS = ("unk_token", "continuing_subword_prefix", "max_input_chars_per_word")
_NORMALIZER_OPTIONS = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")
_SUPPORTED = {
    "normalizer": ([], ["BertNormalizer"]),
    "pre_tokenizer": (["BertPreTokenizer"],),
    "decoder": ([], ["WordPiece"]),
}


def read_wordpiece(
    table: dict[str, Any], stages: dict[str, list[dict[str, Any]]]
) -> tuple[WordPieceModel, WordJoiner]:
    for stage, supported in _SUPPORTED.items():
        kinds = [step["type"] for step in stages[stage]]
        if kinds not in supported:
            found = f"{stage.replace('_', '-')} {' + '.join(kinds) or 'null'}"
            raise ValueError(f"the {found} is not supported with WordPiece, only {supported[-1][0]}")

    (normalizer,) = stages["normalizer"] or [dict.fromkeys(_NORMALIZER_OPTIONS, False)]
    if normalizer.get("strip_accents") is None:
        normalizer = {**normalizer, "strip_accents": normalizer["lowercase"]}
    model = WordPieceModel(
        table["vocab"],
        **{option: table[option] for option in _TABLE_OPTIONS},
        **{option: normalizer[option] for option in _NORMALIZER_OPTIONS},
    )
    (decoder,) = stages["decoder"] or [{"prefix": model.continuing_subword_prefix, "cleanup": True}]
    return model, WordJoiner(decoder["prefix"].encode(), bool(decoder["cleanup"]))


def write_wordpiece(model: WordPieceModel, joiner: Any) -> dict[str, Any]:
    return {
        "normalizer": {"type": "BertNormalizer"} | {key: getattr(model, key) for key in _NORMALIZER_OPTIONS},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": joiner.prefix.decode(), "cleanup": joiner.cleanup},
        "model": {"type": "WordPiece"} | {key: getattr(model, key) for key in _TABLE_OPTIONS},
    }
