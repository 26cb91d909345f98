"""Continue BPE training on new text. Every old token keeps its id, and every old merge its rank."""

import warnings
from dataclasses import replace

from transformers import PreTrainedTokenizerBase

from ...corpus.reading import Corpus
from ...formats.kinds import require_model
from ...formats.own import require_own
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.models.bpe import Bpe
from ..counting import PreTokenCounter
from ..learning.pair_index import Limits
from ..training_config import MAX_VOCAB_SIZE, RECIPE_FILE, read_saved_recipe
from .growing import grow
from .id_map import IdMap
from .word_steps import word_steps


def extend(
    tokenizer: PreTrainedTokenizerBase,
    texts: Corpus,
    add: int,
    *,
    min_frequency: int = 2,
    show_progress: bool = False,
) -> PipelineTokenizer:
    """A copy of a BPE tokenizer with `add` more tokens, learned from `texts`.

    The new merges rank after all the old ones, so they only join tokens of the old encoding. A character
    without a token gets one. The result carries the map that `resize_embeddings` needs.
    """
    tokenizer = require_own(tokenizer, "be extended")
    pipeline, model = tokenizer.pipeline, require_model(tokenizer, Bpe, "be extended")
    if not 0 < add <= MAX_VOCAB_SIZE:
        raise ValueError(f"the number of tokens to add must be from 1 to {MAX_VOCAB_SIZE:,}, not {add}")
    added, limits = tokenizer.added_tokens_decoder, Limits(min_frequency, max_words=_max_words(tokenizer))
    words = PreTokenCounter(word_steps(pipeline), added).count(texts, show_progress=show_progress).pieces

    # The stock loader numbers added tokens from the table's end unless they are in it, so put them in.
    model = replace(model, vocab=model.vocab | {token.content: number for number, token in added.items()})
    model, old_ids = grow(pipeline, model, words, add, limits, show_progress)
    if len(old_ids) < add:
        warnings.warn(f"the text fills only {len(old_ids):,} of the {add:,} new tokens", stacklevel=2)
    extended = tokenizer.with_model(model, added)
    kept = [[number] for number in range(len(tokenizer))]
    IdMap(old_size=len(tokenizer), old_ids=kept + old_ids).attach_to(extended)
    return extended


def _max_words(tokenizer: PipelineTokenizer) -> int | None:
    """The limit that a superword tokenizer was trained under."""
    recipe = tokenizer.attachments.get(RECIPE_FILE, "")
    config = read_saved_recipe(recipe) if "superwords_after" in recipe else None
    return config.max_token_words if config and config.superwords_after else None
