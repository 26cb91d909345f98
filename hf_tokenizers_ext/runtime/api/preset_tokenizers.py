"""The three named classes. Each only translates the arguments that its models' users know."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from tokenizers import AddedToken, Tokenizer

from ..engine.codec import Codec
from ..engine.pipeline import Pipeline
from ..folder.files import CONFIG_FILE, SECTION, is_ours, read_attachments, read_section
from ..models.plamo import PlamoUnigram, unmatchable_score
from ..models.plamo_jsonl import read_tokenizer_jsonl, write_tokenizer_jsonl
from ..models.unigram import Unigram
from ..steps.decoders import DECODERS, ByteFallback, ByteLevelDecoder, Fuse
from ..steps.normalizers import NORMALIZERS, Lowercase
from ..steps.pre_tokenizers import PRE_TOKENIZERS, ByteLevel
from ..steps.templates import Template, bert_template, bos_eos_template, read_template, write_template
from .presets import BpeModel, Preset, UnigramModel, WordPieceModel, local_preset
from .tokenizer import PipelineTokenizer

BERT_SETTINGS = ("do_lower_case", "strip_accents", "tokenize_chinese_chars")

_STEP_KINDS: dict[str, Any] = {
    "normalizers": NORMALIZERS,
    "pre_tokenizers": PRE_TOKENIZERS,
    "decoders": DECODERS,
}
_DEFAULT_ROLES = {f"{role}_token": f"<|plamo:{role}|>" for role in ("unk", "bos", "eos", "pad")}
_views: WeakKeyDictionary[Codec, Preset] = WeakKeyDictionary()


class _NamedTokenizer(PipelineTokenizer):
    """The class decides which view `model` is, whatever has been done to the steps."""

    _view: ClassVar[type[Preset]]

    @property
    def model(self) -> Any:
        """The vocabulary and this class's options, as a frozen dataclass for `replace` and `with_model`."""
        codec = self._codec()
        if type(codec.model) is not self._view.table_class:  # Another kind was assigned to the backend.
            return codec.model
        return _views.get(codec) or _views.setdefault(codec, self._view.of(codec.pipeline))

    def _table_of(self, pipeline: Pipeline) -> Any:
        if not isinstance(pipeline.model, self._view.table_class):
            raise ValueError(
                f"{type(self).__name__} cannot use a {type(pipeline.model).__name__} model; "
                "hf_tokenizers_ext.load picks the right class"
            )
        return pipeline.model


class RegexBPETokenizer(_NamedTokenizer):
    """Byte-level BPE behind a split pattern, as in GPT-2, tiktoken, Llama 3 and Qwen.

    Decoding gives the text back, unless the tokenizer has a normalizer or adds a prefix space. The
    constructor takes what `PipelineTokenizer`'s does, and `add_prefix_space`.

    The options of its `model` are `pattern`, `normalizer` (`"nfc"` or `"nfkc"`), `add_prefix_space`,
    `split_digits` (`"individual"` or `"contiguous"`), `ignore_merges`, `dropout` and `seed`.
    """

    _view = BpeModel

    def _configure(self, pipeline: Pipeline, settings: dict[str, Any]) -> Pipeline:
        self._table_of(pipeline)
        prefix_space = settings.pop("add_prefix_space", None)
        if prefix_space in (None, _has_prefix_space(pipeline)):
            return replace(pipeline, decoders=pipeline.decoders or (ByteLevelDecoder(),))
        pipeline = replace(pipeline, template=replace(pipeline.template, keep_prefix_space=prefix_space))
        return replace(BpeModel.of(pipeline), add_prefix_space=prefix_space).put_into(pipeline)

    @property
    def add_prefix_space(self) -> bool:
        """Whether a text gets a space in front. You can set it, unless digits are split first."""
        return _has_prefix_space(self.pipeline)

    @add_prefix_space.setter
    def add_prefix_space(self, wanted: bool) -> None:
        pipeline = self._configure(self.pipeline, {"add_prefix_space": wanted})
        self._live.change(Codec(pipeline, self._codec().added), self._build_backend)


class WordPieceTokenizer(_NamedTokenizer):
    """WordPiece behind BERT's normalizer. Decoding loses the spacing and any unknown words.

    The constructor takes what `PipelineTokenizer`'s does, and `do_lower_case`, `strip_accents` and
    `tokenize_chinese_chars`. If it is given a `model`, `cls_token` and `sep_token` make the template.

    The options of its `model` are `lowercase`, `strip_accents`, `handle_chinese_chars`, `clean_text`,
    `unk_token`, `continuing_subword_prefix` and `max_input_chars_per_word`.

    A WordPiece token does not say whether a space comes before it. So, as with transformers' own class,
    llguidance refuses the vocabulary, and xgrammar constrains the tokens but not the spaces between them.
    """

    _view = WordPieceModel
    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]  # noqa: RUF012

    def _configure(self, pipeline: Pipeline, settings: dict[str, Any]) -> Pipeline:
        table, model = self._table_of(pipeline), WordPieceModel.of(pipeline)
        settings.setdefault("unk_token", table.unk_token)
        lowercase, strip_accents, chinese = (settings.pop(name, None) for name in BERT_SETTINGS)
        if strip_accents is None and lowercase != model.lowercase:
            strip_accents = lowercase  # BERT's own class does this too.
        wanted = {"lowercase": lowercase, "strip_accents": strip_accents, "handle_chinese_chars": chinese}
        changes = {key: value for key, value in wanted.items() if value not in (None, getattr(model, key))}
        if changes:
            return replace(model, **changes).put_into(pipeline)
        return replace(pipeline, decoders=model.pipeline.decoders)

    @property
    def do_lower_case(self) -> bool:
        """Whether a normalizer puts the text in lower case."""
        steps = self.pipeline.normalizers
        return any(isinstance(step, Lowercase) or getattr(step, "lowercase", False) for step in steps)

    def _default_template(self) -> Template:
        if self.cls_token is None or self.sep_token is None:
            return Template()
        return bert_template(self.cls_token_id, self.sep_token_id)


class AhoCorasickTokenizer(_NamedTokenizer):
    """A drop-in for PLaMo 2's class. Give it a `vocab_file`, which is a tokenizer.jsonl, or a `model`.

    It finds the segmentation with the highest score, falls back on bytes, and decodes to the same text.
    `from_pretrained` reads a PLaMo 2 folder as it is, and runs none of its code.

    - The unknown, BOS, EOS and padding tokens default to `<|plamo:unk|>`, `<|plamo:bos|>`, `<|plamo:eos|>`
      and `<|plamo:pad|>`, if the table has them. Every `CONTROL` or `UNKNOWN` row is a special token.
    - `add_bos_token` and `add_eos_token` are off by default. In a pair, each text gets its own BOS and EOS.
    - The offsets cover the text without gaps. The byte tokens of one character all have its span.
    - The options of its `model` are `alpha`, the inverse temperature at which it samples segmentations,
      and `seed`.
    - Its `backend_tokenizer` decodes correctly, but do not encode with that object: of two segmentations
      with the same score, it can pick the other one.
    """

    _view = UnigramModel
    vocab_files_names: ClassVar[dict[str, str]] = {"vocab_file": "tokenizer.jsonl"}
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
            settings[key] = section.get(key) if settings.get(key) is None else settings[key]
        settings.pop("tokenizer_file", None)  # That file would be some other tokenizer's.
        if model is not None:
            table = self._table_of(model if isinstance(model, Pipeline) else model.pipeline)
            roles = {role: token for role, token in _DEFAULT_ROLES.items() if token in table.vocab}
            added = _control_rows(table) | dict(settings.get("added_tokens_decoder") or {})
            settings = roles | settings | {"added_tokens_decoder": added}
        super().__init__(model, **settings)
        if "template" in section:
            self._set_template(read_template(section["template"]))
        if vocab_file is not None:
            self.attachments = read_attachments(section, Path(vocab_file).parent)

    def token_to_score(self, token: str) -> float | None:
        """The score of a row of the table, or None for any other token."""
        id_ = self.model.vocab.get(token)
        return None if id_ is None else float(self.model.scores[id_])

    def _table_text(self) -> str:
        return write_tokenizer_jsonl(self._table_of(self.pipeline))

    def _saved_settings(self) -> dict[str, Any]:
        # PLaMo's class reads the plain keys. transformers 5 drops them at times, so we keep a copy.
        edges = {"add_bos_token": self.add_bos_token, "add_eos_token": self.add_eos_token}
        pipeline, model = self.pipeline, self.model
        steps = {field: kind.write(getattr(pipeline, field)) for field, kind in _STEP_KINDS.items()}
        section = edges | {field: entry for field, entry in steps.items() if entry}
        bos = self.bos_token_id if self.add_bos_token else None
        if pipeline.template != bos_eos_template(bos, self.eos_token_id if self.add_eos_token else None):
            section["template"] = write_template(pipeline.template, self._codec().token_of)
        section |= {"alpha": model.alpha} | ({} if model.seed is None else {"seed": model.seed})
        section["rows"] = len(model.pieces)
        return {"tokenizer_class": type(self).__name__, **edges, SECTION: section}

    def _build_backend(self, codec: Codec) -> Tokenizer:
        """The nearest backend that `tokenizers` can build. Its own encoding settles ties another way."""
        pipeline = codec.pipeline
        if not isinstance(table := pipeline.model, PlamoUnigram):
            return super()._build_backend(codec)
        # `tokenizers` has no kinds of row, and would read the text "<0x41>" as a byte.
        rows = [
            (piece, unmatchable_score(piece) if kind == "BYTE" else score)
            for piece, score, kind in zip(table.pieces, table.scores, table.kinds, strict=True)
        ]
        if sum(id_ >= len(rows) for id_ in codec.added) < codec.size - len(rows):
            # The stock backend would close the gaps among the added ids, so rows fill them.
            later = (codec.token_of(id_) or f"<unused {id_}>" for id_ in range(len(rows), codec.size))
            rows += [(piece, unmatchable_score(piece)) for piece in later]
        # Byte fallback leaves the unknown token unused, but the library insists on an id for it.
        pieces, scores = zip(*rows, strict=True)
        model = Unigram(pieces, scores, unk_id=table.vocab.get(self.unk_token, 0), byte_fallback=True)
        nearest = replace(pipeline, model=model, decoders=pipeline.decoders or (ByteFallback(), Fuse()))
        return super()._build_backend(Codec(nearest, codec.added))


def class_for(pipeline: Pipeline) -> type[PipelineTokenizer]:
    named = (RegexBPETokenizer, WordPieceTokenizer, AhoCorasickTokenizer)
    return next((kind for kind in named if kind._view.fits(pipeline)), PipelineTokenizer)


def _has_prefix_space(pipeline: Pipeline) -> bool:
    return any(isinstance(step, ByteLevel) and step.add_prefix_space for step in pipeline.pre_tokenizers)


def _read_saved_table(file: Path, section: Mapping[str, Any]) -> PlamoUnigram:
    """What is left of a table that was cut at a line end is a valid table, with other ids."""
    table = read_tokenizer_jsonl(file)
    if len(table.pieces) < section.get("rows", 0):
        raise ValueError(f"{file} is cut short: it has {len(table.pieces):,} of its {section['rows']:,} rows")
    # A table that an editor has only saved again, with a byte-order mark for example, is still the same.
    if file.name in section.get("files", ()) and not (
        is_ours(section, file.name, file.read_bytes())
        or is_ours(section, file.name, write_tokenizer_jsonl(table).encode())
    ):
        raise ValueError(
            f"{file} has changed since it was saved; restore it, or if the change is meant, "
            f'delete its line under "files" in {CONFIG_FILE}'
        )
    return table if section.get("alpha") is None else replace(table, alpha=section["alpha"])


def _control_rows(model: PlamoUnigram) -> dict[int, AddedToken]:
    """Control rows count as special tokens, which is how chat templates know to sanitize them."""
    return {
        id_: AddedToken(model.pieces[id_], special=True, normalized=False)
        for id_ in model.control_ids
        if model.pieces[id_] and model.vocab[model.pieces[id_]] == id_
    }
