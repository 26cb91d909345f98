"""The three named classes. Each only translates the arguments that its models' users know."""

import json
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from tokenizers import AddedToken, Tokenizer

from ..engine.pipeline import Pipeline
from ..engine.presets import (
    BpeModel,
    Preset,
    UnigramModel,
    WordPieceModel,
    local_preset,
    preset_of,
    with_table,
)
from ..engine.tokenizer_json import write_tokenizer_json
from ..engine.vocabulary import Vocabulary
from ..folder.files import SECTION, is_ours, read_attachments, read_section
from ..models.plamo import PlamoUnigram, unmatchable_score
from ..models.plamo_jsonl import read_tokenizer_jsonl, write_tokenizer_jsonl
from ..models.unigram import Unigram
from ..steps.decoders import DECODERS, ByteFallback, Fuse
from ..steps.normalizers import NORMALIZERS, Lowercase
from ..steps.pre_tokenizers import PRE_TOKENIZERS, ByteLevel
from ..steps.templates import Template, bert_template, bos_eos_template, read_template, write_template
from .live import Live
from .tokenizer import PipelineTokenizer

SomePreset = TypeVar("SomePreset", bound=Preset)

BERT_SETTINGS = ("do_lower_case", "strip_accents", "tokenize_chinese_chars")

_PLAMO_EDGES = ("add_bos_token", "add_eos_token", "bos_token", "eos_token")
_STEP_KINDS: dict[str, Any] = {
    "normalizers": NORMALIZERS,
    "pre_tokenizers": PRE_TOKENIZERS,
    "decoders": DECODERS,
}
_DEFAULT_ROLES = {f"{role}_token": f"<|plamo:{role}|>" for role in ("unk", "bos", "eos", "pad")}


class RegexBPETokenizer(PipelineTokenizer):
    """Byte-level BPE behind a split pattern, as in GPT-2, tiktoken, Llama 3 and Qwen."""

    model: BpeModel

    def _configure(self, pipeline: Pipeline, settings: dict[str, Any]) -> Pipeline:
        _require_table(self, pipeline, BpeModel)
        prefix_space = settings.pop("add_prefix_space", None)
        if prefix_space not in (None, _has_prefix_space(pipeline)):
            preset = replace(_require(BpeModel, pipeline, self), add_prefix_space=prefix_space)
            pipeline = replace(pipeline, template=replace(pipeline.template, keep_prefix_space=prefix_space))
            return with_table(pipeline, preset)
        return _completed(pipeline)

    @property
    def add_prefix_space(self) -> bool:
        return _has_prefix_space(self.pipeline)

    @add_prefix_space.setter
    def add_prefix_space(self, wanted: bool) -> None:
        pipeline = self._configure(self.pipeline, {"add_prefix_space": wanted})
        self._change(Vocabulary(pipeline, self._vocabulary.added), pipeline.template)


class WordPieceTokenizer(PipelineTokenizer):
    """WordPiece behind BERT's normaliser. With a `model`, `cls_token` and `sep_token` make the template."""

    model: WordPieceModel
    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]  # noqa: RUF012

    def _configure(self, pipeline: Pipeline, settings: dict[str, Any]) -> Pipeline:
        settings.setdefault("unk_token", _require_table(self, pipeline, WordPieceModel).unk_token)
        if all(settings.get(name) is None for name in BERT_SETTINGS):
            for name in BERT_SETTINGS:
                settings.pop(name, None)
            return _completed(pipeline)
        model = _require(WordPieceModel, pipeline, self)
        lowercase, strip_accents = settings.pop("do_lower_case", None), settings.pop("strip_accents", None)
        if strip_accents is None and lowercase != model.lowercase:
            strip_accents = lowercase  # as in BERT's own class
        wanted = {
            "lowercase": lowercase,
            "strip_accents": strip_accents,
            "handle_chinese_chars": settings.pop("tokenize_chinese_chars", None),
        }
        changes = {key: value for key, value in wanted.items() if value not in (None, getattr(model, key))}
        return with_table(pipeline, replace(model, **changes) if changes else model)

    @property
    def do_lower_case(self) -> bool:
        steps = self.pipeline.normalizers
        return any(isinstance(step, Lowercase) or getattr(step, "lowercase", False) for step in steps)

    def _default_template(self) -> Template:
        if self.cls_token is None or self.sep_token is None:
            return Template()
        return bert_template(self.cls_token_id, self.sep_token_id)


class AhoCorasickTokenizer(PipelineTokenizer):
    """A drop-in for PLaMo 2's class. Give it a `vocab_file` (tokenizer.jsonl) or `model=UnigramModel(...)`.

    A role that is not given takes PLaMo's token, such as `<|plamo:bos|>`, if the table has it.
    """

    model: UnigramModel
    vocab_files_names: ClassVar[dict[str, str]] = {"vocab_file": "tokenizer.jsonl"}
    add_bos_token = add_eos_token = False  # plain settings here
    _needs_code = "the stock backend settles ties between segmentations another way, and would give other ids"

    def __init__(
        self,
        vocab_file: str | os.PathLike[str] | None = None,
        model: UnigramModel | Pipeline | None = None,
        **settings: Any,
    ) -> None:
        section, model = read_section(settings.get(SECTION)), local_preset(model)
        if model is None and vocab_file is not None:
            steps = {field: kind.read(section.get(field)) for field, kind in _STEP_KINDS.items()}
            model = Pipeline(model=_read_saved_table(Path(vocab_file), section), **steps)
        for key in "add_bos_token", "add_eos_token":
            settings[key] = bool(section.get(key) if settings.get(key) is None else settings[key])
        settings.pop("tokenizer_file", None)  # some other tokenizer's
        if model is not None:
            table = _require_table(
                self, model if isinstance(model, Pipeline) else model.pipeline, UnigramModel
            )
            settings = {
                role: token for role, token in _DEFAULT_ROLES.items() if token in table.vocab
            } | settings
            settings["added_tokens_decoder"] = _control_rows(table) | dict(
                settings.get("added_tokens_decoder") or {}
            )
        super().__init__(model, **settings)
        self._live.template = read_template(section["template"]) if "template" in section else None
        if vocab_file is not None:
            self.attachments = read_attachments(section, Path(vocab_file).parent)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _PLAMO_EDGES:
            super().__setattr__(name, value)
            return
        vocabulary = self._vocabulary
        super().__setattr__(name, value)
        self._change(vocabulary, None if name.startswith("add_") else self._live.template)

    def _template_of(self, live: Live) -> Template:
        """Follows the current BOS and EOS tokens, as PLaMo's class does, unless the backend was given one."""
        if live.template is not None:
            return live.template
        roles, id_of = self._special_tokens_map, live.vocabulary.id_of
        bos = id_of(str(roles["bos_token"])) if self.add_bos_token and roles["bos_token"] else None
        eos = id_of(str(roles["eos_token"])) if self.add_eos_token and roles["eos_token"] else None
        return bos_eos_template(bos, eos)

    def token_to_score(self, token: str) -> float | None:
        """The score of a row of the table, or None for any other token."""
        id_ = self.model.vocab.get(token)
        return None if id_ is None else float(self.model.scores[id_])

    def _table_text(self) -> str:
        return write_tokenizer_jsonl(_require_table(self, self.pipeline, UnigramModel))

    def _saved_settings(self) -> dict[str, Any]:
        # PLaMo's class reads the plain keys. transformers 5 drops them at times, so we keep a copy.
        edges = {"add_bos_token": self.add_bos_token, "add_eos_token": self.add_eos_token}
        pipeline = self.pipeline
        assigned = {field: kind.write(getattr(pipeline, field)) for field, kind in _STEP_KINDS.items()}
        assigned["template"] = self._live.template and write_template(self._template, self._tokens.token_of)
        return {
            "tokenizer_class": type(self).__name__,
            **edges,
            SECTION: {
                **edges,
                **{name: entry for name, entry in assigned.items() if entry},
                "alpha": self.model.alpha,
                "seed": self.model.seed,
                "rows": len(self.model.pieces),
            },
        }

    def _build_backend(self) -> Tokenizer:
        """The nearest that `tokenizers` comes. Its own encoding settles ties another way."""
        vocabulary, pipeline = self._vocabulary, self.pipeline
        if not isinstance(table := pipeline.model, PlamoUnigram):
            return Tokenizer.from_str(json.dumps(self.to_tokenizer_json()))
        # `tokenizers` has no kinds of row, and would read the text "<0x41>" as a byte.
        rows = [
            (piece, unmatchable_score(piece) if kind == "BYTE" else score)
            for piece, score, kind in zip(table.pieces, table.scores, table.kinds, strict=True)
        ]
        if sum(id_ >= len(rows) for id_ in vocabulary.added) < vocabulary.size - len(rows):
            later = (
                vocabulary.token_of(id_) or f"<unused {id_}>" for id_ in range(len(rows), vocabulary.size)
            )
            rows += [(piece, unmatchable_score(piece)) for piece in later]  # or else it would close the gaps
        # Byte fallback leaves the unknown token unused, but the library insists on an id for it.
        pieces, scores = zip(*rows, strict=True)
        model = Unigram(pieces, scores, unk_id=table.vocab.get(self.unk_token, 0), byte_fallback=True)
        nearest = replace(pipeline, model=model, decoders=pipeline.decoders or (ByteFallback(), Fuse()))
        document = write_tokenizer_json(Vocabulary(nearest, vocabulary.added), pipeline.template)
        return Tokenizer.from_str(json.dumps(document))

    def _adopt_template(self, other: Self, renamed: Mapping[str, str]) -> None:
        self.add_bos_token, self.add_eos_token = other.add_bos_token, other.add_eos_token
        if other._live.template is not None:
            super()._adopt_template(other, renamed)


def class_for(pipeline: Pipeline) -> type[PipelineTokenizer]:
    classes: dict[type[Preset], type[PipelineTokenizer]] = {
        BpeModel: RegexBPETokenizer,
        WordPieceModel: WordPieceTokenizer,
        UnigramModel: AhoCorasickTokenizer,
    }
    return next((named for preset, named in classes.items() if preset.of(pipeline)), PipelineTokenizer)


def _has_prefix_space(pipeline: Pipeline) -> bool:
    return any(isinstance(step, ByteLevel) and step.add_prefix_space for step in pipeline.pre_tokenizers)


def _completed(pipeline: Pipeline) -> Pipeline:
    """A preset's pipeline gets its decoder. Any other is one that was changed through the backend."""
    preset = preset_of(pipeline)
    return with_table(pipeline, preset) if preset else pipeline


def _require_table(tokenizer: PipelineTokenizer, pipeline: Pipeline, preset: type[Preset]) -> Any:
    if not isinstance(pipeline.model, preset._table_class):
        _require(preset, pipeline, tokenizer)
    return pipeline.model


def _require(preset: type[SomePreset], pipeline: Pipeline, tokenizer: PipelineTokenizer) -> SomePreset:
    if found := preset.of(pipeline):
        return found
    other = preset_of(pipeline)
    raise ValueError(
        f"{type(tokenizer).__name__} cannot use a {type(other or pipeline).__name__}; "
        "hf_tokenizers_ext.load picks the right class"
    )


def _read_saved_table(file: Path, section: Mapping[str, Any]) -> PlamoUnigram:
    """What is left of a table that was cut at a line end is a valid table, with other ids."""
    table = read_tokenizer_jsonl(file)
    if len(table.pieces) < section.get("rows", 0):
        raise ValueError(f"{file} is cut short: it has {len(table.pieces):,} of its {section['rows']:,} rows")
    if (
        "rows" not in section
        and file.name in section.get("files", ())
        and not is_ours(section, file.name, file.read_bytes())
    ):
        warnings.warn(f"{file} has changed since it was saved; it may be cut short", stacklevel=2)
    return table if section.get("alpha") is None else replace(table, alpha=section["alpha"])


def _control_rows(model: PlamoUnigram) -> dict[int, AddedToken]:
    """Control rows count as special tokens, which is how chat templates know to sanitize them."""
    return {
        id_: AddedToken(model.pieces[id_], special=True, normalized=False)
        for id_ in model.control_ids
        if model.pieces[id_] and model.vocab[model.pieces[id_]] == id_
    }
