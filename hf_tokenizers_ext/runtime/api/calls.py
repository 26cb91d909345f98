"""A call of a tokenizer: from its texts and options to a `BatchEncoding`.

Options are arguments all the way down, never state, so threads may share a tokenizer.
"""

from typing import Any

from transformers import BatchEncoding, PreTrainedTokenizerBase

from ..engine.codec import Codec
from ..folder.transformers_versions import encode_marked_chat
from ..text.errors import BadInput
from .call_inputs import is_batch, read_inputs
from .call_options import CallOptions
from .direct_call import call_on_batch, call_on_text, warn_if_too_long
from .encoded_texts import EncodedTexts
from .encodings import LazyEncodings, NewResult, batch_encoding
from .rows import Rows
from .shortening import any_long, shortened
from .tensors import PACKED, TENSOR_TYPES, packed_matrix, span_matrix, to_tensors


def call(
    tokenizer: PreTrainedTokenizerBase,
    codec: Codec,
    text: Any,
    text_pair: Any,
    options: CallOptions,
    new_result: NewResult = batch_encoding,
) -> BatchEncoding:
    """Choose one of the three ways. Rows can serve any call, and the two direct ways are only quicker."""
    if options.allowed_special not in (None, "all"):
        codec = codec.strict()
    needs_rows = (
        text_pair is not None
        or not options.are_plain
        or (options.has_offsets and codec.template.trim_offsets)
        or not codec.template.is_untyped
        or codec.engine.is_random
    )
    if not needs_rows:
        if type(text) is str and not (options.has_offsets and len(text) > options.long_text):
            return call_on_text(tokenizer, codec, text, options, new_result)
        is_list_of_texts = type(text) is list and len(text) > 1 and type(text[0]) is str
        if is_list_of_texts and not (options.tensor_type or options.has_offsets or any_long(text, options)):
            return call_on_batch(tokenizer, codec, text, options, new_result)
    return _call_by_rows(tokenizer, codec, text, text_pair, options, new_result)


def _call_by_rows(
    tokenizer: PreTrainedTokenizerBase,
    codec: Codec,
    text: Any,
    text_pair: Any,
    options: CallOptions,
    new_result: NewResult,
) -> BatchEncoding:
    inputs, tensor_type, known = (
        read_inputs(text, text_pair, options.is_split_into_words, options.long_text),
        options.tensor_type,
        None,
    )
    if options.is_marked_chat:
        if options.has_offsets:
            raise BadInput("offsets are not available together with sanitize_control_tokens")
        known = [encode_marked_chat(tokenizer, chat) for chat in inputs.strings]
    plain, kind = options.plain_ids(codec, inputs.strings), PACKED if tensor_type in TENSOR_TYPES else list
    read = inputs if known else shortened(codec, inputs, options, plain)
    rows = Rows(EncodedTexts(codec, read, plain, kind, options.has_offsets, known), options)
    warn_if_too_long(tokenizer, max(rows.lengths, default=0), options)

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
    if not (tensor_type or options.has_overflow or is_batch(text, options.is_split_into_words)):
        data = {key: column[0] for key, column in data.items()}
    if options.has_lengths:
        data["length"] = list(rows.lengths)
    if options.has_overflow:
        data["overflow_to_sample_mapping"] = list(rows.samples)
    # The marks of a sanitized chat are not in its tokens, so there is nothing to align with.
    # Words are numbered from the start of a text, so rows that lack the start cannot tell their words.
    reused = None if read.starts else rows
    later = (
        None if options.is_marked_chat else LazyEncodings(len(rows.lengths), codec, inputs, options, reused)
    )
    return to_tensors(new_result(data, later, 1 + inputs.is_pair), tensor_type)
