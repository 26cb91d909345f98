"""`pad`, as collators call it."""

from collections.abc import Mapping
from typing import Any

from transformers import BatchEncoding, PreTrainedTokenizerBase

from .tensors import TENSOR_TYPES, is_int_list, matrix_if_integers, to_tensors


def pad_batch(
    tokenizer: PreTrainedTokenizerBase, batch: Any, arguments: tuple[Any, ...], options: dict[str, Any]
) -> BatchEncoding:
    """transformers pads the lists, and we turn them into tensors, which is most of the work."""
    tensor_type, pad = options.get("return_tensors"), PreTrainedTokenizerBase.pad
    if tensor_type not in TENSOR_TYPES or not is_int_list(_first_row(batch, tokenizer.model_input_names[0])):
        return pad(tokenizer, batch, *arguments, **options)
    padded = pad(tokenizer, batch, *arguments, **options | {"return_tensors": None})
    padded.data = {key: matrix_if_integers(rows) for key, rows in padded.data.items()}
    return to_tensors(padded, tensor_type)


def _first_row(batch: Any, name: str) -> Any:
    if isinstance(batch, Mapping):
        return rows[0] if type(rows := batch.get(name)) is list and rows else None
    return batch[0].get(name) if type(batch) is list and batch and isinstance(batch[0], Mapping) else None
