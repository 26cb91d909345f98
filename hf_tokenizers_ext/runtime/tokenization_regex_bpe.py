"""Byte-level BPE behind a split pattern, as in GPT-2, tiktoken, Llama 3 and Qwen."""

import warnings
from dataclasses import replace
from typing import Any

from tokenizers import AddedToken

from .bpe_model import BpeModel
from .byte_alphabet import unspell
from .token_templates import Template
from .token_vocabulary import Vocabulary
from .twinned_tokenizer import TwinnedTokenizer

_FORCE_CLEAN_UP = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"


class RegexBPETokenizer(TwinnedTokenizer):
    """Splits text with a pattern, then merges the bytes of each piece by rank.

    Give it one of `model=BpeModel(...)`, `tokenizer_file` and `tokenizer_object`, and transformers' usual
    arguments, `add_bos_token`, `add_eos_token` and `add_prefix_space` among them.
    """

    _model_class = BpeModel

    def _configure(
        self, model: BpeModel, template: Template, settings: dict[str, Any], section: dict[str, Any]
    ) -> tuple[BpeModel, Template]:
        if model.dropout and "seed" in section:
            model = replace(model, seed=section["seed"])
        prefix_space = settings.pop("add_prefix_space", None)
        if prefix_space in (None, model.add_prefix_space):
            return model, template
        template = replace(template, keep_prefix_space=prefix_space)
        return replace(model, add_prefix_space=prefix_space), template

    @property
    def add_prefix_space(self) -> bool:
        return self.model.add_prefix_space

    @add_prefix_space.setter
    def add_prefix_space(self, wanted: bool) -> None:
        model, self._template = self._configure(self.model, self._template, {"add_prefix_space": wanted}, {})
        self._vocabulary = Vocabulary(model, self._vocabulary.added, self._vocabulary.joiner)

    def _saved_settings(self) -> dict[str, Any]:
        # The stock class of transformers 4 overrides tokenizer.json with this setting, or with False.
        return {**super()._saved_settings(), "add_prefix_space": self.add_prefix_space}

    def _can_add(self, token: AddedToken) -> bool:
        # "é" also spells the byte 0xE9. tokenizer.json would give both one id, and one would decode wrongly.
        text, vocabulary = token.content, self._vocabulary
        if text in vocabulary.added_ids or not vocabulary.spells_other_bytes(text):
            return True
        outcome = f"{text!r} will not decode to itself" if token.special else f"did not add {text!r}"
        warnings.warn(f"{outcome}: the vocabulary uses that spelling for other bytes", stacklevel=4)
        return token.special  # a role needs its token

    def _bytes_of_unknown(self, token: str) -> bytes:
        return unspell(token)

    def _clean_up(self, text: str) -> str:
        """Byte-level tokens carry their own spaces, so like the stock backend we leave them alone."""
        return super()._clean_up(text) if self.init_kwargs.get(_FORCE_CLEAN_UP) else text
