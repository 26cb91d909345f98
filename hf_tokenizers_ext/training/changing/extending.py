"""Adding tokens that are learned from new text. Every old token keeps its id."""

import warnings
from dataclasses import replace

from ...corpus.reading import Corpus
from ...formats.opening.door import AnyTokenizer, Opened, in_class_of, open_tokenizer
from ...runtime.api.backend_reading import as_added
from ...runtime.models.bpe import Bpe
from ...runtime.models.model import Model
from ..counting import PreTokenCounter
from ..learning.pair_index import Limits
from ..training_config import MAX_VOCAB_SIZE
from .growing_bpe import grow_bpe
from .growing_unigram import AnyUnigram, grow_unigram, with_added_rows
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
    """A copy of a BPE or unigram tokenizer with `add` more tokens, learned from `texts`.

    `tokenizer` is a fast tokenizer, a Hub id, a folder or a file, and `texts` is any corpus that `train`
    takes. Every old id stays, and the new ids follow the highest. The result keeps the class, settings, roles
    and templates. In place of a model card and a recipe it carries `id_map.json`, which `resize_embeddings`
    follows. Digits stay apart unless an old token has two, so a model reads numbers as it always did.

    BPE goes on merging. The new merges rank after the old ones, so they only join tokens of the old encoding.
    With superwords, a new token spans no more words than the recipe allows, or without a recipe than the
    longest old token does. Whole phrases are then counted, so give a sample of a large corpus.

    In a unigram vocabulary the old scores stay, so text that holds no new piece is encoded as before. A new
    piece has at most 16 characters. Its score is the logarithm of its share of the tokens in `texts`, though
    never so low that it would move the score of the unknown piece. In T5's and XLM-R's kind, a token that
    you added after the table keeps its id only as a piece, which any text can match. So one that is special,
    is `single_word` or is not normalized raises `ValueError`: add it after extending.

    In a vocabulary of characters, such as Llama 2's, Gemma's or any unigram one:

    - A character that has no token can get one. If bytes can spell it, it competes with the other candidates
      by the tokens that it saves. If it would be unknown it comes first, and its text can then get longer.
    - Byte tokens are never merged.
    - No new token reaches across the start of a word, unless pieces of a PLaMo-style vocabulary already do.

    A character or pair that occurs fewer than `min_frequency` times is passed over. If `texts` then fill
    fewer than `add` tokens, there is a warning. `show_progress` draws bars on standard error.

    Raises `ValueError` for another kind of model, for an `add` that is not from 1 to 2,000,000, and for a
    class that cannot carry new ids, such as Whisper's, which would read them as timestamps.
    """
    given, tokenizer = tokenizer, open_tokenizer(tokenizer, "class")
    pipeline, added, model = tokenizer.pipeline, tokenizer.added_tokens_decoder, tokenizer.pipeline.model
    if not isinstance(model, Bpe | AnyUnigram):
        raise ValueError(f"only a BPE or unigram tokenizer can be extended, not {model.name}")
    if not 0 < add <= MAX_VOCAB_SIZE:
        raise ValueError(f"the number of tokens to add must be from 1 to {MAX_VOCAB_SIZE:,}, not {add}")
    superwords = superwords_of(tokenizer)
    limits = Limits(min_frequency, max_words=superwords.max_words if superwords else None)
    words = PreTokenCounter(word_steps(pipeline), added).count(texts, show_progress=show_progress).pieces

    # The stock loader numbers added tokens from the table's end unless they are in it, so they are put in.
    grown: Model
    if isinstance(model, Bpe):
        model = replace(model, vocab=model.vocab | {token.content: id_ for id_, token in added.items()})
        grown, old_ids = grow_bpe(pipeline, model, words, add, limits, show_progress)
    else:
        model = with_added_rows(pipeline, model, {id_: as_added(token) for id_, token in added.items()})
        grown, old_ids = grow_unigram(pipeline, model, words, add, limits, show_progress)
    if len(old_ids) < add:
        warnings.warn(f"the text fills only {len(old_ids):,} of the {add:,} new tokens", stacklevel=2)
    extended = tokenizer.with_model(grown, added)
    record_change(tokenizer, extended, [[id_] for id_ in range(model.id_count)] + old_ids)
    return in_class_of(given, extended)
