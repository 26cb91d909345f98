"""A call of a tokenizer: from its texts and options to a `BatchEncoding`, by one of three ways.

`_call_by_rows` can serve any call. The other two ways take the commonest calls straight from the engine's
lists, and are only quicker. Options are arguments all the way down, so threads may share a tokenizer.
"""

import sys
from typing import Any

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizerBase

from ..engine.codec import Codec
from ..folder.transformers_versions import encode_marked_chat
from ..steps.templates import NO_TEMPLATE
from ..text.errors import BadInput
from .call_inputs import Inputs, is_batch, read_inputs
from .call_options import ALWAYS_READ, CallOptions, Padding
from .encoded_texts import EncodedTexts
from .encodings import LazyEncodings
from .rows import Rows
from .shortening import any_long, enough_ids, shortened
from .spans import as_tuples
from .tensors import PACKED, TENSOR_TYPES, packed_matrix, span_matrix, to_tensors

# Each way returns the columns of the result, its encodings, and the length of its longest row.
_Encoded = tuple[dict[str, Any], LazyEncodings, int]

_ALL = slice(None)


def call(
    tokenizer: PreTrainedTokenizerBase,
    codec: Codec,
    text: Any,
    text_pair: Any,
    options: CallOptions,
    result_class: type[BatchEncoding] = BatchEncoding,
) -> Any:
    """Choose the way, and wrap what it gives in an instance of `result_class`."""
    if options.allowed_special not in (None, "all"):
        codec = codec.strict()
    may_skip_rows = (
        text_pair is None
        and options.are_plain
        and not (options.has_offsets and codec.template.trim_offsets)
        and codec.template.is_untyped
        and not codec.engine.is_random
    )
    if may_skip_rows and type(text) is str and not (options.has_offsets and len(text) > options.long_text):
        data, encodings, longest = _call_on_text(codec, text, options)
    elif may_skip_rows and _is_plain_batch(text, options):
        data, encodings, longest = _call_on_batch(codec, text, options)
    else:
        data, encodings, longest = _call_by_rows(tokenizer, codec, text, text_pair, options)
    if options.warns_if_long and longest > tokenizer.model_max_length:
        tokenizer._eventual_warn_about_too_long_sequence(range(longest), None, True)
    # The constructor copies `data` key by key in Python, which costs as much as encoding a short text.
    result = object.__new__(result_class)
    result.data, result._n_sequences = data, 1 + encodings.inputs.is_pair
    # The marks of a sanitized chat are not in its tokens, so there is nothing to align with.
    result._encodings = None if options.is_marked_chat else encodings
    return to_tensors(result, options.tensor_type) if options.tensor_type is not None else result


def _is_plain_batch(text: Any, options: CallOptions) -> bool:
    is_list_of_texts = type(text) is list and len(text) > 1 and type(text[0]) is str
    return is_list_of_texts and not (options.tensor_type or options.has_offsets or any_long(text, options))


def _call_on_text(codec: Codec, text: str, options: CallOptions) -> _Encoded:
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
    if options.tensor_type:
        is_ours = options.tensor_type in TENSOR_TYPES
        data = {key: np.array([column], np.int64) if is_ours else [column] for key, column in data.items()}
    inputs = tuple.__new__(Inputs, (texts, 1, False, None, None))  # The constructor takes thrice as long.
    return data, LazyEncodings(1, codec, inputs, options, known), len(row)


def _call_on_batch(codec: Codec, texts: list[str], options: CallOptions) -> _Encoded:
    template = codec.template if options.add_special_tokens else NO_TEMPLATE
    before, after, inputs = template.before, template.after, Inputs(tuple(texts), len(texts))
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
    return data, LazyEncodings(len(rows), codec, inputs, options, None), max(map(len, rows))


def _pad_in_place(data: dict[str, list[Any]], padding: Padding) -> None:
    width = padding.width(max(map(len, data["input_ids"])))
    fillers = {"input_ids": padding.slot.id, "token_type_ids": padding.slot.type_id, "offset_mapping": (0, 0)}
    end = slice(0) if padding.side == "left" else slice(sys.maxsize, None)
    for key, rows in data.items():
        filler = [fillers.get(key, 0)]
        for row in rows:
            row[end] = filler * (width - len(row))


def _call_by_rows(tokenizer: Any, codec: Codec, text: Any, text_pair: Any, options: CallOptions) -> _Encoded:
    inputs, known = read_inputs(text, text_pair, options.is_split_into_words, options.long_text), None
    if options.is_marked_chat:
        if options.has_offsets:
            raise BadInput("offsets are not available together with sanitize_control_tokens")
        known = [encode_marked_chat(tokenizer, chat) for chat in inputs.strings]
    plain = options.plain_ids(codec, inputs.strings)
    kind = PACKED if options.tensor_type in TENSOR_TYPES else list
    read = inputs if known else shortened(codec, inputs, options, plain)
    rows = Rows(EncodedTexts(codec, read, plain, kind, options.has_offsets, known), options)

    data = {"input_ids": rows.ids(kind)}
    if options.has_type_ids:
        data["token_type_ids"] = rows.type_ids(kind)
    if options.has_mask:
        data["attention_mask"] = rows.attention_mask(kind)
    if options.has_special_mask:
        data["special_tokens_mask"] = rows.special_tokens_mask(kind)
    if kind is PACKED:
        data = {key: packed_matrix(column) for key, column in data.items()}
    if options.has_offsets:
        data["offset_mapping"] = span_matrix(rows.offsets()) if kind is PACKED else rows.offsets()
    if not (options.tensor_type or options.has_overflow or is_batch(text, options.is_split_into_words)):
        data = {key: column[0] for key, column in data.items()}
    if options.has_lengths:
        data["length"] = list(rows.lengths)
    if options.has_overflow:
        data["overflow_to_sample_mapping"] = list(rows.samples)
    # Words are numbered from the start of a text, so rows that lack the start cannot tell their words.
    encodings = LazyEncodings(len(rows.lengths), codec, inputs, options, None if read.starts else rows)
    return data, encodings, max(rows.lengths, default=0)
