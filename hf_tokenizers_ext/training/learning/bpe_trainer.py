"""Byte-level BPE from word counts, on either backend."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import regex

from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.engine.presets import BpeModel, byte_level_steps
from ...runtime.models.character_bpe import CharacterBpe
from ...runtime.steps.decoders import ReplaceDecoder
from ...runtime.text.byte_alphabet import ALPHABET, spell, unspell
from ..counting import BYTES_PER_ID, PreTokenCounts
from ..pre_token_table import PreTokenTable
from ..progress import stage
from ..totals import SMALLEST_STEP
from ..training_config import TrainingConfig, stopped_at
from .merge_learner import Merge, learn_merges
from .pair_index import Limits, Words
from .parity_learner import learn_parity_merges
from .pre_token_ids import encode_pre_tokens
from .stock_learner import learn_with_tokenizers, refuse_overflow

Merges = list[tuple[str, str]]
TableOf = Callable[[PreTokenCounts], PreTokenTable]


class Table(NamedTuple):
    vocab: dict[str, int]
    merges: Merges
    word_tokens: int  # how many tokens there were before any could span words


def byte_level_steps_of(config: TrainingConfig, pattern: str | None = None) -> Preparation:
    return byte_level_steps(
        pattern or config.pattern, config.normalizer, config.add_prefix_space, config.split_digits
    )


def learn_bpe(config: TrainingConfig, counts: PreTokenCounts) -> tuple[BpeModel | Pipeline, TrainingConfig]:
    """The model, and the recipe as it came true. With affixes, a pipeline whose decoders take them off."""
    vocab, merges, word_tokens = learn_table(config, counts)
    if config.superwords_after:
        config = config.replace(superwords_after=word_tokens)
    config = stopped_at(config, len(vocab))
    return _model(config, vocab, merges), config


def _model(config: TrainingConfig, vocab: dict[str, int], merges: Merges) -> BpeModel | Pipeline:
    steps = config.model_dump(include={"normalizer", "add_prefix_space", "split_digits"})
    steps["pattern"] = config.phrases or config.pattern
    sampling: dict[str, Any] = {"dropout": config.dropout, "seed": config.seed if config.dropout else 0}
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


def learn_table(config: TrainingConfig, counts: PreTokenCounts) -> Table:
    """Ids go to the special tokens, then the bytes as their spellings sort, then one to each merge."""
    if config.backend == "tokenizers" or config.has_affixes:
        vocab, merges = _learn_on_stock(config, counts.pieces)
        table = Table(vocab, merges, len(vocab))
    else:
        table = _learn_natively(config, counts)
    if clash := {left + right for left, right in table.merges}.intersection(config.first_tokens):
        kind = "added" if min(clash) in config.added_tokens else "special"
        raise ValueError(
            f"the {kind} token {min(clash)!r} is also the spelling of a learned token: rename it"
        )
    return table


def _learn_natively(config: TrainingConfig, counts: PreTokenCounts) -> Table:
    """Superwords (Liu and others, 2025) are the merges that go on in phrases, after those in words."""
    merging = _Merging(config)
    merging.learn("merges", counts, attrgetter("pieces"), config.superwords_after or config.vocab_size)
    word_tokens = len(merging.tokens)
    if config.superwords_after:
        merging.learn("superwords", counts, attrgetter("phrases"), config.vocab_size, config.max_token_words)
    return Table({token: id_ for id_, token in enumerate(merging.tokens)}, merging.merges, word_tokens)


class _Merging:
    """A table that grows in stages. Each starts from the text as the merges so far encode it."""

    def __init__(self, config: TrainingConfig) -> None:
        self.config = config
        self.tokens = [*config.first_tokens, *sorted(ALPHABET)]
        self.merges: Merges = []

    def learn(
        self, title: str, counts: PreTokenCounts, table_of: TableOf, size: int, max_words: int | None = None
    ) -> None:
        """Grow to `size` tokens, as far as the pairs last."""
        config = self.config
        limits = Limits(config.min_frequency, config.max_token_length, max_words)

        def encoded(parts: Sequence[PreTokenCounts], whole: bool = False) -> list[Words]:
            tables = list(map(table_of, parts))
            words = self._encoded(tables)
            return words if whole or counts.phrases is None else _within_memory(config, words)

        if not config.parity:
            self._take(title, size, lambda *room: learn_merges(encoded([counts])[0], *room, limits))
            return
        summed_size = min(size, len(self.tokens) - len(self.merges) + config.parity_after)
        self._take(
            title, summed_size, lambda *room: learn_parity_merges(encoded([counts]), [], *room, limits)
        )
        self._take(
            f"{title} with parity",
            size,
            lambda *room: learn_parity_merges(
                encoded(counts.languages), encoded(counts.translations, whole=True), *room, limits
            ),
        )

    def _encoded(self, tables: Sequence[PreTokenTable]) -> list[Words]:
        first = len(self.config.first_tokens)
        vocab = {token: id_ for id_, token in enumerate(self.tokens[first:], first)}
        if self.merges:
            pipeline = BpeModel(vocab, self.merges[:]).pipeline
            return [encode_pre_tokens(pipeline, table) for table in tables]
        byte_ids = np.array([vocab[char] for char in ALPHABET], np.int32)
        return [Words(byte_ids[table.text], table.offsets, table.counts) for table in tables]

    def _take(self, title: str, size: int, start: Callable[[list[bytes], int], Iterator[Merge]]) -> None:
        config, tokens, wanted = self.config, self.tokens, size - len(self.tokens)
        if wanted <= 0:
            return
        first = len(config.first_tokens)
        texts = [b""] * first + list(map(unspell, tokens[first:]))
        with stage(f"Learning {title}", config.show_progress and not config.log_merges, wanted) as advance:
            for done, (left, right, count) in enumerate(start(texts, wanted)):
                self.merges.append((tokens[left], tokens[right]))
                if config.log_merges:
                    entry = {"id": len(tokens), "left": tokens[left], "right": tokens[right], "count": count}
                    print(json.dumps(entry, ensure_ascii=False), file=sys.stderr)
                tokens.append(tokens[left] + tokens[right])
                if done % 100 == 0:
                    advance(done)
            advance(len(tokens) - len(texts))


def _within_memory(config: TrainingConfig, corpora: list[Words]) -> list[Words]:
    """Phrases that the merges so far barely shorten have more ids than was reckoned with: sample them."""
    room, chance = config.superword_bytes // BYTES_PER_ID, np.random.default_rng(config.seed)
    smallest_first = np.argsort([len(words.ids) for words in corpora], kind="stable")
    for done, number in enumerate(smallest_first):
        words, fair = corpora[number], room // (len(corpora) - done)
        while len(words.ids) > fair:
            words = words.recounted(chance.binomial(words.counts, min(fair / len(words.ids), SMALLEST_STEP)))
        corpora[number], room = words, room - len(words.ids)
    return corpora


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
