"""WordPiece from word counts. As in `tokenizers`, the vocabulary is that of a BPE over characters."""

import warnings
from itertools import accumulate

from ...runtime.api.presets import bert_steps
from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.models.wordpiece import WordPiece
from ...runtime.steps.decoders import WordPieceDecoder
from ..pre_token_table import PreTokenTable
from ..training_config import TrainingConfig
from .alphabet import rank_characters
from .stock_learner import learn_with_tokenizers, refuse_overflow
from .template import bert_template_of

MAX_WORD_LENGTH = 100  # a longer word is unknown to the encoder, so it teaches nothing


def wordpiece_steps(config: TrainingConfig) -> Preparation:
    return bert_steps(config.lowercase, config.strip_accents)


def wordpiece_pipeline(config: TrainingConfig, table: PreTokenTable) -> Pipeline:
    steps, model = wordpiece_steps(config), learn_wordpiece(config, table)
    decoder = WordPieceDecoder(model.continuing_subword_prefix)
    return Pipeline(steps.normalizers, steps.pre_tokenizers, model, bert_template_of(config), (decoder,))


def learn_wordpiece(config: TrainingConfig, table: PreTokenTable) -> WordPiece:
    refuse_overflow(table)
    words = [(word, count) for data, count in table if len(word := data.decode()) <= MAX_WORD_LENGTH]
    continuing = {char for word, _ in words for char in word[1:]}.union(config.initial_alphabet)
    alphabet = _choose_alphabet(config, words, continuing)
    marked = [f"{config.continuing_subword_prefix}{char}" for char in sorted(alphabet & continuing)]
    known_words = ((word, count) for word, count in words if alphabet.issuperset(word))
    vocab, _ = learn_with_tokenizers(config, [*config.first_tokens, *sorted(alphabet), *marked], known_words)
    settings = config.model_dump(include={"unk_token", "continuing_subword_prefix"})
    return WordPiece(vocab, max_input_chars_per_word=MAX_WORD_LENGTH, **settings)


def _choose_alphabet(config: TrainingConfig, words: list[tuple[str, int]], continuing: set[str]) -> set[str]:
    counts = rank_characters(words, config.initial_alphabet)
    ranked = list(counts)[: config.limit_alphabet]
    rows_needed = [0, *accumulate(1 + (char in continuing) for char in ranked)]  # by the first n characters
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
