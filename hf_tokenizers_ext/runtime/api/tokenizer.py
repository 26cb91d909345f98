"""The tokenizer: a `PreTrainedTokenizer`, and a `PreTrainedTokenizerFast`, that encodes on the engine."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import wraps
from itertools import filterfalse
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from tokenizers import AddedToken, Tokenizer
from transformers import BatchEncoding, PreTrainedTokenizerBase

from ..engine.decoding import Decoding, IncrementalDecoder
from ..engine.pipeline import Pipeline
from ..engine.presets import Preset, local_preset, with_table
from ..engine.tokenizer_json import (
    TokenizerJson,
    read_tokenizer_json,
    write_tokenizer_json,
)
from ..engine.vocabulary import Vocabulary, as_added
from ..folder.files import SECTION, is_first_format, read_attachments, read_section
from ..folder.forks import paused_collector
from ..folder.saving import SelfSavingTokenizer
from ..folder.transformers_versions import (
    FORCE_CLEAN_UP,
    EitherVersion,
    named_special_tokens,
    native_special_tokens,
    unnamed_special_tokens,
)
from ..models.model import Model
from ..steps.added_tokens import Added
from ..steps.pre_tokenizers import ByteLevel
from ..steps.templates import NO_TEMPLATE, Slot, Template, bos_eos_template
from .batch_decode import decode_at_once
from .call_inputs import as_id_list, is_batch, is_nested
from .call_options import plain_ids, usual_options
from .calls import call_flat, call_with_options
from .encoded_texts import tokens_of
from .live import DECODING, TOKENS, Live, read_backend
from .padding import pad_batch

_PLAIN_OPTIONS = frozenset({"add_special_tokens"})
_TEXT_OPTIONS = ("allowed_special", "is_split_into_words", "split_special_tokens")


class PipelineTokenizer(SelfSavingTokenizer, EitherVersion):
    """Runs any pipeline. Give it a `model`, a `tokenizer_file` or a `tokenizer_object`, read as data only.

    It takes transformers' usual arguments too, `add_bos_token` and `add_eos_token` among them.
    """

    # `datasets` fingerprints `__dict__`, so what changes with use stays out of it.
    __slots__ = ("deprecation_warnings",)

    vocab_files_names: ClassVar[dict[str, str]] = {"tokenizer_file": "tokenizer.json"}
    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012

    def __init__(
        self,
        model: Preset | Pipeline | None = None,
        tokenizer_file: str | os.PathLike[str] | None = None,
        tokenizer_object: Tokenizer | TokenizerJson | None = None,
        **settings: Any,
    ) -> None:
        section, model = read_section(settings.pop(SECTION, None)), local_preset(model)
        source = self._read_source(model, tokenizer_file, tokenizer_object, is_first_format(section))
        edges = {key: settings.pop(key, None) for key in ("add_bos_token", "add_eos_token")}
        listed = settings.pop("added_tokens_decoder", None) or {}
        added = source.added_tokens | {int(id_): as_added(token) for id_, token in listed.items()}
        pipeline = self._configure(source.pipeline, settings)
        table = pipeline.model
        for name in section.keys() & table.beside_json & vars(table).keys():
            if section[name] != getattr(table, name):
                pipeline = replace(pipeline, model=replace(table, **{name: section[name]}))
        if not isinstance(type(self)._needs_code, str):  # such a class never meets the stock backend
            _refuse_second_ids(pipeline.model, added)
        self._live = Live(Vocabulary(pipeline, added), pipeline.template)
        self.attachments = read_attachments(section, Path(tokenizer_file).parent) if tokenizer_file else {}
        # The class in between only sets up a trie of added tokens, whose job the engine does.
        settings = {"backend": "custom", **source.settings, **settings}
        PreTrainedTokenizerBase.__init__(self, **native_special_tokens(settings))
        self._add_role_tokens()
        if isinstance(model, Preset):
            self._template = self._default_template()
        for key, wanted in edges.items():
            if wanted is not None:
                setattr(self, key, wanted)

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

    def _read_source(
        self,
        model: Preset | Pipeline | None,
        file: Any,
        backend: Tokenizer | TokenizerJson | None,
        first_format: bool,
    ) -> TokenizerJson:
        if model is not None:
            return TokenizerJson(model.pipeline if isinstance(model, Preset) else model, {}, {})
        if isinstance(backend, TokenizerJson):
            return backend
        if backend is not None:
            return read_backend(backend)
        if file is not None:
            return read_tokenizer_json(file, first_format)
        name = type(self).__name__
        raise ValueError(
            f"{name} needs a {self._table_name()} or a model; hf_tokenizers_ext.load reads other files"
        )

    def _configure(self, pipeline: Pipeline, settings: dict[str, Any]) -> Pipeline:
        """For a subclass: take out of `settings` those that belong to the pipeline, and apply them."""
        return pipeline

    def _default_template(self) -> Template:
        return self._template

    # The pipeline

    @property
    def _vocabulary(self) -> Vocabulary:
        return self._live.current().vocabulary

    @property
    def _tokens(self) -> Vocabulary:
        """The same, and cheaper beside a backend, for those who only look tokens up."""
        return self._live.current(TOKENS).vocabulary

    @property
    def _template(self) -> Template:
        return self._template_of(self._live.current())

    @_template.setter
    def _template(self, template: Template) -> None:
        self._change(self._vocabulary, template)

    def _template_of(self, live: Live) -> Template:
        return live.template

    def _change(self, vocabulary: Vocabulary, template: Template | None) -> None:
        self._live.vocabulary, self._live.template = vocabulary, template
        self._live.rewrite_backend(self._build_backend)

    def __getstate__(self) -> dict[str, Any]:
        """Even a shallow copy changes apart from its original."""
        return {**vars(self), "_live": copy(self._live)}

    @property
    def engine(self) -> str:
        """What encodes now: "kernels", or "stand-in" while they compile and where they cannot run."""
        return self._vocabulary.engine.name

    @property
    def pipeline(self) -> Pipeline:
        return replace(self._vocabulary.pipeline, template=self._template)

    @property
    def model(self) -> Preset | Model:
        """The table, as immutable data. For a preset's pipeline, the options of its steps are there too."""
        return self._vocabulary.preset or self._vocabulary.model

    def with_model(
        self,
        model: Preset | Model,
        added_tokens: Mapping[int, AddedToken] | None = None,
        renamed: Mapping[str, str] | None = None,
    ) -> Self:
        """A tokenizer with these settings, roles and templates on another model of the same kind.

        Unless `added_tokens` gives them by id, the added tokens come along: each takes its row in the new
        table, or else an id after it. Roles and the template follow `renamed`, from old spelling to new.
        Attachments describe the old model and are left behind.
        """
        pipeline, names = with_table(self._vocabulary.pipeline, local_preset(model)), renamed or {}
        added = self._added_tokens_on(pipeline.model) if added_tokens is None else added_tokens
        settings = self._settings()
        for key in settings:
            if key.endswith(("_token", "_tokens")):
                settings[key] = _renamed(settings[key], names)
        other = type(self)(model=pipeline, added_tokens_decoder=added, **settings)
        other._adopt_template(self, names)
        return other

    def _added_tokens_on(self, model: Model) -> dict[int, Added]:
        if model.vocab == self._vocabulary.model.vocab:
            return self._vocabulary.added
        added, next_id = {}, model.id_count
        for token in self._vocabulary.added.values():
            id_ = model.vocab.get(token.content)
            if id_ is None:
                id_, next_id = next_id, next_id + 1
            added[id_] = token
        return added

    def _adopt_template(self, other: Self, renamed: Mapping[str, str]) -> None:
        def moved(slot: Slot) -> Slot:
            if slot.sequence is not None:
                return slot
            token = other.convert_ids_to_tokens(slot.id)
            id_ = self._tokens.id_of(renamed.get(token, token))
            if id_ is None:
                raise ValueError(f"the template needs the token {token!r}, which the new vocabulary lacks")
            return slot._replace(id=id_)

        old = other._template
        self._template = replace(old, single=tuple(map(moved, old.single)), pair=tuple(map(moved, old.pair)))

    def train_new_from_iterator(
        self, text_iterator: Iterable[Any], vocab_size: int, *arguments: Any, **options: Any
    ) -> Self:
        """A tokenizer like this one, trained on other texts. Needs the hf-tokenizers-ext package."""
        try:
            from hf_tokenizers_ext.training import retrain
        except ImportError as error:
            raise ImportError(
                "training needs the hf_tokenizers_ext package; run `pip install .` in a checkout of it"
            ) from error
        return retrain(self, text_iterator, vocab_size, *arguments, **options)

    @property
    def backend_tokenizer(self) -> Tokenizer:
        """The same pipeline as a `tokenizers.Tokenizer`, built on first use. It takes no part in encoding.

        It is live: what is assigned to it, changed in it or added to it takes effect on the next call.
        """
        return self._live.lend(self._build_backend)

    @property
    def _needs_code(self) -> str | None:  # type: ignore[override]
        if not all(step.has_stock_twin for step in self.pipeline.pre_tokenizers):
            return "its split pattern has syntax that the stock backend lacks"
        return None

    def _build_backend(self) -> Tokenizer:
        return Tokenizer.from_str(self._table_text())

    def to_tokenizer_json(self) -> dict[str, Any]:
        """The tokenizer.json from which the `tokenizers` library gives the same ids."""
        return write_tokenizer_json(self._vocabulary, self._template)

    def _table_text(self) -> str:
        return json.dumps(self.to_tokenizer_json(), ensure_ascii=False) + "\n"

    def _saved_settings(self) -> dict[str, Any]:
        self._configure(self.pipeline, {})  # refuses an assigned model that this class cannot reload
        table = self._vocabulary.model
        section = {name: getattr(table, name) for name in table.beside_json}
        saved = {"tokenizer_class": "PreTrainedTokenizerFast", SECTION: section}
        # The stock class of transformers 4 overrides tokenizer.json with this setting, or with False.
        spaces = [
            step.add_prefix_space for step in self.pipeline.pre_tokenizers if isinstance(step, ByteLevel)
        ]
        return saved | ({"add_prefix_space": spaces[0]} if spaces else {})

    # The vocabulary

    @property
    def is_fast(self) -> bool:
        return True

    @property
    def vocab_size(self) -> int:
        return self._tokens.model.id_count

    def __len__(self) -> int:
        """The highest id plus one, so that an embedding of this size fits even if ids have gaps."""
        return self._tokens.size

    def get_vocab(self) -> dict[str, int]:
        return {**self._tokens.model.vocab, **self._tokens.added_ids}

    def get_added_vocab(self) -> dict[str, int]:
        return dict(self._tokens.added_ids)

    @property
    def added_tokens_decoder(self) -> dict[int, AddedToken]:
        return {id_: AddedToken(**token._asdict()) for id_, token in self._tokens.added.items()}

    vocab = property(get_vocab)
    added_tokens_encoder = _added_tokens_encoder = property(get_added_vocab)
    _added_tokens_decoder = added_tokens_decoder

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        if isinstance(ids, int):
            return self._tokens.token_of(ids)
        ids = list(map(int, ids))
        if skip_special_tokens:
            ids = list(filterfalse(set(self.all_special_ids).__contains__, ids))
        return tokens_of(self._tokens, ids)

    def convert_tokens_to_ids(self, tokens: Any) -> Any:
        if type(tokens) is not list:
            return super().convert_tokens_to_ids(tokens)
        vocabulary = self._tokens
        ids = list(map(vocabulary.added_ids.get, tokens, map(vocabulary.model.vocab.get, tokens)))
        return list(map(self._convert_token_to_id, tokens)) if None in ids else ids

    def _convert_id_to_token(self, index: int) -> str | None:
        return self._tokens.token_of(int(index))

    def _convert_token_to_id(self, token: str) -> int | None:
        id_ = self._tokens.id_of(token)
        return self._tokens.id_of(self.unk_token) if id_ is None else id_

    _convert_token_to_id_with_added_voc = _convert_token_to_id

    def _add_tokens(
        self, new_tokens: Sequence[str | AddedToken | Added], special_tokens: bool = False
    ) -> int:
        """Returns how many tokens were new or changed, as the stock backend counts them."""
        with paused_collector():
            tokens = [as_added(token, special_tokens) for token in new_tokens]
            tokens = [token for token in tokens if token.content.isascii() or self._can_add(token)]
            return self._live.add_tokens(tokens, self._build_backend)

    def _can_add(self, token: Added) -> bool:
        # "é" also spells the byte 0xE9. tokenizer.json would give both one id, and one would decode wrongly.
        text, vocabulary = token.content, self._tokens
        if not vocabulary.model.spells_other_bytes(text) or text in vocabulary.added_ids:
            return True
        outcome = f"{text!r} will not decode to itself" if token.special else f"did not add {text!r}"
        warnings.warn(f"{outcome}: the vocabulary uses that spelling for other bytes", stacklevel=4)
        return token.special  # a role needs its token

    def _add_role_tokens(self) -> None:
        """Every special token in the settings becomes an added token, and keeps the flags it has."""
        known = {token.content: token for token in self._vocabulary.added.values()}
        named = [
            known[str(token)]._replace(special=True) if str(token) in known else token
            for token in named_special_tokens(self).values()
        ]
        unnamed = [token for token in unnamed_special_tokens(self) if str(token) not in known]
        self._add_tokens(named + unnamed, special_tokens=True)

    # The template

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

    @wraps(PreTrainedTokenizerBase.pad)
    def pad(self, encoded_inputs: Any, *arguments: Any, **options: Any) -> BatchEncoding:
        return pad_batch(self, encoded_inputs, arguments, options)

    def _pad(self, encoded_inputs: Any, *arguments: Any, **options: Any) -> Any:
        """Pads `offset_mapping` too, which whole-word masking needs and transformers leaves ragged."""
        padded = super()._pad(encoded_inputs, *arguments, **options)
        if "offset_mapping" in padded:
            spans = list(padded["offset_mapping"])
            filler = [(0, 0)] * (len(padded[self.model_input_names[0]]) - len(spans))
            is_left = (options.get("padding_side") or self.padding_side) == "left"
            padded["offset_mapping"] = filler + spans if is_left else spans + filler
        return padded

    # Encoding

    def __call__(
        self, text: Any = None, text_pair: Any = None, *arguments: Any, **options: Any
    ) -> BatchEncoding:
        """Encode a text, a pair or a batch, with all the options of `PreTrainedTokenizerFast`."""
        is_ours = not arguments and type(self)._encode_plus is PipelineTokenizer._encode_plus
        if not is_ours or (usual := usual_options(self, text, text_pair, options)) is None:
            return super().__call__(text, text_pair, *arguments, **options)
        live = self._live.current()
        return call_with_options(self, live.vocabulary, self._template_of(live), text, text_pair, usual)

    def encode(self, text: Any, *arguments: Any, **options: Any) -> Any:
        """The ids of one text. Besides transformers' options it takes tiktoken's `allowed_special`."""
        if arguments or type(text) is not str or not options.keys() <= _PLAIN_OPTIONS:
            return super().encode(text, *arguments, **options)
        live = self._live.current()
        template = self._template_of(live) if options.get("add_special_tokens", True) else NO_TEMPLATE
        ids = live.vocabulary.engine.encode_one(text, plain_ids(self, live.vocabulary))
        if template.before or template.after:
            ids = [*template.before, *ids, *template.after]
        if len(ids) > self.model_max_length:
            self._eventual_warn_about_too_long_sequence(ids, None, True)
        return ids

    def encode_ordinary(self, text: str) -> list[int]:
        """The ids of a text in which special tokens are plain text, without BOS or EOS."""
        engine = self._vocabulary.engine
        return engine.encode_one(text, engine.special_ids)

    def encode_bytes(self, data: bytes) -> list[int]:
        """The ids of raw bytes, which need not be UTF-8, without BOS or EOS."""
        return self.encode_flat([data])[0].tolist()

    def encode_flat(
        self, texts: Any, add_special_tokens: bool = False, split_special_tokens: bool | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Encode a sequence of str or bytes, or an Arrow string array, into two numpy arrays.

        Returns `ids` and `offsets`: text i is `ids[offsets[i]:offsets[i + 1]]`.
        """
        live = self._live.current()
        template = self._template_of(live) if add_special_tokens else NO_TEMPLATE
        return call_flat(self, live.vocabulary, template, texts, split_special_tokens)

    def tokenize(
        self, text: str, pair: str | None = None, add_special_tokens: bool = False, **options: Any
    ) -> list[str]:
        if is_batch(text, options.get("is_split_into_words", False)):
            raise ValueError("tokenize takes one text; set is_split_into_words=True for a list of words")
        # As in the stock backend, options about the shape of the result have no effect here.
        options = {key: options[key] for key in options.keys() & _TEXT_OPTIONS}
        pairs = () if pair is None else (pair,)
        return tokens_of(
            self._tokens, self.encode(text, *pairs, add_special_tokens=add_special_tokens, **options)
        )

    def _encode_plus(self, text: Any, text_pair: Any = None, **options: Any) -> BatchEncoding:
        live = self._live.current()
        return call_with_options(self, live.vocabulary, self._template_of(live), text, text_pair, options)

    def _encode_without_added_tokens(self, text: str) -> list[int]:
        engine = self._vocabulary.engine
        return engine.encode_one(text, engine.special_ids.union(self._vocabulary.added))

    # Decoding. An id past the vocabulary decodes to nothing, and a negative one is a ValueError.

    def decode(
        self,
        token_ids: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        **_: Any,
    ) -> Any:
        """The text of one row of ids, or the texts of several. Bytes that are not UTF-8 become U+FFFD."""
        ids = as_id_list(token_ids)
        if is_nested(ids):
            return self._decode_rows(ids, skip_special_tokens, clean_up_tokenization_spaces)
        text = self._decoding(skip_special_tokens).text(ids)
        return self.clean_up_tokenization(text) if self._cleans_up(clean_up_tokenization_spaces) else text

    def decode_bytes(self, token_ids: Any, skip_special_tokens: bool = False) -> bytes:
        """The bytes of one row of ids, whether or not they are UTF-8."""
        return self._decoding(skip_special_tokens).data(as_id_list(token_ids))

    def incremental_decoder(self, skip_special_tokens: bool = False) -> IncrementalDecoder:
        """A decoder for one stream of ids: call `step(id)` for each, then `flush()`."""
        return self._decoding(skip_special_tokens).stream()

    def batch_decode(
        self,
        sequences: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        **options: Any,
    ) -> list[str]:
        rows = as_id_list(sequences)
        if rows and not is_nested(rows):  # the versions of transformers disagree on what this means
            return super().batch_decode(rows, skip_special_tokens, clean_up_tokenization_spaces, **options)
        return self._decode_rows(rows, skip_special_tokens, clean_up_tokenization_spaces)

    def _decoding(self, skip_special_tokens: bool) -> Decoding:
        return self._live.current(DECODING).vocabulary.decoding(skip_special_tokens)

    def _decode_rows(
        self, rows: Sequence[Any], skip_special_tokens: bool, clean_up: bool | None
    ) -> list[str]:
        is_ours = type(self).decode is PipelineTokenizer.decode
        texts = is_ours and decode_at_once(self, rows, skip_special_tokens, clean_up)
        return texts or [self.decode(row, skip_special_tokens, clean_up) for row in rows]

    def _cleans_up(self, asked: bool | None) -> bool:
        wanted = self.clean_up_tokenization_spaces if asked is None else asked
        return wanted and bool(not self._tokens.model.has_own_spaces or self.init_kwargs.get(FORCE_CLEAN_UP))

    def convert_tokens_to_string(self, tokens: Sequence[str]) -> str:
        return self._live.current(DECODING).vocabulary.join(tokens)


def _renamed(setting: Any, names: Mapping[str, str]) -> Any:
    if isinstance(setting, dict):
        return {role: _renamed(token, names) for role, token in setting.items()}
    if isinstance(setting, list):
        return [_renamed(token, names) for token in setting]
    return names.get(setting, setting) if isinstance(setting, str) else setting


def _refuse_second_ids(model: Model, added: Mapping[int, Added]) -> None:
    """The stock backend would give such a token the table's id, so the two loaders would disagree."""
    for id_, token in added.items():
        if (row := model.vocab.get(token.content, id_)) != id_:
            raise ValueError(
                f"the added token {token.content!r} has id {id_}, but the vocabulary gives it {row}"
            )
