"""The methods in which a fast tokenizer reaches its backend, done on the kernels instead."""

import inspect
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from tokenizers import Tokenizer
from transformers import BatchEncoding, PreTrainedTokenizerFast
from transformers.tokenization_utils_base import TruncationStrategy
from transformers.utils import PaddingStrategy

from ..runtime.api.batch_decode import decode_at_once
from ..runtime.api.call_inputs import is_batch
from ..runtime.api.call_options import usual_options
from ..runtime.api.calls import call_flat, call_with_options
from ..runtime.api.live import DECODING, EVERYTHING, Live
from ..runtime.api.padding import pad_batch
from ..runtime.engine.decoding import Decoding
from ..runtime.engine.vocabulary import Vocabulary
from ..runtime.folder.transformers_versions import FORCE_CLEAN_UP, IS_V4
from ..runtime.steps.templates import NO_TEMPLATE

# Input that the engine refuses goes to the original, for the result or the error that its users expect.
_ODD_INPUT = (ValueError, TypeError, OverflowError)
_V4_OPTIONS = inspect.signature(PreTrainedTokenizerFast._encode_plus).parameters.keys()
# What a call goes through on its way to the backend, in either version of transformers.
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
# The backend decodes fewer ids than this in the time that it takes to see whether it has changed.
IDS_WORTH_A_CHECK = 32
_decodes_alike: WeakKeyDictionary[Vocabulary, bool] = WeakKeyDictionary()


class OnKernels(PreTrainedTokenizerFast):
    """Goes between a model's class and the stock one, so that the model's overrides run, and then reach it.

    The backend stays the only record of the pipeline. All other methods read and change it as ever.
    """

    # Not in `__dict__`, which is all that a copy, a pickle or a `datasets` fingerprint takes.
    __slots__ = ("_live", "_refusal")

    _has_stock_steps: ClassVar[bool] = False  # no override would be missed if a call skipped them

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own = set(cls.__mro__) - set(OnKernels.__mro__)
        cls._has_stock_steps = all(_CALL_STEPS.isdisjoint(vars(kind)) for kind in own)

    def _follow(self, parts: Sequence[str] = EVERYTHING) -> Live:
        """A `ValueError` says why the kernels cannot run the backend as it is now."""
        backend, live = self._tokenizer, getattr(self, "_live", None)
        if not isinstance(live, Live) or live.backend is not backend:
            live = self._live = Live.following(backend)
        if sampling := live.current(parts).vocabulary.model.sampling:
            raise ValueError(f"its ids are random ({sampling}), and we would draw others")
        return live

    def _follow_or_warn(self, parts: Sequence[str]) -> Live | None:
        try:
            return self._follow(parts)
        except ValueError as error:
            if getattr(self, "_refusal", None) != str(error):
                self._refusal = str(error)
                warnings.warn(f"{type(self).__name__} now runs on the stock backend: {error}", stacklevel=2)
            return None

    # Encoding

    @property
    def engine(self) -> str:
        """What encodes now: "kernels", or "stand-in" while they compile and where they cannot run."""
        return self._follow().vocabulary.engine.name

    def encode_flat(
        self, texts: Any, add_special_tokens: bool = False, split_special_tokens: bool | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Encode a sequence of str or bytes, or an Arrow string array, into two numpy arrays.

        Returns `ids` and `offsets`: text i is `ids[offsets[i]:offsets[i + 1]]`.
        """
        live = self._follow()
        template = live.template if add_special_tokens else NO_TEMPLATE
        return call_flat(self, live.vocabulary, template, texts, split_special_tokens)

    @wraps(PreTrainedTokenizerFast.__call__)
    def __call__(
        self, text: Any = None, text_pair: Any = None, *arguments: Any, **options: Any
    ) -> BatchEncoding:
        may_skip = self._has_stock_steps and not arguments
        usual = usual_options(self, text, text_pair, options) if may_skip else None
        result = None if usual is None else self._call_kernels(text, text_pair, usual)
        return super().__call__(text, text_pair, *arguments, **options) if result is None else result

    @wraps(PreTrainedTokenizerFast.pad)
    def pad(self, encoded_inputs: Any, *arguments: Any, **options: Any) -> BatchEncoding:
        return pad_batch(self, encoded_inputs, arguments, options)

    def _call_kernels(self, text: Any, text_pair: Any, options: dict[str, Any]) -> BatchEncoding | None:
        """The result of the call, or None if the original has to make it."""
        if options.get("sanitize_control_tokens") or not (live := self._follow_or_warn(EVERYTHING)):
            return None
        # The original leaves these on its backend, and saves them from there.
        self.set_truncation_and_padding(
            padding_strategy=options.get("padding_strategy", PaddingStrategy.DO_NOT_PAD),
            truncation_strategy=options.get("truncation_strategy", TruncationStrategy.DO_NOT_TRUNCATE),
            max_length=options.get("max_length"),
            stride=options.get("stride", 0),
            pad_to_multiple_of=options.get("pad_to_multiple_of"),
            padding_side=options.get("padding_side"),
        )
        options.pop("allowed_special", None)  # the original does not know it
        try:
            return call_with_options(self, live.vocabulary, live.template, text, text_pair, options)
        except _ODD_INPUT:
            return None

    if IS_V4:

        def _batch_encode_plus(self, batch_text_or_text_pairs: Any, *arguments: Any, **options: Any) -> Any:
            batch = batch_text_or_text_pairs
            options.setdefault("split_special_tokens", False)
            is_usual = not arguments and isinstance(batch, list | tuple)
            is_usual = is_usual and is_batch(batch, options.get("is_split_into_words", False))
            result = self._call_kernels(batch, None, options) if is_usual else None
            return result or super()._batch_encode_plus(batch, *arguments, **options)

        def _encode_plus(self, text: Any, text_pair: Any = None, *arguments: Any, **options: Any) -> Any:
            """As the original, but for building a second result, which would align the tokens at once."""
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
            with suppress(*_ODD_INPUT):
                text, cleans_up = decoding.text(token_ids), self._cleans_up(clean_up_tokenization_spaces)
                return self.clean_up_tokenization(text) if cleans_up else text
        return super()._decode(token_ids, skip_special_tokens, clean_up_tokenization_spaces, **options)

    def batch_decode(
        self,
        sequences: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        **options: Any,
    ) -> list[str]:
        kind, cleans_up = type(self), clean_up_tokenization_spaces
        is_stock = kind.decode is OnKernels.decode and kind._decode is OnKernels._decode
        if is_stock and not hasattr(sequences, "keys"):
            with suppress(*_ODD_INPUT):
                if texts := decode_at_once(self, sequences, skip_special_tokens, cleans_up):
                    return texts
        return super().batch_decode(sequences, skip_special_tokens, clean_up_tokenization_spaces, **options)

    def _decoding(self, skip_special_tokens: bool) -> Decoding | None:
        if not (live := self._follow_or_warn(DECODING)):
            return None
        vocabulary = live.vocabulary
        if (is_alike := _decodes_alike.get(vocabulary)) is None:
            is_alike = _decodes_alike[vocabulary] = _has_same_texts(vocabulary, live.backend)
        return vocabulary.decoding(skip_special_tokens) if is_alike else None

    def _cleans_up(self, asked: bool | None) -> bool:
        if not (self.clean_up_tokenization_spaces if asked is None else asked):
            return False
        # Versions that have this setting leave BPE's spaces alone without it.
        return getattr(self, FORCE_CLEAN_UP, True) or not self._live.vocabulary.model.has_own_spaces


def _has_same_texts(vocabulary: Vocabulary, backend: Tokenizer) -> bool:
    """Our own classes mend added tokens that the backend garbles, and supply a missing decoder."""
    ids = [*vocabulary.added, *vocabulary.added]
    return backend.decoder is not None and all(
        vocabulary.decoding(skips).text(ids) == Tokenizer.decode(backend, ids, skips)
        for skips in (False, True)
    )
