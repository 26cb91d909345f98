"""`train`: count the pieces of a corpus, learn a model from the counts, and make it a tokenizer."""

import warnings
from typing import Any

from tokenizers import AddedToken

from ...analysis import model_card
from ...corpus.reading import Corpus
from ...corpus.reading.listing import file_states
from ...corpus.reading.source import published
from ...runtime.tokenization_aho_corasick import AhoCorasickTokenizer
from ...runtime.tokenization_regex_bpe import RegexBPETokenizer
from ...runtime.tokenization_wordpiece import WordPieceTokenizer
from ..counting import PieceCounter, PieceCounts
from ..held_out import require_text, warn_of_overlap
from ..piece_table import PieceTable
from ..special_tokens import ROLES
from ..training_config import RECIPE_FILE, TrainingConfig
from .affix_tokenizer import affix_tokenizer
from .bpe_trainer import bpe_model, learn_bpe
from .unigram_trainer import learn_unigram, unigram_splitter
from .wordpiece_trainer import learn_wordpiece, wordpiece_model

CARD_FILE = "README.md"
CLASSES = {"bpe": RegexBPETokenizer, "unigram": AhoCorasickTokenizer, "wordpiece": WordPieceTokenizer}


def train(config: TrainingConfig, texts: Corpus | None = None, *, scheduler: str | None = None) -> Any:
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
) -> PieceCounts:
    """Read the corpus. The counts serve every config with the same `counting_key()`."""
    if texts is None and not config.data:
        raise ValueError("there is nothing to train on: pass texts, or name sources under `data`")
    if config.algorithm == "bpe":
        splitter: Any = bpe_model(config, {}, [])
    elif config.algorithm == "wordpiece":
        splitter = wordpiece_model(
            config, {token: number for number, token in enumerate(config.special_tokens)}
        )
    else:
        splitter = unigram_splitter(config.span_words)
    return count_with(splitter, config, config.data if texts is None else texts, scheduler)


def count_with(
    splitter: Any, config: TrainingConfig, texts: Corpus, scheduler: str | None = None
) -> PieceCounts:
    counter = PieceCounter(
        splitter, _added_tokens(config), config.max_pieces, config.sample_bytes, config.seed
    )
    return counter.count(texts, scheduler=scheduler, show_progress=config.show_progress)


def train_from_counts(config: TrainingConfig, counts: PieceCounts) -> Any:
    """The tokenizer that `train` gives, without a model card."""
    if config.algorithm == "bpe" and config.has_affixes:
        plain = _tokenizer(config, bpe_model(config, {}, []))
        tokenizer = affix_tokenizer(plain, config, *learn_bpe(config, _frequent(config, counts.pieces)))
    else:
        tokenizer = _tokenizer(config, learn_model(config, counts.pieces))
    warn_if_short(tokenizer, config.vocab_size)
    sources = {name: list(map(published, getattr(config, name))) for name in ("data", "held_out")}
    tokenizer.attachments = {RECIPE_FILE: config.replace(vocab_size=len(tokenizer), **sources).to_yaml()}
    return tokenizer


def learn_model(config: TrainingConfig, pieces: PieceTable) -> Any:
    pieces = _frequent(config, pieces)
    if config.algorithm == "bpe":
        return bpe_model(config, *learn_bpe(config, pieces))
    if config.algorithm == "wordpiece":
        return wordpiece_model(config, learn_wordpiece(config, pieces))
    return learn_unigram(config, pieces)


def warn_if_short(tokenizer: Any, vocab_size: int) -> None:
    if len(tokenizer) < vocab_size:
        warnings.warn(f"the corpus fills only {len(tokenizer):,} of the {vocab_size:,} tokens", stacklevel=3)


def _frequent(config: TrainingConfig, pieces: PieceTable) -> PieceTable:
    pieces = pieces.select(pieces.counts >= config.min_piece_frequency)
    if not len(pieces):
        raise ValueError(f"no piece occurs min_piece_frequency ({config.min_piece_frequency}) times")
    return pieces


def _tokenizer(config: TrainingConfig, model: Any) -> Any:
    settings = config.model_dump(include={*ROLES, "add_bos_token", "add_eos_token", "model_max_length"})
    return CLASSES[config.algorithm](model=model, added_tokens_decoder=_added_tokens(config), **settings)


def _added_tokens(config: TrainingConfig) -> dict[int, AddedToken]:
    return dict(
        enumerate(AddedToken(token, special=True, normalized=False) for token in config.special_tokens)
    )
