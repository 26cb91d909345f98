"""Pre-tokenizers: steps that split text into what the model encodes, each part on its own."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import ClassVar, Self

from ..text.chunk import InTurn, Stage
from ..text.unicode_data import TABLES
from .bert_scanner import bert_scanner
from .patterns.automaton import BEHAVIORS
from .patterns.character_sets import Points, complement, pinned_set, points_of, union
from .patterns.dialects import ONIGURUMA, OURS
from .patterns.folder_format_1 import VERBATIM, as_verbatim, upgraded_pattern
from .patterns.named import PATTERNS, pattern_name, pattern_source
from .patterns.parser import MAX_COUNT, escaped
from .patterns.printer import translate_pattern
from .patterns.rule import SplitRule, automaton_of, rule_cut, rule_splitter
from .patterns.tree import Alternation, Characters, Concatenation, Repeat
from .space_marks import SpaceMark
from .step import Cut, Json, Step, StepKind
from .stock_library import stock_library

# Beside the keys "String" and "Regex", this one holds a pattern in our dialect. It keeps the spelling that
# shard manifests hash.
AS_WRITTEN = "AsWritten"

_NAME = re.compile(r"[\w-]*", re.ASCII)


class PreTokenizer(Step):
    """A step that may rewrite its segments, and may then split them into pre-tokens."""

    spells_bytes: ClassVar[bool] = False  # If true, the model's tokens are in the byte-level alphabet.

    def __post_init__(self) -> None:
        super().__post_init__()
        if (behavior := vars(self).get("behavior", "Isolated")) not in BEHAVIORS:
            raise ValueError(f"the behavior {behavior!r} is none of {', '.join(BEHAVIORS)}")

    @property
    def minds_origins(self) -> bool:
        """Whether the step treats the start of the original text in a way of its own."""
        return False

    def rewriter(self) -> Stage | None:
        return None

    def rule(self) -> SplitRule | None:
        """How the step splits, if a pattern can say so. The splitters and `cut` follow from the rule."""
        return None

    def splitter(self) -> Stage | None:
        return rule_splitter(rule, False) if (rule := self.rule()) else None

    def byte_splitter(self) -> Stage | None:
        """The splitter for use after `ByteLevel`, where each byte counts as its character of the alphabet."""
        return rule_splitter(rule, True) if (rule := self.rule()) else None

    def cut(self, before: str, after: str) -> Cut:
        return rule_cut(rule, before, after) if (rule := self.rule()) else Cut.UNSAFE


@dataclass(frozen=True)
class Split(PreTokenizer):
    pattern: str  # The pattern is a name, or a regular expression as `regex` spells it.
    behavior: str = "Isolated"
    invert: bool = False
    is_literal: bool = False  # If true, the pattern is plain text.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.is_literal and pattern_name(self.pattern):
            return
        if not self.is_literal and not self.is_verbatim:
            # A bare word would match only itself, so it must be a mistyped name.
            if _NAME.fullmatch(self.pattern):
                names = ", ".join(PATTERNS)
                raise ValueError(
                    f"no pattern is called {self.pattern!r}; give {names} or a regular expression"
                )
            written = self.to_json()["pattern"]["Regex"]
            try:
                if library := stock_library():
                    library.Regex(written)
            except Exception as error:  # The library raises nothing narrower.
                raise ValueError(f"the pattern {self.pattern!r:.200} could not be saved: {error}") from None
        automaton_of(self.rule())  # A pattern that has no automaton warns now, before any work.

    @classmethod
    def from_json(cls, entry: Json) -> Self:
        if is_literal := "String" in entry["pattern"]:
            pattern = entry["pattern"]["String"]
        elif AS_WRITTEN in entry["pattern"]:
            pattern = entry["pattern"][AS_WRITTEN]
        elif (source := entry["pattern"]["Regex"]).startswith(VERBATIM):
            pattern = source
        elif source in PATTERNS or not (pattern := pattern_name(source)):
            pattern = unlike_a_name(translate_pattern(source, ONIGURUMA, OURS))
        return super().from_json(entry | {"pattern": pattern, "is_literal": is_literal})

    def to_json(self) -> Json:
        if self.is_literal:
            pattern = {"String": self.pattern}
        elif pattern_name(self.pattern) or self.is_verbatim:
            pattern = {"Regex": pattern_source(self.pattern)}
        else:
            pattern = {"Regex": translate_pattern(self.pattern, OURS, ONIGURUMA)}
        return {"pattern": pattern, "behavior": self.behavior, "invert": self.invert}

    @property
    def is_verbatim(self) -> bool:
        """Whether the pattern came from an older folder, and the stock backend cannot run it."""
        return self.only_splits and self.pattern.startswith(VERBATIM)

    @property
    def has_stock_twin(self) -> bool:
        return not self.is_verbatim

    @property
    def only_splits(self) -> bool:
        """Whether a pattern's matches and the gaps between them are the pre-tokens."""
        # A named pattern matches every character, so keeping only its matches drops nothing.
        keeps_all = self.behavior == "Removed" and self.invert and pattern_name(self.pattern) is not None
        return not self.is_literal and (self.behavior == "Isolated" or keeps_all)

    def rule(self) -> SplitRule:
        source = "".join(map(escaped, self.pattern)) if self.is_literal else pattern_source(self.pattern)
        return SplitRule(source, self.behavior, self.invert)


@dataclass(frozen=True)
class ByteLevel(PreTokenizer):
    """The text is never written out in the alphabet: the model's table is turned into bytes instead."""

    add_prefix_space: bool
    # Only the post-processor of this name obeys `trim_offsets`.
    trim_offsets: bool = field(default=True, repr=False)
    use_regex: bool = True

    spells_bytes = True

    def rewriter(self) -> Stage | None:
        return SpaceMark(" ").prefix if self.add_prefix_space else None

    def rule(self) -> SplitRule | None:
        return SplitRule(PATTERNS["gpt2"]) if self.use_regex else None

    def cut(self, before: str, after: str) -> Cut:
        if self.add_prefix_space and after[0] != " ":
            return Cut.UNSAFE
        return super().cut(before, after) if self.use_regex else Cut.HARMLESS


@dataclass(frozen=True)
class Digits(PreTokenizer):
    individual_digits: bool

    def rule(self) -> SplitRule:
        return SplitRule(
            Characters(pinned_set("numeric")), "Isolated" if self.individual_digits else "Contiguous"
        )


@dataclass(frozen=True)
class Punctuation(PreTokenizer):
    behavior: str = "Isolated"

    def rule(self) -> SplitRule:
        return SplitRule(Characters(pinned_set("bert_punctuation")), self.behavior)


@dataclass(frozen=True)
class CharDelimiterSplit(PreTokenizer):
    delimiter: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.delimiter) != 1:
            raise ValueError(f"the delimiter must be one character, not {self.delimiter!r:.80}")

    def rule(self) -> SplitRule:
        return SplitRule(Characters(points_of(self.delimiter)), "Removed")


@dataclass(frozen=True)
class FixedLength(PreTokenizer):
    length: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.length <= MAX_COUNT:
            raise ValueError(f"the length of FixedLength must be from 1 to {MAX_COUNT:,}, not {self.length}")

    def rule(self) -> SplitRule:
        return SplitRule(rf"[\s\S]{{1,{self.length}}}")


@dataclass(frozen=True)
class Whitespace(PreTokenizer):
    def rule(self) -> SplitRule:
        return _runs_of(word := pinned_set("word"), complement(union(word, pinned_set("white_space"))))


@dataclass(frozen=True)
class WhitespaceSplit(PreTokenizer):
    def rule(self) -> SplitRule:
        return _runs_of(complement(pinned_set("white_space")))

    def splitter(self) -> Stage:
        return bert_scanner(at_punctuation=False)


@dataclass(frozen=True)
class BertPreTokenizer(PreTokenizer):
    def rule(self) -> SplitRule:
        marks = pinned_set("bert_punctuation")
        word = _run_of(complement(union(marks, pinned_set("white_space"))))
        return SplitRule(Alternation((Characters(marks), word)), "Removed", invert=True)

    def splitter(self) -> Stage:
        return bert_scanner(at_punctuation=True)


@dataclass(frozen=True)
class UnicodeScripts(PreTokenizer):
    """Spaces and unknown characters go with the script before them, and are dropped where there is none."""

    def rule(self) -> SplitRule:
        return _script_runs()


def unlike_a_name(expression: str) -> str:
    """The regular expression in a spelling that `Split` does not take for the name of a pattern."""
    return f"(?:{expression})" if _NAME.fullmatch(expression) else expression


def _run_of(points: Points, least: int = 1) -> Repeat:
    return Repeat(Characters(points), least, None)


def _runs_of(*sets: Points) -> SplitRule:
    return SplitRule(Alternation(tuple(map(_run_of, sets))), "Removed", invert=True)


@cache
def _script_runs() -> SplitRule:
    scripts = list(map(pinned_set, TABLES["split_scripts"].split()))
    neutral = complement(union(*scripts))
    runs = (Concatenation((Characters(script), _run_of(union(script, neutral), 0))) for script in scripts)
    return SplitRule(Alternation(tuple(runs)), "Removed", invert=True)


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
        if not isinstance(adds_space := entry.get("add_prefix_space"), bool | None):
            raise ValueError(f"add_prefix_space of Metaspace cannot be {adds_space!r:.80}")
        scheme = {"prepend_scheme": "never"} if adds_space is False else {}
        return super().from_json({name: value for name, value in entry.items() if value is not None} | scheme)

    @property
    def minds_origins(self) -> bool:
        return self.prepend_scheme == "first"

    def rewriter(self) -> Stage | None:
        mark = SpaceMark(self.replacement, self.minds_origins)
        respelling = [mark.from_spaces] if self.replacement != " " else []
        return InTurn(respelling + [mark.prefix] * (self.prepend_scheme != "never")) or None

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
        "CharDelimiterSplit": CharDelimiterSplit,
        "Digits": Digits,
        "FixedLength": FixedLength,
        "Metaspace": Metaspace,
        "Punctuation": Punctuation,
        "Split": Split,
        "UnicodeScripts": UnicodeScripts,
        "Whitespace": Whitespace,
        "WhitespaceSplit": WhitespaceSplit,
    },
)


def upgraded_split(entry: Json) -> Json:
    """A pre-tokenizer from one of our folders of format 1, as an entry that means the same today."""
    if entry["type"] != "Split" or "Regex" not in entry["pattern"]:
        return entry
    source = entry["pattern"]["Regex"]
    if source.startswith(VERBATIM) or (pattern_name(source) and source not in PATTERNS):
        return entry
    try:
        return entry | {"pattern": {AS_WRITTEN: Split(unlike_a_name(upgraded_pattern(source))).pattern}}
    except ValueError:
        return entry | {"pattern": {"Regex": as_verbatim(source)}}
