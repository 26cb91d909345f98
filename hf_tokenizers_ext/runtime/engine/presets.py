"""Three common pipelines, each as one flat dataclass of options. This is what `tokenizer.model` gives.

Their fields are fixed: users call `replace` on them, and shard manifests hash them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self, TypeVar, cast

from ..models.bpe import Bpe
from ..models.model import Model
from ..models.plamo import PlamoUnigram
from ..models.wordpiece import WordPiece
from ..steps.decoders import ByteLevelDecoder, WordPieceDecoder
from ..steps.normalizers import NFC, NFKC, BertNormalizer, Normalizer
from ..steps.patterns.named import pattern_name
from ..steps.pre_tokenizers import BertPreTokenizer, ByteLevel, Digits, Split
from .pipeline import Pipeline, Preparation

Given = TypeVar("Given")

WHOLE_TEXT = r"[\s\S]+"  # the pattern that does not split

_FORMS: dict[str | None, tuple[Normalizer, ...]] = {None: (), "nfc": (NFC(),), "nfkc": (NFKC(),)}
_DIGITS: dict[str | None, tuple[Digits, ...]] = {
    None: (),
    "individual": (Digits(True),),
    "contiguous": (Digits(False),),
}


class Preset(ABC):
    """Whatever else the table has, such as `token_bytes`, can be read here too."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _table_class: ClassVar[type[Model]]
    pipeline: Pipeline

    @classmethod
    @abstractmethod
    def _options_of(cls, pipeline: Pipeline) -> dict[str, Any] | None:
        """The fields that the table does not have, if the pipeline is of this shape."""

    @abstractmethod
    def _around(self, table: Any) -> Pipeline: ...

    def facts(self) -> dict[str, object]:
        """The options for a reader. One that is off may be left out."""
        return {"Sampling": self.sampling}

    def __post_init__(self) -> None:
        table = self._table_class(**{name: getattr(self, name) for name in self._table_fields()})
        vars(self)["pipeline"] = self._around(table)

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self | None:
        """The preset with this table and these steps, if there is one. The table is not checked again."""
        options = cls._options_of(pipeline) if type(pipeline.model) is cls._table_class else None
        if options is None:
            return None
        preset = object.__new__(cls)
        vars(preset).update({name: getattr(pipeline.model, name) for name in cls._table_fields()}, **options)
        vars(preset)["pipeline"] = preset._around(pipeline.model)
        return preset

    @classmethod
    def _table_fields(cls) -> list[str]:
        return [each.name for each in fields(cls._table_class) if each.init]

    def tokens_by_id(self) -> dict[int, str]:
        return dict(self.tokens)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "pipeline":
            raise AttributeError(name)
        return getattr(self.pipeline.model, name)


def byte_level_steps(
    pattern: str,
    normalizer: str | None = None,
    add_prefix_space: bool = False,
    split_digits: str | None = None,
) -> Preparation:
    for name, value, choices in ("normalizer", normalizer, _FORMS), ("split_digits", split_digits, _DIGITS):
        if value not in tuple(choices):
            raise ValueError(f"{name} must be one of {tuple(choices)}, not {value!r}")
    if not isinstance(pattern, str):
        raise ValueError(f"the pattern must be a name or a regular expression, not {pattern!r}")
    split = () if pattern_name(pattern) == "gpt2" else (Split(pattern),)
    if add_prefix_space and split:
        raise ValueError("add_prefix_space needs the gpt2 pattern: tokenizer.json can express no other")
    byte_level = ByteLevel(bool(add_prefix_space), use_regex=not split)
    return Preparation(_FORMS[normalizer], (*_DIGITS[split_digits], *split, byte_level))


@dataclass(frozen=True, eq=False)
class BpeModel(Preset):
    vocab: dict[str, int] = field(repr=False)
    merges: Sequence[Sequence[str]] = field(repr=False)
    pattern: str = "gpt2"  # a name or any regular expression
    normalizer: str | None = None
    add_prefix_space: bool = False
    split_digits: str | None = None
    ignore_merges: bool = False
    dropout: float = 0.0
    seed: int = 0

    _table_class = Bpe

    def facts(self) -> dict[str, object]:
        return {
            "Split pattern": pattern_name(self.pattern) or self.pattern,
            "Normaliser": self.normalizer or "none",
            "Prefix space": self.add_prefix_space and "added",
            "Digits split": self.split_digits,
            "Dropout": self.dropout,
        }

    def _around(self, table: Bpe) -> Pipeline:
        steps = byte_level_steps(self.pattern, self.normalizer, self.add_prefix_space, self.split_digits)
        return Pipeline(steps.normalizers, steps.pre_tokenizers, table, decoders=(ByteLevelDecoder(),))

    @classmethod
    def _options_of(cls, pipeline: Pipeline) -> dict[str, Any] | None:
        forms, steps = (
            [form for form in _FORMS if _FORMS[form] == pipeline.normalizers],
            pipeline.pre_tokenizers,
        )
        digits = next((name for name in _DIGITS if _DIGITS[name] == steps[:1]), None)
        match steps[len(_DIGITS[digits]) :]:
            case [ByteLevel(use_regex=True, add_prefix_space=prefix_space)]:
                pattern = "gpt2"
            case [ByteLevel(add_prefix_space=False as prefix_space)]:
                pattern = WHOLE_TEXT
            case [Split(only_splits=True) as split, ByteLevel(use_regex=False, add_prefix_space=False)]:
                pattern, prefix_space = split.pattern, False
            case _:
                return None
        if not forms or [type(step) for step in pipeline.decoders] not in ([], [ByteLevelDecoder]):
            return None
        return {
            "pattern": pattern,
            "normalizer": forms[0],
            "add_prefix_space": prefix_space,
            "split_digits": digits,
        }


def bert_steps(
    lowercase: bool, strip_accents: bool, clean_text: bool = True, handle_chinese_chars: bool = True
) -> Preparation:
    return Preparation(
        (BertNormalizer(clean_text, handle_chinese_chars, lowercase, strip_accents),), (BertPreTokenizer(),)
    )


@dataclass(frozen=True, eq=False)
class WordPieceModel(Preset):
    vocab: dict[str, int] = field(repr=False)
    unk_token: str = "[UNK]"
    continuing_subword_prefix: str = "##"
    max_input_chars_per_word: int = 100
    clean_text: bool = True
    handle_chinese_chars: bool = True
    strip_accents: bool = False
    lowercase: bool = False

    _table_class = WordPiece

    def facts(self) -> dict[str, object]:
        steps = {
            "drops control characters": self.clean_text,
            "splits Chinese characters": self.handle_chinese_chars,
            "strips accents": self.strip_accents,
            "lower-cases": self.lowercase,
        }
        return {"Normaliser": ", ".join(filter(steps.get, steps)) or "none"}

    def _around(self, table: WordPiece) -> Pipeline:
        steps = bert_steps(self.lowercase, self.strip_accents, self.clean_text, self.handle_chinese_chars)
        decoder = WordPieceDecoder(self.continuing_subword_prefix)
        return Pipeline(steps.normalizers, steps.pre_tokenizers, table, decoders=(decoder,))

    @classmethod
    def _options_of(cls, pipeline: Pipeline) -> dict[str, Any] | None:
        normalizers = pipeline.normalizers or (BertNormalizer(False, False, False),)
        match normalizers, pipeline.pre_tokenizers, pipeline.decoders:
            case [BertNormalizer() as normalizer], [BertPreTokenizer()], [] | [WordPieceDecoder()]:
                return normalizer.to_json() | {"strip_accents": normalizer.strips_accents}
        return None


@dataclass(frozen=True, eq=False)
class UnigramModel(Preset):
    pieces: Sequence[str] = field(repr=False)
    scores: Sequence[float] = field(repr=False)
    kinds: Sequence[str] = field(repr=False)
    alpha: float | None = None
    seed: int = 0

    _table_class = PlamoUnigram

    def _around(self, table: PlamoUnigram) -> Pipeline:
        return Pipeline((), (), table)

    @classmethod
    def _options_of(cls, pipeline: Pipeline) -> dict[str, Any] | None:
        return None if pipeline.normalizers or pipeline.pre_tokenizers or pipeline.decoders else {}


def preset_of(pipeline: Pipeline) -> Preset | None:
    return BpeModel.of(pipeline) or WordPieceModel.of(pipeline) or UnigramModel.of(pipeline)


def with_table(pipeline: Pipeline, model: Preset | Model) -> Pipeline:
    """The pipeline around another table, or with a preset's table and steps."""
    if not isinstance(model, Preset):
        return replace(pipeline, model=model)
    # A decoder setting from tokenizer.json carries over, unless the new model joins tokens differently.
    old, new = preset_of(pipeline), model.pipeline
    keeps_decoders = pipeline.decoders and old and new.decoders == old.pipeline.decoders
    return replace(new, template=pipeline.template, decoders=(pipeline if keeps_decoders else new).decoders)


def local_preset(model: Given) -> Given:
    """A preset from another copy of this code, such as a saved folder's, as one of these classes."""
    for preset in Preset.__subclasses__():
        if type(model).__name__ == preset.__name__ and not isinstance(model, Preset):
            return cast(Given, preset(**{each.name: getattr(model, each.name) for each in fields(preset)}))
    return model
