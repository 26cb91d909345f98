"""What BPE and WordPiece share: tokenizer.json holds their table and template, so they have a stock twin."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

from tokenizers import AddedToken, Tokenizer

from .kernel_tokenizer import KernelTokenizer
from .saved_folder import SECTION, read_section
from .token_decoding import Joiner
from .token_templates import Slot, Template, bos_eos_template
from .token_vocabulary import Vocabulary
from .tokenizer_json import TokenizerJson, parse_tokenizer_json, read_tokenizer_json, write_tokenizer_json


class TwinnedTokenizer(KernelTokenizer):
    """Built from a `model`, a `tokenizer_file` or a `tokenizer_object`, which is read as data only."""

    vocab_files_names: ClassVar[dict[str, str]] = {"tokenizer_file": "tokenizer.json"}
    _model_class: ClassVar[type]

    def __init__(
        self,
        model: Any = None,
        tokenizer_file: str | os.PathLike[str] | None = None,
        tokenizer_object: Tokenizer | None = None,
        **settings: Any,
    ) -> None:
        section = read_section(settings.pop(SECTION, None))
        source = self._read_source(model, tokenizer_file, tokenizer_object)
        edges = {key: settings.pop(key, None) for key in ("add_bos_token", "add_eos_token")}
        added = source.added_tokens | dict(settings.pop("added_tokens_decoder", None) or {})
        _refuse_second_ids(source.model.vocab, added)
        table, self._template = self._configure(source.model, source.template, settings, section)
        super().__init__(table, added, source.joiner, **{**source.settings, **settings})
        if model is not None:
            self._template = self._default_template()
        for key, wanted in edges.items():
            if wanted is not None:
                setattr(self, key, wanted)
        self._load_attachments(section, tokenizer_file)

    @classmethod
    def _from_pretrained(cls, files: dict[str, str | None], *arguments: Any, **options: Any) -> Self:
        if files.get("tokenizer_file"):
            # The template decides these two, whatever the config says and on every version.
            options = {"add_bos_token": None, "add_eos_token": None, **options}
            # Shown the file, transformers would parse all of it for added tokens that we read anyway.
            # It needs them only to settle conflicts with an added_tokens.json.
            if not files.get("added_tokens_file"):
                options.setdefault("tokenizer_file", files.pop("tokenizer_file"))
        return super()._from_pretrained(files, *arguments, **options)

    def _read_source(self, model: Any, file: Any, backend: Tokenizer | None) -> TokenizerJson:
        name = type(self).__name__
        if model is not None:
            source = TokenizerJson(model, {}, Template(), Joiner(), {})
        elif backend is not None:
            source = parse_tokenizer_json(json.loads(backend.to_str()), "tokenizer_object")
        elif file is not None:
            source = read_tokenizer_json(file)
        else:
            raise ValueError(
                f"{name} needs a tokenizer.json or a model; hf_tokenizers_ext.load reads other files"
            )
        if not isinstance(source.model, self._model_class):
            found = type(source.model).__name__
            raise ValueError(f"{name} cannot use a {found}; hf_tokenizers_ext.load picks the right class")
        return source if model is None else replace(source, joiner=self._default_joiner(model))

    def _configure(
        self, model: Any, template: Template, settings: dict[str, Any], section: dict[str, Any]
    ) -> tuple[Any, Template]:
        """Take out of `settings` those that belong to the model, and apply them."""
        raise NotImplementedError

    def _default_joiner(self, model: Any) -> Joiner:
        return Joiner()

    def _default_template(self) -> Template:
        return self._template

    @property
    def add_bos_token(self) -> bool:
        """Whether the template starts with the BOS token. Changing it makes a new template."""
        return self._is_edge(self._template.before[:1], self.bos_token_id)

    @add_bos_token.setter
    def add_bos_token(self, wanted: bool) -> None:
        self._set_edges(wanted, self.add_eos_token)

    @property
    def add_eos_token(self) -> bool:
        """Whether the template ends with the EOS token."""
        return self._is_edge(self._template.after[-1:], self.eos_token_id)

    @add_eos_token.setter
    def add_eos_token(self, wanted: bool) -> None:
        self._set_edges(self.add_bos_token, wanted)

    def _is_edge(self, edge: tuple[int, ...], role_id: int | None) -> bool:
        # The role may have gone to another token since the template was made.
        return edge == (role_id,) or (bool(edge) and role_id is not None and self._template.is_bos_eos)

    def _set_edges(self, bos: bool, eos: bool) -> None:
        # Like the stock backend, take a request for a token that is not set as no request.
        ids = (self.bos_token_id if bos else None, self.eos_token_id if eos else None)
        present = (
            self._template.before[0] if self.add_bos_token else None,
            self._template.after[-1] if self.add_eos_token else None,
        )
        if ids != present:
            layout = bos_eos_template(*ids)
            self._template = replace(self._template, single=layout.single, pair=layout.pair)

    def to_tokenizer_json(self) -> dict[str, Any]:
        """The tokenizer.json from which the `tokenizers` library gives the same ids."""
        return write_tokenizer_json(self._vocabulary, self._template)

    def _table_text(self) -> str:
        return json.dumps(self.to_tokenizer_json(), ensure_ascii=False) + "\n"

    def _saved_settings(self) -> dict[str, Any]:
        return {"tokenizer_class": "PreTrainedTokenizerFast"}

    def _build_backend(self) -> Tokenizer:
        return Tokenizer.from_str(self._table_text())

    def _adopt(self, other: Self, renamed: Mapping[str, str]) -> None:
        def moved(slot: Slot) -> Slot:
            if slot.sequence is not None:
                return slot
            token = other.convert_ids_to_tokens(slot.id)
            id_ = self._vocabulary.id_of(renamed.get(token, token))
            if id_ is None:
                raise ValueError(f"the template needs the token {token!r}, which the new vocabulary lacks")
            return slot._replace(id=id_)

        old = other._template
        self._template = replace(old, single=tuple(map(moved, old.single)), pair=tuple(map(moved, old.pair)))
        # A decoder setting from tokenizer.json carries over, unless the new model joins tokens differently.
        if self._vocabulary.joiner == other._default_joiner(other.model):
            self._vocabulary = Vocabulary(self.model, self._vocabulary.added, other._vocabulary.joiner)


def _refuse_second_ids(vocab: Mapping[str, int], added: Mapping[int, AddedToken]) -> None:
    """The stock backend would give such a token the table's id, so the two loaders would disagree."""
    for id_, token in added.items():
        if (row := vocab.get(str(token), int(id_))) != int(id_):
            raise ValueError(
                f"the added token {str(token)!r} has id {id_}, but the vocabulary gives it {row}"
            )
