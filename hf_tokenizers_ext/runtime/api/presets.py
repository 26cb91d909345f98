"""What `tokenizer.model` gives in the three named classes: a view of a pipeline, as one flat dataclass.

The fields are fixed: users call `replace` on them, and shard manifests hash them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self, TypeVar, cast

from ..engine.pipeline import Pipeline, Preparation
from ..models.bpe import Bpe
from ..models.model import Model
from ..models.plamo import PlamoUnigram
from ..models.wordpiece import WordPiece
from ..steps.decoders import ByteLevelDecoder, WordPieceDecoder
from ..steps.normalizers import NFC, NFKC, BertNormalizer, Normalizer
from ..steps.patterns.named import pattern_name
from ..steps.pre_tokenizers import BertPreTokenizer, ByteLevel, Digits, Split
from ..steps.templates import NO_TEMPLATE

Given = TypeVar("Given")

WHOLE_TEXT = r"[\s\S]+"  # This pattern does not split a text.

_FORMS: dict[str | None, tuple[Normalizer, ...]] = {None: (), "nfc": (NFC(),), "nfkc": (NFKC(),)}
_DIGITS: dict[str | None, tuple[Digits, ...]] = {
    None: (),
    "individual": (Digits(True),),
    "contiguous": (Digits(False),),
}


class Preset(ABC):
    """A table with the options of the steps around it. The table's other members can be read here too."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    table_class: ClassVar[type[Model]]
    pipeline: Pipeline  # This has the preset's own steps, and no template.

    @classmethod
    @abstractmethod
    def fits(cls, pipeline: Pipeline) -> bool:
        """Whether the options say all that there is to say about the steps. Then `load` picks the class."""

    @classmethod
    def _options_of(cls, pipeline: Pipeline) -> dict[str, Any]:
        """The fields that describe the steps, and that the table therefore does not have."""
        return {}

    @abstractmethod
    def _around(self, table: Any, steps: Pipeline | None) -> Pipeline:
        """A pipeline of the table and this preset's steps. It keeps any `steps` that no option describes."""

    def __post_init__(self) -> None:
        table = self.table_class(**{name: getattr(self, name) for name in self._table_fields()})
        vars(self)["pipeline"] = self._around(table, None)

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self:
        """The view of a pipeline that has this kind of table, which is not checked again."""
        preset, table = object.__new__(cls), pipeline.model
        vars(preset).update({name: getattr(table, name) for name in cls._table_fields()})
        vars(preset).update(cls._options_of(pipeline))
        vars(preset)["pipeline"] = preset._around(table, pipeline)
        return preset

    def put_into(self, pipeline: Pipeline) -> Pipeline:
        return replace(self._around(self.pipeline.model, pipeline), template=pipeline.template)

    @classmethod
    def _table_fields(cls) -> list[str]:
        return [each.name for each in fields(cls.table_class) if each.init]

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
    """Where no name or pattern describes a pipeline's steps, `normalizer` or `pattern` is a tuple of them."""

    vocab: dict[str, int] = field(repr=False)
    merges: Sequence[Sequence[str]] = field(repr=False)
    pattern: Any = "gpt2"  # It is a pattern's name, or any regular expression.
    normalizer: Any = None
    add_prefix_space: bool = False
    split_digits: str | None = None
    ignore_merges: bool = False
    dropout: float = 0.0
    seed: int | None = None

    table_class = Bpe

    def __post_init__(self) -> None:
        if self.add_prefix_space and self.split_digits:
            raise ValueError("add_prefix_space would put a space around every number, since digits are split")
        super().__post_init__()

    @classmethod
    def fits(cls, pipeline: Pipeline) -> bool:
        return (
            type(pipeline.model) is Bpe
            and tuple not in map(type, cls._options_of(pipeline).values())
            and [type(step) for step in pipeline.decoders] in ([], [ByteLevelDecoder])
        )

    @classmethod
    def _options_of(cls, pipeline: Pipeline) -> dict[str, Any]:
        normalizers, steps = pipeline.normalizers, pipeline.pre_tokenizers
        digits = next((name for name in _DIGITS if _DIGITS[name] == steps[:1]), None)
        form = next((name for name in _FORMS if _FORMS[name] == normalizers), normalizers)
        options = {"normalizer": form, "add_prefix_space": False, "split_digits": digits}
        match steps[len(_DIGITS[digits]) :]:
            case [ByteLevel(use_regex=True) as step]:
                return options | {"pattern": "gpt2", "add_prefix_space": step.add_prefix_space}
            case [ByteLevel(add_prefix_space=False)]:
                return options | {"pattern": WHOLE_TEXT}
            case [Split(only_splits=True) as split, ByteLevel(use_regex=False, add_prefix_space=False)]:
                return options | {"pattern": split.pattern}
        return options | {"pattern": steps, "split_digits": None}

    def _around(self, table: Bpe, steps: Pipeline | None) -> Pipeline:
        has_normalizers, has_splits = isinstance(self.normalizer, tuple), isinstance(self.pattern, tuple)
        if has_splits and (self.add_prefix_space or self.split_digits):
            raise ValueError("add_prefix_space and split_digits need a pattern, not a tuple of steps")
        pattern, form = "gpt2" if has_splits else self.pattern, None if has_normalizers else self.normalizer
        named = byte_level_steps(pattern, form, self.add_prefix_space, self.split_digits)
        return Pipeline(
            self.normalizer if has_normalizers else named.normalizers,
            self.pattern if has_splits else named.pre_tokenizers,
            table,
            decoders=steps.decoders if steps and steps.decoders else (ByteLevelDecoder(),),
        )


def bert_steps(
    lowercase: bool, strip_accents: bool, clean_text: bool = True, handle_chinese_chars: bool = True
) -> Preparation:
    normalizer = BertNormalizer(clean_text, handle_chinese_chars, lowercase, strip_accents)
    return Preparation((normalizer,), (BertPreTokenizer(),))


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

    table_class = WordPiece

    @classmethod
    def fits(cls, pipeline: Pipeline) -> bool:
        match pipeline.model, pipeline.normalizers, pipeline.pre_tokenizers, pipeline.decoders:
            case WordPiece(), [] | [BertNormalizer()], [BertPreTokenizer()], [] | [WordPieceDecoder()]:
                return True
        return False

    @classmethod
    def _options_of(cls, pipeline: Pipeline) -> dict[str, Any]:
        found = (step for step in pipeline.normalizers if isinstance(step, BertNormalizer))
        normalizer = next(found, BertNormalizer(False, False, False))
        return normalizer.to_json() | {"strip_accents": normalizer.strips_accents}

    def _around(self, table: WordPiece, steps: Pipeline | None) -> Pipeline:
        own = bert_steps(self.lowercase, self.strip_accents, self.clean_text, self.handle_chinese_chars)
        decoders = (WordPieceDecoder(self.continuing_subword_prefix),)
        if steps is None:
            return Pipeline(own.normalizers, own.pre_tokenizers, table, decoders=decoders)
        normalizers = list(steps.normalizers)
        at = [*map(type, normalizers), BertNormalizer].index(BertNormalizer)
        normalizers[at : at + 1] = own.normalizers
        old_prefix = getattr(steps.model, "continuing_subword_prefix", None)
        kept = steps.decoders if old_prefix == self.continuing_subword_prefix else ()
        return Pipeline(tuple(normalizers), steps.pre_tokenizers, table, decoders=kept or decoders)


@dataclass(frozen=True, eq=False)
class UnigramModel(Preset):
    pieces: Sequence[str] = field(repr=False)
    scores: Sequence[float] = field(repr=False)
    kinds: Sequence[str] = field(repr=False)
    alpha: float | None = None
    seed: int | None = None

    table_class = PlamoUnigram

    @classmethod
    def fits(cls, pipeline: Pipeline) -> bool:
        has_steps = pipeline.normalizers or pipeline.pre_tokenizers or pipeline.decoders
        return type(pipeline.model) is PlamoUnigram and not has_steps

    def _around(self, table: PlamoUnigram, steps: Pipeline | None) -> Pipeline:
        return replace(steps, model=table, template=NO_TEMPLATE) if steps else Pipeline((), (), table)


def preset_of(pipeline: Pipeline) -> Preset | None:
    """The view whose options describe all of this pipeline's steps, if there is one."""
    return next((kind.of(pipeline) for kind in Preset.__subclasses__() if kind.fits(pipeline)), None)


def local_preset(model: Given) -> Given:
    """A preset from another copy of this code, such as a saved folder's, as one of these classes."""
    for preset in Preset.__subclasses__():
        if type(model).__name__ == preset.__name__ and not isinstance(model, Preset):
            return cast(Given, preset(**{each.name: getattr(model, each.name) for each in fields(preset)}))
    return model
