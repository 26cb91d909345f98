"""Text to ids: `tokenizer(...)`, `encode`, `encode_flat` and the template's helpers."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizer

from .call_inputs import Inputs, is_batch, read_inputs
from .encoded_rows import Padding, Rows
from .encoded_texts import EncodedTexts
from .lazy_encodings import LazyEncodings
from .python_lists import ones_like_lists
from .token_templates import Slot, Template
from .token_vocabulary import Vocabulary
from .transformers_versions import encode_marked_chat
from .truncation_windows import Truncation

_NO_IDS: frozenset[int] = frozenset()
_DIRECT_OPTIONS = frozenset({"add_special_tokens"})
_NO_TEMPLATE = Template()


class Calling(PreTrainedTokenizer):
    """Options are arguments all the way down, never state, so threads may share a tokenizer."""

    _vocabulary: Vocabulary

    def __call__(self, text: Any = None, *arguments: Any, **options: Any) -> BatchEncoding:
        """Encode a text, a pair or a batch, with all the options of `PreTrainedTokenizerFast`."""
        if not arguments and options.keys() <= _DIRECT_OPTIONS:
            result = self._call_directly(text, options.get("add_special_tokens", True))
            if result is not None:
                return result
        return super().__call__(text, *arguments, **options)

    def encode(self, text: Any, *arguments: Any, **options: Any) -> Any:
        """The ids of one text. Besides transformers' options it takes tiktoken's `allowed_special`."""
        if arguments or type(text) is not str or not options.keys() <= _DIRECT_OPTIONS:
            return super().encode(text, *arguments, **options)
        template = self._template if options.get("add_special_tokens", True) else _NO_TEMPLATE
        return self._encode_one(text, template)

    def encode_ordinary(self, text: str) -> list[int]:
        """The ids of a text in which special tokens are plain text, without BOS or EOS."""
        return self._vocabulary.engine.encode_one(text, self._plain_ids(True))

    def encode_bytes(self, data: bytes) -> list[int]:
        """The ids of raw bytes, which need not be UTF-8, without BOS or EOS."""
        return self.encode_flat([data])[0].tolist()

    def encode_flat(
        self, texts: Any, add_special_tokens: bool = False, split_special_tokens: bool | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Encode a sequence of str or bytes, or an Arrow string array, into two numpy arrays.

        Returns `ids` and `offsets`: text i is `ids[offsets[i]:offsets[i + 1]]`.
        """
        if isinstance(texts, (str, bytes)):
            raise ValueError("encode_flat takes a sequence of texts; put a single text in a list")
        template = self._template if add_special_tokens else _NO_TEMPLATE
        return self._vocabulary.engine.encode_flat(
            texts, plain=self._plain_ids(split_special_tokens), before=template.before, after=template.after
        )

    def tokenize(
        self, text: str, pair: str | None = None, add_special_tokens: bool = False, **options: Any
    ) -> list[str]:
        return self.convert_ids_to_tokens(self.encode(text, pair, add_special_tokens, **options))

    def _encode_one(self, text: str, template: Template) -> list[int]:
        ids = self._vocabulary.engine.encode_one(text, self._plain_ids(None))
        if template.before or template.after:
            ids = [*template.before, *ids, *template.after]
        if len(ids) > self.model_max_length:
            self._eventual_warn_about_too_long_sequence(ids, None, True)
        return ids

    def _call_directly(self, text: Any, add_special_tokens: bool) -> BatchEncoding | None:
        """The call without options, straight to the engine's lists. None if it needs the general road."""
        vocabulary, template, names = self._vocabulary, self._template, self.model_input_names
        if vocabulary.engine.is_random or not template.is_untyped:
            return None
        frame = template if add_special_tokens else _NO_TEMPLATE
        plain = self._plain_ids(None)
        data: dict[str, Any]
        if type(text) is str:
            texts = (text,)
            ids = self._encode_one(text, frame)
            data = {"input_ids": ids}
            if "token_type_ids" in names:
                data["token_type_ids"] = [0] * len(ids)
            if "attention_mask" in names:
                data["attention_mask"] = [1] * len(ids)
        elif type(text) is list and text and type(text[0]) is str:
            texts = tuple(text)
            rows = vocabulary.engine.encode_lists(text, plain=plain, before=frame.before, after=frame.after)
            self._eventual_warn_about_too_long_sequence(max(rows, key=len), None, True)
            data = {"input_ids": rows}
            if "token_type_ids" in names:
                data["token_type_ids"] = [[0] * len(row) for row in rows]
            if "attention_mask" in names:
                data["attention_mask"] = ones_like_lists(rows)
        else:
            return None
        later = LazyEncodings(
            len(texts), _aligned_rows, vocabulary, texts, plain, template, add_special_tokens
        )
        return _batch_encoding(data, later, 1)

    def _encode_plus(self, text: Any, text_pair: Any = None, **options: Any) -> BatchEncoding:
        """The general road. Options come by name, so one that transformers adds does no harm."""
        is_split = options.get("is_split_into_words", False)
        inputs = read_inputs(text, text_pair, is_split)
        tensor_type = options.get("return_tensors")
        keeps_rows = is_batch(text, is_split) or tensor_type or options.get("return_overflowing_tokens")

        rows = Rows(
            self._encode_texts(inputs, options),
            self._template,
            options.get("add_special_tokens", True),
            self._truncation(options),
            self._padding(options),
        )
        longest = range(rows.lengths.max(initial=0))
        self._eventual_warn_about_too_long_sequence(
            longest, options.get("max_length"), options.get("verbose", True)
        )

        shaped = rows.as_matrix if tensor_type else rows.as_lists
        data = {key: shaped(getattr(rows, column)) for key, column in self._wanted_columns(options).items()}
        if not keeps_rows:
            data = {key: column[0] for key, column in data.items()}
        if options.get("return_length"):
            data["length"] = rows.lengths.tolist()
        if options.get("return_overflowing_tokens"):
            data["overflow_to_sample_mapping"] = rows.samples.tolist()
        # The marks of a sanitized chat are not in its tokens, so there is nothing to align with.
        encodings = (
            None if options.get("sanitize_control_tokens") else LazyEncodings(len(rows.samples), lambda: rows)
        )
        return _batch_encoding(data, encodings, rows.n_sequences).convert_to_tensors(tensor_type)

    def _encode_texts(self, inputs: Inputs, options: dict[str, Any]) -> EncodedTexts:
        if options.get("sanitize_control_tokens"):
            if options.get("return_offsets_mapping"):
                raise ValueError("offsets are not available together with sanitize_control_tokens")
            chats = [encode_marked_chat(self, chat) for chat in inputs.strings]
            return EncodedTexts.from_lists(self._vocabulary, inputs, chats)
        plain = self._plain_ids(options.get("split_special_tokens"))
        if options.get("allowed_special") is not None:
            plain = self._disallowed_ids(options["allowed_special"], inputs.strings)
        return EncodedTexts.encode(
            self._vocabulary, inputs, plain, bool(options.get("return_offsets_mapping"))
        )

    def _encode_without_added_tokens(self, text: str) -> list[int]:
        engine = self._vocabulary.engine
        return engine.encode_one(text, engine.special_ids.union(self._vocabulary.added))

    def _plain_ids(self, split_special_tokens: bool | None) -> frozenset[int]:
        split = self.split_special_tokens if split_special_tokens is None else split_special_tokens
        return self._vocabulary.engine.special_ids if split else _NO_IDS

    def _disallowed_ids(self, allowed: str | Collection[str], texts: Sequence[str]) -> frozenset[int]:
        vocabulary = self._vocabulary
        special = {str(vocabulary.token_of(id_)): id_ for id_ in sorted(vocabulary.engine.special_ids)}
        if not isinstance(allowed, str):
            if unknown := sorted(set(allowed) - special.keys()):
                raise ValueError(f"allowed_special holds {unknown[0]!r}, which is not a special token")
            return frozenset(id_ for token, id_ in special.items() if token not in allowed)
        if allowed not in ("all", "none", "none_raise"):
            raise ValueError(f"allowed_special must be 'all', 'none', 'none_raise' or a set, not {allowed!r}")
        if allowed == "none_raise":
            for token in special:
                if any(token in text for text in texts):
                    raise ValueError(f"the text holds the special token {token!r}; see allowed_special")
        return self._plain_ids(allowed != "all")

    def _truncation(self, options: dict[str, Any]) -> Truncation | None:
        strategy = options.get("truncation_strategy", "do_not_truncate")
        if strategy == "do_not_truncate":
            return None
        overflow = bool(options.get("return_overflowing_tokens"))
        name = getattr(strategy, "value", strategy)
        return Truncation(
            name, options["max_length"], self.truncation_side, options.get("stride", 0), overflow
        )

    def _padding(self, options: dict[str, Any]) -> Padding | None:
        strategy = options.get("padding_strategy", "do_not_pad")
        if strategy == "do_not_pad":
            return None
        side = options.get("padding_side") or self.padding_side
        if side not in ("left", "right"):
            raise ValueError(f"padding_side must be 'left' or 'right', not {side!r}")
        slot = Slot(id=self.pad_token_id, type_id=self.pad_token_type_id)
        length = options["max_length"] if strategy == "max_length" else None
        return Padding(slot, side, length, options.get("pad_to_multiple_of"))

    def _wanted_columns(self, options: dict[str, Any]) -> dict[str, str]:
        """The keys of the result, each with its column of `Rows`."""
        columns = {"input_ids": "ids"}
        for key, column in (("token_type_ids", "type_ids"), ("attention_mask", "attention_mask")):
            asked = options.get(f"return_{key}")
            if asked or (asked is None and key in self.model_input_names):
                columns[key] = column
        if options.get("return_special_tokens_mask"):
            columns["special_tokens_mask"] = "special_tokens_mask"
        if options.get("return_offsets_mapping"):
            columns["offset_mapping"] = "offsets"
        return columns


def _aligned_rows(
    vocabulary: Vocabulary,
    texts: tuple[str],
    plain: frozenset[int],
    template: Template,
    add_special_tokens: bool,
) -> Rows:
    encoded = EncodedTexts.encode(vocabulary, Inputs(texts, len(texts)), plain, align=True)
    return Rows(encoded, template, add_special_tokens)


def _batch_encoding(data: dict[str, Any], encodings: LazyEncodings | None, n_sequences: int) -> BatchEncoding:
    # The constructor copies `data` key by key in Python, which costs as much as encoding a short text.
    result = BatchEncoding.__new__(BatchEncoding)
    result.data, result._encodings, result._n_sequences = data, encodings, n_sequences
    return result
