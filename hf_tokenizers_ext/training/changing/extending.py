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
from ..learning.merge_learner import learn_merges
from ..progress import stage
from ..training_config import MAX_VOCAB_SIZE
from .encoding import encode_pre_tokens
from .id_map import IdMap


def extend(
    tokenizer: PreTrainedTokenizerBase,
    texts: Corpus,
    add: int,
    *,
    min_frequency: int = 2,
    show_progress: bool = False,
) -> PipelineTokenizer:
    """A copy of a BPE tokenizer with `add` more tokens, learned from `texts`.

    The new merges rank after all the old ones, so they only join tokens of the old encoding: no text gets
    longer. The result carries the map that `resize_embeddings` needs.
    """
    tokenizer = require_own(tokenizer, "be extended")
    pipeline, model = tokenizer.pipeline, require_model(tokenizer, Bpe, "be extended")
    if not 0 < add <= MAX_VOCAB_SIZE:
        raise ValueError(f"the number of tokens to add must be from 1 to {MAX_VOCAB_SIZE:,}, not {add}")
    added = tokenizer.added_tokens_decoder
    words = PreTokenCounter(pipeline.preparation, added).count(texts, show_progress=show_progress).pieces

    # The stock loader numbers added tokens from the table's end unless they are in it, so put them in.
    vocab = model.vocab | {token.content: number for number, token in added.items()}
    merges = list(model.merges)
    old_size = len(tokenizer)
    old_ids = [[number] for number in range(old_size)]
    # The learner gives each merge a number of its own, even one that spells a token the table already has.
    learned = {number: (token, [number]) for token, number in vocab.items()}
    pairs = learn_merges(
        *encode_pre_tokens(pipeline, words),
        words.counts,
        first_new_id=old_size,
        max_merges=add + old_size,
        min_frequency=min_frequency,
    )
    with stage("Learning merges", show_progress, add) as advance:
        for number, (left, right, _) in enumerate(pairs, old_size):
            (left_token, left_parts), (right_token, right_parts) = learned[left], learned[right]
            token, parts = learned[number] = left_token + right_token, left_parts + right_parts
            merges.append((left_token, right_token))
            if token not in vocab:
                vocab[token] = len(old_ids)
                old_ids.append(parts)
                advance(len(old_ids) - old_size)
            if len(old_ids) == old_size + add:
                break
        else:
            warnings.warn(
                f"the text fills only {len(old_ids) - old_size:,} of the {add:,} new tokens", stacklevel=2
            )

    extended = tokenizer.with_model(
        replace(model, vocab=vocab, merges=list(dict.fromkeys(map(tuple, merges)))), added
    )
    IdMap(old_size=old_size, old_ids=old_ids).attach_to(extended)
    return extended
