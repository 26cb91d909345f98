"""The helpers of transformers that frame ids already made: special tokens, masks and padding."""

from collections.abc import Callable
from typing import Any

from transformers import PreTrainedTokenizer

from .token_templates import Slot


class Framing(PreTrainedTokenizer):
    """Answers from the template, so that `prepare_for_model` and collators agree with the call."""

    def num_special_tokens_to_add(self, pair: bool = False) -> int:
        return sum(slot.sequence is None for slot in self._template.slots(pair))

    def build_inputs_with_special_tokens(
        self, token_ids_0: list[int], token_ids_1: list[int] | None = None
    ) -> list[int]:
        return self._framed(token_ids_0, token_ids_1, lambda slot, id_: id_)

    def create_token_type_ids_from_sequences(
        self, token_ids_0: list[int], token_ids_1: list[int] | None = None
    ) -> list[int]:
        return self._framed(token_ids_0, token_ids_1, lambda slot, id_: slot.type_id)

    def get_special_tokens_mask(
        self,
        token_ids_0: list[int],
        token_ids_1: list[int] | None = None,
        already_has_special_tokens: bool = False,
    ) -> list[int]:
        if already_has_special_tokens:
            return super().get_special_tokens_mask(token_ids_0, token_ids_1, already_has_special_tokens=True)
        return self._framed(token_ids_0, token_ids_1, lambda slot, id_: int(slot.sequence is None))

    def _framed(
        self, first: list[int], second: list[int] | None, value: Callable[[Slot, int], int]
    ) -> list[int]:
        texts = (first, second or [])
        return [
            value(slot, id_)
            for slot in self._template.slots(second is not None)
            for id_ in ([slot.id] if slot.sequence is None else texts[slot.sequence])
        ]

    def _pad(self, encoded_inputs: Any, *arguments: Any, **options: Any) -> Any:
        """Pads `offset_mapping` too, which whole-word masking needs and transformers leaves ragged."""
        padded = super()._pad(encoded_inputs, *arguments, **options)
        if "offset_mapping" in padded:
            spans = list(padded["offset_mapping"])
            filler = [(0, 0)] * (len(padded[self.model_input_names[0]]) - len(spans))
            is_left = (options.get("padding_side") or self.padding_side) == "left"
            padded["offset_mapping"] = filler + spans if is_left else spans + filler
        return padded
