"""A call of a tokenizer: from its texts and options to a `BatchEncoding`.

Options are arguments all the way down, never state, so threads may share a tokenizer.
"""

from typing import Any

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizer

from ..engine.engine import NOTHING
from ..engine.vocabulary import Vocabulary
from ..folder.transformers_versions import encode_marked_chat
from ..steps.templates import Template
from .call_inputs import Inputs, is_batch, read_inputs
from .call_options import disallowed_ids, read_padding, read_truncation, wanted_columns
from .encoded_texts import EncodedTexts
from .encodings import LazyEncodings
from .rows import Layout, Rows
from .spans import as_tuples
from .tensors import PACKED, TENSOR_TYPES, Kind, packed_matrix, span_matrix, to_tensors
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


def plain_ids(
    tokenizer: PreTrainedTokenizer, vocabulary: Vocabulary, split_special_tokens: bool | None = None
) -> frozenset[int]:
    """The added tokens that are read as ordinary text."""
    splits = tokenizer.split_special_tokens if split_special_tokens is None else split_special_tokens
    return vocabulary.engine.special_ids if splits else NOTHING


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
    if text_pair is None and (not options or _may_skip_rows(options)):
        result = _call_directly(tokenizer, vocabulary, template, text, options)
        if result is not None:
            return result
    return _call_on_rows(tokenizer, vocabulary, template, text, text_pair, options)


def _may_skip_rows(options: dict[str, Any]) -> bool:
    if options.get("padding_strategy", "do_not_pad") != "do_not_pad":
        return False
    return _ROW_OPTIONS.isdisjoint(options) or not (
        any(map(options.get, _ROW_FLAGS)) or any(options.get(name) is not None for name in _ROW_CHOICES)
    )


def _call_directly(
    tokenizer: PreTrainedTokenizer,
    vocabulary: Vocabulary,
    template: Template,
    text: Any,
    options: dict[str, Any],
) -> BatchEncoding | None:
    """The commonest calls, straight from the engine's lists. None if these cannot serve.

    One text may be truncated, and have offsets or be tensors. A batch takes none of those.
    """
    engine, names = vocabulary.engine, tokenizer.model_input_names
    tensor_type, wants_spans = options.get("return_tensors"), options.get("return_offsets_mapping")
    if engine.is_random or not template.is_untyped or (wants_spans and template.trim_offsets):
        return None
    plain = plain_ids(tokenizer, vocabulary, options.get("split_special_tokens"))
    framed, truncation = options.get("add_special_tokens", True), read_truncation(tokenizer, options)
    before, after = (template.before, template.after) if framed else ((), ())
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
        if tensor_type:
            is_ours = tensor_type in TENSOR_TYPES
            data = {key: np.array([row], np.int64) if is_ours else [row] for key, row in data.items()}
    elif _is_plain_batch(text) and not (truncation or tensor_type or wants_spans):
        rows = engine.encode_lists(text, plain=plain, before=before, after=after)
        texts, known, longest = tuple(text), None, max(rows, key=len)
        data = {"input_ids": rows}
        if "token_type_ids" in names:
            data["token_type_ids"] = [[0] * len(row) for row in rows]
        if "attention_mask" in names:
            data["attention_mask"] = engine.ones_like(rows)
    else:
        return None
    if len(longest) > tokenizer.model_max_length:
        _warn_if_too_long(tokenizer, len(longest), options)
    later = LazyEncodings(
        len(texts), _rows_later, vocabulary, texts, plain, known, template, framed, truncation
    )
    result = _batch_encoding(data, later, 1)
    return to_tensors(result, tensor_type) if tensor_type else result


def _is_plain_batch(text: Any) -> bool:
    return type(text) is list and len(text) > 1 and type(text[0]) is str


def _rows_later(
    vocabulary: Vocabulary,
    texts: tuple[str, ...],
    plain: frozenset[int],
    known: list[list[int]] | None,
    template: Template,
    add_special_tokens: bool,
    truncation: Truncation | None,
) -> Rows:
    encoded = EncodedTexts(vocabulary, Inputs(texts, len(texts)), plain, align=True, known=known)
    return Rows(encoded, Layout(template, add_special_tokens, truncation))


def _call_on_rows(
    tokenizer: PreTrainedTokenizer,
    vocabulary: Vocabulary,
    template: Template,
    text: Any,
    text_pair: Any,
    options: dict[str, Any],
) -> BatchEncoding:
    truncation, padding = read_truncation(tokenizer, options), read_padding(tokenizer, options)
    is_split, tensor_type = options.get("is_split_into_words", False), options.get("return_tensors")
    inputs, kind = read_inputs(text, text_pair, is_split), PACKED if tensor_type in TENSOR_TYPES else list
    layout = Layout(template, options.get("add_special_tokens", True), truncation, padding)
    rows = Rows(_encode_texts(tokenizer, vocabulary, inputs, kind, options), layout)
    _warn_if_too_long(tokenizer, max(rows.lengths, default=0), options)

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
    return to_tensors(_batch_encoding(data, later, 1 + inputs.is_pair), tensor_type)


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


def _warn_if_too_long(tokenizer: PreTrainedTokenizer, length: int, options: dict[str, Any]) -> None:
    verbose = options.get("verbose", True)
    tokenizer._eventual_warn_about_too_long_sequence(range(length), options.get("max_length"), verbose)


def _batch_encoding(data: dict[str, Any], encodings: LazyEncodings | None, n_sequences: int) -> BatchEncoding:
    # The constructor copies `data` key by key in Python, which costs as much as encoding a short text.
    result = BatchEncoding.__new__(BatchEncoding)
    result.data, result._encodings, result._n_sequences = data, encodings, n_sequences
    return result
