"""`encode_dataset`: what `dataset.map(tokenizer)` gives, from Arrow to Arrow, with no Python lists."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ..formats.opening.door import AnyTokenizer, open_tokenizer
from ..formats.opening.own_code import lost_methods
from ..runtime.api.call_options import CallOptions
from ..runtime.api.methods import EngineMethods
from ..runtime.engine.engine import NOTHING

if TYPE_CHECKING:
    from datasets import Dataset

BATCH_BYTES = 8 << 20
MAX_BATCH_ROWS = 1 << 16
# `FLAT_OPTIONS` are obeyed on flat arrays. With any of `CALL_OPTIONS`, each batch goes through a call.
FLAT_OPTIONS = {"add_special_tokens", "split_special_tokens", "truncation", "max_length", "verbose"}
FLAT_OPTIONS |= {"padding", "padding_side", "pad_to_multiple_of"}
FLAT_OPTIONS |= {"return_attention_mask", "return_token_type_ids", "return_length"}
CALL_OPTIONS = {"return_special_tokens_mask", "return_offsets_mapping", "return_overflowing_tokens"}
CALL_OPTIONS |= {"stride", "is_split_into_words"}
# The columns have the types that `datasets` chooses for the result of `map(tokenizer)`.
TYPES = dict.fromkeys(("attention_mask", "token_type_ids", "special_tokens_mask"), pa.list_(pa.int8()))
TYPES |= {"input_ids": pa.list_(pa.int32()), "offset_mapping": pa.list_(pa.list_(pa.int64()))}


def encode_dataset(
    tokenizer: AnyTokenizer, dataset: "Dataset", column: str = "text", **options: Any
) -> "Dataset":
    """Encode a column of text into a data set with the columns of `tokenizer(dataset[column], **options)`.

    The result has no other column. It is kept in the cache of `datasets`, so a repeated call only opens it.

    - `add_special_tokens`, `split_special_tokens`, `truncation`, `max_length`, `padding="max_length"`,
      `padding_side`, `pad_to_multiple_of`, `return_attention_mask`, `return_token_type_ids`, `return_length`
      and `verbose` go from Arrow to Arrow, with no Python lists.
    - `return_offsets_mapping`, `return_special_tokens_mask`, `return_overflowing_tokens`, `stride` and
      `is_split_into_words` take a call for each batch, which is slower. `overflow_to_sample_mapping` counts
      the rows of the whole data set.

    Any other option, such as `return_tensors` or `padding=True`, raises a `ValueError`. So do a null row, and
    a data set with a transform, because the stored text is what is read.
    """
    import datasets  # The import takes a second.

    if not isinstance(dataset, datasets.Dataset):
        raise TypeError(f"expected a datasets.Dataset, such as one split, not a {type(dataset).__name__}")
    if column not in dataset.column_names:
        raise ValueError(f"no column {column!r} among {dataset.column_names}; name one with column=")
    if dataset.format["type"] == "custom":
        raise ValueError(
            "the data set has a transform, which would not be applied; drop it by with_format(None)"
        )
    if unknown := sorted(options.keys() - FLAT_OPTIONS - CALL_OPTIONS):
        raise ValueError(f"encode_dataset does not take {', '.join(unknown)}")
    encoder = _Encoder.of(_opened(tokenizer), options)
    texts = dataset.select_columns(column).with_format("arrow")
    schema = pa.schema({name: TYPES.get(name, pa.int64()) for name in encoder.names})
    if not len(texts):
        return datasets.Dataset(schema.empty_table())

    identity = [dataset._fingerprint, column, sorted(options.items()), encoder.tokenizer]
    fingerprint = datasets.fingerprint.Hasher.hash(identity)
    cache_file = None
    if datasets.is_caching_enabled() and not dataset.cache_files:  # `map` would keep the result in memory.
        cache_file = Path(datasets.config.HF_DATASETS_CACHE, "encoded", f"{fingerprint}.arrow")
        cache_file.parent.mkdir(parents=True, exist_ok=True)
    padded = encoder.parsed.padding.width(0) if encoder.parsed.padding else 0
    row_bytes = 1 + texts.data.nbytes // texts.data.num_rows + 4 * padded
    encoded = texts.map(
        lambda table, rows: pa.table(encoder.columns(table.column(0), rows[0]), schema),
        with_indices=True,
        batched=True,
        batch_size=min(1 + BATCH_BYTES // row_bytes, MAX_BATCH_ROWS),
        remove_columns=[column],
        features=datasets.Features.from_arrow_schema(schema),
        new_fingerprint=fingerprint,
        cache_file_name=cache_file and str(cache_file),
        desc="Encoding",
    )
    return encoded.with_format(None)


def _opened(tokenizer: AnyTokenizer) -> Any:
    with suppress(ValueError):  # A tokenizer that the kernels cannot run is called as it is.
        return open_tokenizer(tokenizer, "class")
    return open_tokenizer(tokenizer, "answers")


@dataclass(frozen=True)
class _Encoder:
    tokenizer: Any
    options: dict[str, Any]
    parsed: CallOptions
    names: list[str]
    is_flat: bool

    @classmethod
    def of(cls, tokenizer: Any, options: dict[str, Any]) -> "_Encoder":
        # A first call names the columns, and refuses bad options in the tokenizer's own words.
        names = list(tokenizer([["a"] if options.get("is_split_into_words") else ""], **options))
        padding, truncation, length, _ = tokenizer._get_padding_truncation_strategies(**options)
        lengths = {"padding_strategy": padding, "truncation_strategy": truncation, "max_length": length}
        parsed = CallOptions(tokenizer, **options | lengths)
        if parsed.padding and parsed.padding.length is None:
            raise ValueError(
                f"padding={options['padding']!r} would depend on how the rows are batched; "
                "give padding='max_length', or pad in a data collator"
            )
        is_flat = (
            not any(map(options.get, CALL_OPTIONS))
            and truncation != "only_second"
            and isinstance(tokenizer, EngineMethods)
            and tokenizer.engine != "stock"
            and not lost_methods(type(tokenizer), only_foreign=True)
            and tokenizer.pipeline.template.is_untyped
            and not tokenizer.pad_token_type_id
        )
        return cls(tokenizer, options, parsed, names, is_flat)

    def columns(self, texts: pa.ChunkedArray, first_row: int) -> dict[str, Any]:
        if texts.null_count:
            raise ValueError(f"row {first_row + texts.is_null().index(True).as_py()} is null, not text")
        if not (
            self.options.get("is_split_into_words")
            or str(texts.type) in ("string", "large_string", "string_view")
        ):
            raise ValueError(f"the column holds {texts.type}, not text; for chats, see encode_corpus")
        if self.is_flat:
            return self._flat_columns(texts)
        columns = dict(self.tokenizer(texts.to_pylist(), **self.options))
        if samples := columns.get("overflow_to_sample_mapping"):
            columns["overflow_to_sample_mapping"] = np.add(samples, first_row)
        return columns

    def _flat_columns(self, texts: pa.ChunkedArray) -> dict[str, Any]:
        options, codec = self.parsed, self.tokenizer._codec()
        before, after = (
            (codec.template.before, codec.template.after) if options.add_special_tokens else ((), ())
        )
        plain = codec.engine.special_ids if options.splits_special else NOTHING
        ids, offsets = codec.engine.encode_flat(texts, plain=plain, before=before, after=after)
        lengths = np.diff(offsets)
        if truncation := options.truncation:
            room = truncation.room(len(before) + len(after))
            excess = np.maximum(lengths - truncation.max_length, 0)
            head = np.minimum(lengths - excess, len(before) + room * (truncation.side == "right"))
            lengths = lengths - excess
            ids = ids[_runs([True, False, True], head, excess, lengths - head)] if excess.any() else ids
        if padding := options.padding:
            missing = np.maximum(padding.width(0) - lengths, 0)
            left = missing * (padding.side == "left")
            is_text = _runs([False, True, False], left, lengths, missing - left)
            padded = np.full(len(is_text), padding.slot.id, np.int32)
            padded[is_text], ids, lengths = ids, padded, lengths + missing
        else:
            is_text = np.ones(len(ids) * options.has_mask, bool)
        starts = pa.array(np.append(0, lengths.cumsum()), pa.int32())
        flat = {
            "input_ids": ids,
            "attention_mask": is_text.view(np.int8),
            "token_type_ids": np.zeros(len(ids), np.int8),
        }
        return {
            name: pa.ListArray.from_arrays(starts, flat[name]) if name in flat else lengths
            for name in self.names
        }


def _runs(values: list[bool], *lengths: np.ndarray) -> np.ndarray:
    """`[True, False]` with the lengths `[1, 2]` and `[2, 0]` gives the rows T F F and T T, joined."""
    return np.repeat(np.tile(values, len(lengths[0])), np.column_stack(lengths).ravel())
