"""The commonest calls, straight from the engine's lists. Their `Rows` are made only if someone asks."""

import sys
from typing import Any

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizerBase

from ..engine.codec import Codec
from ..steps.templates import NO_TEMPLATE
from .call_inputs import Inputs
from .call_options import ALWAYS_READ, CallOptions, Padding
from .encodings import LazyEncodings, NewResult
from .shortening import enough_ids
from .spans import as_tuples
from .tensors import TENSOR_TYPES, to_tensors

_ALL = slice(None)


def call_on_text(
    tokenizer: PreTrainedTokenizerBase, codec: Codec, text: str, options: CallOptions, new_result: NewResult
) -> BatchEncoding:
    template, texts = codec.template if options.add_special_tokens else NO_TEMPLATE, (text,)
    before, after, plain = template.before, template.after, options.plain_ids(codec, texts)
    if options.has_offsets:
        alignment = codec.engine.encode_aligned(texts, plain=plain)
        ids, spans = alignment.ids.tolist(), as_tuples(alignment.spans)
    elif len(text) > options.long_text:
        ids = enough_ids(codec.engine, text, options, plain)
    else:
        ids = codec.engine.encode_one(text, plain)
    shown = options.truncation.shown(len(ids), len(before) + len(after)) if options.truncation else _ALL
    if len(text) <= ALWAYS_READ:
        row, known = [*before, *ids[shown], *after], [ids]
    else:  # A long list is framed in place, since each copy of it is a large share of the call.
        row, known = ids, None
        start, stop, _ = shown.indices(len(ids))
        row[stop:], row[:start] = after, before
    data: dict[str, Any] = {"input_ids": row}
    if options.has_type_ids:
        data["token_type_ids"] = [0] * len(row)
    if options.has_mask:
        data["attention_mask"] = [1] * len(row)
    if options.has_offsets:
        data["offset_mapping"] = [(0, 0)] * len(before) + spans[shown] + [(0, 0)] * len(after)
    if options.padding:
        _pad_in_place({key: [column] for key, column in data.items()}, options.padding)
    if len(row) > tokenizer.model_max_length:
        warn_if_too_long(tokenizer, len(row), options)
    inputs = tuple.__new__(Inputs, (texts, 1, False, None, None))  # The constructor takes thrice as long.
    result = new_result(data, LazyEncodings(1, codec, inputs, options, known), 1)
    if not (tensor_type := options.tensor_type):
        return result
    is_ours = tensor_type in TENSOR_TYPES
    result.data = {key: np.array([column], np.int64) if is_ours else [column] for key, column in data.items()}
    return to_tensors(result, tensor_type)


def call_on_batch(
    tokenizer: PreTrainedTokenizerBase,
    codec: Codec,
    texts: list[str],
    options: CallOptions,
    new_result: NewResult,
) -> BatchEncoding:
    template, inputs = (
        codec.template if options.add_special_tokens else NO_TEMPLATE,
        Inputs(tuple(texts), len(texts)),
    )
    before, after = template.before, template.after
    rows = codec.engine.encode_lists(texts, plain=options.plain_ids(codec, texts), before=before, after=after)
    if truncation := options.truncation:
        rows = [truncation.cut(row, len(before), len(after)) for row in rows]
    data = {"input_ids": rows}
    if options.has_type_ids:
        data["token_type_ids"] = [[0] * len(row) for row in rows]
    if options.has_mask:
        data["attention_mask"] = codec.engine.ones_like(rows)
    if options.padding:
        _pad_in_place(data, options.padding)
    warn_if_too_long(tokenizer, max(map(len, rows)), options)
    return new_result(data, LazyEncodings(len(rows), codec, inputs, options, None), 1)


def warn_if_too_long(tokenizer: PreTrainedTokenizerBase, length: int, options: CallOptions) -> None:
    if options.warns_if_long and length > tokenizer.model_max_length:
        tokenizer._eventual_warn_about_too_long_sequence(range(length), None, True)


def _pad_in_place(data: dict[str, list[Any]], padding: Padding) -> None:
    width = padding.width(max(map(len, data["input_ids"])))
    fillers = {"input_ids": padding.slot.id, "token_type_ids": padding.slot.type_id, "offset_mapping": (0, 0)}
    end = slice(0) if padding.side == "left" else slice(sys.maxsize, None)
    for key, rows in data.items():
        filler = [fillers.get(key, 0)]
        for row in rows:
            row[end] = filler * (width - len(row))
