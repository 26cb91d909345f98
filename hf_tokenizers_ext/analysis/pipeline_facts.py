"""A pipeline's steps in words: as a recipe would name them, or else by the names of their classes."""

from ..runtime.engine.pipeline import Pipeline
from ..runtime.models.bpe import Bpe
from ..runtime.models.plamo import PlamoUnigram
from ..runtime.steps.normalizers import NFC, NFKC, BertNormalizer, Normalizer
from ..runtime.steps.patterns.named import pattern_name
from ..runtime.steps.pre_tokenizers import BertPreTokenizer, ByteLevel, Digits, PreTokenizer, Split


def pipeline_facts(pipeline: Pipeline) -> dict[str, str]:
    """Rows for a summary or a card. A setting that is off is left out."""
    model, normalizers, steps = pipeline.model, pipeline.normalizers, pipeline.pre_tokenizers
    digits = steps[0] if steps and isinstance(steps[0], Digits) else None
    facts: dict[str, object]
    if type(model) is Bpe and (pattern := _split_pattern(steps[1:] if digits else steps)):
        facts = {
            "Split pattern": pattern,
            "Normalizer": _in_words(normalizers),
            "Prefix space": any(isinstance(step, ByteLevel) and step.add_prefix_space for step in steps)
            and "added",
            "Digits split": digits and ("individual" if digits.individual_digits else "contiguous"),
            "Dropout": model.dropout,
        }
    elif steps == (BertPreTokenizer(),):
        facts = {"Normalizer": _in_words(normalizers), "Sampling": model.sampling}
    elif isinstance(model, PlamoUnigram) and not (normalizers or steps):
        facts = {"Sampling": model.sampling}
    else:
        facts = {
            "Normalizer": " + ".join(map(str, normalizers)) or "none",
            "Pre-tokenizer": " + ".join(map(str, steps)) or "none",
            "Sampling": model.sampling,
        }
    return {name: str(value) for name, value in facts.items() if value}


def _split_pattern(steps: tuple[PreTokenizer, ...]) -> str | None:
    match steps:
        case [ByteLevel(use_regex=True)]:
            return "gpt2"
        case [Split(pattern, only_splits=True), ByteLevel(use_regex=False)]:
            return pattern_name(pattern) or pattern
    return None


def _in_words(normalizers: tuple[Normalizer, ...]) -> str:
    match normalizers:
        case [NFC() | NFKC() as form]:
            return str(form).lower()
        case [BertNormalizer() as bert]:
            effects = {
                "drops control characters": bert.clean_text,
                "splits Chinese characters": bert.handle_chinese_chars,
                "strips accents": bert.strips_accents,
                "lower-cases": bert.lowercase,
            }
            return ", ".join(filter(effects.get, effects)) or "none"
    return " + ".join(map(str, normalizers)) or "none"
