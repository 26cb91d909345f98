"""Byte-level BPE on our kernels, in stages. A stage starts from the text as the merges so far encode it.

    merges inside words      up to `superwords_after`, or to the end
    merges inside phrases    the superwords (Liu and others, 2025)

With `parity` either stage may have two parts: by the summed counts, and then language by language.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...runtime.api.presets import byte_level_steps
from ...runtime.engine.pipeline import Pipeline
from ...runtime.models.bpe import Bpe
from ...runtime.text.byte_alphabet import ALPHABET, unspell
from ..counting import BYTES_PER_ID, PreTokenCounts
from ..totals import SMALLEST_STEP
from ..training_config import TrainingConfig
from .merge_learner import Merge, learn_merges
from .merge_table import Merges, MergeTable
from .pair_index import Limits, Words
from .parity_learner import learn_parity_merges
from .pre_token_ids import encode_pre_tokens

WORDS, PHRASES = range(2)  # These are places in `PreTokenCounts.tables`.


class LearnedBpe(NamedTuple):
    vocab: dict[str, int]
    merges: Merges
    word_tokens: int  # There were this many tokens before any could span words.


def merge_bytes(config: TrainingConfig, counts: PreTokenCounts) -> LearnedBpe:
    """Run the stages that `config` asks for."""
    table = _ByteTable(config, counts)
    table.grow(WORDS, config.superwords_after or config.vocab_size)
    word_tokens = len(table.vocab)
    if config.superwords_after:
        table.grow(PHRASES, config.vocab_size)
    return LearnedBpe(table.vocab, table.merges, word_tokens)


class _ByteTable(MergeTable):
    def __init__(self, config: TrainingConfig, counts: PreTokenCounts) -> None:
        super().__init__(config, [*config.first_tokens, *sorted(ALPHABET)])
        self._counts, self._first_byte = counts, len(config.first_tokens)

    def grow(self, split: int, size: int) -> None:
        """Merge inside `split`, WORDS or PHRASES, until there are `size` tokens or no pair is left."""
        config, title = self._config, "Learning superwords" if split == PHRASES else "Learning merges"
        if config.parity:
            summed = min(size - len(self.vocab), config.parity_after - len(self.merges))
            self.add(title, summed, self._learn(split, summed, by_language=False))
            title += " with parity"
        wanted = size - len(self.vocab)
        self.add(title, wanted, self._learn(split, wanted, by_language=bool(config.parity)))

    def _learn(self, split: int, wanted: int, by_language: bool) -> Iterator[Merge]:
        config, counts = self._config, self._counts
        max_words = config.max_token_words if split == PHRASES else None
        limits = Limits(config.min_frequency, config.max_token_length, max_words)
        texts = [b""] * self._first_byte + list(map(unspell, self.spellings[self._first_byte :]))
        corpora = self._encoded(counts.languages if by_language else [counts], split)
        if split == PHRASES:
            corpora = _sampled_to_fit(corpora, config.superword_bytes // BYTES_PER_ID, config.seed)
        if config.parity:
            translations = self._encoded(counts.translations, split) if by_language else []
            merges = learn_parity_merges(corpora, translations, texts, wanted, limits)
        else:
            merges = learn_merges(corpora[0], texts, wanted, limits)
        del corpora  # The learner has indexed the words, so their memory can go.
        yield from merges

    def _encoded(self, parts: Sequence[PreTokenCounts], split: int) -> list[Words]:
        tables = [part.tables[split] for part in parts]
        vocab = {token: id_ for id_, token in enumerate(self.spellings) if id_ >= self._first_byte}
        if self.merges:
            pipeline = Pipeline((), byte_level_steps("gpt2").pre_tokenizers, Bpe(vocab, tuple(self.merges)))
            return [encode_pre_tokens(pipeline, table) for table in tables]
        byte_ids = np.array([vocab[char] for char in ALPHABET], np.int32)
        return [Words(byte_ids[table.text], table.offsets, table.counts) for table in tables]


def _sampled_to_fit(corpora: list[Words], max_ids: int, seed: int) -> list[Words]:
    """The corpora, thinned at random to `max_ids` in all.

    Counting bounds the bytes of the phrases, but memory follows their ids, which may be nearly as many.
    """
    sizes, chance = [len(words.ids) for words in corpora], np.random.default_rng(seed)
    if sum(sizes) > max_ids:
        warnings.warn(
            "the phrases take more tokens than superword_bytes allows, so a sample is used; "
            "raise it if you have the memory",
            stacklevel=1,
        )
    # The smallest corpus comes first, so that the room which it leaves goes to the larger ones.
    for done, number in enumerate(np.argsort(sizes, kind="stable")):
        words, room = corpora[number], max_ids // (len(corpora) - done)
        while len(words.ids) > room:
            words = words.recounted(chance.binomial(words.counts, min(room / len(words.ids), SMALLEST_STEP)))
        corpora[number], max_ids = words, max_ids - len(words.ids)
    return corpora
