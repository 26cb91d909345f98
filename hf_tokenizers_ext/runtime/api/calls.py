"""A call of a tokenizer: from its texts and options to a `BatchEncoding`.

Options are arguments all the way down, never state, so threads may share a tokenizer.
"""

from typing import Any

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizer

from ..engine.engine import NOTHING
from ..engine.list_output import ones_like_lists
from ..engine.vocabulary import Vocabulary
from ..folder.transformers_versions import encode_marked_chat
from ..steps.templates import NO_TEMPLATE, Template
from .call_inputs import Inputs, is_batch, read_inputs
from .call_options import disallowed_ids, read_padding, read_truncation, wanted_columns
from .encoded_texts import EncodedTexts
from .encodings import LazyEncodings
from .rows import Layout, Rows, single_row

_NEED_ROWS = (
    "is_split_into_words",
    "return_offsets_mapping",
    "return_overflowing_tokens",
    "sanitize_control_tokens",
)
_SHAPING = (*_NEED_ROWS, "return_length", "return_special_tokens_mask", "return_tensors")
_CHOICES = ("allowed_special", "max_length", "return_attention_mask", "return_token_type_ids")


def plain_ids(vocabulary: Vocabulary, split_special_tokens: bool) -> frozenset[int]:
    """The added tokens that are read as ordinary text."""
    return vocabulary.engine.special_ids if split_special_tokens else NOTHING


def _plain_ids_for(
    tokenizer: PreTrainedTokenizer, vocabulary: Vocabulary, split: bool | None
) -> frozenset[int]:
    return plain_ids(vocabulary, tokenizer.split_special_tokens if split is None else split)


def call_flat(
    tokenizer: PreTrainedTokenizer,
    vocabulary: Vocabulary,
    template: Template,
    texts: Any,
    split_special_tokens: bool | None,
) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(texts, (str, bytes)):
        raise ValueError("encode_flat takes a sequence of texts; put a single text in a list")
    plain = _plain_ids_for(tokenizer, vocabulary, split_special_tokens)
    return vocabulary.engine.encode_flat(texts, plain=plain, before=template.before, after=template.after)


def call_directly(
    tokenizer: PreTrainedTokenizer,
    vocabulary: Vocabulary,
    template: Template,
    plain: frozenset[int],
    text: Any,
    add_special_tokens: bool,
    verbose: bool = True,
) -> BatchEncoding | None:
    """The call without options, straight to the engine's lists. None if that cannot serve."""
    engine, frame = vocabulary.engine, template if add_special_tokens else NO_TEMPLATE
    is_one, names = type(text) is str, tokenizer.model_input_names
    is_simple = is_one or (type(text) is list and len(text) > 1 and type(text[0]) is str)
    if not is_simple or engine.is_random or not template.is_untyped:
        return None
    data: dict[str, Any]
    texts: tuple[str, ...]
    if is_one:
        texts, ids = (text,), engine.encode_one(text, plain)
        if frame.before or frame.after:
            ids = [*frame.before, *ids, *frame.after]
        data = {"input_ids": ids}
        if "token_type_ids" in names:
            data["token_type_ids"] = [0] * len(ids)
        if "attention_mask" in names:
            data["attention_mask"] = [1] * len(ids)
    else:
        texts, rows = (
            tuple(text),
            engine.encode_lists(text, plain=plain, before=frame.before, after=frame.after),
        )
        data = {"input_ids": rows}
        if "token_type_ids" in names:
            data["token_type_ids"] = [[0] * len(row) for row in rows]
        if "attention_mask" in names:
            data["attention_mask"] = ones_like_lists(rows)
        ids = max(rows, key=len)
    if len(ids) > tokenizer.model_max_length:
        tokenizer._eventual_warn_about_too_long_sequence(ids, None, verbose)
    later = LazyEncodings(len(texts), _direct_rows, vocabulary, texts, plain, template, add_special_tokens)
    return _batch_encoding(data, later, 1)


def call_with_options(
    tokenizer: PreTrainedTokenizer,
    vocabulary: Vocabulary,
    template: Template,
    text: Any,
    text_pair: Any,
    options: dict[str, Any],
) -> BatchEncoding:
    """Options come by name, so one that transformers adds does no harm."""
    plain = _plain_ids_for(tokenizer, vocabulary, options.get("split_special_tokens"))
    framed, verbose = options.get("add_special_tokens", True), options.get("verbose", True)
    truncation, padding = read_truncation(tokenizer, options), read_padding(tokenizer, options)
    if text_pair is truncation is padding is None and _wants_plain_lists(options):
        result = call_directly(tokenizer, vocabulary, template, plain, text, framed, verbose)
        if result is not None:
            return result

    is_split = options.get("is_split_into_words", False)
    inputs = read_inputs(text, text_pair, is_split)
    if options.get("allowed_special") is not None:
        plain = disallowed_ids(vocabulary, options["allowed_special"], inputs.strings)
    layout = Layout(template, framed, truncation, padding)
    columns, tensor_type = wanted_columns(tokenizer, options), options.get("return_tensors")
    data: dict[str, Any]
    encodings: LazyEncodings | None

    if inputs.samples == 1 and not vocabulary.engine.is_random and not any(map(options.get, _NEED_ROWS)):
        texts = [vocabulary.engine.encode_one(string, plain) for string in inputs.strings]
        row = single_row(texts, layout)
        data, lengths = {key: [row[column]] for key, column in columns.items()}, [len(row["ids"])]
        encodings = LazyEncodings(1, _aligned_rows, vocabulary, inputs, plain, layout)
    else:
        rows = Rows(_encode_texts(tokenizer, vocabulary, inputs, plain, options), layout)
        shaped = rows.as_matrix if tensor_type else rows.as_lists
        data = {key: shaped(getattr(rows, column)) for key, column in columns.items()}
        lengths, samples = rows.lengths.tolist(), rows.samples
        # The marks of a sanitized chat are not in its tokens, so there is nothing to align with.
        encodings = (
            None if options.get("sanitize_control_tokens") else LazyEncodings(len(lengths), lambda: rows)
        )

    longest = range(max(lengths, default=0))
    tokenizer._eventual_warn_about_too_long_sequence(longest, options.get("max_length"), verbose)
    overflows = options.get("return_overflowing_tokens")
    if not (tensor_type or overflows or is_batch(text, is_split)):
        data = {key: column[0] for key, column in data.items()}
    if options.get("return_length"):
        data["length"] = lengths
    if overflows:
        data["overflow_to_sample_mapping"] = samples.tolist()
    return _batch_encoding(data, encodings, 1 + inputs.is_pair).convert_to_tensors(tensor_type)


def _wants_plain_lists(options: dict[str, Any]) -> bool:
    return not any(map(options.get, _SHAPING)) and all(options.get(key) is None for key in _CHOICES)


def _encode_texts(
    tokenizer: PreTrainedTokenizer,
    vocabulary: Vocabulary,
    inputs: Inputs,
    plain: frozenset[int],
    options: dict[str, Any],
) -> EncodedTexts:
    align = bool(options.get("return_offsets_mapping"))
    if not options.get("sanitize_control_tokens"):
        return EncodedTexts.encode(vocabulary, inputs, plain, align)
    if align:
        raise ValueError("offsets are not available together with sanitize_control_tokens")
    chats = [encode_marked_chat(tokenizer, chat) for chat in inputs.strings]
    return EncodedTexts.from_lists(vocabulary, inputs, chats)


def _aligned_rows(vocabulary: Vocabulary, inputs: Inputs, plain: frozenset[int], layout: Layout) -> Rows:
    return Rows(EncodedTexts.encode(vocabulary, inputs, plain, align=True), layout)


def _direct_rows(
    vocabulary: Vocabulary,
    texts: tuple[str, ...],
    plain: frozenset[int],
    template: Template,
    add_special_tokens: bool,
) -> Rows:
    return _aligned_rows(vocabulary, Inputs(texts, len(texts)), plain, Layout(template, add_special_tokens))


def _batch_encoding(data: dict[str, Any], encodings: LazyEncodings | None, n_sequences: int) -> BatchEncoding:
    # The constructor copies `data` key by key in Python, which costs as much as encoding a short text.
    result = BatchEncoding.__new__(BatchEncoding)
    result.data, result._encodings, result._n_sequences = data, encodings, n_sequences
    return result
