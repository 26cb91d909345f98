"""A call of a tokenizer: from its texts and options to a `BatchEncoding`.

Options are arguments all the way down, never state, so threads may share a tokenizer.
"""

from typing import Any

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizer

from ..engine.vocabulary import Vocabulary
from ..folder.transformers_versions import encode_marked_chat
from ..steps.templates import Template
from .call_inputs import Inputs, is_batch, read_inputs
from .call_options import (
    disallowed_ids,
    plain_ids,
    read_padding,
    read_truncation,
    wanted_columns,
    warn_if_too_long,
)
from .direct_call import call_directly
from .encoded_texts import EncodedTexts
from .encodings import LazyEncodings, batch_encoding
from .rows import Layout, Rows
from .tensors import PACKED, TENSOR_TYPES, Kind, packed_matrix, span_matrix, to_tensors


def call_flat(
    tokenizer: PreTrainedTokenizer,
    vocabulary: Vocabulary,
    template: Template,
    texts: Any,
    split_special_tokens: bool | None,
) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(texts, (str, bytes)):
        raise ValueError("encode_flat takes a sequence of texts; put a single text in a list")
    plain = plain_ids(tokenizer, vocabulary, split_special_tokens)
    return vocabulary.engine.encode_flat(texts, plain=plain, before=template.before, after=template.after)


def call_with_options(
    tokenizer: PreTrainedTokenizer,
    vocabulary: Vocabulary,
    template: Template,
    text: Any,
    text_pair: Any,
    options: dict[str, Any],
) -> BatchEncoding:
    """Options come by name, so one that transformers adds does no harm."""
    if text_pair is None:
        result = call_directly(tokenizer, vocabulary, template, text, options)
        if result is not None:
            return result
    truncation, padding = read_truncation(tokenizer, options), read_padding(tokenizer, options)
    is_split, tensor_type = options.get("is_split_into_words", False), options.get("return_tensors")
    inputs, kind = read_inputs(text, text_pair, is_split), PACKED if tensor_type in TENSOR_TYPES else list
    layout = Layout(template, options.get("add_special_tokens", True), truncation, padding)
    rows = Rows(_encode_texts(tokenizer, vocabulary, inputs, kind, options), layout)
    warn_if_too_long(tokenizer, max(rows.lengths, default=0), options)

    data = {key: getattr(rows, column)(kind) for key, column in wanted_columns(tokenizer, options).items()}
    if kind is PACKED:
        data = {key: packed_matrix(column) for key, column in data.items()}
    if options.get("return_offsets_mapping"):
        data["offset_mapping"] = span_matrix(rows.offsets()) if kind is PACKED else rows.offsets()
    overflows = options.get("return_overflowing_tokens")
    if not (tensor_type or overflows or is_batch(text, is_split)):
        data = {key: column[0] for key, column in data.items()}
    if options.get("return_length"):
        data["length"] = list(rows.lengths)
    if overflows:
        data["overflow_to_sample_mapping"] = list(rows.samples)
    # The marks of a sanitized chat are not in its tokens, so there is nothing to align with.
    later = None if options.get("sanitize_control_tokens") else LazyEncodings(len(rows.lengths), lambda: rows)
    return to_tensors(batch_encoding(data, later, 1 + inputs.is_pair), tensor_type)


def _encode_texts(
    tokenizer: PreTrainedTokenizer,
    vocabulary: Vocabulary,
    inputs: Inputs,
    kind: Kind,
    options: dict[str, Any],
) -> EncodedTexts:
    if options.get("allowed_special") is None:
        plain = plain_ids(tokenizer, vocabulary, options.get("split_special_tokens"))
    else:
        plain = disallowed_ids(vocabulary, options["allowed_special"], inputs.strings)
    align, known = bool(options.get("return_offsets_mapping")), None
    if options.get("sanitize_control_tokens"):
        if align:
            raise ValueError("offsets are not available together with sanitize_control_tokens")
        known = [encode_marked_chat(tokenizer, chat) for chat in inputs.strings]
    return EncodedTexts(vocabulary, inputs, plain, kind, align, known)
