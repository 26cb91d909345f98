"""Everything that decides what `train` produces, checked before any text is read."""

import os
from collections.abc import Hashable, Mapping
from typing import Annotated, Any, Literal, Self

import pydantic
import yaml
from pydantic import Field, PositiveInt

from ..analysis import CardDetails
from ..corpus import Source
from ..runtime.engine.presets import byte_level_steps
from ..runtime.text.byte_alphabet import ALPHABET
from .recipe_files import parse_json, parse_yaml, read_recipe
from .special_tokens import with_special_tokens, without_orphaned_roles

RECIPE_FILE = "training_config.yaml"
FORMAT_VERSION = 1
MAX_VOCAB_SIZE = 2_000_000

# The algorithms that have a use for each setting. Those not listed here apply to all three.
_USED_BY = {
    "add_bos_token": ("bpe", "unigram"),
    "add_eos_token": ("bpe", "unigram"),
    "min_frequency": ("bpe", "wordpiece"),
    "continuing_subword_prefix": ("bpe", "wordpiece"),
    "backend": ("bpe", "wordpiece"),
    "initial_alphabet": ("unigram", "wordpiece"),
    "pattern": ("bpe",),
    "normalizer": ("bpe",),
    "add_prefix_space": ("bpe",),
    "split_digits": ("bpe",),
    "end_of_word_suffix": ("bpe",),
    "dropout": ("bpe",),
    "log_merges": ("bpe",),
    "span_words": ("unigram",),
    "limit_alphabet": ("unigram", "wordpiece"),
    "lowercase": ("wordpiece",),
    "strip_accents": ("wordpiece",),
}

# The settings that decide which pieces are counted, and how often.
_COUNTING = (
    *("algorithm", "data", "special_tokens", "sample_bytes", "max_pieces", "seed"),
    *("pattern", "normalizer", "add_prefix_space", "split_digits"),
    *("span_words", "lowercase", "strip_accents"),
)

Text = Annotated[str, Field(min_length=1)]
Character = Annotated[str, Field(min_length=1, max_length=1)]


class TrainingConfig(pydantic.BaseModel):
    """A training recipe. Every setting takes effect, or is refused by name; docs/training.md lists them."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, protected_namespaces=())

    version: int = FORMAT_VERSION
    algorithm: Literal["bpe", "unigram", "wordpiece"] = "bpe"
    vocab_size: int = Field(default=32_000, gt=0, le=MAX_VOCAB_SIZE)
    backend: Literal["native", "tokenizers"] | None = None
    data: list[Source] = []
    held_out: list[Source] = []

    special_tokens: list[Text] = []
    unk_token: Text | None = None
    bos_token: Text | None = None
    eos_token: Text | None = None
    pad_token: Text | None = None
    cls_token: Text | None = None
    sep_token: Text | None = None
    mask_token: Text | None = None
    add_bos_token: bool = False
    add_eos_token: bool = False
    model_max_length: PositiveInt | None = None

    pattern: Text = "gpt2"
    normalizer: Literal["nfc", "nfkc"] | None = None
    add_prefix_space: bool = False
    split_digits: Literal["individual", "contiguous"] | None = None
    span_words: bool = False
    lowercase: bool = False
    strip_accents: bool = False

    min_frequency: int = Field(default=2, ge=0, lt=2**63)
    max_token_length: int | None = Field(default=None, ge=2, le=512)
    limit_alphabet: PositiveInt | None = None
    initial_alphabet: list[Character] = []
    continuing_subword_prefix: Text | None = None
    end_of_word_suffix: Text | None = None
    dropout: float = Field(default=0.0, ge=0, le=1)

    min_piece_frequency: PositiveInt = 1
    max_pieces: PositiveInt | None = None
    sample_bytes: PositiveInt | None = None
    seed: int = Field(default=0, ge=0, lt=2**32)

    show_progress: bool = True
    log_merges: bool = False
    card: CardDetails = CardDetails()

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Like the constructor, with mistakes told in one line."""
        try:
            return cls.model_validate(dict(settings))
        except pydantic.ValidationError as mistakes:
            raise ValueError("; ".join(_describe(mistake) for mistake in mistakes.errors())) from None

    @classmethod
    def from_json(cls, text: str | bytes, **overrides: Any) -> Self:
        return cls.from_dict(parse_json(text) | overrides)

    @classmethod
    def from_yaml(cls, text: str | bytes, **overrides: Any) -> Self:
        return cls.from_dict(parse_yaml(text) | overrides)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **overrides: Any) -> Self:
        """Read a recipe in YAML or JSON. `overrides` take the place of the file's settings."""
        return read_recipe(path, lambda settings: cls.from_dict(settings | overrides))

    def to_dict(self) -> dict[str, Any]:
        """The settings that this algorithm uses, as plain data."""
        return self.model_dump(mode="json")

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.to_dict(), sort_keys=False)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some settings changed."""
        settings = self.to_dict()
        if changes.get("algorithm", self.algorithm) != self.algorithm:
            # The old algorithm's defaults were nobody's choice, so the new one must not be held to them.
            defaults = type(self)(algorithm=self.algorithm).to_dict()
            for name in _USED_BY.keys() & settings.keys():
                if settings[name] == defaults[name]:
                    del settings[name]
        if isinstance(specials := changes.get("special_tokens"), list | tuple):
            settings = without_orphaned_roles(settings, specials)
        return self.from_dict(settings | changes)

    def counting_key(self) -> Hashable:
        """Equal for configs that can be trained from the same piece counts."""
        return self.model_dump_json(include=set(_COUNTING))

    @property
    def has_affixes(self) -> bool:
        """Whether tokens are marked by their place in the word."""
        return bool(self.continuing_subword_prefix or self.end_of_word_suffix)

    @pydantic.model_serializer(mode="wrap")
    def _leave_out_unused_settings(self, serialize: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if self._uses(name)}

    @pydantic.field_serializer("data", "held_out")
    def _write_sources_briefly(self, sources: list[Source]) -> list[dict[str, Any]]:
        return [source.model_dump(exclude_defaults=True) for source in sources]

    @pydantic.field_validator("data", "held_out", mode="before")
    @classmethod
    def _accept_a_single_source(cls, sources: Any) -> Any:
        return sources if isinstance(sources, list | tuple) else [sources]

    @pydantic.model_validator(mode="before")
    @classmethod
    def _fill_in_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if isinstance(version := given.get("version"), int) and version > FORMAT_VERSION:
            raise ValueError(f"version {version} is newer than this package reads: upgrade hf-tokenizers-ext")
        if given.get("algorithm") == "wordpiece" and given.get("continuing_subword_prefix") is None:
            given = given | {"continuing_subword_prefix": "##"}
        return with_special_tokens(given)

    @pydantic.model_validator(mode="after")
    def _check_settings_together(self) -> Self:
        if unused := sorted(name for name in self.model_fields_set if not self._uses(name)):
            raise ValueError(f"{self.algorithm} has no use for {', '.join(unused)}")
        if len(set(self.special_tokens)) < len(self.special_tokens):
            raise ValueError("special_tokens lists a token twice")
        for flag, role in (("add_bos_token", "bos_token"), ("add_eos_token", "eos_token")):
            if getattr(self, flag) and not getattr(self, role):
                raise ValueError(f"{flag} needs a {role}")
        if self.has_affixes and (self.backend == "native" or self.log_merges):
            what = "wordpiece" if self.algorithm == "wordpiece" else "a subword prefix or suffix"
            raise ValueError(
                f"{what} needs backend tokenizers; backend native and log_merges are for plain bpe"
            )
        if self.log_merges and self.backend == "tokenizers":
            raise ValueError("log_merges needs backend native")
        if self.limit_alphabet and self.limit_alphabet < len(set(self.initial_alphabet)):
            raise ValueError("limit_alphabet is smaller than initial_alphabet")
        if self.algorithm == "wordpiece":
            if not self.unk_token:
                raise ValueError("wordpiece needs an unk_token")
        elif self.vocab_size < (least := len(self.special_tokens) + len(ALPHABET)):
            raise ValueError(f"vocab_size must be at least {least}, for the 256 bytes and the special tokens")
        if self.algorithm == "bpe":
            self._check_bpe()
        return self

    def _check_bpe(self) -> None:
        if self.add_prefix_space and self.split_digits:
            raise ValueError("add_prefix_space with split_digits would put a space before every number")
        byte_level_steps(self.pattern, add_prefix_space=self.add_prefix_space)  # checks the pattern
        for text in (*self.special_tokens, self.continuing_subword_prefix, self.end_of_word_suffix):
            if text in tuple(ALPHABET):
                raise ValueError(f"{text!r} is how bpe spells a byte: give a longer special token or affix")

    def _uses(self, name: str) -> bool:
        return name not in _USED_BY or self.algorithm in _USED_BY[name]


def _describe(mistake: Any) -> str:
    place = ".".join(map(str, mistake["loc"]))
    if mistake["type"] == "extra_forbidden":
        return f"unknown setting {place}"
    message = mistake["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
