"""Byte-level BPE from word counts, on either backend."""

from typing import Any

import numpy as np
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
from .byte_merging import LearnedBpe, merge_bytes
from .character_merging import merge_characters
from .merge_table import Merges
from .pair_index import Words
from .template import bos_eos_template_of


def byte_level_steps_of(config: TrainingConfig, pattern: str | None = None) -> Preparation:
    """The recipe's normalizers and pre-tokenizers, with `pattern` in place of its own if one is given."""
    return byte_level_steps(
        pattern or config.pattern, config.normalizer, config.add_prefix_space, config.split_digits
    )


def learn_bpe(config: TrainingConfig, counts: PreTokenCounts) -> tuple[Pipeline, TrainingConfig]:
    """The pipeline, and the recipe with the sizes that training reached, which may fall short."""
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


def learn_table(config: TrainingConfig, counts: PreTokenCounts) -> LearnedBpe:
    """The vocabulary and merges. Ids go to the special tokens, the bytes by spelling, and then the merges."""
    if config.backend == "tokenizers" or config.has_affixes:
        vocab, merges = _merge_spelled_bytes(config, counts.pieces)
        table = LearnedBpe(vocab, merges, len(vocab))
    else:
        table = merge_bytes(config, counts)
    prefix = config.continuing_subword_prefix or ""
    learned = {left + right.removeprefix(prefix) for left, right in table.merges}
    if clash := learned.intersection(config.first_tokens):
        kind = "added" if min(clash) in config.added_tokens else "special"
        raise ValueError(
            f"the {kind} token {min(clash)!r} is also the spelling of a learned token: rename it"
        )
    return table


def _merge_spelled_bytes(config: TrainingConfig, table: PreTokenTable) -> tuple[dict[str, int], Merges]:
    """Learn from the characters that spell the bytes, which can carry affixes and suit either backend."""
    prefixes = sorted({"", config.continuing_subword_prefix or ""})
    suffixes = sorted({"", config.end_of_word_suffix or ""})
    marked_bytes = [
        prefix + char + suffix for prefix in prefixes for suffix in suffixes for char in sorted(ALPHABET)
    ]
    first_tokens = [*config.first_tokens, *marked_bytes]
    if config.vocab_size < len(first_tokens):
        raise ValueError(f"vocab_size must be at least {len(first_tokens)}, for every byte with every affix")
    words = Words(np.array(list(map(ord, ALPHABET)), np.int32)[table.text], table.offsets, table.counts)
    # A token that is learned from a word which quotes an affix would lose that text when it is decoded.
    for affix in (*prefixes[1:], *suffixes[1:]):
        words = words._replace(counts=words.counts * [affix not in spell(word) for word, _ in table])
    return merge_characters(config, first_tokens, words.select(words.counts > 0))
