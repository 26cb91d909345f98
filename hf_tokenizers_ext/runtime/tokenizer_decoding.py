"""Ids to text: `decode`, `batch_decode`, raw bytes and streams."""

from collections.abc import Mapping, Sequence
from typing import Any

from transformers import PreTrainedTokenizer

from .token_decoding import IncrementalDecoder
from .token_vocabulary import Vocabulary

_ROWS_WORTH_A_KERNEL = 8


class Decoding(PreTrainedTokenizer):
    """An id past the vocabulary decodes to nothing, and a negative one is a ValueError."""

    _vocabulary: Vocabulary

    def decode(
        self,
        token_ids: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        **_: Any,
    ) -> Any:
        """The text of one row of ids, or the texts of several. Bytes that are not UTF-8 become U+FFFD."""
        ids = _as_list(token_ids)
        if _is_nested(ids):
            return self._decode_rows(ids, skip_special_tokens, clean_up_tokenization_spaces)
        text = self._vocabulary.decoder(skip_special_tokens).decode(ids).decode(errors="replace")
        return self._clean_up(text) if self._cleans_up(clean_up_tokenization_spaces) else text

    def decode_bytes(self, token_ids: Any, skip_special_tokens: bool = False) -> bytes:
        """The bytes of one row of ids, whether or not they are UTF-8."""
        return self._vocabulary.decoder(skip_special_tokens).decode(_as_list(token_ids))

    def incremental_decoder(self, skip_special_tokens: bool = False) -> IncrementalDecoder:
        """A decoder for one stream of ids: call `step(id)` for each, then `flush()`."""
        return IncrementalDecoder(self._vocabulary.decoder(skip_special_tokens))

    def batch_decode(
        self,
        sequences: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        **options: Any,
    ) -> list[str]:
        rows = _as_list(sequences)
        if rows and not _is_nested(rows):  # the versions of transformers disagree on what this means
            return super().batch_decode(rows, skip_special_tokens, clean_up_tokenization_spaces, **options)
        return self._decode_rows(rows, skip_special_tokens, clean_up_tokenization_spaces)

    def _decode_rows(
        self, rows: Sequence[Any], skip_special_tokens: bool, clean_up: bool | None
    ) -> list[str]:
        is_overridden = type(self).decode is not Decoding.decode
        if len(rows) >= _ROWS_WORTH_A_KERNEL and not is_overridden:
            rows = list(map(_as_list, rows))
            texts = self._vocabulary.decoder(skip_special_tokens).table.decode(rows)
            if texts is not None:
                return list(map(self._clean_up, texts)) if self._cleans_up(clean_up) else texts
        return [self.decode(row, skip_special_tokens, clean_up) for row in rows]

    def _cleans_up(self, asked: bool | None) -> bool:
        return self.clean_up_tokenization_spaces if asked is None else asked

    def convert_tokens_to_string(self, tokens: Sequence[str]) -> str:
        vocabulary = self._vocabulary

        def bytes_of(token: str) -> bytes:
            id_ = vocabulary.id_of(token)
            return self._bytes_of_unknown(token) if id_ is None else vocabulary.bytes_of(id_) or b""

        pieces = [bytes_of(token) for token in tokens]
        joined = [*map(vocabulary.joiner.first, pieces[:1]), *map(vocabulary.joiner.later, pieces[1:])]
        return b"".join(joined).decode(errors="replace")

    def _bytes_of_unknown(self, token: str) -> bytes:
        return token.encode()

    def _clean_up(self, text: str) -> str:
        return self.clean_up_tokenization(text)


def _as_list(ids: Any) -> list[Any]:
    if type(ids) is list:
        return ids
    if isinstance(ids, Mapping):
        ids = ids["input_ids"]
    if hasattr(ids, "tolist"):
        ids = ids.tolist()
    return [ids] if isinstance(ids, int) else list(ids)


def _is_nested(ids: Sequence[Any]) -> bool:
    return bool(ids) and (isinstance(ids[0], (list, tuple)) or getattr(ids[0], "ndim", 0) > 0)
