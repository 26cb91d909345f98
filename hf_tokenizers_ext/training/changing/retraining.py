"""`train_new_from_iterator`: a new vocabulary for an existing tokenizer's pipeline and special tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

from tokenizers import AddedToken
from transformers import PreTrainedTokenizerBase

from ...corpus.reading import Corpus
from ...formats.own import require_own
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.text.byte_alphabet import ALPHABET
from ..learning.trainer import count_with, frequent, warn_if_short
from ..training_config import MAX_VOCAB_SIZE, TrainingConfig
from .relearning import RELEARNERS
from .renaming import with_renamed

# The settings that shape only the vocabulary. The tokenizer itself decides the others.
OPTIONS = frozenset(
    {"backend", "min_frequency", "max_token_length", "limit_alphabet", "initial_alphabet", "span_words"}
    | {"min_piece_frequency", "max_pieces", "sample_bytes", "seed", "show_progress", "log_merges"}
)


def retrain(
    tokenizer: PreTrainedTokenizerBase,
    texts: Corpus,
    vocab_size: int,
    length: int | None = None,
    new_special_tokens: Sequence[str | AddedToken] | None = None,
    special_tokens_map: Mapping[str, str] | None = None,
    **options: Any,
) -> PipelineTokenizer:
    """Takes the arguments of transformers' method. `length` sizes a progress bar there; ours needs none."""
    tokenizer = require_own(tokenizer, "be retrained")
    pipeline = tokenizer.pipeline
    old, learner = pipeline.model, RELEARNERS[type(pipeline.model)]
    if refused := sorted(options.keys() - OPTIONS.difference(learner.refused)):
        raise ValueError(
            f"train_new_from_iterator does not take {', '.join(refused)}; `train` has more settings"
        )
    names = special_tokens_map or {}
    specials = {token.content: token for token in tokenizer.added_tokens_decoder.values() if token.special}
    for token in new_special_tokens or ():
        flags = (
            token.__getstate__() if isinstance(token, AddedToken) else {"content": token, "normalized": False}
        )
        specials.setdefault(flags["content"], AddedToken(**flags | {"special": True}))

    unknown = tokenizer.unk_token if old.unknown_id is None else old.tokens[old.unknown_id]
    if old.unknown_id is not None:
        specials.setdefault(unknown, AddedToken(unknown, special=True, normalized=False))
    # A recipe insists on room for the 256 bytes, which not every kind of table holds.
    spare = 0 if learner.has_bytes(old) else len(ALPHABET)
    if spare and vocab_size <= len(specials):
        raise ValueError(f"vocab_size must be above {len(specials)}, the number of special tokens")
    settings = {
        "vocab_size": min(vocab_size + spare, max(vocab_size, MAX_VOCAB_SIZE)),
        "special_tokens": [names.get(token, token) for token in specials],
        "unk_token": names.get(unknown, unknown),
    }
    config = TrainingConfig.from_dict(learner.settings_of(old) | settings | options)
    config = config.model_copy(update={"vocab_size": vocab_size})
    words = frequent(config, count_with(learner.steps(pipeline, config), config, texts)).pieces
    model = learner.learn(pipeline, old, config, words)
    retrained = with_renamed(tokenizer, model, dict(enumerate(specials.values())), names)
    if new_special_tokens:
        listed = [*tokenizer.all_special_tokens, *map(str, new_special_tokens)]
        unnamed = [
            names.get(token, token) for token in listed if token not in tokenizer.special_tokens_map.values()
        ]
        retrained.add_special_tokens({"additional_special_tokens": unnamed})
    warn_if_short(retrained, vocab_size)
    return retrained
