"""`train`: count the pieces of a corpus, learn a model from the counts, and make it a tokenizer."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

from tokenizers import AddedToken
from transformers import PreTrainedTokenizerBase

from ...analysis import model_card
from ...corpus.reading import Corpus
from ...corpus.reading.listing import file_states
from ...corpus.reading.source import published
from ...runtime.api.preset_tokenizers import (
    class_for,
)
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.engine.presets import Preset, bert_steps
from ..counting import PreTokenCounter, PreTokenCounts
from ..held_out import require_text, warn_of_overlap
from ..pre_token_table import PreTokenTable
from ..special_tokens import ROLES
from ..training_config import RECIPE_FILE, TrainingConfig
from .bpe_trainer import byte_level_steps_of, learn_bpe
from .unigram_trainer import learn_unigram, unigram_steps
from .wordpiece_trainer import learn_wordpiece

CARD_FILE = "README.md"


class Learner(NamedTuple):
    """All that differs between the algorithms."""

    steps: Callable[[TrainingConfig], Preparation]  # that split the corpus
    learn: Callable[[TrainingConfig, PreTokenTable], Preset | Pipeline]


LEARNERS = {
    "bpe": Learner(byte_level_steps_of, learn_bpe),
    "wordpiece": Learner(lambda config: bert_steps(config.lowercase, config.strip_accents), learn_wordpiece),
    "unigram": Learner(unigram_steps, learn_unigram),
}


def train(
    config: TrainingConfig, texts: Corpus | None = None, *, scheduler: str | None = None
) -> PipelineTokenizer:
    """Train a tokenizer on `texts`, or else on `config.data`. It carries its recipe and its model card.

    Args:
        texts: Any iterable of `str`, a `Dataset`, a path, or one or more `Source`s. It is read once.
        scheduler: The address of a Dask scheduler whose workers read and count the sources.
    """
    if config.held_out:
        require_text(config.held_out)
        if texts is None:
            warn_of_overlap(file_states(config.data), file_states(config.held_out))
    counts = count_pieces(config, texts, scheduler=scheduler)
    if texts is not None:
        config = config.replace(data=[])
    tokenizer, read = train_from_counts(config, counts), counts.read
    del counts  # frees the pieces before the card's evaluation
    tokenizer.attachments[CARD_FILE] = model_card(
        tokenizer,
        config.replace(vocab_size=len(tokenizer)).to_dict(),
        details=config.card,
        trained_on=(read.rows, read.text_bytes),
        held_out=config.held_out,
    )
    return tokenizer


def count_pieces(
    config: TrainingConfig, texts: Corpus | None = None, *, scheduler: str | None = None
) -> PreTokenCounts:
    """Read the corpus. The counts serve every config with the same `counting_key()`."""
    if texts is None and not config.data:
        raise ValueError("there is nothing to train on: pass texts, or name sources under `data`")
    steps = LEARNERS[config.algorithm].steps(config)
    return count_with(steps, config, config.data if texts is None else texts, scheduler)


def count_with(
    steps: Preparation, config: TrainingConfig, texts: Corpus, scheduler: str | None = None
) -> PreTokenCounts:
    counter = PreTokenCounter(
        steps, _added_tokens(config), config.max_pieces, config.sample_bytes, config.seed
    )
    return counter.count(texts, scheduler=scheduler, show_progress=config.show_progress)


def train_from_counts(config: TrainingConfig, counts: PreTokenCounts) -> PipelineTokenizer:
    """The tokenizer that `train` gives, without a model card."""
    tokenizer = _tokenizer(config, LEARNERS[config.algorithm].learn(config, frequent(config, counts.pieces)))
    warn_if_short(tokenizer, config.vocab_size)
    sources = {name: list(map(published, getattr(config, name))) for name in ("data", "held_out")}
    tokenizer.attachments = {RECIPE_FILE: config.replace(vocab_size=len(tokenizer), **sources).to_yaml()}
    return tokenizer


def warn_if_short(tokenizer: PreTrainedTokenizerBase, vocab_size: int) -> None:
    if len(tokenizer) < vocab_size:
        warnings.warn(f"the corpus fills only {len(tokenizer):,} of the {vocab_size:,} tokens", stacklevel=3)


def frequent(config: TrainingConfig, pieces: PreTokenTable) -> PreTokenTable:
    pieces = pieces.select(pieces.counts >= config.min_piece_frequency)
    if not len(pieces):
        raise ValueError(f"no piece occurs min_piece_frequency ({config.min_piece_frequency}) times")
    return pieces


def _tokenizer(config: TrainingConfig, model: Preset | Pipeline) -> PipelineTokenizer:
    settings = config.model_dump(include={*ROLES, "add_bos_token", "add_eos_token", "model_max_length"})
    roles = {settings[role] for role in ROLES}
    settings["additional_special_tokens"] = [token for token in config.special_tokens if token not in roles]
    kind = class_for(model.pipeline if isinstance(model, Preset) else model)
    return kind(model=model, added_tokens_decoder=_added_tokens(config), **settings)


def _added_tokens(config: TrainingConfig) -> dict[int, AddedToken]:
    return dict(
        enumerate(AddedToken(token, special=True, normalized=False) for token in config.special_tokens)
    )
