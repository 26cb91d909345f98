"""The methods in which a fast tokenizer reaches its backend, done on the kernels instead."""

import inspect
import warnings
from contextlib import suppress
from functools import wraps
from typing import Any, ClassVar

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from ..runtime.api.call_inputs import is_batch
from ..runtime.api.call_options import CallOptions, usual_options
from ..runtime.api.calls import call
from ..runtime.api.methods import EngineMethods
from ..runtime.engine.codec import Codec
from ..runtime.engine.decoding import Decoding
from ..runtime.folder.transformers_versions import IS_V4
from ..runtime.text.errors import BadInput
from .chat_templates import quicken
from .follower import Follower
from .original import decoding_like
from .results import BatchEncoding

# A shorter row is not worth building our table for, which takes as long as decoding thousands of them.
IDS_WORTH_A_CHECK = 32

_V4_OPTIONS = inspect.signature(PreTrainedTokenizerFast._encode_plus).parameters.keys()
# A call goes through these methods on its way to the backend, in one version of transformers or the other.
_CALL_STEPS = frozenset({"encode_plus", "batch_encode_plus", "_encode_plus", "_batch_encode_plus"})
_CALL_STEPS |= {"_switch_to_input_mode", "_call_one"}
_DECODE_STEPS = frozenset({"decode", "_decode"})
_LOOK_UP_STEPS = frozenset({"_convert_token_to_id_with_added_voc"})


class OnKernels(EngineMethods, PreTrainedTokenizerFast):
    """Goes between a model's class and the stock one, so that the model's overrides run, and then reach it.

    Every method that is not overridden here reads and changes the stock backend, as in the original.
    """

    _follower: Any = None
    _overridden: ClassVar[frozenset[str]] = frozenset()  # A shorter way must not skip these methods.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own = {name for kind in set(cls.__mro__) - set(OnKernels.__mro__) for name in vars(kind)}
        cls._overridden = (_CALL_STEPS | _DECODE_STEPS | _LOOK_UP_STEPS) & own

    def _may_skip(self, methods: frozenset[str]) -> bool:
        return methods.isdisjoint(self._overridden) and self.__dict__.keys().isdisjoint(methods)

    def _codec(self) -> Codec:
        """A `ValueError` says why the kernels cannot run the backend as it is now."""
        follower = self._follower
        if follower is None or follower.backend is not self._tokenizer:
            if not isinstance(self._tokenizer, Tokenizer):  # A server may put fastokens in its place.
                self._follower = follower or Follower(None)
                raise ValueError(f"its backend is a {type(self._tokenizer).__name__} of another library")
            follower = self._follower = Follower(None, self._tokenizer)
        return follower.current()

    def _codec_or_warning(self) -> Codec | None:
        try:
            return self._codec()
        except ValueError as error:
            if self._follower.refusal != str(error):
                self._follower.refusal = str(error)
                warnings.warn(f"{type(self).__name__} now runs on the stock backend: {error}", stacklevel=2)
            return None

    @property
    def engine(self) -> str:
        """What encodes now: "kernels", "stand-in", or "stock" while the pipeline has a part that we lack."""
        return codec.engine.name if (codec := self._codec_or_warning()) else "stock"

    # Encoding

    @wraps(PreTrainedTokenizerFast.__call__)
    def __call__(
        self, text: Any = None, text_pair: Any = None, *arguments: Any, **keywords: Any
    ) -> BatchEncoding:
        result = None if arguments else self._call_usually(text, text_pair, keywords)
        return super().__call__(text, text_pair, *arguments, **keywords) if result is None else result

    @wraps(PreTrainedTokenizerFast.encode)
    def encode(self, text: Any, *arguments: Any, **keywords: Any) -> Any:
        result = None if arguments or type(text) is not str else self._call_usually(text, None, keywords)
        return super().encode(text, *arguments, **keywords) if result is None else result.data["input_ids"]

    @wraps(PreTrainedTokenizerFast.tokenize)
    def tokenize(self, text: Any, *arguments: Any, **keywords: Any) -> list[str]:
        is_plain = type(text) is str and not (arguments or keywords)
        result: Any = self._call_usually(text, None, {"add_special_tokens": False}) if is_plain else None
        if result is None:
            return super().tokenize(text, *arguments, **keywords)
        ids, original = result.data["input_ids"], result._call[0]
        return original.codec.tokens_of(ids) if original.respelled_ids.isdisjoint(ids) else result.tokens()

    @wraps(PreTrainedTokenizerFast.get_chat_template)
    def get_chat_template(self, *arguments: Any, **keywords: Any) -> str:
        quicken(template := super().get_chat_template(*arguments, **keywords))
        return template

    def _call_usually(self, text: Any, text_pair: Any, keywords: dict[str, Any]) -> BatchEncoding | None:
        """Answer a usual call without transformers' own steps, or return None if it has to take them."""
        if not (self._may_skip(_CALL_STEPS) and self._codec_or_warning()) or "allowed_special" in keywords:
            return None
        try:
            options = usual_options(self, self._follower, text, text_pair, keywords)
            return self._call_with(options, text, text_pair) if options else None
        except BadInput:
            return None

    def _call_kernels(self, text: Any, text_pair: Any, keywords: dict[str, Any]) -> BatchEncoding | None:
        """Answer a call that has taken transformers' own steps, or return None to leave it to the backend."""
        if (isinstance(text, list | tuple) and not text) or not self._codec_or_warning():
            return None
        keywords = keywords | {"allowed_special": None}  # The original does not know this option.
        try:
            return self._call_with(CallOptions(self, **keywords), text, text_pair)
        except BadInput:  # The original has an answer or an error of its own, which its users expect.
            return None

    def _call_with(self, options: CallOptions, text: Any, text_pair: Any) -> BatchEncoding | None:
        if options.is_marked_chat:
            return None
        follower = self._follower
        backend, original = follower.backend, follower.original
        # The original sets a call's options on its backend, where a save or a direct use finds them.
        found = options, backend.truncation, backend.padding, backend.encode_special_tokens
        if found != follower.left_on_backend:
            self.set_truncation_and_padding(*options.lengths)
            if backend.encode_special_tokens != options.splits_special:
                backend.encode_special_tokens = options.splits_special
            follower.left_on_backend = options, backend.truncation, backend.padding, options.splits_special
        result = call(self, original.codec, text, text_pair, options, BatchEncoding)
        result._call = original, result._encodings
        if original.look_ups_differ(options):
            del result._encodings  # The stock backend makes them at the first look-up.
        may_differ = options.has_overflow or options.has_offsets
        return None if may_differ and original.columns_differ(result, options) else result

    if IS_V4:

        def _batch_encode_plus(self, batch_text_or_text_pairs: Any, *arguments: Any, **options: Any) -> Any:
            batch = batch_text_or_text_pairs
            options.setdefault("split_special_tokens", False)
            is_usual = not arguments and isinstance(batch, list | tuple)
            is_usual = is_usual and is_batch(batch, options.get("is_split_into_words", False))
            result = self._call_kernels(batch, None, options) if is_usual else None
            return result or super()._batch_encode_plus(batch, *arguments, **options)

        def _encode_plus(self, text: Any, text_pair: Any = None, *arguments: Any, **options: Any) -> Any:
            """The original builds a second result from the first, which would need its encodings."""
            if arguments or options.keys() - _V4_OPTIONS:
                return super()._encode_plus(text, text_pair, *arguments, **options)
            result = self._batch_encode_plus([(text, text_pair) if text_pair else text], **options)
            if options.get("return_tensors") is None and not options.get("return_overflowing_tokens"):
                result.data = {key: rows if key == "length" else rows[0] for key, rows in result.items()}
            return result

    else:

        def _encode_plus(self, text: Any, text_pair: Any = None, *arguments: Any, **options: Any) -> Any:
            result = None if arguments else self._call_kernels(text, text_pair, options)
            return result or super()._encode_plus(text, text_pair, *arguments, **options)

    # Decoding

    @wraps(PreTrainedTokenizerFast.decode)
    def decode(self, token_ids: Any, *arguments: Any, **keywords: Any) -> Any:
        # transformers would first look at the type of every id.
        if not arguments and type(token_ids) is list and token_ids and type(token_ids[0]) is int:
            return self._decode(token_ids=token_ids, **{"skip_special_tokens": False} | keywords)
        return super().decode(token_ids, *arguments, **keywords)

    def _decode(
        self,
        token_ids: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        **options: Any,
    ) -> str:
        is_long = type(token_ids) is list and len(token_ids) >= IDS_WORTH_A_CHECK
        if is_long and (decoding := self._decoding(skip_special_tokens)):
            with suppress(BadInput):
                text, cleans_up = decoding.text(token_ids), self._cleans_up(clean_up_tokenization_spaces)
                return self.clean_up_tokenization(text) if cleans_up else text
        return super()._decode(token_ids, skip_special_tokens, clean_up_tokenization_spaces, **options)

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        if type(ids) is list and not skip_special_tokens:
            with suppress(TypeError):  # transformers takes whatever `int` takes.
                return list(map(self._tokenizer.id_to_token, ids))
        return super().convert_ids_to_tokens(ids, skip_special_tokens)

    def convert_tokens_to_ids(self, tokens: Any) -> Any:
        is_usual = type(tokens) is list and self._may_skip(_LOOK_UP_STEPS)
        if is_usual and None not in (ids := list(map(self._tokenizer.token_to_id, tokens))):
            return ids
        return super().convert_tokens_to_ids(tokens)

    def _decode_at_once(self, rows: list[list[int]], skip_special_tokens: bool) -> list[str] | None:
        if self._may_skip(_DECODE_STEPS) and (decoding := self._decoding(skip_special_tokens)):
            with suppress(BadInput):
                return decoding.texts(rows)
        return None

    def _decoding(self, skip_special_tokens: bool) -> Decoding | None:
        codec = self._codec_or_warning()
        return decoding_like(self._tokenizer, codec, skip_special_tokens) if codec else None
