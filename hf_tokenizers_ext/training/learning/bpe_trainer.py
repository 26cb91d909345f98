"""Byte-level BPE from word counts, on either backend."""

from collections.abc import Iterator
from typing import Any

import regex

from ...runtime.api.presets import byte_level_steps
from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.models.bpe import Bpe
from ...runtime.models.character_bpe import CharacterBpe
from ...runtime.steps.decoders import ByteLevelDecoder, ReplaceDecoder
from ...runtime.text.byte_alphabet import ALPHABET, spell
from ..counting import PreTokenCounts
from ..pre_token_table import PreTokenTable
from ..training_config import TrainingConfig, stopped_at
from .merging import Merges, Table, learn_natively
from .stock_learner import learn_with_tokenizers, refuse_overflow
from .template import bos_eos_template_of


def byte_level_steps_of(config: TrainingConfig, pattern: str | None = None) -> Preparation:
    return byte_level_steps(
        pattern or config.pattern, config.normalizer, config.add_prefix_space, config.split_digits
    )


def learn_bpe(config: TrainingConfig, counts: PreTokenCounts) -> tuple[Pipeline, TrainingConfig]:
    """The pipeline, and the recipe as it came true."""
    vocab, merges, word_tokens = learn_table(config, counts)
    if config.superwords_after:
        config = config.replace(superwords_after=word_tokens)
    config = stopped_at(config, len(vocab))
    return _pipeline(config, vocab, merges), config


def _pipeline(config: TrainingConfig, vocab: dict[str, int], merges: Merges) -> Pipeline:
    prefix, suffix = config.continuing_subword_prefix, config.end_of_word_suffix
    sampling: dict[str, Any] = {
        "dropout": config.dropout,
        "seed": (config.seed or None) if config.dropout else None,
    }
    model = (
        CharacterBpe(vocab, merges, **sampling, continuing_subword_prefix=prefix, end_of_word_suffix=suffix)
        if config.has_affixes
        else Bpe(vocab, merges, **sampling)
    )
    marks = [rf"\A{regex.escape(prefix)}"] if prefix else []
    marks += [rf"{regex.escape(suffix)}\z"] if suffix else []
    decoders = (*(ReplaceDecoder({"Regex": mark}, "") for mark in marks), ByteLevelDecoder())
    steps = byte_level_steps_of(config, config.phrases)
    return Pipeline(steps.normalizers, steps.pre_tokenizers, model, bos_eos_template_of(config), decoders)


def learn_table(config: TrainingConfig, counts: PreTokenCounts) -> Table:
    """Ids go to the special tokens, then the bytes as their spellings sort, then one to each merge."""
    if config.backend == "tokenizers" or config.has_affixes:
        vocab, merges = _learn_on_stock(config, counts.pieces)
        table = Table(vocab, merges, len(vocab))
    else:
        table = learn_natively(config, counts)
    if clash := {left + right for left, right in table.merges}.intersection(config.first_tokens):
        kind = "added" if min(clash) in config.added_tokens else "special"
        raise ValueError(
            f"the {kind} token {min(clash)!r} is also the spelling of a learned token: rename it"
        )
    return table


def _learn_on_stock(config: TrainingConfig, words: PreTokenTable) -> tuple[dict[str, int], Merges]:
    prefixes = sorted({"", config.continuing_subword_prefix or ""})
    suffixes = sorted({"", config.end_of_word_suffix or ""})
    marked_bytes = [
        prefix + char + suffix for prefix in prefixes for suffix in suffixes for char in sorted(ALPHABET)
    ]
    first_tokens = [*config.first_tokens, *marked_bytes]
    if config.vocab_size < len(first_tokens):
        raise ValueError(f"vocab_size must be at least {len(first_tokens)}, for every byte with every affix")
    refuse_overflow(words)
    return learn_with_tokenizers(config, first_tokens, _spelled(words, [*prefixes[1:], *suffixes[1:]]))


def _spelled(words: PreTokenTable, affixes: list[str]) -> Iterator[tuple[str, int]]:
    """A word that quotes an affix is left out: a token learned from it would lose that text when decoded."""
    for data, count in words:
        word = spell(data)
        if not any(affix in word for affix in affixes):
            yield word, count
