"""`train`: count the pre-tokens of a corpus, learn a model from the counts, and make it a tokenizer."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from tokenizers import AddedToken
from transformers import PreTrainedTokenizerBase

from ...analysis import model_card
from ...corpus.reading import Corpus, as_sources
from ...corpus.reading.listing import file_states
from ...corpus.reading.source import published
from ...runtime.api.preset_tokenizers import class_for
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.pipeline import Pipeline, Preparation
from ..chat_template import chat_settings, require_markers
from ..counting import PreTokenCounter, PreTokenCounts
from ..held_out import refuse_overlap, require_text
from ..languages import count_languages
from ..special_tokens import ROLES
from ..training_config import RECIPE_FILE, TrainingConfig
from .bpe_trainer import byte_level_steps_of, learn_bpe
from .unigram_trainer import unigram_pipeline, unigram_steps
from .wordpiece_trainer import wordpiece_pipeline, wordpiece_steps

CARD_FILE = "README.md"


class Learner(NamedTuple):
    """How an algorithm learns. `ALGORITHMS` has what a recipe needs to know of it."""

    steps: Callable[[TrainingConfig], Preparation]  # `steps` gives the steps that split the corpus.
    # `learn` gives the pipeline, and the recipe with any setting that the corpus could not meet corrected.
    learn: Callable[[TrainingConfig, PreTokenCounts], tuple[Pipeline, TrainingConfig]]


LEARNERS = {
    "bpe": Learner(byte_level_steps_of, learn_bpe),
    "wordpiece": Learner(wordpiece_steps, lambda config, counts: wordpiece_pipeline(config, counts.pieces)),
    "unigram": Learner(unigram_steps, lambda config, counts: unigram_pipeline(config, counts.pieces)),
}


def train(
    config: TrainingConfig, texts: Corpus | None = None, *, scheduler: str | None = None
) -> PipelineTokenizer:
    """Train a tokenizer by the recipe `config`. Its `save_pretrained` also writes the recipe and a model
    card.

    `texts` is any iterable of `str`, a `Dataset`, a path, or one or more `Source`s; without it, the recipe's
    `data` is used. The corpus is read once, and is split and counted on all cores. Memory follows the
    distinct pre-tokens, not the size of the corpus. If the corpus cannot fill `vocab_size`, a warning says
    so.

    `scheduler` is the address of a Dask scheduler. Its workers then read and count the sources, to the same
    result as on one machine. It cannot be combined with texts from Python or with `sample_bytes`.

    A corpus without text, or a `held_out` that is missing or is also trained on, raises a `ValueError`.
    """
    check_chat_template(config)
    if config.held_out:
        require_text(config.held_out)
        sources = config.data if texts is None else as_sources(texts) or []
        refuse_overlap(file_states([*sources, *config.parity.values()]), file_states(config.held_out))
    counts = count_pieces(config, texts, scheduler=scheduler)
    if texts is not None:
        config = config.replace(data=[])
    tokenizer, read = train_from_counts(config, counts), counts.read
    del counts  # The card's evaluation can then use their memory.
    tokenizer.attachments[CARD_FILE] = model_card(
        tokenizer,
        TrainingConfig.from_yaml(tokenizer.attachments[RECIPE_FILE]).to_dict(),
        details=config.card,
        trained_on=(read.rows, read.text_bytes),
        held_out=config.held_out,
    )
    return tokenizer


def check_chat_template(config: TrainingConfig) -> None:
    """Refuse a template that writes a marker which is no token.

    `TrainingConfig` does not check this, because a stored recipe must open whatever its template writes.
    """
    if config.chat_template:
        require_markers(config.chat_template, config.first_tokens, config.model_dump(include={*ROLES}))


def count_pieces(
    config: TrainingConfig, texts: Corpus | None = None, *, scheduler: str | None = None
) -> PreTokenCounts:
    """The first half of `train`: read the corpus, split it into pre-tokens and count them.

    It takes the arguments of `train`. Pass the result to `train_from_counts`, with any recipe that has the
    same `counting_key()`.
    """
    if texts is None and not config.data:
        raise ValueError("there is nothing to train on: pass texts, or name sources under `data`")
    steps = LEARNERS[config.algorithm].steps(config)
    counts = count_with(steps, config, config.data if texts is None else texts, scheduler)
    return replace(counts, steps=steps)


def count_with(
    steps: Preparation,
    config: TrainingConfig,
    texts: Corpus,
    scheduler: str | None = None,
    phrase_steps: Preparation | None = None,
) -> PreTokenCounts:
    """Count the pre-tokens that `steps` make, within the limits of `config`."""
    counter = PreTokenCounter(
        steps, _added_tokens(config), config.max_pieces, config.sample_bytes, config.seed
    )
    if config.superwords_after:
        phrase_steps = phrase_steps or byte_level_steps_of(config, config.phrases)
        counter = replace(counter, phrase_steps=phrase_steps, max_bytes=config.superword_bytes)
    if config.parity:
        counts = count_languages(counter, texts, config.parity, scheduler, config.show_progress)
    else:
        counts = counter.count(texts, scheduler=scheduler, show_progress=config.show_progress)
    if (share := min(table.share for table in counts.tables)) < 1:
        warnings.warn(
            "the corpus exceeds superword_bytes, so training uses a seeded sample, "
            f"with as little as {100 * share:.2g}% of the text; raise it if you have the memory",
            stacklevel=3,
        )
    return counts


def train_from_counts(config: TrainingConfig, counts: PreTokenCounts) -> PipelineTokenizer:
    """The second half of `train`: learn a tokenizer from the result of `count_pieces`.

    The tokenizer is the one that `train` gives, without a model card. `counts` is left unchanged, and can be
    used again. Counts of text that was split otherwise than `config` says raise a `ValueError`.
    """
    learner = LEARNERS[config.algorithm]
    if counts.steps != learner.steps(config):
        raise ValueError("these counts are of text that was split in another way: call count_pieces")
    if (config.superwords_after and counts.phrases is None) or len(config.parity) != len(counts.languages):
        raise ValueError("these counts are for other settings of superwords or parity: call count_pieces")
    check_chat_template(config)
    pipeline, recipe = learner.learn(config, frequent(config, counts))
    tokenizer = _tokenizer(config, pipeline)
    warn_if_short(tokenizer, config.vocab_size)
    sources: dict[str, Any] = {
        name: list(map(published, getattr(config, name))) for name in ("data", "held_out")
    }
    if config.parity:
        sources["parity"] = {language: published(source) for language, source in config.parity.items()}
    tokenizer.attachments = {RECIPE_FILE: recipe.replace(vocab_size=len(tokenizer), **sources).to_yaml()}
    return tokenizer


def warn_if_short(tokenizer: PreTrainedTokenizerBase, vocab_size: int) -> None:
    """Warn the caller's caller if the corpus filled fewer tokens than were wanted."""
    if len(tokenizer) < vocab_size:
        warnings.warn(f"the corpus fills only {len(tokenizer):,} of the {vocab_size:,} tokens", stacklevel=3)


def frequent(config: TrainingConfig, counts: PreTokenCounts) -> PreTokenCounts:
    """The counts without the words below `min_piece_frequency`. Phrases all stay, since few of them
    repeat."""

    def common(each: PreTokenCounts) -> PreTokenCounts:
        return replace(each, pieces=each.pieces.select(each.pieces.counts >= config.min_piece_frequency))

    counts = replace(common(counts), languages=tuple(map(common, counts.languages)))
    if not len(counts.pieces):
        raise ValueError(f"no piece occurs min_piece_frequency ({config.min_piece_frequency}) times")
    return counts


def _tokenizer(config: TrainingConfig, pipeline: Pipeline) -> PipelineTokenizer:
    flags = {"add_bos_token", "add_eos_token", "model_max_length", "chat_template"}
    settings, added = config.model_dump(include={*ROLES, *flags}), _added_tokens(config)
    roles = {settings[role] for role in ROLES}
    settings["additional_special_tokens"] = [token for token in config.special_tokens if token not in roles]
    if config.chat_template:
        settings |= chat_settings(
            config.chat_template, config.added_tokens, config.model_dump(include={*ROLES})
        )
    return class_for(pipeline)(model=pipeline, added_tokens_decoder=added, **settings)


def _added_tokens(config: TrainingConfig) -> dict[int, AddedToken]:
    ordinary = set(config.added_tokens)
    return {
        id_: AddedToken(token, special=token not in ordinary, normalized=False)
        for id_, token in enumerate(config.first_tokens)
    }
