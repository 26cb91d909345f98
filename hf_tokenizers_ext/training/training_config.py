"""Everything that decides what `train` produces, checked before any text is read."""

import os
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Annotated, Any, Literal, Self

import pydantic
import yaml
from pydantic import Field, PositiveInt

from ..analysis import CardDetails
from ..corpus import Source
from ..corpus.reading.source import with_quoting
from ..runtime.api.presets import byte_level_steps
from ..runtime.text.byte_alphabet import ALPHABET
from .algorithms import ALGORITHMS, PARTICULAR_SETTINGS, Algorithm, is_used_by
from .chat_template import is_jinja, read_chat_template
from .languages import by_language
from .phrase_patterns import phrase_pattern_source
from .recipe_files import parse_json, parse_yaml, read_recipe
from .special_tokens import with_special_tokens, without_orphaned_roles

RECIPE_FILE = "training_config.yaml"
FORMAT_VERSION = 3
# It keeps marks with their letters, our bit masks serve it, and llama.cpp runs it exactly.
DEFAULT_PATTERN = "qwen35"
MAX_VOCAB_SIZE = 2_000_000
MAX_RESERVED_TOKENS = 65_536

# The settings of format 2, under the one that turns them on. They are written only while it is on, so a
# recipe without them keeps the text whose hash names its folder in a stored sweep.
FEATURES = {
    "superwords_after": ("phrase_pattern", "max_token_words", "superword_bytes"),
    "parity": ("parity_after",),
    **dict.fromkeys(("chat_template", "reserved_tokens", "added_tokens"), ()),
}
SWITCH_OF = {name: switch for switch, names in FEATURES.items() for name in (switch, *names)}

# The settings that decide which pieces are counted, and how often.
_COUNTING = (
    *("algorithm", "data", "special_tokens", "sample_bytes", "max_pieces", "seed"),
    *("pattern", "normalizer", "add_prefix_space", "split_digits"),
    *("span_words", "lowercase", "strip_accents"),
    *("phrase_pattern", "superword_bytes", "parity", "reserved_tokens", "added_tokens"),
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
    reserved_tokens: int = Field(default=0, ge=0, le=MAX_RESERVED_TOKENS)
    added_tokens: list[Text] = []
    chat_template: Text | None = None

    pattern: Text = DEFAULT_PATTERN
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

    superwords_after: PositiveInt | None = None
    phrase_pattern: Text | None = None
    max_token_words: int | None = Field(default=4, ge=2, le=512)
    superword_bytes: int = Field(default=100_000_000, ge=10_000, le=2_000_000_000)
    parity: dict[Text, Source] = {}
    parity_after: int = Field(default=0, ge=0)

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
        del settings["version"]
        if self.has_default_pattern:  # the changes may call for another default
            del settings["pattern"]
        if changes.get("algorithm", self.algorithm) != self.algorithm:
            # The old algorithm's defaults were nobody's choice, so the new one must not be held to them.
            defaults = type(self)(algorithm=self.algorithm).to_dict()
            for name in PARTICULAR_SETTINGS.intersection(settings):
                if settings[name] == defaults[name]:
                    del settings[name]
        if isinstance(specials := changes.get("special_tokens"), list | tuple):
            settings = without_orphaned_roles(settings, specials)
        for switch in FEATURES.keys() & changes.keys():
            if not changes[switch]:
                settings = {name: value for name, value in settings.items() if SWITCH_OF.get(name) != switch}
        return self.from_dict(settings | changes)

    def counting_key(self) -> Hashable:
        """Equal for configs that can be trained from the same piece counts."""
        return self.model_dump_json(include=set(_COUNTING))

    @property
    def traits(self) -> Algorithm:
        return ALGORITHMS[self.algorithm]

    @property
    def has_default_pattern(self) -> bool:
        """Whether it splits by the default pattern because it names none."""
        return self.traits.is_byte_level and "pattern" not in self.model_fields_set

    @property
    def can_be_cut(self) -> bool:
        """Whether it gives the beginning of what it would give with a larger `vocab_size`."""
        return self.traits.can_be_cut and not self.has_affixes

    @property
    def has_affixes(self) -> bool:
        """Whether tokens are marked by their place in the word."""
        return bool(self.continuing_subword_prefix or self.end_of_word_suffix)

    @property
    def first_tokens(self) -> list[str]:
        """The tokens that are given rather than learned, by id."""
        reserved = (f"<|reserved_{number}|>" for number in range(self.reserved_tokens))
        return [*self.special_tokens, *reserved, *self.added_tokens]

    @property
    def phrases(self) -> str | None:
        """The pattern that a tokenizer with superwords splits by."""
        if not self.superwords_after:
            return None
        return phrase_pattern_source(self.phrase_pattern, self.pattern)

    @pydantic.model_serializer(mode="wrap")
    def _leave_out_unused_settings(self, serialize: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {
            name: value
            for name, value in serialize(self).items()
            if is_used_by(name, self.algorithm) and not self._is_switched_off(name)
        }

    @pydantic.field_serializer("data", "held_out")
    def _write_sources_briefly(self, sources: list[Source]) -> list[dict[str, Any]]:
        # An encoding that was given overrides a data set's card, even if it is the default.
        return [
            source.model_dump(exclude_defaults=True)
            | source.model_dump(include={"encoding"}, exclude_unset=True)
            for source in sources
        ]

    @pydantic.field_serializer("parity")
    def _write_translations_briefly(self, parity: dict[str, Source]) -> dict[str, dict[str, Any]]:
        return dict(zip(parity, self._write_sources_briefly(list(parity.values())), strict=True))

    @pydantic.field_validator("parity", mode="before")
    @classmethod
    def _explain_norwegian(cls, parity: Any) -> Any:
        if isinstance(parity, dict) and any(language is False for language in parity):
            raise ValueError('YAML reads the language no as false: write "no"')
        return parity

    @pydantic.field_validator("chat_template", mode="before")
    @classmethod
    def _read_the_chat_template(cls, given: Any) -> Any:
        return read_chat_template(given) if given and isinstance(given, str | os.PathLike) else given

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
        name = given.get("algorithm", cls.model_fields["algorithm"].default)
        if not isinstance(name, str) or (algorithm := ALGORITHMS.get(name)) is None:
            return given  # for the field to refuse
        if algorithm.subword_prefix and given.get("continuing_subword_prefix") is None:
            given = given | {"continuing_subword_prefix": algorithm.subword_prefix}
        if version in (1, 2):
            given = _upgraded(given, algorithm)
        # Only gpt2 can have a prefix space, and the default pattern would cut a contiguous number.
        if algorithm.is_byte_level and (
            given.get("add_prefix_space") or given.get("split_digits") == "contiguous"
        ):
            given = {"pattern": "gpt2"} | given
        return with_special_tokens(given, algorithm.roles)

    @pydantic.model_validator(mode="after")
    def _check_settings_together(self) -> Self:
        if unused := sorted(name for name in self.model_fields_set if not is_used_by(name, self.algorithm)):
            raise ValueError(f"{self.algorithm} has no use for {', '.join(unused)}")
        for name, switch in SWITCH_OF.items():
            if self._is_switched_off(name) and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} needs {switch}")
        if len(set(self.special_tokens)) < len(self.special_tokens):
            raise ValueError("special_tokens lists a token twice")
        if twice := [token for token, count in Counter(self.first_tokens).items() if count > 1]:
            raise ValueError(f"{twice[0]!r} is twice among the special, reserved and added tokens")
        for flag, role in (("add_bos_token", "bos_token"), ("add_eos_token", "eos_token")):
            if getattr(self, flag) and not getattr(self, role):
                raise ValueError(f"{flag} needs a {role}")
        if self.has_affixes and (self.backend == "native" or self.log_merges):
            what = self.algorithm if self.traits.subword_prefix else "a subword prefix or suffix"
            raise ValueError(
                f"{what} needs backend tokenizers; backend native and log_merges are for plain bpe"
            )
        if self.log_merges and self.backend == "tokenizers":
            raise ValueError("log_merges needs backend native")
        if self.limit_alphabet and self.limit_alphabet < len(set(self.initial_alphabet)):
            raise ValueError("limit_alphabet is smaller than initial_alphabet")
        if not self.traits.has_bytes:
            if not self.unk_token:
                raise ValueError(f"{self.algorithm} needs an unk_token")
        elif self.vocab_size < (least := _unlearned(self)):
            raise ValueError(f"vocab_size must be at least {least}, for the 256 bytes and the special tokens")
        if self.traits.is_byte_level:
            self._check_bpe()
        vars(self)["version"] = FORMAT_VERSION  # An older recipe has been upgraded.
        return self

    def _check_bpe(self) -> None:
        if self.add_prefix_space and self.split_digits:
            raise ValueError("add_prefix_space with split_digits would put a space before every number")
        byte_level_steps(self.pattern, add_prefix_space=self.add_prefix_space)  # checks the pattern
        for text in (*self.first_tokens, self.continuing_subword_prefix, self.end_of_word_suffix):
            if text and len(text) == 1 and text in ALPHABET:
                raise ValueError(f"{text!r} is how bpe spells a byte: give a longer token or affix")
        for name in "superwords_after", "parity":
            if getattr(self, name) and (self.has_affixes or self.backend == "tokenizers"):
                raise ValueError(f"{name} needs backend native, and no subword prefix or suffix")
        if self.superwords_after:
            self._check_superwords(self.superwords_after)
        if self.parity:
            self._check_parity()

    def _check_superwords(self, transition: int) -> None:
        if not (least := _unlearned(self)) <= transition < self.vocab_size:
            raise ValueError(
                f"superwords_after must be below vocab_size ({self.vocab_size:,}), and at least {least:,} "
                f"for the 256 bytes and the special tokens, not {transition:,}"
            )
        if self.add_prefix_space:
            raise ValueError("superwords_after cannot go with add_prefix_space, which needs the gpt2 split")
        byte_level_steps(phrase_pattern_source(self.phrase_pattern, self.pattern))  # checks it

    def _check_parity(self) -> None:
        if len(self.parity) < 2:
            raise ValueError("parity needs at least two languages")
        if self.parity_after > (learned := self.vocab_size - _unlearned(self)):
            raise ValueError(
                f"parity_after is {self.parity_after:,}, but vocab_size leaves {learned:,} tokens to learn"
            )
        for language, source in self.parity.items():
            if source.weight != 1 or source.language not in (None, language):
                raise ValueError(f"the translation into {language} takes no weight and no other language")
        if self.data:
            by_language(self.data, self.parity)

    def _is_switched_off(self, name: str) -> bool:
        return name in SWITCH_OF and not getattr(self, SWITCH_OF[name])


def _upgraded(settings: dict[str, Any], algorithm: Algorithm) -> dict[str, Any]:
    """A recipe of format 1 or 2, with the defaults of that time spelled out. It is not validated yet."""
    settings = {"pattern": "gpt2", **settings} if algorithm.is_byte_level else dict(settings)
    for name in settings.keys() & {"data", "held_out"}:
        sources = settings[name] if isinstance(settings[name], list | tuple) else [settings[name]]
        settings[name] = list(map(with_quoting, sources))
    if isinstance(parity := settings.get("parity"), dict):
        settings["parity"] = {language: with_quoting(source) for language, source in parity.items()}
    return settings


def _unlearned(config: TrainingConfig) -> int:
    """How many tokens are given, or are bytes."""
    return len(config.first_tokens) + len(ALPHABET)


def read_saved_recipe(text: str) -> TrainingConfig:
    """The recipe in a tokenizer's folder, which may be a stranger's and so must not open a file."""
    settings = parse_yaml(text)
    if settings.get("chat_template") and not is_jinja(settings["chat_template"]):
        raise ValueError(f"the chat_template in this tokenizer's {RECIPE_FILE} must be the template itself")
    return TrainingConfig.from_dict(settings)


def stopped_at(config: TrainingConfig, size: int) -> TrainingConfig:
    """The recipe for the first `size` tokens of what `config` gives."""
    changes: dict[str, Any] = {"vocab_size": size}
    if config.superwords_after and config.superwords_after >= size:
        changes["superwords_after"] = None
    if config.parity:
        changes["parity_after"] = max(min(config.parity_after, size - _unlearned(config)), 0)
    return config.replace(**changes)


def _describe(mistake: Any) -> str:
    place = ".".join(map(str, mistake["loc"]))
    if mistake["type"] == "extra_forbidden":
        return f"unknown setting {place}"
    message = mistake["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
