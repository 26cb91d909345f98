"""Everything that differs between transformers 4.57 and 5."""

import logging
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import transformers
from transformers import PreTrainedTokenizer, PreTrainedTokenizerFast

IS_V4 = transformers.__version__.startswith("4.")
FORCE_CLEAN_UP = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"

_CAN_SANITIZE = hasattr(PreTrainedTokenizer, "_mark_chat_inputs")
_is_loading = ContextVar("is_loading", default=False)
USUAL_ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
_UNNAMED = "additional_special_tokens"


def native_special_tokens(settings: dict[str, Any]) -> dict[str, Any]:
    """Respell the special tokens among constructor arguments as the installed transformers expects them.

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
    """The token of each role that is set, as a str or an AddedToken."""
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
    if not _CAN_SANITIZE:
        raise ValueError(
            f"transformers {transformers.__version__} has no sanitize_control_tokens; upgrade it"
        )


def _skips_sanitizing(tokenizer: PreTrainedTokenizer, options: dict[str, Any]) -> bool:
    """Whether the tokenizer's setting asks for sanitizing, and transformers would make ids without it."""
    is_on = setting_of(tokenizer, "sanitize_control_tokens") and options.get("tokenize", True)
    return bool(is_on and (options.get("return_assistant_tokens_mask") or not _CAN_SANITIZE))


def _refuse_quoted_markers(
    tokenizer: PreTrainedTokenizer, arguments: tuple[Any, ...], options: dict[str, Any]
) -> None:
    template = str(options.get("chat_template") or tokenizer.chat_template)
    listed = setting_of(tokenizer, "chat_control_tokens") or ()
    inputs = [arguments[:3], *map(options.get, ("conversation", "tools", "documents"))]
    given = "\0".join(_strings_in(inputs))
    for token in tokenizer.added_tokens_decoder.values():
        text = token.content
        if text in given and (token.special or text in listed or (text.strip() and text in template)):
            where = (
                "with an assistant mask" if _CAN_SANITIZE else f"in transformers {transformers.__version__}"
            )
            raise ValueError(
                f"the chat quotes {text!r}, which cannot be kept as plain text {where}; "
                "remove it, or pass sanitize_control_tokens=False to make it a token"
            )


def setting_of(tokenizer: PreTrainedTokenizer, name: str) -> Any:
    """A setting's value. A version that does not know the setting keeps it only in `init_kwargs`."""
    return getattr(tokenizer, name, tokenizer.init_kwargs.get(name))


def _strings_in(given: Any) -> Iterator[str]:
    if isinstance(given, str):
        yield given
    elif isinstance(given, Mapping | list | tuple):
        for part in given.values() if isinstance(given, Mapping) else given:
            yield from _strings_in(part)
    elif hasattr(given, "messages"):
        yield from _strings_in(given.messages)


class EitherVersion(PreTrainedTokenizer, PreTrainedTokenizerFast):
    """A base that leads calls of both versions to one method. Many libraries test for the fast base."""

    @property
    def _tokenizer(self) -> Any:
        # Version 4 probes this whenever it loads a large vocabulary, which must not build a backend.
        return None if _is_loading.get() else self.backend_tokenizer

    @classmethod
    def convert_to_native_format(cls, **settings: Any) -> dict[str, Any]:
        # Without this override, transformers 5 would take tokenizer.json apart for the constructor.
        return settings

    def apply_chat_template(self, *arguments: Any, **options: Any) -> Any:
        """Render and encode a chat, as transformers does.

        If the tokenizer has `sanitize_control_tokens` set and transformers cannot keep a quoted control token
        as plain text, a chat that quotes one raises `ValueError`.
        """
        asked = options.get("sanitize_control_tokens")
        if asked:  # Version 4 would take the option for a template variable, and sanitize nothing.
            _require_sanitizing()
        elif asked is None and _skips_sanitizing(self, options):
            _refuse_quoted_markers(self, arguments, options)
        return super().apply_chat_template(*arguments, **options)

    if IS_V4:

        def _batch_encode_plus(self, batch_text_or_text_pairs: Any, **options: Any) -> Any:
            return self._encode_plus(batch_text_or_text_pairs, **options)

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
