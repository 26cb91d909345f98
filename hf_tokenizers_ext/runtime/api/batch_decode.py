"""`batch_decode`, for our own classes and for those that `speed_up` makes."""

from typing import Any, Protocol

from ..engine.decoding import Decoding
from .call_inputs import as_id_list, is_nested

ROWS_WORTH_A_KERNEL = 8


class Decodes(Protocol):
    def _decoding(self, skip_special_tokens: bool) -> Decoding | None: ...
    def _cleans_up(self, asked: bool | None) -> bool: ...
    def clean_up_tokenization(self, text: str) -> str: ...


def decode_at_once(
    tokenizer: Decodes, batch: Any, skips_special: bool, clean_up: bool | None
) -> list[str] | None:
    """The texts of many rows of ids. None if they are few, or if the tokenizer has no `_decoding`."""
    if len(batch) < ROWS_WORTH_A_KERNEL or not is_nested(rows := as_id_list(batch)):
        return None
    if not (decoding := tokenizer._decoding(skips_special)):
        return None
    texts = decoding.texts(list(map(as_id_list, rows)))
    return list(map(tokenizer.clean_up_tokenization, texts)) if tokenizer._cleans_up(clean_up) else texts
