"""id_map.json: for each id of an extended or pruned tokenizer, the ids it had, or was made of, before."""

from typing import Literal

import pydantic
from transformers import PreTrainedTokenizerBase

ID_MAP_FILE = "id_map.json"


class IdMap(pydantic.BaseModel):
    """`old_ids[new_id]` holds one id for a token that was kept, and the ids of its parts for a new one."""

    version: Literal[1] = 1
    old_size: pydantic.PositiveInt
    old_ids: list[list[pydantic.NonNegativeInt]]

    @pydantic.model_validator(mode="after")
    def _check_range(self) -> "IdMap":
        if not self.old_ids or any(old >= self.old_size for parts in self.old_ids for old in parts):
            raise ValueError("old_ids must list ids below old_size")
        return self

    def attach_to(self, tokenizer: PreTrainedTokenizerBase) -> None:
        """The card and the recipe describe the tokenizer as it was, so the map takes their place."""
        tokenizer.attachments = {ID_MAP_FILE: self.model_dump_json() + "\n"}

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase) -> "IdMap":
        text = getattr(tokenizer, "attachments", {}).get(ID_MAP_FILE)
        if text is None:
            raise ValueError(f"this tokenizer has no {ID_MAP_FILE}: pass the result of extend or prune")
        try:
            return cls.model_validate_json(text)
        except pydantic.ValidationError as mistakes:
            first = mistakes.errors()[0]
            if first["loc"] == ("version",):
                raise ValueError(f"{ID_MAP_FILE} is of a newer version: upgrade hf-tokenizers-ext") from None
            raise ValueError(f"{ID_MAP_FILE} is damaged: {first['msg']}") from None
