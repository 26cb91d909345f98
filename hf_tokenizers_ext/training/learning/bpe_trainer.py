"""Byte-level BPE from word counts, on either backend."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import regex

from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.engine.presets import BpeModel, byte_level_steps
from ...runtime.models.character_bpe import CharacterBpe
from ...runtime.steps.decoders import ReplaceDecoder
from ...runtime.text.byte_alphabet import ALPHABET, spell
from ..pre_token_table import PreTokenTable
from ..progress import stage
from ..training_config import TrainingConfig
from .merge_learner import learn_merges
from .stock_learner import learn_with_tokenizers, refuse_overflow

Merges = list[tuple[str, str]]


def byte_level_steps_of(config: TrainingConfig) -> Preparation:
    return byte_level_steps(config.pattern, config.normalizer, config.add_prefix_space, config.split_digits)


def learn_bpe(config: TrainingConfig, words: PreTokenTable) -> BpeModel | Pipeline:
    """With affixes, a pipeline whose decoders take them off again."""
    steps = config.model_dump(include={"pattern", "normalizer", "add_prefix_space", "split_digits"})
    sampling: dict[str, Any] = {"dropout": config.dropout, "seed": config.seed if config.dropout else 0}
    vocab, merges = learn_table(config, words)
    if not config.has_affixes:
        return BpeModel(vocab, merges, **steps, **sampling)
    prefix, suffix = config.continuing_subword_prefix, config.end_of_word_suffix
    model = CharacterBpe(
        vocab, merges, **sampling, continuing_subword_prefix=prefix, end_of_word_suffix=suffix
    )
    marks = [rf"\A{regex.escape(prefix)}"] if prefix else []
    marks += [rf"{regex.escape(suffix)}\z"] if suffix else []
    plain = BpeModel({}, [], **steps).pipeline
    decoders = (*(ReplaceDecoder({"Regex": mark}, "") for mark in marks), *plain.decoders)
    return replace(plain, model=model, decoders=decoders)


def learn_table(config: TrainingConfig, words: PreTokenTable) -> tuple[dict[str, int], Merges]:
    """Ids go to the special tokens, then the bytes as their spellings sort, then one to each merge."""
    learn = _learn_on_stock if config.backend == "tokenizers" or config.has_affixes else _learn_natively
    vocab, merges = learn(config, words)
    if clash := {left + right for left, right in merges}.intersection(config.special_tokens):
        raise ValueError(
            f"the special token {min(clash)!r} is also the spelling of a learned token: rename it"
        )
    return vocab, merges


def _learn_natively(config: TrainingConfig, words: PreTokenTable) -> tuple[dict[str, int], Merges]:
    tokens = [*config.special_tokens, *sorted(ALPHABET)]
    byte_ids = np.array([tokens.index(char) for char in ALPHABET], np.int32)
    wanted = config.vocab_size - len(tokens)
    learned = learn_merges(
        byte_ids[words.text],
        words.offsets,
        words.counts,
        first_new_id=len(tokens),
        max_merges=wanted,
        min_frequency=config.min_frequency,
        max_length=config.max_token_length,
    )
    merges: Merges = []
    with stage("Learning merges", config.show_progress and not config.log_merges, wanted) as advance:
        for left, right, count in learned:
            merges.append((tokens[left], tokens[right]))
            if config.log_merges:
                entry = {"id": len(tokens), "left": tokens[left], "right": tokens[right], "count": count}
                print(json.dumps(entry, ensure_ascii=False), file=sys.stderr)
            tokens.append(tokens[left] + tokens[right])
            if len(merges) % 100 == 0:
                advance(len(merges))
        advance(len(merges))
    return {token: number for number, token in enumerate(tokens)}, merges


def _learn_on_stock(config: TrainingConfig, words: PreTokenTable) -> tuple[dict[str, int], Merges]:
    prefixes = sorted({"", config.continuing_subword_prefix or ""})
    suffixes = sorted({"", config.end_of_word_suffix or ""})
    marked_bytes = [
        prefix + char + suffix for prefix in prefixes for suffix in suffixes for char in sorted(ALPHABET)
    ]
    first_tokens = [*config.special_tokens, *marked_bytes]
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
