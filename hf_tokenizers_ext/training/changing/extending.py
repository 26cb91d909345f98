"""Continue BPE training on new text. Every old token keeps its id, and every old merge its rank."""

import warnings
from dataclasses import replace

from ...corpus.reading import Corpus
from ...formats.kinds import require_model
from ...formats.opening.door import AnyTokenizer, Opened, in_class_of, open_tokenizer
from ...runtime.models.bpe import Bpe
from ..counting import PreTokenCounter
from ..learning.pair_index import Limits
from ..training_config import MAX_VOCAB_SIZE
from .growing import grow
from .id_map import record_change
from .superwords import superwords_of
from .word_steps import word_steps


def extend(
    tokenizer: AnyTokenizer,
    texts: Corpus,
    add: int,
    *,
    min_frequency: int = 2,
    show_progress: bool = False,
) -> Opened:
    """A copy of a BPE tokenizer with `add` more tokens, learned from `texts`.

    The new merges rank after all the old ones, so they only join tokens of the old encoding. A character
    without a token gets one. The result carries the map that `resize_embeddings` needs.
    """
    given, tokenizer = tokenizer, open_tokenizer(tokenizer, "class")
    pipeline, model = tokenizer.pipeline, require_model(tokenizer, Bpe, "be extended")
    if not 0 < add <= MAX_VOCAB_SIZE:
        raise ValueError(f"the number of tokens to add must be from 1 to {MAX_VOCAB_SIZE:,}, not {add}")
    added, superwords = tokenizer.added_tokens_decoder, superwords_of(tokenizer)
    limits = Limits(min_frequency, max_words=superwords.max_words if superwords else None)
    words = PreTokenCounter(word_steps(pipeline), added).count(texts, show_progress=show_progress).pieces

    # The stock loader numbers added tokens from the table's end unless they are in it, so put them in.
    model = replace(model, vocab=model.vocab | {token.content: number for number, token in added.items()})
    grown, old_ids = grow(pipeline, model, words, add, limits, show_progress)
    if len(old_ids) < add:
        warnings.warn(f"the text fills only {len(old_ids):,} of the {add:,} new tokens", stacklevel=2)
    extended = tokenizer.with_model(grown, added)
    record_change(tokenizer, extended, [[number] for number in range(model.id_count)] + old_ids)
    return in_class_of(given, extended)
