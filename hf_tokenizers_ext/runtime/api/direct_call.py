"""The commonest calls, straight from the engine's lists. Their `Rows` are made only if someone asks."""

import sys
from typing import Any

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizer

from ..engine.vocabulary import Vocabulary
from ..steps.templates import Template
from .call_inputs import Inputs
from .call_options import plain_ids, read_padding, read_truncation, warn_if_too_long
from .encoded_texts import EncodedTexts
from .encodings import LazyEncodings, batch_encoding
from .rows import Layout, Padding, Rows
from .spans import as_tuples
from .tensors import TENSOR_TYPES, to_tensors
from .truncation import Truncation

# The options that only `Rows` obeys: the first if they are true, and the second if they are given.
_ROW_FLAGS = (
    "is_split_into_words",
    "return_length",
    "return_overflowing_tokens",
    "return_special_tokens_mask",
    "sanitize_control_tokens",
)
_ROW_CHOICES = ("allowed_special", "return_attention_mask", "return_token_type_ids")
_ROW_OPTIONS = frozenset(_ROW_FLAGS + _ROW_CHOICES)
_ALL = slice(None)


def call_directly(
    tokenizer: PreTrainedTokenizer,
    vocabulary: Vocabulary,
    template: Template,
    text: Any,
    options: dict[str, Any],
) -> BatchEncoding | None:
    """None for any other call. One text may have offsets or be tensors; a batch may not."""
    if options and _needs_rows(options):
        return None
    engine, names = vocabulary.engine, tokenizer.model_input_names
    tensor_type, wants_spans = options.get("return_tensors"), options.get("return_offsets_mapping")
    if engine.is_random or not template.is_untyped or (wants_spans and template.trim_offsets):
        return None
    plain = plain_ids(tokenizer, vocabulary, options.get("split_special_tokens"))
    framed, truncation = options.get("add_special_tokens", True), read_truncation(tokenizer, options)
    before, after = (template.before, template.after) if framed else ((), ())
    padding = read_padding(tokenizer, options) if "padding_strategy" in options else None
    data: dict[str, Any]
    if type(text) is str:
        if wants_spans:
            alignment = engine.encode_aligned((text,), plain=plain)
            ids, spans = alignment.ids.tolist(), as_tuples(alignment.spans)
        else:
            ids = engine.encode_one(text, plain)
        shown = truncation.shown(len(ids), len(before) + len(after)) if truncation else _ALL
        texts, known, longest = (text,), [ids], [*before, *ids[shown], *after]
        data = {"input_ids": longest}
        if "token_type_ids" in names:
            data["token_type_ids"] = [0] * len(longest)
        if "attention_mask" in names:
            data["attention_mask"] = [1] * len(longest)
        if wants_spans:
            data["offset_mapping"] = [(0, 0)] * len(before) + spans[shown] + [(0, 0)] * len(after)
        if padding:
            _pad_columns({key: [row] for key, row in data.items()}, padding)
        if tensor_type:
            is_ours = tensor_type in TENSOR_TYPES
            data = {key: np.array([row], np.int64) if is_ours else [row] for key, row in data.items()}
    elif _is_plain_batch(text) and not (tensor_type or wants_spans):
        rows = engine.encode_lists(text, plain=plain, before=before, after=after)
        if truncation:
            rows = [truncation.cut(row, len(before), len(after)) for row in rows]
        data = {"input_ids": rows}
        if "token_type_ids" in names:
            data["token_type_ids"] = [[0] * len(row) for row in rows]
        if "attention_mask" in names:
            data["attention_mask"] = engine.ones_like(rows)
        if padding:
            _pad_columns(data, padding)
        texts, known, longest = tuple(text), None, max(rows, key=len)
    else:
        return None
    if len(longest) > tokenizer.model_max_length:
        warn_if_too_long(tokenizer, len(longest), options)
    later = LazyEncodings(
        len(texts), _rows_later, vocabulary, texts, plain, known, template, framed, truncation, padding
    )
    result = batch_encoding(data, later, 1)
    return to_tensors(result, tensor_type) if tensor_type else result


def _needs_rows(options: dict[str, Any]) -> bool:
    return not _ROW_OPTIONS.isdisjoint(options) and (
        any(map(options.get, _ROW_FLAGS)) or any(options.get(name) is not None for name in _ROW_CHOICES)
    )


def _is_plain_batch(text: Any) -> bool:
    return type(text) is list and len(text) > 1 and type(text[0]) is str


def _pad_columns(data: dict[str, list[Any]], padding: Padding) -> None:
    """In place."""
    width = padding.width(max(map(len, data["input_ids"])))
    fillers = {"input_ids": padding.slot.id, "token_type_ids": padding.slot.type_id, "offset_mapping": (0, 0)}
    end = slice(0) if padding.side == "left" else slice(sys.maxsize, None)
    for key, rows in data.items():
        filler = [fillers.get(key, 0)]
        for row in rows:
            row[end] = filler * (width - len(row))


def _rows_later(
    vocabulary: Vocabulary,
    texts: tuple[str, ...],
    plain: frozenset[int],
    known: list[list[int]] | None,
    template: Template,
    add_special_tokens: bool,
    truncation: Truncation | None,
    padding: Padding | None,
) -> Rows:
    encoded = EncodedTexts(vocabulary, Inputs(texts, len(texts)), plain, align=True, known=known)
    return Rows(encoded, Layout(template, add_special_tokens, truncation, padding))
