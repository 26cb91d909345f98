"""How a tokenizer with superwords was trained, so that extending and retraining can follow that way."""

import re
from dataclasses import replace
from typing import NamedTuple

from ...formats.contents import Contents
from ...formats.opening.door import Opened
from ...runtime.engine.pipeline import Preparation
from ...runtime.models.bpe import Bpe
from ...runtime.steps.pre_tokenizers import Split
from ..counting import PreTokenCounter
from ..learning.bpe_trainer import byte_level_steps_of
from ..training_config import RECIPE_FILE, TrainingConfig, read_saved_recipe

_SPANS_WORDS = re.compile(rb"\S +\S")


class Superwords(NamedTuple):
    # These steps give the words of the first stage. The tokenizer's own give the phrases of the second.
    word_steps: Preparation
    word_share: float  # The first stage fills this share of the vocabulary.
    max_words: int | None


def superwords_of(tokenizer: Opened) -> Superwords | None:
    """None if the tokenizer has no superwords. Without a recipe, the settings are read off its table."""
    pipeline = tokenizer.pipeline
    steps = pipeline.preparation
    if type(pipeline.model) is not Bpe or len(PreTokenCounter(steps, {}).count(["two words"]).pieces) > 1:
        return None
    if recipe := tokenizer.attachments.get(RECIPE_FILE):
        config = read_saved_recipe(recipe)
        if not config.superwords_after:
            return None
        share = config.superwords_after / config.vocab_size
        return Superwords(byte_level_steps_of(config), share, config.max_token_words)

    added, size = tokenizer.added_tokens_decoder, pipeline.model.id_count
    spanning = {
        id_: len(text.split())
        for id_, text in Contents(pipeline).by_id().items()
        if id_ not in added and _SPANS_WORDS.search(text)
    }
    spelling = next(place for place, step in enumerate(steps.pre_tokenizers) if step.spells_bytes)
    splits = *steps.pre_tokenizers[:spelling], Split("o200k"), *steps.pre_tokenizers[spelling:]
    return Superwords(
        replace(steps, pre_tokenizers=splits),
        min(spanning, default=size) / size,
        max(spanning.values(), default=TrainingConfig.model_fields["max_token_words"].default),
    )
