"""The methods that our classes and those of `speed_up` both have."""

from collections.abc import Mapping
from functools import wraps
from typing import Any

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizerBase

from ..engine.codec import Codec
from ..engine.decoding import IncrementalDecoder
from ..engine.engine import NOTHING
from ..engine.pipeline import Pipeline
from ..engine.tokenizer_json import write_tokenizer_json
from ..folder.transformers_versions import FORCE_CLEAN_UP
from ..steps.templates import NO_TEMPLATE
from ..text.errors import BadInput
from .call_inputs import as_id_list, is_nested
from .spans import Span
from .splitting import split_spans
from .tensors import TENSOR_TYPES, is_int_list, matrix_if_integers, to_tensors

ROWS_WORTH_A_KERNEL = 8


class EngineMethods(PreTrainedTokenizerBase):
    """A class that inherits these methods supplies `_codec`."""

    def _codec(self) -> Codec:
        """The codec that describes the tokenizer as it is now."""
        raise NotImplementedError

    @property
    def engine(self) -> str:
        """What encodes now: `"kernels"`, or `"stand-in"` while they compile and where they cannot run."""
        return self._codec().engine.name

    @property
    def pipeline(self) -> Pipeline:
        """The tokenizer as immutable data, with the parts of tokenizer.json.

        Its fields are `normalizers`, `pre_tokenizers`, `model`, `template` and `decoders`.
        """
        return self._codec().pipeline

    def to_tokenizer_json(self) -> dict[str, Any]:
        """The content of its tokenizer.json, from which the `tokenizers` library gives the same ids.

        That library refuses the document if it has a component of our own, such as sentencepiece's rules.
        A PLaMo-style tokenizer has no tokenizer.json, and raises `ValueError`.
        """
        return write_tokenizer_json(self._codec())

    # Encoding

    def encode_flat(
        self, texts: Any, add_special_tokens: bool = False, split_special_tokens: bool | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Encode a sequence of `str` or `bytes`, or an Arrow string array, into two numpy arrays.

        Returns `ids` (int32) and `offsets` (int64): text i has `ids[offsets[i]:offsets[i + 1]]`. This is the
        fastest way to encode many texts. It does not truncate or pad, and adds tokens such as BOS and EOS
        only with `add_special_tokens`. `split_special_tokens` defaults to the tokenizer's own setting.

        A single text, a null or a lone surrogate raises `ValueError`.
        """
        if isinstance(texts, (str, bytes)):
            raise ValueError("encode_flat takes a sequence of texts; put a single text in a list")
        codec = self._codec()
        template = codec.template if add_special_tokens else NO_TEMPLATE
        splits = self.split_special_tokens if split_special_tokens is None else split_special_tokens
        plain = codec.engine.special_ids if splits else NOTHING
        return codec.engine.encode_flat(texts, plain=plain, before=template.before, after=template.after)

    def count_tokens(self, text_or_texts: Any, add_special_tokens: bool = False) -> int | np.ndarray:
        """The number of tokens in a text, or a numpy array with the number in each of several texts.

        It takes the texts that `encode_flat` takes, and keeps no ids. Tokens such as BOS and EOS count only
        with `add_special_tokens`.
        """
        if isinstance(text_or_texts, (str, bytes)):
            return int(self._count_each([text_or_texts], add_special_tokens)[0])
        return self._count_each(text_or_texts, add_special_tokens)

    def split_text(
        self, text: str, max_tokens: int, overlap: int = 0, return_offsets: bool = False
    ) -> list[str] | tuple[list[str], list[Span]]:
        """Cut a text into parts that each encode to at most `max_tokens`, special tokens included.

        A part ends at a paragraph if it can, and otherwise at a sentence or an indented line, any line, a
        word or a grapheme, in that order. It may stop a few tokens short of the last such place. Only a
        grapheme that does not fit is cut between its characters.

        Without `overlap`, the parts add up to the text. With it, each later part starts with at most that
        many tokens of the text before it, which count towards `max_tokens`. With `return_offsets`, the result
        is the parts and a list of their `(start, end)` in the text.

        It raises `ValueError` if one character does not fit, or if the tokenizer's ids are random.
        """
        if sampling := self._sampling():
            raise BadInput(f"with {sampling} the number of tokens is random, so no part is sure to fit")
        spans = split_spans(text, self._count_each, max_tokens, overlap)
        parts = [text[start:end] for start, end in spans]
        return (parts, spans) if return_offsets else parts

    def _count_each(self, texts: Any, add_special_tokens: bool = False) -> np.ndarray:
        codec = self._codec()
        engine, template = codec.engine, codec.template
        counts = engine.count(texts, plain=engine.special_ids if self.split_special_tokens else NOTHING)
        return counts + (len(template.before) + len(template.after)) if add_special_tokens else counts

    def _sampling(self) -> str | None:
        return self._codec().model.sampling

    def encode_ordinary(self, text: str) -> list[int]:
        """The ids of a text, without BOS or EOS. The spelling of a special token is read as plain text."""
        engine = self._codec().strict_engine
        return engine.encode_one(text, engine.special_ids)

    def encode_bytes(self, data: bytes) -> list[int]:
        """The ids of raw bytes, which need not be UTF-8, without BOS or EOS."""
        return self.encode_flat([data])[0].tolist()

    @wraps(PreTrainedTokenizerBase.pad)
    def pad(self, encoded_inputs: Any, *arguments: Any, **options: Any) -> BatchEncoding:
        # transformers pads the lists, and we turn them into tensors, which is most of the work.
        tensor_type = options.get("return_tensors")
        first = _first_row(encoded_inputs, self.model_input_names[0])
        if tensor_type not in TENSOR_TYPES or not is_int_list(first):
            return super().pad(encoded_inputs, *arguments, **options)
        padded = super().pad(encoded_inputs, *arguments, **options | {"return_tensors": None})
        padded.data = {key: matrix_if_integers(rows) for key, rows in padded.data.items()}
        return to_tensors(padded, tensor_type)

    # Decoding

    def decode_bytes(self, token_ids: Any, skip_special_tokens: bool = False) -> bytes:
        """The bytes of one row of ids, whether or not they are UTF-8.

        Only the usual byte-level and byte-fallback decoders keep invalid UTF-8. With any others, the result
        is the decoded text as UTF-8.
        """
        return self._codec().decoding(skip_special_tokens).data(as_id_list(token_ids))

    def incremental_decoder(self, skip_special_tokens: bool = False) -> IncrementalDecoder:
        """A decoder for one stream of ids, which takes constant time for each.

        Its `step(id)` returns the text that an id completes, which may be empty, and `flush()` returns the
        rest and starts a new stream. Together they give what `decode` gives before any clean-up of spaces.

        Text that a later id could change is held back: an unfinished character, or a run of byte-fallback
        tokens. If a decoder rewrites the text after `Fuse` or `ByteLevel`, and does more than strip its
        start, all text is held back until `flush`.
        """
        return self._codec().decoding(skip_special_tokens).stream()

    def batch_decode(
        self,
        sequences: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        **options: Any,
    ) -> list[str]:
        """The texts of several rows of ids."""
        is_many = hasattr(sequences, "__len__") and len(sequences) >= ROWS_WORTH_A_KERNEL
        rows = as_id_list(sequences) if is_many else []
        texts = is_nested(rows) and self._decode_at_once(list(map(as_id_list, rows)), skip_special_tokens)
        if texts:
            cleans_up = self._cleans_up(clean_up_tokenization_spaces)
            return list(map(self.clean_up_tokenization, texts)) if cleans_up else texts
        return self._decode_in_turn(sequences, skip_special_tokens, clean_up_tokenization_spaces, **options)

    def _decode_at_once(self, rows: list[list[int]], skip_special_tokens: bool) -> list[str] | None:
        """The texts of the rows, or None if each has to go through `decode`, which a subclass may change."""
        return None

    def _decode_in_turn(self, sequences: Any, *arguments: Any, **options: Any) -> list[str]:
        return super().batch_decode(sequences, *arguments, **options)

    def _cleans_up(self, asked: bool | None) -> bool:
        if not (self.clean_up_tokenization_spaces if asked is None else asked):
            return False
        # transformers 5 has this setting, and without it leaves the spaces of a BPE alone.
        return getattr(self, FORCE_CLEAN_UP, True) or not self._codec().model.has_own_spaces


def _first_row(batch: Any, name: str) -> Any:
    if isinstance(batch, Mapping):
        return rows[0] if type(rows := batch.get(name)) is list and rows else None
    return batch[0].get(name) if type(batch) is list and batch and isinstance(batch[0], Mapping) else None
