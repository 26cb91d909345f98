"""llama.cpp's pre-tokenizers. A GGUF file holds no pattern, only the name of one that is compiled in."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...runtime.engine.pipeline import Pipeline
from ...runtime.steps.patterns.named import PATTERNS, pattern_name, pattern_source, usual_pattern
from ...runtime.steps.patterns.parser import parse_pattern
from ...runtime.steps.pre_tokenizers import ByteLevel, Digits, PreTokenizer, Split


class NamedSplit(NamedTuple):
    name: str
    patterns: tuple[str, ...]  # Each pattern splits the parts that the one before it left.
    ignore_merges: bool = False


_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s+(?!\S)|\s+"
_DIGIT, _NUMBER = r"\p{N}", r"\p{N}+"

_WORDS = NamedSplit("dbrx", (PATTERNS["cl100k"],))
_ALL_BUT_NUMBERS = NamedSplit("superbpe", (_NUMBER, r"(?=(\d{3})+(?!\d))"))
SPLITS = (
    NamedSplit("gpt-2", (PATTERNS["gpt2"],)),
    NamedSplit("smollm", (_DIGIT, PATTERNS["gpt2"])),
    _WORDS,
    NamedSplit("llama-bpe", (PATTERNS["cl100k"],), ignore_merges=True),
    NamedSplit("qwen2", (PATTERNS["qwen"],)),
    NamedSplit("qwen35", (PATTERNS["qwen35"],)),
    NamedSplit("gpt-4o", (PATTERNS["o200k"],)),
    NamedSplit(
        "tekken",
        (usual_pattern(by_case=True, contractions=False, max_digits=1, tail_slashes=True),),
        ignore_merges=True,
    ),
    NamedSplit(
        "deepseek-v3",
        (
            r"\p{N}{1,3}",
            "[一-龥\u3040-ゟ゠-ヿ]+",
            r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
            rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|\s*[\r\n]+|{_SPACES}",
        ),
    ),
    NamedSplit(
        "exaone-moe",
        (
            rf"{_CONTRACTION}|{_PREFIX}(?:\p{{L}}\p{{M}}*(?: \p{{L}}\p{{M}}*)*)+|\p{{N}}"
            rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]?|\s*[\r\n]|{_SPACES}",
        ),
    ),
    _ALL_BUT_NUMBERS,
)

# llama.cpp changes some classes of the published patterns. A row has ours, llama.cpp's, and the effect.
_BY_ASCII_CASE = "tells only ASCII capitals from small letters, and ends a word at a combining mark"
_APPROXIMATIONS = (
    (r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{L}&&[^a-z]]", _BY_ASCII_CASE),
    (r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[\p{L}&&[^A-Z]]", _BY_ASCII_CASE),
    (r"\d", "[0-9]", "groups only ASCII digits"),
)
_PHRASE = re.compile("[a-z]Ġ[a-z]")


def patterns_as_run(split: NamedSplit) -> list[str]:
    patterns = list(split.patterns)
    for ours, theirs, _ in _APPROXIMATIONS:
        patterns = [pattern.replace(ours, theirs) for pattern in patterns]
    return patterns


def approximations_of(split: NamedSplit) -> list[str]:
    effects = {effect for ours, _, effect in _APPROXIMATIONS if ours in "".join(split.patterns)}
    return [f"llama.cpp's {split.name} pattern {effect}" for effect in sorted(effects)]


def choose_split(pipeline: Pipeline, ignore_merges: bool) -> tuple[NamedSplit, list[str]]:
    """The named split of a byte-level pipeline, or else the nearest one, and how that one differs."""
    steps = pipeline.pre_tokenizers
    caveats = []
    if any(isinstance(step, ByteLevel) and step.add_prefix_space for step in steps):
        caveats.append("llama.cpp adds no prefix space")
    if split := _find(steps, ignore_merges):
        return split, caveats
    if split := _find([step for step in steps if not isinstance(step, Digits)], ignore_merges):
        return split, [*caveats, f"llama.cpp's {split.name} pattern does not split digits off first"]
    split = _ALL_BUT_NUMBERS if any(map(_PHRASE.search, pipeline.model.vocab)) else _WORDS
    named = " then ".join(map(_named, _splitting(steps))) or "text that is not split"
    return split, [*caveats, f"llama.cpp has no name for {named}, so its {split.name} pattern stands in"]


def _find(steps: Sequence[PreTokenizer], ignore_merges: bool) -> NamedSplit | None:
    patterns = [_pattern_of(step) for step in _splitting(steps)]
    # A step after ByteLevel sees bytes, where llama.cpp sees characters.
    if None in patterns or not isinstance(steps[-1], ByteLevel):
        return None
    trees = [parse_pattern(pattern) for pattern in filter(None, patterns)]
    same = [split for split in SPLITS if list(map(parse_pattern, split.patterns)) == trees]
    return min(same, key=lambda split: split.ignore_merges != ignore_merges, default=None)


def _splitting(steps: Sequence[PreTokenizer]) -> list[PreTokenizer]:
    return [step for step in steps if not isinstance(step, ByteLevel) or step.use_regex]


def _pattern_of(step: PreTokenizer) -> str | None:
    match step:
        case ByteLevel():
            return PATTERNS["gpt2"]
        case Digits(individual):
            return _DIGIT if individual else _NUMBER
        case Split(pattern, only_splits=True, is_verbatim=False):
            return pattern_source(pattern_name(pattern) or pattern)
    return None


def _named(step: PreTokenizer) -> str:
    return f"the pattern '{step.pattern:.200}'" if isinstance(step, Split) else type(step).__name__
