"""Text to ids: `tokenizer(...)`, `encode`, `encode_flat` and the template's helpers."""

from typing import Any

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizer

from .call_inputs import Inputs, is_batch, read_inputs
from .call_options import disallowed_ids, read_padding, read_truncation, wanted_columns
from .encoded_rows import Layout, Rows
from .encoded_texts import EncodedTexts
from .lazy_encodings import LazyEncodings
from .python_lists import ones_like_lists
from .single_row import single_row
from .token_templates import Template
from .token_vocabulary import Vocabulary
from .transformers_versions import encode_marked_chat

_NO_IDS: frozenset[int] = frozenset()
_DIRECT_OPTIONS = frozenset({"add_special_tokens"})
_TEXT_OPTIONS = ("allowed_special", "is_split_into_words", "split_special_tokens")
_NEED_ROWS = (
    "is_split_into_words",
    "return_offsets_mapping",
    "return_overflowing_tokens",
    "sanitize_control_tokens",
)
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
        if is_batch(text, options.get("is_split_into_words", False)):
            raise ValueError("tokenize takes one text; set is_split_into_words=True for a list of words")
        # As in the stock backend, options about the shape of the result have no effect here.
        options = {key: options[key] for key in options.keys() & _TEXT_OPTIONS}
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
        elif type(text) is list and len(text) > 1 and type(text[0]) is str:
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
            len(texts), _direct_rows, vocabulary, texts, plain, template, add_special_tokens
        )
        return _batch_encoding(data, later, 1)

    def _encode_plus(self, text: Any, text_pair: Any = None, **options: Any) -> BatchEncoding:
        """The general road. Options come by name, so one that transformers adds does no harm."""
        vocabulary, is_split = self._vocabulary, options.get("is_split_into_words", False)
        inputs = read_inputs(text, text_pair, is_split)
        plain = self._plain_ids(options.get("split_special_tokens"))
        if options.get("allowed_special") is not None:
            plain = disallowed_ids(vocabulary, options["allowed_special"], inputs.strings)
        layout = Layout(
            self._template,
            options.get("add_special_tokens", True),
            read_truncation(self, options),
            read_padding(self, options),
        )
        columns, tensor_type = wanted_columns(self, options), options.get("return_tensors")
        data: dict[str, Any]
        encodings: LazyEncodings | None

        if inputs.samples == 1 and not vocabulary.engine.is_random and not any(map(options.get, _NEED_ROWS)):
            texts = [vocabulary.engine.encode_one(string, plain) for string in inputs.strings]
            row = single_row(texts, layout)
            data, lengths = {key: [row[column]] for key, column in columns.items()}, [len(row["ids"])]
            encodings = LazyEncodings(1, _aligned_rows, vocabulary, inputs, plain, layout)
        else:
            rows = Rows(self._encode_texts(inputs, plain, options), layout)
            shaped = rows.as_matrix if tensor_type else rows.as_lists
            data = {key: shaped(getattr(rows, column)) for key, column in columns.items()}
            lengths, samples = rows.lengths.tolist(), rows.samples
            # The marks of a sanitized chat are not in its tokens, so there is nothing to align with.
            encodings = (
                None if options.get("sanitize_control_tokens") else LazyEncodings(len(lengths), lambda: rows)
            )

        longest = range(max(lengths, default=0))
        self._eventual_warn_about_too_long_sequence(
            longest, options.get("max_length"), options.get("verbose", True)
        )
        overflows = options.get("return_overflowing_tokens")
        if not (tensor_type or overflows or is_batch(text, is_split)):
            data = {key: column[0] for key, column in data.items()}
        if options.get("return_length"):
            data["length"] = lengths
        if overflows:
            data["overflow_to_sample_mapping"] = samples.tolist()
        return _batch_encoding(data, encodings, 1 + inputs.is_pair).convert_to_tensors(tensor_type)

    def _encode_texts(self, inputs: Inputs, plain: frozenset[int], options: dict[str, Any]) -> EncodedTexts:
        align = bool(options.get("return_offsets_mapping"))
        if not options.get("sanitize_control_tokens"):
            return EncodedTexts.encode(self._vocabulary, inputs, plain, align)
        if align:
            raise ValueError("offsets are not available together with sanitize_control_tokens")
        chats = [encode_marked_chat(self, chat) for chat in inputs.strings]
        return EncodedTexts.from_lists(self._vocabulary, inputs, chats)

    def _encode_without_added_tokens(self, text: str) -> list[int]:
        engine = self._vocabulary.engine
        return engine.encode_one(text, engine.special_ids.union(self._vocabulary.added))

    def _plain_ids(self, split_special_tokens: bool | None) -> frozenset[int]:
        split = self.split_special_tokens if split_special_tokens is None else split_special_tokens
        return self._vocabulary.engine.special_ids if split else _NO_IDS


def _aligned_rows(vocabulary: Vocabulary, inputs: Inputs, plain: frozenset[int], layout: Layout) -> Rows:
    return Rows(EncodedTexts.encode(vocabulary, inputs, plain, align=True), layout)


def _direct_rows(
    vocabulary: Vocabulary,
    texts: tuple[str],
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
