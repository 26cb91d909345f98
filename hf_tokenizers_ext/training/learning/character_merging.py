"""Merges over characters, on either backend: for WordPiece, and for BPE with a prefix or a suffix.

Affixes mark a character by its place in the word. With the prefix `##`, "cat" starts as `c`, `##a`, `##t`,
and merging the last two gives `##at`.
"""

from collections.abc import Mapping

import numpy as np

from ..training_config import TrainingConfig
from .merge_learner import learn_merges
from .merge_table import Merges, MergeTable
from .pair_index import Limits, Words, symbols
from .stock_learner import learn_with_tokenizers

_CONTINUES, _CLOSES, _PLACES = 1, 2, 4  # A character's place in its word is two bits.


def merge_characters(
    config: TrainingConfig, first_tokens: list[str], words: Words
) -> tuple[dict[str, int], Merges]:
    """The vocabulary, which begins with `first_tokens`, and the merges.

    The ids of `words` are code points, and `first_tokens` must list each character as its places spell it.
    """
    if config.backend == "tokenizers":
        return learn_with_tokenizers(config, first_tokens, words)
    table = MergeTable(config, first_tokens)
    marked, size = _marked(config, words, table.vocab), len(table.vocab)
    # A merge may spell a token that exists already, so only the text bounds the number of merges.
    limits = Limits(config.min_frequency, config.max_token_length)
    merges = learn_merges(marked, symbols(size), len(marked.ids), limits)
    table.add("Learning merges", config.vocab_size - size, merges)
    return table.vocab, table.merges


def _marked(config: TrainingConfig, words: Words, vocab: Mapping[str, int]) -> Words:
    """The words with the id of each character's token in place of its code point."""
    keys = words.ids * _PLACES + _CONTINUES
    keys[words.offsets[:-1]] -= _CONTINUES
    keys[words.offsets[1:] - 1] += _CLOSES
    occurring = np.bincount(keys)
    ids = np.zeros(len(occurring), np.int32)
    for key in np.flatnonzero(occurring).tolist():
        prefix = (key & _CONTINUES and config.continuing_subword_prefix) or ""
        suffix = (key & _CLOSES and config.end_of_word_suffix) or ""
        ids[key] = vocab[prefix + chr(key // _PLACES) + suffix]
    return words._replace(ids=ids[keys])
