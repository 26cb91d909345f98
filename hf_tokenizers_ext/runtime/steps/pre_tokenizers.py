"""Pre-tokenisers: steps that split text into what the model encodes, each part on its own."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

from ..text.chunk import Stage, in_turn
from .bert_scanner import bert_scanner
from .patterns.backtracking import RegexSplitter, compile_pattern
from .patterns.dialects import from_oniguruma, to_oniguruma
from .patterns.named import pattern_name, pattern_source
from .patterns.scanners import Scanner
from .segments import add_prefix_space, digit_splitter
from .space_marks import SpaceMark
from .step import Cut, Json, Step, StepKind


class PreTokenizer(Step):
    """It may first rewrite its segments, and may then split them into pre-tokens."""

    spells_bytes: ClassVar[bool] = False  # whether the model's tokens are written in the byte-level alphabet

    @property
    def minds_origins(self) -> bool:
        """Whether it treats the start of the original text in a way of its own."""
        return False

    def rewriter(self) -> Stage | None:
        return None

    def splitter(self) -> Stage | None:
        return None

    def cut(self, before: str, after: str) -> Cut:
        """Asked only where a word ends before a space, a line end, or a full stop or comma of Japanese."""
        return Cut.UNSAFE


@dataclass(frozen=True)
class Split(PreTokenizer):
    pattern: str  # a name, or a regular expression as `regex` spells it
    behavior: str = "Isolated"
    invert: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        is_named = pattern_name(self.pattern) is not None
        if not is_named:
            compile_pattern(self.pattern)
        # A named pattern matches every character, so keeping only its matches drops nothing.
        if self.behavior != "Isolated" and not (is_named and self.behavior == "Removed" and self.invert):
            raise ValueError(f"the pre-tokenizer Split(behavior={self.behavior}) is not supported")

    @classmethod
    def from_json(cls, entry: Json) -> Self:
        if "Regex" not in entry["pattern"]:
            raise ValueError("the pre-tokenizer Split on a String is not supported, only on a Regex")
        source = entry["pattern"]["Regex"]
        return super().from_json(entry | {"pattern": pattern_name(source) or from_oniguruma(source)})

    def to_json(self) -> Json:
        return super().to_json() | {"pattern": {"Regex": to_oniguruma(pattern_source(self.pattern))}}

    def splitter(self) -> Stage:
        name = pattern_name(self.pattern)
        return Scanner(name) if name else RegexSplitter(self.pattern)

    def cut(self, before: str, after: str) -> Cut:
        return Cut.ENDS_PRE_TOKEN if pattern_name(self.pattern) else Cut.UNSAFE


@dataclass(frozen=True)
class ByteLevel(PreTokenizer):
    """The text is never written out in the alphabet: the model's table is turned into bytes instead."""

    add_prefix_space: bool
    trim_offsets: bool = field(default=True, repr=False)  # only the post-processor of this name obeys it
    use_regex: bool = True

    spells_bytes = True

    def rewriter(self) -> Stage | None:
        return add_prefix_space if self.add_prefix_space else None

    def splitter(self) -> Stage | None:
        return Scanner("gpt2") if self.use_regex else None

    def cut(self, before: str, after: str) -> Cut:
        if self.add_prefix_space and after[0] != " ":
            return Cut.UNSAFE
        return Cut.ENDS_PRE_TOKEN if self.use_regex else Cut.HARMLESS


@dataclass(frozen=True)
class Digits(PreTokenizer):
    individual_digits: bool

    def splitter(self) -> Stage:
        return digit_splitter(self.individual_digits)

    def cut(self, before: str, after: str) -> Cut:
        return Cut.ENDS_PRE_TOKEN if before[-1] in "0123456789" else Cut.HARMLESS


@dataclass(frozen=True)
class BertPreTokenizer(PreTokenizer):
    def splitter(self) -> Stage:
        return bert_scanner()

    def cut(self, before: str, after: str) -> Cut:
        return Cut.ENDS_PRE_TOKEN


@dataclass(frozen=True)
class Metaspace(PreTokenizer):
    """Writes each space as a mark, puts one in front, and may split before each."""

    replacement: str
    prepend_scheme: str = "always"
    split: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.replacement) != 1 or self.prepend_scheme not in ("always", "first", "never"):
            raise ValueError(f"{self} needs one character, and the prepend_scheme always, first or never")

    @classmethod
    def from_json(cls, entry: Json) -> Self:
        scheme = {"prepend_scheme": "never"} if entry.get("add_prefix_space") is False else {}
        return super().from_json({name: value for name, value in entry.items() if value is not None} | scheme)

    @property
    def minds_origins(self) -> bool:
        return self.prepend_scheme == "first"

    def rewriter(self) -> Stage | None:
        mark = SpaceMark(self.replacement, self.minds_origins)
        return in_turn(
            self.replacement != " " and mark.from_spaces, self.prepend_scheme != "never" and mark.prefix
        )

    def splitter(self) -> Stage | None:
        return SpaceMark(self.replacement).split if self.split else None

    def cut(self, before: str, after: str) -> Cut:
        if self.split and after[0] == " ":
            return Cut.ENDS_PRE_TOKEN
        adds_nothing = after[0] == " " or self.prepend_scheme == "never"
        return Cut.HARMLESS if adds_nothing and self.replacement == " " else Cut.UNSAFE


PRE_TOKENIZERS = StepKind[PreTokenizer](
    "pre-tokenizer",
    "pretokenizers",
    {
        "BertPreTokenizer": BertPreTokenizer,
        "ByteLevel": ByteLevel,
        "Digits": Digits,
        "Metaspace": Metaspace,
        "Split": Split,
    },
)
