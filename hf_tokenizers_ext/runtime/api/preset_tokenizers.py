"""The three named classes. Each only translates the arguments that its models' users know."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, cast

from tokenizers import AddedToken, Tokenizer, decoders, models

from ..engine.pipeline import Pipeline
from ..engine.presets import BpeModel, Preset, UnigramModel, WordPieceModel, preset_of, with_table
from ..engine.vocabulary import Vocabulary
from ..folder.files import SECTION, is_ours, read_attachments, read_section
from ..models.plamo import PlamoUnigram
from ..models.plamo_jsonl import read_tokenizer_jsonl, write_tokenizer_jsonl
from ..steps.templates import Template, bert_template, bos_eos_template
from .tokenizer import PipelineTokenizer

SomePreset = TypeVar("SomePreset", bound=Preset)

_DEFAULT_ROLES = {f"{role}_token": f"<|plamo:{role}|>" for role in ("unk", "bos", "eos", "pad")}


class RegexBPETokenizer(PipelineTokenizer):
    """Byte-level BPE behind a split pattern, as in GPT-2, tiktoken, Llama 3 and Qwen."""

    model: BpeModel

    def _configure(self, pipeline: Pipeline, settings: dict[str, Any]) -> Pipeline:
        preset, prefix_space = _require(BpeModel, pipeline, self), settings.pop("add_prefix_space", None)
        if prefix_space not in (None, preset.add_prefix_space):
            preset = replace(preset, add_prefix_space=prefix_space)
            pipeline = replace(pipeline, template=replace(pipeline.template, keep_prefix_space=prefix_space))
        return with_table(pipeline, preset)

    @property
    def add_prefix_space(self) -> bool:
        return self.model.add_prefix_space

    @add_prefix_space.setter
    def add_prefix_space(self, wanted: bool) -> None:
        pipeline = self._configure(self.pipeline, {"add_prefix_space": wanted})
        self._vocabulary, self._template = Vocabulary(pipeline, self._vocabulary.added), pipeline.template


class WordPieceTokenizer(PipelineTokenizer):
    """WordPiece behind BERT's normaliser. With a `model`, `cls_token` and `sep_token` make the template."""

    model: WordPieceModel
    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]  # noqa: RUF012

    def _configure(self, pipeline: Pipeline, settings: dict[str, Any]) -> Pipeline:
        model = _require(WordPieceModel, pipeline, self)
        settings.setdefault("unk_token", model.unk_token)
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
        return self.model.lowercase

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
        section = read_section(settings.get(SECTION))
        if model is None and vocab_file is not None:
            model = Pipeline((), (), _read_saved_table(Path(vocab_file), section))
        for key in "add_bos_token", "add_eos_token":
            settings[key] = bool(section.get(key) if settings.get(key) is None else settings[key])
        settings.pop("tokenizer_file", None)  # some other tokenizer's
        if model is not None:
            table = _require(UnigramModel, model if isinstance(model, Pipeline) else model.pipeline, self)
            settings = {
                role: token for role, token in _DEFAULT_ROLES.items() if token in table.vocab
            } | settings
            settings["added_tokens_decoder"] = _control_rows(table) | dict(
                settings.get("added_tokens_decoder") or {}
            )
        super().__init__(model, **settings)
        if vocab_file is not None:
            self.attachments = read_attachments(section, Path(vocab_file).parent)

    @property
    def _template(self) -> Template:
        """Follows the current BOS and EOS tokens, as PLaMo's class does."""
        roles, id_of = self._special_tokens_map, self._vocabulary.id_of
        bos = id_of(str(roles["bos_token"])) if self.add_bos_token and roles["bos_token"] else None
        eos = id_of(str(roles["eos_token"])) if self.add_eos_token and roles["eos_token"] else None
        return bos_eos_template(bos, eos)

    @_template.setter
    def _template(self, ignored: Template) -> None:
        pass

    def token_to_score(self, token: str) -> float | None:
        """The score of a row of the table, or None for any other token."""
        id_ = self.model.vocab.get(token)
        return None if id_ is None else float(self.model.scores[id_])

    def _table_text(self) -> str:
        return write_tokenizer_jsonl(cast(PlamoUnigram, self._vocabulary.model))

    def _saved_settings(self) -> dict[str, Any]:
        # PLaMo's class reads the plain keys. transformers 5 drops them at times, so we keep a copy.
        edges = {"add_bos_token": self.add_bos_token, "add_eos_token": self.add_eos_token}
        return {
            "tokenizer_class": type(self).__name__,
            **edges,
            SECTION: {
                **edges,
                "alpha": self.model.alpha,
                "seed": self.model.seed,
                "rows": len(self.model.pieces),
            },
        }

    def _build_backend(self) -> Tokenizer:
        """It can only decode: the unigram model of `tokenizers` would settle ties another way."""
        backend = Tokenizer(models.WordLevel(self.get_vocab(), unk_token=""))
        backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        backend.add_tokens(list(self.added_tokens_decoder.values()))
        return backend

    def _adopt_template(self, other: Self, renamed: Mapping[str, str]) -> None:
        self.add_bos_token, self.add_eos_token = other.add_bos_token, other.add_eos_token


def class_for(pipeline: Pipeline) -> type[PipelineTokenizer]:
    classes: dict[type[Preset], type[PipelineTokenizer]] = {
        BpeModel: RegexBPETokenizer,
        WordPieceModel: WordPieceTokenizer,
        UnigramModel: AhoCorasickTokenizer,
    }
    return next((named for preset, named in classes.items() if preset.of(pipeline)), PipelineTokenizer)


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


def _control_rows(model: UnigramModel) -> dict[int, AddedToken]:
    """Control rows count as special tokens, which is how chat templates know to sanitize them."""
    return {
        id_: AddedToken(model.pieces[id_], special=True, normalized=False)
        for id_ in model.control_ids
        if model.pieces[id_] and model.vocab[model.pieces[id_]] == id_
    }
