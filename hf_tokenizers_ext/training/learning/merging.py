"""Byte-level BPE on our own kernels, in stages. Each starts from the text as the merges so far encode it.

    merges inside words      up to `superwords_after`, or to the end
    merges inside phrases    the superwords (Liu and others, 2025)

With `parity` either stage may have two parts: by the summed counts, and then language by language.
"""

import json
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...runtime.api.presets import byte_level_steps
from ...runtime.engine.pipeline import Pipeline
from ...runtime.models.bpe import Bpe
from ...runtime.text.byte_alphabet import ALPHABET, unspell
from ..counting import BYTES_PER_ID, PreTokenCounts
from ..progress import stage
from ..totals import SMALLEST_STEP
from ..training_config import TrainingConfig
from .merge_learner import Merge, learn_merges
from .pair_index import Limits, Words
from .parity_learner import learn_parity_merges
from .pre_token_ids import encode_pre_tokens

WORDS, PHRASES = range(2)  # places in `PreTokenCounts.tables`

Merges = list[tuple[str, str]]


class Table(NamedTuple):
    vocab: dict[str, int]
    merges: Merges
    word_tokens: int  # how many tokens there were before any could span words


def learn_natively(config: TrainingConfig, counts: PreTokenCounts) -> Table:
    table = _GrowingTable(config, counts)
    table.grow(WORDS, config.superwords_after or config.vocab_size)
    word_tokens = len(table.tokens)
    if config.superwords_after:
        table.grow(PHRASES, config.vocab_size)
    return Table({token: id_ for id_, token in enumerate(table.tokens)}, table.merges, word_tokens)


class _GrowingTable:
    def __init__(self, config: TrainingConfig, counts: PreTokenCounts) -> None:
        self._config, self._counts, self._first_byte = config, counts, len(config.first_tokens)
        self.tokens = [*config.first_tokens, *sorted(ALPHABET)]
        self.merges: Merges = []

    def grow(self, split: int, size: int) -> None:
        """To `size` tokens, or as far as the pairs last."""
        config, title = self._config, "Learning superwords" if split == PHRASES else "Learning merges"
        if config.parity:
            summed = min(size - len(self.tokens), config.parity_after - len(self.merges))
            self._add(title, summed, self._learn(split, summed, by_language=False))
            title += " with parity"
        wanted = size - len(self.tokens)
        self._add(title, wanted, self._learn(split, wanted, by_language=bool(config.parity)))

    def _learn(self, split: int, wanted: int, by_language: bool) -> Iterator[Merge]:
        config, counts = self._config, self._counts
        max_words = config.max_token_words if split == PHRASES else None
        limits = Limits(config.min_frequency, config.max_token_length, max_words)
        texts = [b""] * self._first_byte + list(map(unspell, self.tokens[self._first_byte :]))
        corpora = self._encoded(counts.languages if by_language else [counts], split)
        if split == PHRASES:
            corpora = _sampled_to_fit(corpora, config.superword_bytes // BYTES_PER_ID, config.seed)
        if config.parity:
            translations = self._encoded(counts.translations, split) if by_language else []
            merges = learn_parity_merges(corpora, translations, texts, wanted, limits)
        else:
            merges = learn_merges(corpora[0], texts, wanted, limits)
        del corpora  # the learner has its own form of them
        yield from merges

    def _encoded(self, parts: Sequence[PreTokenCounts], split: int) -> list[Words]:
        tables = [part.tables[split] for part in parts]
        vocab = {token: id_ for id_, token in enumerate(self.tokens) if id_ >= self._first_byte}
        if self.merges:
            pipeline = Pipeline((), byte_level_steps("gpt2").pre_tokenizers, Bpe(vocab, tuple(self.merges)))
            return [encode_pre_tokens(pipeline, table) for table in tables]
        byte_ids = np.array([vocab[char] for char in ALPHABET], np.int32)
        return [Words(byte_ids[table.text], table.offsets, table.counts) for table in tables]

    def _add(self, title: str, wanted: int, merges: Iterator[Merge]) -> None:
        if wanted <= 0:
            return
        config, tokens, before = self._config, self.tokens, len(self.tokens)
        with stage(title, config.show_progress and not config.log_merges, wanted) as advance:
            for left, right, count in merges:
                self.merges.append((tokens[left], tokens[right]))
                if config.log_merges:
                    entry = {"id": len(tokens), "left": tokens[left], "right": tokens[right], "count": count}
                    print(json.dumps(entry, ensure_ascii=False), file=sys.stderr)
                tokens.append(tokens[left] + tokens[right])
                if len(tokens) % 100 == 0:
                    advance(len(tokens) - before)
            advance(len(tokens) - before)


def _sampled_to_fit(corpora: list[Words], max_ids: int, seed: int) -> list[Words]:
    """Counting bounds the bytes of the phrases, but memory follows their ids, which may be nearly as many."""
    sizes, chance = [len(words.ids) for words in corpora], np.random.default_rng(seed)
    if sum(sizes) > max_ids:
        warnings.warn(
            "the phrases take more tokens than superword_bytes allows, so a sample is used; "
            "raise it if you have the memory",
            stacklevel=1,
        )
    for done, number in enumerate(np.argsort(sizes, kind="stable")):  # the small leave room to the large
        words, room = corpora[number], max_ids // (len(corpora) - done)
        while len(words.ids) > room:
            words = words.recounted(chance.binomial(words.counts, min(room / len(words.ids), SMALLEST_STEP)))
        corpora[number], max_ids = words, max_ids - len(words.ids)
    return corpora
