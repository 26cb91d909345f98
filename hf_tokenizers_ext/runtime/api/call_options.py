"""The options of a call, from the form in which transformers hands them to `_encode_plus`."""

import sys
from collections.abc import Collection, Sequence
from typing import Any

from transformers import PreTrainedTokenizer

from ..engine.engine import NOTHING
from ..engine.vocabulary import Vocabulary
from ..steps.templates import Slot
from .rows import Padding
from .tensors import TENSOR_TYPES
from .truncation import Truncation

_OUTPUTS = (None, *TENSOR_TYPES)
_LENGTH_OPTIONS = frozenset({"padding", "truncation", "max_length"})
_USUAL_OPTIONS = _LENGTH_OPTIONS | {
    "add_special_tokens",
    "is_split_into_words",
    "pad_to_multiple_of",
    "padding_side",
    "return_attention_mask",
    "return_offsets_mapping",
    "return_special_tokens_mask",
    "return_tensors",
    "return_token_type_ids",
}


def usual_options(
    tokenizer: PreTrainedTokenizer, text: Any, text_pair: Any, options: dict[str, Any]
) -> dict[str, Any] | None:
    """A caller's own options in that form, or None for a call that transformers should see first.

    It takes longer to hand options on than we take to encode a short text.
    """
    if type(text) is str:
        is_usual = text_pair is None or type(text_pair) is str
    else:
        is_usual = text_pair is None and type(text) is list and bool(text) and type(text[0]) is str
    if not options:
        return options if is_usual else None
    if not is_usual or not options.keys() <= _USUAL_OPTIONS or options.get("return_tensors") not in _OUTPUTS:
        return None
    if _LENGTH_OPTIONS.isdisjoint(options):
        return options
    padding, truncation, max_length, _ = tokenizer._get_padding_truncation_strategies(**options)
    return {
        **options,
        "padding_strategy": padding,
        "truncation_strategy": truncation,
        "max_length": max_length,
    }


def read_truncation(tokenizer: PreTrainedTokenizer, options: dict[str, Any]) -> Truncation | None:
    strategy = options.get("truncation_strategy", "do_not_truncate")
    if strategy == "do_not_truncate":
        return None
    return Truncation(
        getattr(strategy, "value", strategy),
        min(options["max_length"], sys.maxsize),  # "no limit" is a model_max_length too large for numpy
        _checked_side("truncation_side", tokenizer.truncation_side),
        options.get("stride", 0),
        bool(options.get("return_overflowing_tokens")),
    )


def read_padding(tokenizer: PreTrainedTokenizer, options: dict[str, Any]) -> Padding | None:
    strategy = options.get("padding_strategy", "do_not_pad")
    if strategy == "do_not_pad":
        return None
    side = _checked_side("padding_side", options.get("padding_side") or tokenizer.padding_side)
    slot = Slot(id=tokenizer.pad_token_id, type_id=tokenizer.pad_token_type_id)
    length = options["max_length"] if strategy == "max_length" else None
    return Padding(slot, side, length, options.get("pad_to_multiple_of"))


def _checked_side(name: str, side: str) -> str:
    if side not in ("left", "right"):
        raise ValueError(f"{name} must be 'left' or 'right', not {side!r}")
    return side


def wanted_columns(tokenizer: PreTrainedTokenizer, options: dict[str, Any]) -> dict[str, str]:
    """The keys of the result that have a number for each token, each with its column of `Rows`."""
    columns = {"input_ids": "ids"}
    for key, column in (("token_type_ids", "type_ids"), ("attention_mask", "attention_mask")):
        asked = options.get(f"return_{key}")
        if asked or (asked is None and key in tokenizer.model_input_names):
            columns[key] = column
    if options.get("return_special_tokens_mask"):
        columns["special_tokens_mask"] = "special_tokens_mask"
    return columns


def disallowed_ids(
    vocabulary: Vocabulary, allowed: str | Collection[str], texts: Sequence[str]
) -> frozenset[int]:
    """The special tokens that tiktoken's `allowed_special` leaves as plain text."""
    special_ids = vocabulary.engine.special_ids
    special = {str(vocabulary.token_of(id_)): id_ for id_ in sorted(special_ids)}
    if not isinstance(allowed, str):
        if unknown := sorted(set(allowed) - special.keys()):
            raise ValueError(f"allowed_special holds {unknown[0]!r}, which is not a special token")
        return special_ids - {special[token] for token in allowed}
    if allowed not in ("all", "none", "none_raise"):
        raise ValueError(f"allowed_special must be 'all', 'none', 'none_raise' or a set, not {allowed!r}")
    if allowed == "none_raise":
        for token in special:
            if any(token in text for text in texts):
                raise ValueError(f"the text holds the special token {token!r}; see allowed_special")
    return frozenset() if allowed == "all" else special_ids


def plain_ids(
    tokenizer: PreTrainedTokenizer, vocabulary: Vocabulary, split_special_tokens: bool | None = None
) -> frozenset[int]:
    """The added tokens that are read as ordinary text."""
    splits = tokenizer.split_special_tokens if split_special_tokens is None else split_special_tokens
    return vocabulary.engine.special_ids if splits else NOTHING


def warn_if_too_long(tokenizer: PreTrainedTokenizer, length: int, options: dict[str, Any]) -> None:
    verbose = options.get("verbose", True)
    tokenizer._eventual_warn_about_too_long_sequence(range(length), options.get("max_length"), verbose)
