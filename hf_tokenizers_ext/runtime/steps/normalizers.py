"""Normalizers: steps that rewrite the text between added tokens."""

import warnings
from abc import ABC, abstractmethod
from base64 import b64decode
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Self

import numpy as np

from ..jit.structs import Int64s
from ..text.byte_alphabet import spell
from ..text.chunk import Stage
from ..text.unicode_tables import character_mapping, code_point_ranges
from ..text.utf8 import NOT_A_CHARACTER, SPACE
from .charsmap import CharsMapper, CharsTrie
from .patterns.backtracking import compile_pattern, find_matches
from .patterns.dialects import ONIGURUMA, OURS
from .patterns.printer import translate_pattern
from .patterns.rule import SplitRule, automaton_of, rule_cut, rule_splitter
from .replacing import (
    blank_run_finder,
    byte_speller,
    find_starts,
    prepender,
    regex_finder,
    replacer,
    string_finder,
    stripper,
)
from .rewrite_tables import Rewrites, compositions, decompositions
from .rewriting import Rewriter
from .sentencepiece_rules import SentencePieceRules
from .step import Cut, Json, Step, StepKind

# Published patterns for runs of blanks say whether only spaces count, and how short a run may be.
_BLANK_RUNS = {" +": (True, 1), " {2,}": (True, 2), r"\s+": (False, 1), r"\s{2,}": (False, 2)}
TEXT_STARTS = r"\A", r"(?<!\n)^"
_OPERATORS = frozenset("\\^$.|?*+()[]{}")
_NMT_REMOVED = [*range(0x01, 0x09), 0x0B, *range(0x0E, 0x20), 0x7F, 0x8F, 0x9F]
_NMT_SPACES = [*b"\t\n\f\r", 0x1680, *range(0x200B, 0x2010), 0x2028, 0x2029, 0x2581, 0xFEFF, 0xFFFD]


class Normalizer(Step, ABC):
    keeps_ascii = False  # If true, a text of ASCII alone is known to stay as it is.

    @abstractmethod
    def rewriter(self) -> Stage | None:
        """The stage, or None if these settings change nothing."""

    @property
    def shifts_offsets(self) -> bool:
        """Whether one character can move the offsets of all that follow it."""
        return False

    def with_stock_offsets(self) -> "Normalizer":
        return self

    def stock_entries(self) -> list[Json | None]:
        """The components that give this step's text and offsets on the stock backend."""
        return [NORMALIZERS.write([self])]

    def cut(self, before: str, after: str) -> Cut:
        return Cut.HARMLESS if self._separates(before, after) else Cut.UNSAFE

    def _separates(self, before: str, after: str) -> bool:
        rewriter = self.rewriter()
        return rewriter is None or (isinstance(rewriter, Rewriter) and rewriter.opens_cluster(after[0]))


@dataclass(frozen=True)
class NFC(Normalizer):
    keeps_ascii = True

    def rewriter(self) -> Rewriter:
        return _composing(compatible=False)


@dataclass(frozen=True)
class NFKC(Normalizer):
    keeps_ascii = True

    def rewriter(self) -> Rewriter:
        return _composing(compatible=True)


@dataclass(frozen=True)
class NFD(Normalizer):
    keeps_ascii = True

    def rewriter(self) -> Rewriter:
        return _decomposing(compatible=False)


@dataclass(frozen=True)
class NFKD(Normalizer):
    keeps_ascii = True

    def rewriter(self) -> Rewriter:
        return _decomposing(compatible=True)


@dataclass(frozen=True)
class Lowercase(Normalizer):
    def rewriter(self) -> Rewriter:
        return _bert_rules(False, False, False, lowercase=True)


@dataclass(frozen=True)
class StripAccents(Normalizer):
    """Removes combining marks, so it belongs after NFD or NFKD."""

    def rewriter(self) -> Rewriter:
        return _accent_rules()


@dataclass(frozen=True)
class Nmt(Normalizer):
    def rewriter(self) -> Rewriter:
        return _nmt_rules()


@dataclass(frozen=True)
class BertNormalizer(Normalizer):
    clean_text: bool
    handle_chinese_chars: bool
    lowercase: bool
    strip_accents: bool | None = None  # None follows `lowercase`.

    @property
    def strips_accents(self) -> bool:
        return self.lowercase if self.strip_accents is None else self.strip_accents

    def rewriter(self) -> Rewriter | None:
        switches = self.clean_text, self.handle_chinese_chars, self.strips_accents, self.lowercase
        return _bert_rules(*switches) if any(switches) else None


@dataclass(frozen=True)
class Precompiled(Normalizer):
    precompiled_charsmap: str = field(repr=False)  # The rules are in base 64.
    # The stock backend forgets the characters that this step removes from the start of a stretch of text,
    # which makes all later offsets of that stretch too small.
    has_stock_offsets: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            _chars_trie(self.precompiled_charsmap)
        except ValueError as error:
            raise ValueError(f"the precompiled_charsmap is damaged: {error}") from None

    @classmethod
    def from_json(cls, entry: Json) -> Self:
        return cls(entry["precompiled_charsmap"])

    def to_json(self) -> Json:
        return {"precompiled_charsmap": self.precompiled_charsmap}

    def rewriter(self) -> CharsMapper:
        return _chars_mapper(self.precompiled_charsmap, self.has_stock_offsets)

    @property
    def shifts_offsets(self) -> bool:
        return self.has_stock_offsets

    def with_stock_offsets(self) -> Self:
        return replace(self, has_stock_offsets=True)

    def stock_entries(self) -> list[Json | None]:
        if self.has_stock_offsets:
            return super().stock_entries()
        # No rule can match a zero, so with one in front nothing is ever removed from the start.
        unguard = {"type": "Replace", "pattern": {"Regex": r"\A\x00"}, "content": ""}
        return [{"type": "Prepend", "prepend": "\0"}, *super().stock_entries(), unguard]

    def _separates(self, before: str, after: str) -> bool:
        return self.rewriter().separates(before, after)


@dataclass(frozen=True)
class Replace(Normalizer):
    pattern: dict = field(hash=False)  # The pattern is {"String": ...} or {"Regex": ...}.
    content: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if [*self.pattern] not in (["String"], ["Regex"]) or not isinstance(self._source, str):
            raise ValueError(f"the pattern of Replace cannot be {self.pattern!r:.80}")
        self.rewriter()

    def rewriter(self) -> Stage:
        return replacer(self._finder(), self.content)

    def applied_to(self, text: str) -> str:
        """Replace within one token, which is too short to be worth a kernel."""
        if self.literal or not text:
            return text.replace(self.literal or "\0", self.content)
        spans = find_matches(compile_pattern(str(self._rule.pattern)), text)
        edges = [0, *(edge for span in spans for edge in span), len(text)]
        return self.content.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))

    def _finder(self) -> Stage:
        if self.literal:
            return string_finder(self.literal)
        if self._is_blank_run:
            return blank_run_finder(*_BLANK_RUNS[self._source])
        if self._source in TEXT_STARTS:
            return find_starts
        if (automaton := automaton_of(self._rule)) and not automaton.may_be_empty:
            return rule_splitter(self._rule, False)
        if automaton:  # A split cannot show empty matches, so this automaton is of no use.
            message = f"the pattern {self._source!r:.200} of Replace can match no text, so it runs on `regex`"
            warnings.warn(f"{message}, many times more slowly", stacklevel=1)
        return regex_finder(str(self._rule.pattern))

    def _separates(self, before: str, after: str) -> bool:
        if self.literal:
            return before[-1] + after[0] not in self.literal
        if self._is_blank_run:
            return not (before[-1] + after[0]).isspace()
        automaton = automaton_of(self._rule)
        is_kept_apart = rule_cut(self._rule, before, after) is Cut.ENDS_PRE_TOKEN
        return automaton is not None and not automaton.may_be_empty and is_kept_apart

    @property
    def literal(self) -> str:
        """The text that the pattern matches, if it is plain text."""
        return self._source if "String" in self.pattern or _OPERATORS.isdisjoint(self._source) else ""

    @property
    def _source(self) -> str:
        return next(iter(self.pattern.values()))

    @property
    def _rule(self) -> SplitRule:
        return _keeping_matches(self._source)

    @property
    def _is_blank_run(self) -> bool:
        """Whether the step replaces runs of blanks, and leaves a lone space as it is."""
        return self._source in _BLANK_RUNS and (self.content == " " or _BLANK_RUNS[self._source][1] > 1)


@dataclass(frozen=True)
class Prepend(Normalizer):
    """Puts a string before each stretch of text between added tokens."""

    prepend: str

    def rewriter(self) -> Stage | None:
        return prepender(self.prepend) if self.prepend else None

    def applied_to(self, text: str) -> str:
        return text and self.prepend + text


@dataclass(frozen=True)
class Strip(Normalizer):
    strip_left: bool
    strip_right: bool

    def rewriter(self) -> Stage:
        return stripper(self.strip_left, self.strip_right)

    def _separates(self, before: str, after: str) -> bool:
        return not ((self.strip_left and after[0].isspace()) or (self.strip_right and before[-1].isspace()))


@dataclass(frozen=True)
class ByteLevelNormalizer(Normalizer):
    def rewriter(self) -> Stage:
        return byte_speller()

    def applied_to(self, text: str) -> str:
        return spell(text.encode())

    def _separates(self, before: str, after: str) -> bool:
        return True


@dataclass(frozen=True)
class SentencePieceNormalizer(Normalizer):
    """sentencepiece's normalizer, with its own field names. `Metaspace` then writes the spaces as marks."""

    charsmap: str = field(repr=False)  # The rules are in base 64, or absent.
    user_defined: tuple = field(repr=False)
    add_dummy_prefix: bool
    remove_extra_whitespaces: bool
    escape_whitespaces: bool
    treat_whitespace_as_suffix: bool
    first_only: bool = False  # transformers calls this setting `legacy=False`.

    has_stock_twin = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.charsmap:
            Precompiled(self.charsmap)  # The constructor refuses a damaged map.
        if not set(map(type, self.user_defined)) <= {str}:
            raise ValueError("user-defined pieces must be strings")

    @classmethod
    def from_json(cls, entry: Json) -> Self:
        return super().from_json(entry | {"user_defined": tuple(entry["user_defined"])})

    def to_json(self) -> Json:
        return super().to_json() | {"user_defined": list(self.user_defined)}

    def rewriter(self) -> Stage:
        return _sentencepiece_rules(self)

    def applied_to(self, text: str) -> str:
        """The text with the space that this step adds, and no other change."""
        space = " " * self.add_dummy_prefix
        return text + space if self.treat_whitespace_as_suffix else space + text

    def nearest_entries(self) -> list[Json]:
        def replacing(pattern: str, content: str) -> Json:
            return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}

        entries = [{"type": "Precompiled", "precompiled_charsmap": self.charsmap}] * bool(self.charsmap)
        entries += [replacing(" {2,}", " "), replacing(r"\A | \z", "")] * self.remove_extra_whitespaces
        space = (
            replacing(r"\z", " ") if self.treat_whitespace_as_suffix else {"type": "Prepend", "prepend": " "}
        )
        return entries + [space] * self.add_dummy_prefix


# These normalizers rewrite each cluster of characters by itself, and a cluster never spans two printable
# ASCII characters.
BY_CLUSTER = NFC, NFKC, NFD, NFKD, Lowercase, StripAccents, Nmt, BertNormalizer, Precompiled

NORMALIZERS = StepKind[Normalizer](
    "normalizer",
    "normalizers",
    {
        "BertNormalizer": BertNormalizer,
        "ByteLevel": ByteLevelNormalizer,
        "Lowercase": Lowercase,
        "NFC": NFC,
        "NFD": NFD,
        "NFKC": NFKC,
        "NFKD": NFKD,
        "Nmt": Nmt,
        "Precompiled": Precompiled,
        "Prepend": Prepend,
        "Replace": Replace,
        "SentencePiece": SentencePieceNormalizer,
        "Strip": Strip,
        "StripAccents": StripAccents,
    },
)


@cache
def _composing(compatible: bool) -> Rewriter:
    parts, pairs = decompositions(compatible), compositions()
    canonical = character_mapping("canonical")
    recomposed = [point for point in pairs if parts[point] == canonical.get(point, parts[point])]
    return Rewriter([Rewrites.of(parts)], True, pairs, [], recomposed)


@cache
def _decomposing(compatible: bool) -> Rewriter:
    return Rewriter([Rewrites.of(decompositions(compatible))], True, {}, [])


@cache
def _accent_rules() -> Rewriter:
    return Rewriter([], False, {}, [Rewrites.alike(_points("accent"))])


@cache
def _nmt_rules() -> Rewriter:
    rules = [Rewrites.alike(np.array(_NMT_REMOVED)), Rewrites.alike(np.array(_NMT_SPACES), SPACE)]
    return Rewriter([], False, {}, rules)


@lru_cache(maxsize=64)
def _keeping_matches(pattern: str) -> SplitRule:
    return SplitRule(translate_pattern(pattern, ONIGURUMA, OURS), "Removed", invert=True)


@lru_cache(maxsize=4)
def _chars_trie(charsmap: str) -> CharsTrie:
    return CharsTrie(b64decode(charsmap, validate=True))


@lru_cache(maxsize=4)
def _chars_mapper(charsmap: str, has_stock_offsets: bool) -> CharsMapper:
    return CharsMapper(_chars_trie(charsmap), has_stock_offsets)


@lru_cache(maxsize=4)
def _sentencepiece_rules(step: SentencePieceNormalizer) -> SentencePieceRules:
    return SentencePieceRules(
        _chars_trie(step.charsmap) if step.charsmap else None,
        step.user_defined,
        adds_prefix=step.add_dummy_prefix and not step.treat_whitespace_as_suffix,
        adds_suffix=step.add_dummy_prefix and step.treat_whitespace_as_suffix,
        first_only=step.first_only,
        removes_spaces=step.remove_extra_whitespaces,
        marks_are_spaces=step.escape_whitespaces,
    )


@cache
def _bert_rules(clean_text: bool, space_ideographs: bool, strip_accents: bool, lowercase: bool) -> Rewriter:
    parts = decompositions(compatible=False) if strip_accents else {}
    first, last = [Rewrites.of(parts)], []
    if space_ideographs:
        ideographs = _points("bert_ideograph")
        decomposed = ideographs[np.isin(ideographs, first[0].sources)].tolist()
        first.append(Rewrites.alike(ideographs, SPACE, ideographs, SPACE))
        first.append(Rewrites.of({point: [SPACE, *parts[point], SPACE] for point in decomposed}))
    if clean_text:
        white = _points("white_space")
        first.append(Rewrites.alike(white[white != SPACE], SPACE))
        first.append(Rewrites.alike(np.append(_points("bert_removed"), NOT_A_CHARACTER)))
    if lowercase:
        last.append(Rewrites.of(character_mapping("lowercase")))
    if strip_accents:
        last.append(Rewrites.alike(_points("bert_accent")))
    return Rewriter(first, strip_accents, {}, last)


def _points(name: str) -> Int64s:
    return np.concatenate([np.arange(points.start, points.stop) for points in code_point_ranges(name)])
