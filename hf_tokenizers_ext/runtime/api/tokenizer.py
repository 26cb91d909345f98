"""The tokenizer: a `PreTrainedTokenizer`, and a `PreTrainedTokenizerFast`, that encodes on the engine."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import Any, ClassVar, Self

from tokenizers import AddedToken, Tokenizer
from transformers import BatchEncoding, PreTrainedTokenizerBase

from ..engine.codec import Codec
from ..engine.engine import NOTHING
from ..engine.pipeline import Pipeline
from ..engine.tokenizer_json import TokenizerJson, read_tokenizer_json, write_tokenizer_json
from ..folder.files import SECTION, read_attachments, read_section
from ..folder.saving import SelfSavingTokenizer
from ..folder.transformers_versions import (
    FORCE_CLEAN_UP,
    EitherVersion,
    named_special_tokens,
    native_special_tokens,
    unnamed_special_tokens,
)
from ..jit.collector import paused_collector
from ..models.model import Model
from ..steps.added_tokens import Added
from ..steps.pre_tokenizers import ByteLevel
from ..steps.templates import Slot, Template
from .backend_reading import as_added, read_backend
from .call_inputs import as_id_list, is_batch, is_nested
from .call_options import CallOptions, usual_options
from .calls import call
from .edges import TemplateEdges
from .live import Live
from .methods import EngineMethods
from .new_models import moved_template, renamed_roles, with_table
from .presets import Preset, local_preset

_TEXT_OPTIONS = ("allowed_special", "is_split_into_words", "split_special_tokens")


class PipelineTokenizer(TemplateEdges, SelfSavingTokenizer, EitherVersion):
    """A tokenizer of transformers that runs any pipeline on our kernels. `load` and `train` make one for you.

    It takes the arguments of a fast tokenizer and gives its results, and is an instance of both
    `PreTrainedTokenizer` and `PreTrainedTokenizerFast`. Threads may share it, even with different options.
    You can pickle it, copy it and use it after a fork. Using it does not change its `datasets` fingerprint.

    The constructor needs one source: a `model`, a `tokenizer_file`, or a `tokenizer_object`, which is a
    `tokenizers.Tokenizer` that is only read as data. It also takes transformers' usual settings, such as
    `bos_token`, `add_bos_token`, `add_eos_token` and `model_max_length`.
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
        if model is not None:
            source = TokenizerJson(model.pipeline if isinstance(model, Preset) else model, {}, {})
        elif isinstance(tokenizer_object, TokenizerJson):
            source = tokenizer_object
        elif tokenizer_object is not None:
            source = read_backend(tokenizer_object)
        elif tokenizer_file is not None:
            source = read_tokenizer_json(tokenizer_file, section)
        else:
            name, file = type(self).__name__, self._table_name()
            raise ValueError(f"{name} needs a {file} or a model; hf_tokenizers_ext.load reads other files")
        edges = {key: settings.pop(key, None) for key in ("add_bos_token", "add_eos_token")}
        listed = settings.pop("added_tokens_decoder", None) or {}
        added = source.added_tokens | {int(id_): as_added(token) for id_, token in listed.items()}
        pipeline = _with_stored_options(self._configure(source.pipeline, settings), section)
        if not isinstance(type(self)._needs_code, str):  # The stock backend may load this class's folder.
            _refuse_second_ids(pipeline.model, added)
        self._live = Live(Codec(pipeline, added))
        self.attachments = read_attachments(section, Path(tokenizer_file).parent) if tokenizer_file else {}
        # A processor gives assistant masks only to a tokenizer whose `backend` has this name.
        settings = {"backend": "tokenizers", **source.settings, **settings}
        # The class in between only sets up a trie of added tokens, whose job the engine does.
        PreTrainedTokenizerBase.__init__(self, **native_special_tokens(settings))
        setattr(self, FORCE_CLEAN_UP, settings.get(FORCE_CLEAN_UP, False))
        self._add_role_tokens()
        if isinstance(model, Preset):
            self._set_template(self._default_template())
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

    def _configure(self, pipeline: Pipeline, settings: dict[str, Any]) -> Pipeline:
        """A subclass removes its own arguments from `settings` here, and applies them to the pipeline."""
        return pipeline

    def _default_template(self) -> Template:
        return self.pipeline.template

    # The pipeline

    def _codec(self) -> Codec:
        return self._live.current()

    def _set_template(self, template: Template) -> None:
        self._live.change(self._codec().with_template(template), self._build_backend)

    def __getstate__(self) -> dict[str, Any]:
        """Even a shallow copy changes apart from its original."""
        return {**vars(self), "_live": copy(self._live)}

    @property
    def model(self) -> Preset | Model:
        """The vocabulary and the options of the model in tokenizer.json, as a frozen dataclass."""
        return self.pipeline.model

    def with_model(
        self,
        model: Preset | Model | Pipeline,
        added_tokens: Mapping[int, AddedToken] | None = None,
        renamed: Mapping[str, str] | None = None,
    ) -> Self:
        """A tokenizer with the same settings, special tokens and templates on another model or pipeline.

        To change an option, pass `dataclasses.replace(tokenizer.model, ...)`. Steps that the model's options
        do not describe, such as a normalizer that you assigned to the backend, stay as they are.

        Unless `added_tokens` gives them by id, the added tokens come along: each takes its row in the new
        table, or else an id after it. Roles and the template follow `renamed`, from old spelling to new.
        Attachments describe the old model and are left behind. It raises `ValueError` if the new vocabulary
        lacks a token that the template needs.

        The options `dropout` and `alpha` make the ids random, and are saved with the tokenizer. Without a
        `seed`, each call draws from Python's `random`, so every DataLoader worker and epoch gets new
        segmentations, and `transformers.set_seed` makes a run repeatable. With a `seed`, a text's ids depend
        only on the seed and on how many texts were encoded before it. That count starts again after loading,
        unpickling or `add_tokens`, and forked workers all continue from the same count.
        """
        old, names = self._codec(), renamed or {}
        new = with_table(old, model, added_tokens)
        settings = renamed_roles(self._settings(), names)
        other = type(self)(model=new.pipeline, added_tokens_decoder=new.added, **settings)
        other._set_template(moved_template(old, other._codec(), names))
        return other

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
        """This pipeline as a `tokenizers.Tokenizer`, built on first use. It takes no part in encoding.

        What you assign to it, change in it or add to it takes effect on the next call, and is saved. If that
        is a component that we cannot run, such as one written in Python, the next call raises `ValueError`.
        As in transformers, a call's own arguments override any truncation and padding that is set on it.
        """
        return self._live.lend(self._build_backend)

    @property
    def _needs_code(self) -> str | None:  # type: ignore[override]
        if self._has_own_components:
            return (
                "it follows sentencepiece's own rules, which `tokenizers` lacks, so AutoTokenizer would give "
                "other ids without trust_remote_code"
            )
        for step in (*self.pipeline.normalizers, *self.pipeline.pre_tokenizers):
            if not step.has_stock_twin:
                return f"its {type(step).__name__} step has syntax that the stock backend lacks"
        return None

    @property
    def _has_own_components(self) -> bool:
        steps = (*self.pipeline.normalizers, *self.pipeline.decoders)
        has_own_steps = any(step.nearest_entries() is not None for step in steps)
        return has_own_steps or bool(self.pipeline.model.own_entries())

    def _build_backend(self, codec: Codec) -> Tokenizer:
        return Tokenizer.from_str(json.dumps(write_tokenizer_json(codec, for_stock=True)))

    def _table_text(self) -> str:
        return json.dumps(self.to_tokenizer_json(), ensure_ascii=False, check_circular=False) + "\n"

    def _saved_settings(self) -> dict[str, Any]:
        self._configure(self.pipeline, {})  # This refuses an assigned model that the class could not reload.
        table = self.pipeline.model
        section = {name: value for name in table.beside_json if (value := getattr(table, name)) is not None}
        # AutoTokenizer asks for trust_remote_code when it does not know the class.
        class_name = type(self).__name__ if self._has_own_components else "PreTrainedTokenizerFast"
        saved = {"tokenizer_class": class_name, SECTION: section}
        # The stock class of transformers 4 overrides tokenizer.json with this setting, or with False.
        for step in self.pipeline.pre_tokenizers:
            if isinstance(step, ByteLevel):
                return saved | {"add_prefix_space": step.add_prefix_space}
        return saved

    # The vocabulary

    @property
    def is_fast(self) -> bool:
        return True

    @property
    def vocab_size(self) -> int:
        return self._live.current().model.id_count

    def __len__(self) -> int:
        """The highest id plus one, so that an embedding of this size fits even if ids have gaps."""
        return self._live.current().size

    def get_vocab(self) -> dict[str, int]:
        return {**self._live.current().model.vocab, **self._live.current().added_ids}

    def get_added_vocab(self) -> dict[str, int]:
        return dict(self._live.current().added_ids)

    @property
    def added_tokens_decoder(self) -> dict[int, AddedToken]:
        return {id_: AddedToken(**token._asdict()) for id_, token in self._live.current().added.items()}

    added_tokens_encoder = _added_tokens_encoder = property(get_added_vocab)
    _added_tokens_decoder = added_tokens_decoder

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        if isinstance(ids, int):
            return self._live.current().token_of(ids)
        ids = list(map(int, ids))
        if skip_special_tokens:
            ids = list(filterfalse(set(self.all_special_ids).__contains__, ids))
        return self._live.current().tokens_of(ids)

    def convert_tokens_to_ids(self, tokens: Any) -> Any:
        if type(tokens) is not list:
            return super().convert_tokens_to_ids(tokens)
        codec = self._live.current()
        ids = list(map(codec.added_ids.get, tokens, map(codec.model.vocab.get, tokens)))
        return list(map(self._convert_token_to_id, tokens)) if None in ids else ids

    def _convert_id_to_token(self, index: int) -> str | None:
        return self._live.current().token_of(int(index))

    def _convert_token_to_id(self, token: str) -> int | None:
        id_ = self._live.current().id_of(token)
        return self._live.current().id_of(self.unk_token) if id_ is None else id_

    _convert_token_to_id_with_added_voc = _convert_token_to_id

    def _add_tokens(self, new_tokens: Sequence[Any], special_tokens: bool = False) -> int:
        """Returns how many tokens were new or changed, as the stock backend counts them."""
        with paused_collector():
            tokens = [as_added(token, special_tokens) for token in new_tokens]
            tokens = [token for token in tokens if token.content.isascii() or self._can_add(token)]
            # Following the roles reads all added tokens, which would make many single calls quadratic.
            has_role = not {self.bos_token, self.eos_token}.isdisjoint(token.content for token in tokens)
            with self._following_roles() if has_role else nullcontext():
                return self._live.add_tokens(tokens, self._build_backend)

    def _can_add(self, token: Added) -> bool:
        # "é" also spells the byte 0xE9. tokenizer.json would give both one id, and one would decode wrongly.
        text, codec = token.content, self._live.current()
        if not codec.model.spells_other_bytes(text) or codec.has_added(text):
            return True
        outcome = f"{text!r} will not decode to itself" if token.special else f"did not add {text!r}"
        warnings.warn(f"{outcome}: the vocabulary uses that spelling for other bytes", stacklevel=4)
        return token.special  # A role cannot do without its token.

    def _add_role_tokens(self) -> None:
        """Every special token in the settings becomes an added token, and keeps the flags it has."""
        known = {token.content: token for token in self._codec().added.values()}
        named = [
            known[str(token)]._replace(special=True) if str(token) in known else token
            for token in named_special_tokens(self).values()
        ]
        unnamed = [token for token in unnamed_special_tokens(self) if str(token) not in known]
        self._add_tokens(named + unnamed, special_tokens=True)

    # The template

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

    def _framed(self, first: list[int], second: Any, value: Callable[[Slot, int], int]) -> list[int]:
        """One value for each id of the row that the template makes of one text's ids, or of two."""
        texts = (first, second or [])
        return [
            value(slot, id_)
            for slot in self.pipeline.template.slots(second is not None)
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

    # Encoding

    def __call__(
        self, text: Any = None, text_pair: Any = None, *arguments: Any, **keywords: Any
    ) -> BatchEncoding:
        """Encode a text, a pair or a batch, with all the options of `PreTrainedTokenizerFast`.

        With truncation, a long text is encoded only as far as needed, and the dropped part is not checked.
        All of it is still encoded for overflow, pre-split words or random ids, for `word_ids` after
        truncation on the left, for two long texts that share an odd number of tokens, and if the text has no
        end of a word or line at which a cut is provably safe.
        """
        is_ours = not arguments and type(self)._encode_plus is PipelineTokenizer._encode_plus
        if is_ours and (options := usual_options(self, self._live, text, text_pair, keywords)):
            return call(self, self._live.codec, text, text_pair, options)
        return super().__call__(text, text_pair, *arguments, **keywords)

    def encode(self, text: Any, *arguments: Any, **options: Any) -> Any:
        """The ids of one text. Besides transformers' options it takes tiktoken's `allowed_special`.

        That option says which special tokens in the text are recognized: `"all"`, `"none"`, or a set of them.
        The others are plain text. With `"none_raise"`, any special token in the text raises `ValueError`.
        """
        is_framed = options.get("add_special_tokens", True)
        has_more = arguments or len(options) > ("add_special_tokens" in options)
        if has_more or type(text) is not str or type(is_framed) is not bool:
            return super().encode(text, *arguments, **options)
        codec = self._live.current()
        plain = codec.engine.special_ids if self.split_special_tokens else NOTHING
        ids = codec.engine.encode_one(text, plain)
        if is_framed and (codec.template.before or codec.template.after):
            ids = [*codec.template.before, *ids, *codec.template.after]
        if len(ids) > self.model_max_length:
            self._eventual_warn_about_too_long_sequence(ids, None, True)
        return ids

    def tokenize(
        self, text: str, pair: str | None = None, add_special_tokens: bool = False, **options: Any
    ) -> list[str]:
        if is_batch(text, options.get("is_split_into_words", False)):
            raise ValueError("tokenize takes one text; set is_split_into_words=True for a list of words")
        # As in the stock backend, options about the shape of the result have no effect here.
        options = {key: options[key] for key in options.keys() & _TEXT_OPTIONS}
        pairs = () if pair is None else (pair,)
        ids = self.encode(text, *pairs, add_special_tokens=add_special_tokens, **options)
        return self._live.current().tokens_of(ids)

    def _encode_plus(self, text: Any, text_pair: Any = None, **options: Any) -> BatchEncoding:
        return call(self, self._live.current(), text, text_pair, CallOptions(self, **options))

    def _encode_without_added_tokens(self, text: str) -> list[int]:
        codec = self._codec()
        return codec.engine.encode_one(text, codec.engine.special_ids.union(codec.added))

    # Decoding

    def decode(
        self,
        token_ids: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        **_: Any,
    ) -> Any:
        """The text of one row of ids, or the texts of several.

        Bytes that are not UTF-8 become U+FFFD. An id past the vocabulary decodes to nothing, and a negative
        one raises `ValueError`.
        """
        if is_nested(ids := as_id_list(token_ids)):
            return EngineMethods.batch_decode(self, ids, skip_special_tokens, clean_up_tokenization_spaces)
        text = self._live.current().decoding(skip_special_tokens).text(ids)
        return self.clean_up_tokenization(text) if self._cleans_up(clean_up_tokenization_spaces) else text

    def _decode_at_once(self, rows: list[list[int]], skip_special_tokens: bool) -> list[str] | None:
        is_ours = type(self).decode is PipelineTokenizer.decode
        return self._codec().decoding(skip_special_tokens).texts(rows) if is_ours else None

    def _decode_in_turn(self, sequences: Any, *arguments: Any, **options: Any) -> list[str]:
        rows = as_id_list(sequences)
        if rows and not is_nested(rows):  # The versions of transformers disagree on what this means.
            return super()._decode_in_turn(rows, *arguments, **options)
        return [self.decode(row, *arguments) for row in rows]

    def convert_tokens_to_string(self, tokens: Sequence[str]) -> str:
        return self._codec().join(tokens)


def _with_stored_options(pipeline: Pipeline, section: Mapping[str, Any]) -> Pipeline:
    """Apply the model's options that tokenizer.json cannot hold, which a folder keeps in its config."""
    table = pipeline.model
    kept = {name: section[name] for name in section.keys() & table.beside_json & vars(table).keys()}
    if kept.get("seed") == 0 and not table.is_random:  # Folders hold this where nobody chose a seed.
        del kept["seed"]
    changes = {name: value for name, value in kept.items() if value != getattr(table, name)}
    return replace(pipeline, model=replace(table, **changes)) if changes else pipeline


def _refuse_second_ids(model: Model, added: Mapping[int, Added]) -> None:
    """An added token that the table has too must keep the table's id, as it does in the stock backend."""
    for id_, token in added.items():
        if (row := model.vocab.get(token.content, id_)) != id_:
            raise ValueError(
                f"the added token {token.content!r} has id {id_}, but the vocabulary gives it {row}"
            )
