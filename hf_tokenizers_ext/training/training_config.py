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
from .algorithms import ALGORITHMS, BACKENDS, PARTICULAR_SETTINGS, Algorithm, is_used_by
from .chat_template import is_jinja, read_chat_template
from .languages import by_language
from .phrase_patterns import phrase_pattern_source
from .recipe_files import parse_json, parse_yaml, read_recipe
from .special_tokens import with_special_tokens, without_orphaned_roles

RECIPE_FILE = "training_config.yaml"
FORMAT_VERSION = 4
# Qwen 3.5's pattern keeps marks with their letters, has a fast kernel, and is run exactly by llama.cpp.
DEFAULT_PATTERN = "qwen35"
MAX_VOCAB_SIZE = 2_000_000
MAX_RESERVED_TOKENS = 65_536

# Each optional feature has a switch, and settings that tune it. A recipe is written without the features that
# are off, so that the hashes which name the folders of an older sweep stay the same.
FEATURES = {
    "superwords_after": ("phrase_pattern", "max_token_words", "superword_bytes"),
    "parity": ("parity_after",),
    **dict.fromkeys(("chat_template", "reserved_tokens", "added_tokens"), ()),
}
SWITCH_OF = {name: switch for switch, names in FEATURES.items() for name in (switch, *names)}

# These settings decide which pre-tokens are counted, and how often.
_COUNTING = (
    *("algorithm", "data", "special_tokens", "sample_bytes", "max_pieces", "seed"),
    *("pattern", "normalizer", "add_prefix_space", "split_digits"),
    *("span_words", "lowercase", "strip_accents"),
    *("phrase_pattern", "superword_bytes", "parity", "reserved_tokens", "added_tokens"),
)

Text = Annotated[str, Field(min_length=1)]
Character = Annotated[str, Field(min_length=1, max_length=1)]


class TrainingConfig(pydantic.BaseModel):
    """A training recipe: everything that decides what `train` produces. It cannot be changed once it is made.

    The same recipe and text give the same files, in any process and with any number of threads. A setting
    that is unknown, is given twice, or does not apply to the algorithm raises a `ValueError` that names it.
    Paths are relative to the working folder.
    """

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, protected_namespaces=(), use_attribute_docstrings=True
    )

    version: int = FORMAT_VERSION
    """The format of the recipe. A saved recipe has one, and so goes on training the same tokenizer; a recipe
    without one takes today's defaults. Up to version 3, the default `backend` is `sentencepiece` for unigram,
    and `tokenizers` for WordPiece and for BPE with a prefix or suffix. Up to version 2, the default `pattern`
    is `gpt2`, and quotes enclose the cells of a TSV file."""
    algorithm: Literal["bpe", "unigram", "wordpiece"] = "bpe"
    """The kind of vocabulary. After the special tokens, `bpe` has the 256 bytes and then a token for each
    merge, `unigram` has the 256 bytes and then its pieces by score, and `wordpiece` has its characters and
    then its subwords."""
    vocab_size: int = Field(default=32_000, gt=0, le=MAX_VOCAB_SIZE)
    """The number of tokens, the special ones included. If the corpus cannot fill it, training warns, and the
    saved recipe records the size that was reached, and `limit_alphabet` where that size would change it."""
    backend: Literal["native", "tokenizers", "sentencepiece"] | None = None
    """What learns the vocabulary. The default is `native`, this package's kernels. BPE and WordPiece can use
    `tokenizers`, which learns the same tokens but refuses a corpus in which a pair occurs 2³¹ times. (The two
    can differ if a word begins with the subword prefix, or a learned token spells a special one.) Unigram can
    use `sentencepiece`, which learns no runs of spaces and so suits code badly, and whose scores and ids
    change between its versions.

    Beside the counts, native unigram learning takes at most 120 bytes for each distinct pre-token and for
    each of its characters, 1 kB for each token, and 20 MB. Each thread adds 24 bytes for each token, 1 MB,
    and 82 kB for each character of `max_token_length`."""
    data: list[Source] = []
    """The paths or sources to train on. Each line of a text file keeps its line end. The saved recipe and the
    model card name no local folder and no host: `clients/acme/mail.txt` becomes `.../mail.txt`, and a folder
    `.../*`. To repeat such a run, pass `--data` or fill the paths in."""
    held_out: list[Source] = []
    """Text that is not trained on. The figures in the model card, and those printed after training, are
    measured on it. A file that is also trained on is refused, as is a link to one or a copy of one."""

    special_tokens: list[Text] = []
    """The tokens that get the first ids, from 0. Where they occur in the corpus, nothing is learned from
    them. Left out, they are `<unk> <s> </s> <pad>`, or for WordPiece `[PAD] [UNK] [CLS] [SEP] [MASK]`. The
    list may be empty. A token that is given a role, such as `eos_token`, is appended to it."""
    unk_token: Text | None = None
    """The token for unknown text, which WordPiece needs. Left out, it is `<unk>`, or for WordPiece `[UNK]`,
    if `special_tokens` has it."""
    bos_token: Text | None = None
    """The token that begins a text. Left out, it is `<s>` for BPE and unigram, if `special_tokens` has it."""
    eos_token: Text | None = None
    """The token that ends a text. Left out, it is `</s>` for BPE and unigram, if `special_tokens` has it."""
    pad_token: Text | None = None
    """The token for padding. Left out, it is `<pad>`, or for WordPiece `[PAD]`, if `special_tokens` has
    it."""
    cls_token: Text | None = None
    """The token that begins BERT's input. Left out, it is `[CLS]` for WordPiece, if `special_tokens` has
    it."""
    sep_token: Text | None = None
    """The token that ends each of BERT's texts. Left out, it is `[SEP]` for WordPiece, if `special_tokens`
    has it."""
    mask_token: Text | None = None
    """The token for masked text. Left out, it is `[MASK]` for WordPiece, if `special_tokens` has it."""
    add_bos_token: bool = False
    """Whether the tokenizer puts `bos_token` before each text. WordPiece always uses BERT's template."""
    add_eos_token: bool = False
    """Whether the tokenizer puts `eos_token` after each text."""
    model_max_length: PositiveInt | None = None
    """The model's longest input, which is saved with the tokenizer. Nothing is truncated unless a call
    asks."""
    reserved_tokens: int = Field(default=0, ge=0, le=MAX_RESERVED_TOKENS)
    """How many special tokens to set aside, named `<|reserved_0|>` and so on. They follow `special_tokens`,
    and can be renamed later without resizing a model."""
    added_tokens: list[Text] = []
    """Texts that are always one token but are not special, so `skip_special_tokens` keeps them. They follow
    the reserved tokens."""
    chat_template: Text | None = None
    """A Jinja chat template, or the path of a file that holds one. Its text is saved with the tokenizer and
    in the recipe. Training does not start if it writes a marker that is not a token, such as `<|end|>` or
    `[INST]`, or a role that the recipe does not set."""

    pattern: Text = DEFAULT_PATTERN
    """How text is split into words: `qwen35`, `gpt2`, `cl100k`, `qwen`, `o200k` or a regular expression."""
    normalizer: Literal["nfc", "nfkc"] | None = None
    """The Unicode normalization to apply first. Decoding then gives the normalized text."""
    add_prefix_space: bool = False
    """Whether a space is put before each text. It needs the `gpt2` pattern, which is then the default, and
    cannot be combined with `split_digits` or superwords."""
    split_digits: Literal["individual", "contiguous"] | None = None
    """`individual` splits off each digit, and `contiguous` each number. With `contiguous`, the default
    pattern is `gpt2`."""
    span_words: bool = False
    """Whether a piece may be several whole words, such as `" of the"`. Otherwise a piece stays within a word,
    a run of digits and symbols, or a run of white space. Runs of words seldom repeat, so memory then grows
    with the corpus: set `sample_bytes` for a large one."""
    lowercase: bool = False
    """Whether text is lower-cased. By itself it removes no accents, so ガ and カ stay different."""
    strip_accents: bool = False
    """Whether accents are removed from text."""

    min_frequency: int = Field(default=2, ge=0, lt=2**63)
    """A pair that occurs less often is not merged. The most frequent pair is merged first, and of equally
    frequent pairs the one with the lowest ids."""
    max_token_length: int | None = Field(default=None, ge=2, le=512)
    """The longest token, in bytes for BPE and otherwise in characters. Unlike in `tokenizers`, this length
    itself is allowed. Left out, it is 16 for unigram, and unlimited for the others."""
    limit_alphabet: PositiveInt | None = None
    """How many characters get a token. Left out, unigram takes the characters that cover 99.99% of the text,
    up to half of the vocabulary, and spells the others in bytes. WordPiece takes every character; if they do
    not all fit, it warns and fills half of the vocabulary with the most frequent."""
    initial_alphabet: list[Character] = []
    """Characters that get a token even if the corpus lacks them."""
    continuing_subword_prefix: Text | None = None
    """The mark of a token that does not start a word. Left out, it is `##` for WordPiece. BPE with a prefix
    or suffix gives a `PipelineTokenizer`, whose decoder takes the marks off again."""
    end_of_word_suffix: Text | None = None
    """The mark of a word's last token."""
    dropout: float = Field(default=0.0, ge=0, le=1)
    """The chance that the trained tokenizer skips a merge."""

    superwords_after: PositiveInt | None = None
    """The vocabulary size, special tokens and bytes included, past which merges may span words. It must be
    below `vocab_size`; 60% of that is a good choice. If the words run out of pairs sooner, the saved recipe
    records where. It needs the native backend, and no subword prefix or suffix."""
    phrase_pattern: Text | None = None
    """How text is split into phrases for superwords: `k-exaone` or a regular expression. The saved tokenizer
    splits by this pattern alone. Left out, a phrase ends only at a digit or a line end, and digits keep the
    grouping of `pattern`; a `pattern` of your own needs a `phrase_pattern` too. `k-exaone`, which llama.cpp
    knows, also ends a phrase at punctuation and splits off every digit."""
    max_token_words: int | None = Field(default=4, ge=2, le=512)
    """The most words in a superword, where a word is any text between ASCII white space. `null` sets no
    limit."""
    superword_bytes: int = Field(default=100_000_000, ge=10_000, le=2_000_000_000)
    """How many bytes of distinct phrases training may hold, with a quarter as many of distinct words. Each
    takes at least 16, and at most one token is held for every four. Past that, training warns and learns from
    a seeded sample, in which every occurrence has the same chance. Learning needs at most 40 bytes of memory
    for each of these bytes."""
    parity: dict[Text, Source] = {}
    """One text in its translation into each `language` of `data`. Each merge then goes to the language whose
    translation takes the most tokens, or on a tie to the one listed first; of equally frequent pairs, the one
    whose spelling sorts last is merged. The translations must have equally many documents, and each is
    limited to 16 MB divided by the number of languages. The languages share `sample_bytes` and the memory for
    counts equally. It needs the native backend, and no subword prefix or suffix."""
    parity_after: int = Field(default=0, ge=0)
    """How many merges are first learned from all languages together, as in ordinary BPE. Unlike
    `superwords_after`, it does not count the special tokens and the bytes."""

    min_piece_frequency: PositiveInt = 1
    """Pre-tokens (words, roughly) that occur less often are left out of the learning. Like `max_pieces`, it
    does not apply to phrases, and under `parity` it applies to each language."""
    max_pieces: PositiveInt | None = None
    """How many of the most frequent pre-tokens are kept. Counting holds about twice as many, and one that is
    dropped and seen again starts again from 0. In any case, a pre-token is cut into parts of 4,096 bytes, and
    past 512 MiB of distinct pre-tokens the rarest are dropped, with a warning."""
    sample_bytes: PositiveInt | None = None
    """Only a random sample of the documents, of this many bytes, is counted. A Dask cluster cannot take
    one."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """The seed for samples of the corpus, and for choosing among equally frequent pre-tokens under
    `max_pieces`. A seed other than 0 also fixes the choices of `dropout`."""

    show_progress: bool = True
    """Whether progress is shown on standard error."""
    log_merges: bool = False
    """Whether each merge and its count are written to standard error, as a line of JSON. It needs the native
    backend."""
    card: CardDetails = CardDetails()
    """What the model card should say of the tokenizer and its data."""

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Make a recipe from plain data. Mistakes raise a `ValueError` that tells them all in one line."""
        try:
            return cls.model_validate(dict(settings))
        except pydantic.ValidationError as mistakes:
            raise ValueError("; ".join(_describe(mistake) for mistake in mistakes.errors())) from None

    @classmethod
    def from_json(cls, text: str | bytes, **overrides: Any) -> Self:
        """Read a recipe from JSON text. `overrides` take the place of its settings."""
        return cls.from_dict(parse_json(text) | overrides)

    @classmethod
    def from_yaml(cls, text: str | bytes, **overrides: Any) -> Self:
        """Read a recipe from YAML text. `overrides` take the place of its settings."""
        return cls.from_dict(parse_yaml(text) | overrides)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **overrides: Any) -> Self:
        """Read a recipe from a file: JSON if its name ends in `.json`, and otherwise YAML.

        `overrides` take the place of the file's settings. A mistake raises a `ValueError` that names the
        file.
        """
        return read_recipe(path, lambda settings: cls.from_dict(settings | overrides))

    def to_dict(self) -> dict[str, Any]:
        """The settings as plain data, without those of other algorithms and of features that are off."""
        return self.model_dump(mode="json")

    def to_json(self) -> str:
        """The settings of `to_dict`, as JSON text."""
        return self.model_dump_json(indent=2)

    def to_yaml(self) -> str:
        """The settings of `to_dict`, as YAML text."""
        return yaml.safe_dump(self.to_dict(), sort_keys=False)

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed, checked as a new recipe is.

        A change of `algorithm` drops the old algorithm's own settings if they are at their defaults, and a
        `backend` that the new algorithm lacks. Turning superwords or parity off drops the settings that tune
        them, and a token that leaves `special_tokens` loses its roles.
        """
        settings = self.to_dict()
        del settings["version"]
        if self.has_default_pattern:  # The changes may call for another default.
            del settings["pattern"]
        if changes.get("algorithm", self.algorithm) != self.algorithm:
            # The old algorithm's defaults were nobody's choice, so the new one must not be held to them.
            defaults = type(self)(algorithm=self.algorithm).to_dict()
            for name in PARTICULAR_SETTINGS.intersection(settings):
                if settings[name] == defaults[name]:
                    del settings[name]
            if self.backend and changes["algorithm"] not in BACKENDS[self.backend]:
                del settings["backend"]
        if isinstance(specials := changes.get("special_tokens"), list | tuple):
            settings = without_orphaned_roles(settings, specials)
        for switch in FEATURES.keys() & changes.keys():
            if not changes[switch]:
                settings = {name: value for name, value in settings.items() if SWITCH_OF.get(name) != switch}
        return self.from_dict(settings | changes)

    def counting_key(self) -> Hashable:
        """A value that is equal for recipes that can be trained from one result of `count_pieces`."""
        # Unigram's two backends split text differently. The backends of the other algorithms split it alike.
        return self.model_dump_json(include=set(_COUNTING)), self.backend == "sentencepiece"

    @property
    def traits(self) -> Algorithm:
        """What the recipe's algorithm can do."""
        return ALGORITHMS[self.algorithm]

    @property
    def has_default_pattern(self) -> bool:
        """Whether the recipe splits by the default pattern because it names none."""
        return self.traits.is_byte_level and "pattern" not in self.model_fields_set

    @property
    def can_be_cut(self) -> bool:
        """Whether the vocabulary is the beginning of the one that a larger `vocab_size` would give."""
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
        """The regular expression that a tokenizer with superwords splits by, or `None` without superwords."""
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
            return given  # The field's own check will refuse it.
        if algorithm.subword_prefix and given.get("continuing_subword_prefix") is None:
            given = given | {"continuing_subword_prefix": algorithm.subword_prefix}
        if version in (1, 2, 3):
            given = _upgraded(given, version, name)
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
        if self.backend and self.algorithm not in BACKENDS[self.backend]:
            choices = " or ".join(name for name, learned in BACKENDS.items() if self.algorithm in learned)
            raise ValueError(f"the backend of {self.algorithm} is {choices}, not {self.backend}")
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
        byte_level_steps(self.pattern, add_prefix_space=self.add_prefix_space)  # It refuses a bad pattern.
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
        byte_level_steps(
            phrase_pattern_source(self.phrase_pattern, self.pattern)
        )  # It refuses a bad pattern.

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


def _upgraded(settings: dict[str, Any], version: int, algorithm: str) -> dict[str, Any]:
    """A recipe of an older format, with the defaults of its time spelled out. It is not validated yet."""
    settings = dict(settings)
    if settings.get("backend") is None:
        if algorithm in BACKENDS["sentencepiece"]:
            settings["backend"] = "sentencepiece"
        elif settings.get("continuing_subword_prefix") or settings.get("end_of_word_suffix"):
            settings["backend"] = "tokenizers"
    if version == 3:
        return settings
    if ALGORITHMS[algorithm].is_byte_level:
        settings.setdefault("pattern", "gpt2")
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
    """Read the recipe of a saved tokenizer. It may be a stranger's, so it is not allowed to open a file."""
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
