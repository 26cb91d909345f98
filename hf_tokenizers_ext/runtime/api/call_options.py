"""The options of a call as one value, which is parsed once and never changed."""

import inspect
import sys
from collections.abc import Collection, Sequence
from copy import copy
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from transformers import PreTrainedTokenizerBase
from transformers.tokenization_utils_base import TruncationStrategy
from transformers.utils import PaddingStrategy

from ..engine.codec import Codec
from ..engine.engine import NOTHING
from ..steps.templates import Slot
from ..text.errors import BadInput
from .live import Live
from .truncation import Truncation

_NO_PADDING, _NO_TRUNCATION = PaddingStrategy.DO_NOT_PAD, TruncationStrategy.DO_NOT_TRUNCATE
ALWAYS_READ = 8192  # Encoding this many characters takes as long as finding out where to stop.
_MOST_CHARACTERS_PER_TOKEN = 10  # This bound is for usual text, and only speed depends on it.


class Padding(NamedTuple):
    token: str
    slot: Slot
    side: str
    length: int | None  # None stands for the longest row.
    multiple: int | None

    def width(self, longest: int) -> int:
        length = longest if self.length is None else self.length
        return length + -length % (self.multiple or 1)


class CallOptions:
    """Takes the keywords that transformers hands to `_encode_plus`, and fills in the tokenizer's settings.

    Like the stock class, it passes over keywords that it does not know.
    """

    truncation: Truncation | None = None
    padding: Padding | None = None
    long_text = sys.maxsize  # Truncation would drop most of a text with more characters than this.

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        /,
        add_special_tokens: bool = True,
        is_split_into_words: bool = False,
        split_special_tokens: bool | None = None,
        allowed_special: str | Collection[str] | None = None,
        sanitize_control_tokens: bool = False,
        truncation_strategy: TruncationStrategy = _NO_TRUNCATION,
        padding_strategy: PaddingStrategy = _NO_PADDING,
        max_length: Any = None,
        stride: int = 0,
        pad_to_multiple_of: int | None = None,
        padding_side: str | None = None,
        return_tensors: Any = None,
        return_token_type_ids: bool | None = None,
        return_attention_mask: bool | None = None,
        return_overflowing_tokens: bool = False,
        return_special_tokens_mask: bool = False,
        return_offsets_mapping: bool = False,
        return_length: bool = False,
        verbose: bool = True,
        **_: Any,
    ) -> None:
        self.add_special_tokens = _checked_flag("add_special_tokens", add_special_tokens)
        self.is_split_into_words = _checked_flag("is_split_into_words", is_split_into_words)
        self.splits_special = _or_default(split_special_tokens, tokenizer.split_special_tokens)
        self.allowed_special, self.is_marked_chat = allowed_special, sanitize_control_tokens
        self.warns_if_long, self.tensor_type = verbose and max_length is None, return_tensors

        names = tokenizer.model_input_names
        self.has_type_ids = _or_default(return_token_type_ids, "token_type_ids" in names)
        self.has_mask = _or_default(return_attention_mask, "attention_mask" in names)
        self.has_special_mask, self.has_offsets = return_special_tokens_mask, return_offsets_mapping
        self.has_lengths, self.has_overflow = return_length, return_overflowing_tokens
        has_more_columns = return_special_tokens_mask or return_length or return_overflowing_tokens
        # The two quick ways of a call serve only plain options.
        self.are_plain = not (has_more_columns or is_split_into_words or sanitize_control_tokens)

        # This is what the stock class gives to its `set_truncation_and_padding`.
        self.lengths = (
            padding_strategy,
            truncation_strategy,
            max_length,
            stride,
            pad_to_multiple_of,
            padding_side,
        )
        if truncation_strategy != _NO_TRUNCATION:
            if max_length < 0 or stride < 0:
                raise BadInput(f"max_length={max_length} and stride={stride} must not be negative")
            self.truncation = Truncation(
                getattr(truncation_strategy, "value", truncation_strategy),
                min(max_length, sys.maxsize),  # "No limit" is a model_max_length too large for numpy.
                _checked_side("truncation_side", tokenizer.truncation_side),
                stride,
                bool(return_overflowing_tokens),
            )
            if not (return_overflowing_tokens or is_split_into_words):
                self.long_text = ALWAYS_READ + _MOST_CHARACTERS_PER_TOKEN * max_length
        if padding_strategy != _NO_PADDING:
            token = tokenizer.pad_token
            self.padding = Padding(
                token,
                Slot(None, tokenizer.convert_tokens_to_ids(token), tokenizer.pad_token_type_id),
                _checked_side("padding_side", padding_side or tokenizer.padding_side),
                max_length if padding_strategy == "max_length" else None,
                pad_to_multiple_of,
            )

    def plain_ids(self, codec: Codec, texts: Sequence[str] = ()) -> frozenset[int]:
        """The special tokens that are read as ordinary text. "none_raise" looks for them in `texts`."""
        if self.allowed_special is not None:
            return _disallowed_ids(codec, self.allowed_special, texts)
        return codec.engine.special_ids if self.splits_special else NOTHING


_KEYWORDS = {"padding", "truncation", *inspect.signature(CallOptions).parameters}
_KEYWORDS -= {"tokenizer", "_", "padding_strategy", "truncation_strategy"}
# Beside a call's keywords and the vocabulary, these settings decide its options.
_settings_of = attrgetter(
    *("model_input_names", "model_max_length", "split_special_tokens", "truncation_side", "padding_side"),
    *("_special_tokens_map", "_pad_token_type_id"),
)


def usual_options(
    tokenizer: PreTrainedTokenizerBase, live: Live, text: Any, text_pair: Any, keywords: dict[str, Any]
) -> CallOptions | None:
    """The options for a caller's own keywords, or None for a call that transformers has to see first.

    transformers takes longer to read keywords than we take to encode a short text, and programs repeat them.
    """
    if type(text) is str:
        if text_pair is not None and type(text_pair) is not str:
            return None
    elif not (text_pair is None and type(text) is list and text and type(text[0]) is str):
        return None
    given = keywords, _settings_of(tokenizer), live.current()
    if (last := live.last_call) and last[0] == given:
        return last[1]
    if not keywords.keys() <= _KEYWORDS:
        return None
    padding, truncation, length, _ = tokenizer._get_padding_truncation_strategies(**keywords)
    lengths = {"padding_strategy": padding, "truncation_strategy": truncation, "max_length": length}
    options = CallOptions(tokenizer, **keywords | lengths)
    live.last_call = (keywords.copy(), tuple(map(copy, given[1])), given[2]), options
    return options


def _or_default(given: bool | None, default: bool) -> bool:
    return default if given is None else given


def _checked_flag(name: str, flag: bool) -> bool:
    if not isinstance(flag, (bool, np.bool_)):
        raise BadInput(f"{name} must be True or False, not {flag!r}")
    return flag


def _checked_side(name: str, side: str) -> str:
    if side not in ("left", "right"):
        raise BadInput(f"{name} must be 'left' or 'right', not {side!r}")
    return side


def _disallowed_ids(codec: Codec, allowed: str | Collection[str], texts: Sequence[str]) -> frozenset[int]:
    """The special tokens that tiktoken's `allowed_special` leaves as plain text."""
    special_ids = codec.engine.special_ids
    special = {str(codec.token_of(id_)): id_ for id_ in sorted(special_ids)}
    if not isinstance(allowed, str):
        if unknown := sorted(set(allowed) - special.keys()):
            raise BadInput(f"allowed_special holds {unknown[0]!r}, which is not a special token")
        return special_ids - {special[token] for token in allowed}
    if allowed not in ("all", "none", "none_raise"):
        raise BadInput(f"allowed_special must be 'all', 'none', 'none_raise' or a set, not {allowed!r}")
    if allowed == "none_raise":
        for token in special:
            if any(token in text for text in texts):
                raise BadInput(f"the text holds the special token {token!r}; see allowed_special")
    return NOTHING if allowed == "all" else special_ids
