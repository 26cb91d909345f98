"""The methods in which a fast tokenizer reaches its backend, done on the kernels instead."""

import inspect
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import wraps
from types import NoneType
from typing import Any, ClassVar

from transformers import BatchEncoding, PreTrainedTokenizerFast
from transformers.tokenization_utils_base import TruncationStrategy
from transformers.utils import PaddingStrategy

from ..runtime.api.backend_signs import Parts
from ..runtime.api.call_inputs import is_batch
from ..runtime.api.call_options import CallOptions, as_handed_on
from ..runtime.api.calls import call
from ..runtime.api.live import Live
from ..runtime.api.methods import EngineMethods
from ..runtime.engine.codec import Codec
from ..runtime.engine.decoding import Decoding
from ..runtime.engine.pipeline import Pipeline
from ..runtime.folder.transformers_versions import IS_V4
from ..runtime.steps.added_tokens import Added
from ..runtime.text.errors import BadInput
from .original import Original, decoding_like
from .results import with_stock_encodings

# The backend decodes fewer ids than this in the time that it takes to see whether it has changed.
IDS_WORTH_A_CHECK = 32

_V4_OPTIONS = inspect.signature(PreTrainedTokenizerFast._encode_plus).parameters.keys()
# A call goes through these methods on its way to the backend, in one version of transformers or the other.
_CALL_STEPS = frozenset(
    {
        "_switch_to_input_mode",
        "_call_one",
        "encode_plus",
        "batch_encode_plus",
        "_encode_plus",
        "_batch_encode_plus",
    }
)
_DECODE_STEPS = frozenset({"decode", "_decode"})


class Follower(Live):
    """A pickle of the tokenizer leaves its follower behind, since the backend is the only record."""

    original: Original | None = None
    refusal: str | None = None  # The user has been warned of this reason already.

    @staticmethod
    def codec_of(pipeline: Pipeline, added: Mapping[int, Added]) -> Codec:
        return Codec(pipeline.with_stock_offsets(), added)

    def __reduce__(self) -> tuple[Any, ...]:
        return NoneType, ()


class OnKernels(EngineMethods, PreTrainedTokenizerFast):
    """Goes between a model's class and the stock one, so that the model's overrides run, and then reach it.

    All other methods read and change the backend as ever.
    """

    _follower: Follower | None = None
    _overridden: ClassVar[frozenset[str]] = frozenset()  # A shorter way must not skip these methods.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own = {name for kind in set(cls.__mro__) - set(OnKernels.__mro__) for name in vars(kind)}
        cls._overridden = (_CALL_STEPS | _DECODE_STEPS) & own

    def _may_skip(self, methods: frozenset[str]) -> bool:
        return methods.isdisjoint(self._overridden) and self.__dict__.keys().isdisjoint(methods)

    def _codec(self, parts: Parts = Parts.ALL) -> Codec:
        """A `ValueError` says why the kernels cannot run the backend as it is now."""
        follower = self._follower
        if follower is None or follower.backend is not self._tokenizer:
            follower = Follower(None)
            follower.lend(lambda _: self._tokenizer)
            self._follower = follower
        codec = follower.current(parts)
        if sampling := codec.model.sampling:
            raise ValueError(f"its ids are random ({sampling}), and we would draw others")
        if "encode_batch" in vars(follower.backend):
            raise ValueError("its backend's encode_batch has been replaced by Python code")
        return codec

    def _codec_or_warning(self, parts: Parts) -> Codec | None:
        try:
            return self._codec(parts)
        except ValueError as error:
            if self._follower and self._follower.refusal != str(error):
                self._follower.refusal = str(error)
                warnings.warn(f"{type(self).__name__} now runs on the stock backend: {error}", stacklevel=2)
            return None

    @property
    def engine(self) -> str:
        """What encodes now: "kernels", their "stand-in", or "stock" while it has a part that neither runs."""
        return codec.engine.name if (codec := self._codec_or_warning(Parts.ALL)) else "stock"

    # Encoding

    @wraps(PreTrainedTokenizerFast.__call__)
    def __call__(
        self, text: Any = None, text_pair: Any = None, *arguments: Any, **options: Any
    ) -> BatchEncoding:
        may_skip = not arguments and self._may_skip(_CALL_STEPS)
        keywords = as_handed_on(self, text, text_pair, options) if may_skip else None
        result = None if keywords is None else self._call_kernels(text, text_pair, keywords)
        return super().__call__(text, text_pair, *arguments, **options) if result is None else result

    def _call_kernels(self, text: Any, text_pair: Any, keywords: dict[str, Any]) -> BatchEncoding | None:
        """The result of the call, or None if the original has to make it."""
        if keywords.get("sanitize_control_tokens") or (isinstance(text, list | tuple) and not text):
            return None
        if not (codec := self._codec_or_warning(Parts.ALL)):
            return None
        follower: Any = self._follower
        if (original := follower.original) is None or original.codec is not codec:
            original = follower.original = Original(codec, follower.backend)
        try:
            options = CallOptions(self, **keywords)
            options.allowed_special = None  # The original does not know this keyword.
            self._leave_on_backend(options, keywords)
            result = call(self, codec, text, text_pair, options)
        except BadInput:  # The original has an answer or an error of its own, which its users expect.
            return None
        return None if original.columns_differ(result, options) else with_stock_encodings(result, original)

    def _leave_on_backend(self, options: CallOptions, keywords: dict[str, Any]) -> None:
        """The original sets a call's options on its backend, where a save or a direct use finds them."""
        self.set_truncation_and_padding(
            padding_strategy=keywords.get("padding_strategy", PaddingStrategy.DO_NOT_PAD),
            truncation_strategy=keywords.get("truncation_strategy", TruncationStrategy.DO_NOT_TRUNCATE),
            max_length=keywords.get("max_length"),
            stride=keywords.get("stride", 0),
            pad_to_multiple_of=keywords.get("pad_to_multiple_of"),
            padding_side=keywords.get("padding_side"),
        )
        if self._tokenizer.encode_special_tokens != options.splits_special:
            self._tokenizer.encode_special_tokens = options.splits_special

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

    def _decode_at_once(self, rows: list[list[int]], skip_special_tokens: bool) -> list[str] | None:
        if self._may_skip(_DECODE_STEPS) and (decoding := self._decoding(skip_special_tokens)):
            with suppress(BadInput):
                return decoding.texts(rows)
        return None

    def _decoding(self, skip_special_tokens: bool) -> Decoding | None:
        codec = self._codec_or_warning(Parts.DECODING)
        return decoding_like(self._tokenizer, codec, skip_special_tokens) if codec else None
