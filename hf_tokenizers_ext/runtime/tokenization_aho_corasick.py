"""The unigram tokenizer of PLaMo 2: the best-scoring segmentation of the whole text, with byte fallback."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

from tokenizers import AddedToken, Tokenizer, decoders, models

from .kernel_tokenizer import KernelTokenizer
from .saved_folder import SECTION, read_section
from .token_decoding import Joiner
from .token_templates import Template, bos_eos_template
from .tokenizer_jsonl import read_tokenizer_jsonl, write_tokenizer_jsonl
from .unigram_model import UnigramModel

_DEFAULT_ROLES = {f"{role}_token": f"<|plamo:{role}|>" for role in ("unk", "bos", "eos", "pad")}


class AhoCorasickTokenizer(KernelTokenizer):
    """A drop-in for PLaMo 2's class. Give it a `vocab_file` (tokenizer.jsonl) or `model=UnigramModel(...)`.

    A role that is not given takes PLaMo's token, such as `<|plamo:bos|>`, if the table has it.
    """

    vocab_files_names: ClassVar[dict[str, str]] = {"vocab_file": "tokenizer.jsonl"}

    def __init__(
        self,
        vocab_file: str | os.PathLike[str] | None = None,
        model: UnigramModel | None = None,
        **settings: Any,
    ) -> None:
        section = read_section(settings.pop(SECTION, None))
        if model is None:
            if vocab_file is None:
                raise ValueError(
                    "AhoCorasickTokenizer needs a tokenizer.jsonl or a model; see hf_tokenizers_ext.load"
                )
            model = read_tokenizer_jsonl(vocab_file)
            if section.get("alpha") is not None:
                model = replace(model, alpha=section["alpha"], seed=section.get("seed", 0))
        self.add_bos_token = bool(settings.pop("add_bos_token", section.get("add_bos_token")))
        self.add_eos_token = bool(settings.pop("add_eos_token", section.get("add_eos_token")))
        roles = {role: token for role, token in _DEFAULT_ROLES.items() if token in model.vocab}
        added = _control_rows(model) | dict(settings.pop("added_tokens_decoder", None) or {})
        super().__init__(model, added, Joiner(), **{**roles, **settings})
        self._load_attachments(section, vocab_file)

    @property
    def _template(self) -> Template:  # type: ignore[override]
        """Follows the current BOS and EOS tokens, as PLaMo's class does."""
        roles, id_of = self._special_tokens_map, self._vocabulary.id_of
        bos = id_of(str(roles["bos_token"])) if self.add_bos_token and roles["bos_token"] else None
        eos = id_of(str(roles["eos_token"])) if self.add_eos_token and roles["eos_token"] else None
        return bos_eos_template(bos, eos)

    def token_to_score(self, token: str) -> float | None:
        """The score of a row of the table, or None for any other token."""
        id_ = self.model.vocab.get(token)
        return None if id_ is None else float(self.model.scores[id_])

    def _row_of(self, text: str) -> int | None:
        id_ = super()._row_of(text)  # the text "<0x41>" is not the byte that a BYTE row spells so
        return None if id_ is None or self.model.kinds[id_] == "BYTE" else id_

    def _table_text(self) -> str:
        return write_tokenizer_jsonl(self.model)

    def _saved_settings(self) -> dict[str, Any]:
        # PLaMo's class reads the plain keys. transformers 5 drops them at times, so we keep a copy.
        edges = {"add_bos_token": self.add_bos_token, "add_eos_token": self.add_eos_token}
        return {
            "tokenizer_class": type(self).__name__,
            **edges,
            SECTION: {**edges, "alpha": self.model.alpha},
        }

    def _build_backend(self) -> Tokenizer:
        """It can only decode: the unigram model of `tokenizers` would settle ties another way."""
        backend = Tokenizer(models.WordLevel(self.get_vocab(), unk_token=""))
        backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        backend.add_tokens(list(self.added_tokens_decoder.values()))
        return backend

    def _adopt(self, other: Self, renamed: Mapping[str, str]) -> None:
        self.add_bos_token, self.add_eos_token = other.add_bos_token, other.add_eos_token


def _control_rows(model: UnigramModel) -> dict[int, AddedToken]:
    """Control rows count as special tokens, which is how chat templates know to sanitize them."""
    return {
        id_: AddedToken(model.pieces[id_], special=True, normalized=False)
        for id_ in model.control_ids
        if model.pieces[id_] and model.vocab[model.pieces[id_]] == id_
    }
