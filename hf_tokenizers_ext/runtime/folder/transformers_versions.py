"""Everything that differs between transformers 4.57 and 5."""

import logging
from contextvars import ContextVar
from typing import Any

import transformers
from transformers import PreTrainedTokenizer, PreTrainedTokenizerFast

IS_V4 = transformers.__version__.startswith("4.")
FORCE_CLEAN_UP = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"

_is_loading = ContextVar("is_loading", default=False)
USUAL_ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
_UNNAMED = "additional_special_tokens"


def native_special_tokens(settings: dict[str, Any]) -> dict[str, Any]:
    """Constructor arguments in either version's spelling, in that of the installed one.

    `extra_special_tokens` is a mapping of named tokens in version 4, and mostly a list in version 5.
    """
    settings = dict(settings)
    extra = settings.pop("extra_special_tokens", None) or {}
    named = dict(settings.pop("model_specific_special_tokens", None) or {})
    unnamed = settings.pop(_UNNAMED, None) or []
    if isinstance(extra, dict):
        named.update(extra)
    elif extra:
        unnamed = extra
    if IS_V4:
        return {**settings, _UNNAMED: list(unnamed), "extra_special_tokens": named}
    return {**settings, "extra_special_tokens": list(unnamed), "model_specific_special_tokens": named}


def named_special_tokens(tokenizer: PreTrainedTokenizer) -> dict[str, Any]:
    """Role to token, as a str or an AddedToken, for the roles that are set."""
    roles = tokenizer._special_tokens_map.items()
    return {role: token for role, token in roles if role != _UNNAMED and token is not None}


def unnamed_special_tokens(tokenizer: PreTrainedTokenizer) -> list[Any]:
    return list(tokenizer._special_tokens_map[_UNNAMED] if IS_V4 else tokenizer._extra_special_tokens)


def portable_special_tokens(tokenizer: PreTrainedTokenizer) -> dict[str, Any]:
    """The special tokens in the one spelling that both versions read."""
    named = {role: str(token) for role, token in named_special_tokens(tokenizer).items()}
    usual = {role: named.pop(role, None) for role in USUAL_ROLES}
    unnamed = [str(token) for token in unnamed_special_tokens(tokenizer)]
    return {**usual, _UNNAMED: unnamed, "extra_special_tokens": named}


def encode_marked_chat(tokenizer: PreTrainedTokenizer, chat: str) -> list[int]:
    """The ids of a chat that `apply_chat_template` marked for `sanitize_control_tokens`."""
    _require_sanitizing()
    from transformers.utils import chat_template_utils

    return chat_template_utils.encode_marked_chat(tokenizer, chat)


def _require_sanitizing() -> None:
    if not hasattr(PreTrainedTokenizer, "_mark_chat_inputs"):
        raise ValueError(
            f"transformers {transformers.__version__} has no sanitize_control_tokens; upgrade it"
        )


class EitherVersion(PreTrainedTokenizer, PreTrainedTokenizerFast):
    """Makes version 4 reach the same code as version 5. Many libraries test for the second base."""

    @property
    def _tokenizer(self) -> Any:
        # Version 4 probes this whenever it loads a large vocabulary, which must not build a backend.
        return None if _is_loading.get() else self.backend_tokenizer

    @classmethod
    def convert_to_native_format(cls, **settings: Any) -> dict[str, Any]:
        """Version 5 would take tokenizer.json apart for the constructor."""
        return settings

    if IS_V4:

        def _batch_encode_plus(self, batch_text_or_text_pairs: Any, **options: Any) -> Any:
            return self._encode_plus(batch_text_or_text_pairs, **options)

        def apply_chat_template(self, *arguments: Any, **options: Any) -> Any:
            # Version 4 would take the option for a template variable, and sanitize nothing.
            if options.get("sanitize_control_tokens", self.init_kwargs.get("sanitize_control_tokens")):
                _require_sanitizing()
            return super().apply_chat_template(*arguments, **options)

        @classmethod
        def _from_pretrained(cls, *arguments: Any, **options: Any) -> Any:
            # A folder for two loaders names the stock class on purpose, which version 4 warns about.
            def is_useful(record: logging.LogRecord) -> bool:
                return not str(record.msg).startswith("The tokenizer class you load")

            logger = logging.getLogger("transformers.tokenization_utils_base")
            logger.addFilter(is_useful)
            loading = _is_loading.set(True)
            try:
                return super()._from_pretrained(*arguments, **options)
            finally:
                _is_loading.reset(loading)
                logger.removeFilter(is_useful)
