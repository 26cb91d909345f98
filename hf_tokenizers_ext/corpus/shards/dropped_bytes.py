"""Counting the text that a BPE drops because it has no token for it, not even an unknown token."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.models.bpe import Bpe
from ...runtime.models.character_bpe import CharacterBpe
from ...runtime.models.model import BYTE_TOKENS
from ...runtime.text.byte_alphabet import ALPHABET

_BYTES_OF_UTF8 = [*range(0xC0), *range(0xC2, 0xF5)]
_UNKNOWN = "\0unknown\0"


@dataclass(frozen=True)
class DroppedBytes:
    """Encodes with a twin that has a new token for each missing byte, and counts the new ids."""

    twin: PipelineTokenizer
    first_new_id: int
    suspects: str | None  # Only a text that matches this pattern can lose bytes, and needs the twin.
    split_special_tokens: bool

    @classmethod
    def if_any(cls, tokenizer: PipelineTokenizer, split_special_tokens: bool) -> Self | None:
        """`None` for a tokenizer that has ids for every text."""
        pipeline, first_new_id = tokenizer.pipeline, len(tokenizer)
        model = pipeline.model
        if not isinstance(model, Bpe) or getattr(model, "unk_token", None):
            return None
        spellings = ALPHABET if pipeline.is_byte_level else list(BYTE_TOKENS)
        spells_bytes = pipeline.is_byte_level or model.byte_fallback
        missing = [byte for byte in _BYTES_OF_UTF8 if not (spells_bytes and spellings[byte] in model.vocab)]
        new_tokens, suspects = [spellings[byte] for byte in missing], None
        settings: dict[str, Any] = {} if pipeline.is_byte_level else {"byte_fallback": True}
        if isinstance(model, CharacterBpe) and (model.continuing_subword_prefix or model.end_of_word_suffix):
            # A fallback byte cannot take an affix, so here a dropped symbol counts as one byte.
            new_tokens, settings = [_UNKNOWN], {"unk_token": _UNKNOWN, "fuse_unk": False}
        elif not missing:
            return None
        elif not pipeline.normalizers:
            suspects = "[" + "".join(rf"\x{byte:02x}" for byte in missing) + "]"
        vocab = {**model.vocab, **{token: id_ for id_, token in enumerate(new_tokens, first_new_id)}}
        model = replace(model, vocab=vocab, merges=[], **settings)
        twin = PipelineTokenizer(
            model=replace(pipeline, model=model), added_tokens_decoder=tokenizer.added_tokens_decoder
        )
        return cls(twin, first_new_id, suspects, split_special_tokens)

    def count(self, texts: pa.Array) -> int:
        if self.suspects:
            texts = texts.filter(pc.match_substring_regex(texts.view(pa.large_binary()), self.suspects))
        if not len(texts):
            return 0
        ids, _ = self.twin.encode_flat(texts, split_special_tokens=self.split_special_tokens)
        return int(np.count_nonzero(ids >= self.first_new_id))
