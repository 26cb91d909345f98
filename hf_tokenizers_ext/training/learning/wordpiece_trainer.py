"""WordPiece from word counts. As in `tokenizers`, the vocabulary is that of a BPE over characters."""

import warnings
from itertools import accumulate

import numpy as np

from ...runtime.api.presets import bert_steps
from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.models.wordpiece import WordPiece
from ...runtime.steps.decoders import WordPieceDecoder
from ..pre_token_table import PreTokenTable
from ..training_config import TrainingConfig
from .character_merging import merge_characters
from .characters import characters_of, rank_characters
from .pair_index import Words
from .template import bert_template_of

MAX_WORD_LENGTH = 100  # A longer word is unknown to the encoder, so it teaches nothing.


def wordpiece_steps(config: TrainingConfig) -> Preparation:
    """BERT's normalizer and pre-tokenizer, as the recipe sets them."""
    return bert_steps(config.lowercase, config.strip_accents)


def wordpiece_pipeline(config: TrainingConfig, table: PreTokenTable) -> tuple[Pipeline, TrainingConfig]:
    """The learned BERT-style pipeline, and a recipe that repeats it at the size that was reached."""
    steps, model = wordpiece_steps(config), learn_wordpiece(config, table)
    if not config.limit_alphabet and len(model.vocab) < config.vocab_size:
        # An alphabet that was cut to half of `vocab_size` would be cut again at the smaller size.
        ranked = rank_characters(_short_words(table), config.initial_alphabet)
        if (kept := len(ranked.keys() & model.vocab.keys())) < len(ranked):
            config = config.replace(limit_alphabet=kept)
    template, decoder = bert_template_of(config), WordPieceDecoder(model.continuing_subword_prefix)
    return Pipeline(steps.normalizers, steps.pre_tokenizers, model, template, (decoder,)), config


def learn_wordpiece(config: TrainingConfig, table: PreTokenTable) -> WordPiece:
    """Ids go to the special tokens, the characters, the characters with the prefix, and then the merges."""
    words = _short_words(table)
    after_the_first = np.flatnonzero(np.bincount(np.delete(words.ids, words.offsets[:-1])))
    continuing = {*map(chr, after_the_first), *config.initial_alphabet}
    alphabet = _choose_alphabet(config, words, continuing)
    marked = [f"{config.continuing_subword_prefix}{char}" for char in sorted(alphabet & continuing)]
    is_known = np.isin(words.ids, list(map(ord, alphabet)))
    words = words.select(np.logical_and.reduceat(is_known, words.offsets[:-1]))
    vocab, _ = merge_characters(config, [*config.first_tokens, *sorted(alphabet), *marked], words)
    settings = config.model_dump(include={"unk_token", "continuing_subword_prefix"})
    return WordPiece(vocab, max_input_chars_per_word=MAX_WORD_LENGTH, **settings)


def _short_words(table: PreTokenTable) -> Words:
    words = characters_of(table)
    return words.select(np.diff(words.offsets) <= MAX_WORD_LENGTH)


def _choose_alphabet(config: TrainingConfig, words: Words, continuing: set[str]) -> set[str]:
    """The characters that get a token. A `continuing` character takes a second id, for its marked form."""
    counts = rank_characters(words, config.initial_alphabet)
    ranked = list(counts)[: config.limit_alphabet]
    # Entry n is the number of rows that the first n characters need.
    rows_needed = [0, *accumulate(1 + (char in continuing) for char in ranked)]
    room = config.vocab_size - len(config.first_tokens)
    if rows_needed[-1] <= room:
        return set(ranked)

    kept = max(sum(rows <= room // 2 for rows in rows_needed[1:]), len(set(config.initial_alphabet)), 1)
    if config.limit_alphabet or kept > len(ranked) or rows_needed[kept] > room:
        needed = len(config.first_tokens) + rows_needed[-1]
        raise ValueError(
            f"the alphabet and special tokens take {needed:,} ids: raise vocab_size or lower limit_alphabet"
        )
    lost = sum(counts[char] for char in ranked[kept:]) / sum(counts.values())
    warnings.warn(
        f"vocab_size {config.vocab_size:,} has no room for all {len(ranked):,} characters; the {kept:,} most "
        f"frequent are kept, and the others ({lost:.2%} of the text) are unknown. To keep more, raise "
        "vocab_size or set limit_alphabet; bpe and unigram keep every character",
        stacklevel=1,
    )
    return set(ranked[:kept])
