"""How well a language model predicts text, in a unit that does not depend on its vocabulary."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from transformers import PreTrainedTokenizerBase

from ..corpus.reading import Corpus, read_batches
from ..formats.opening.door import AnyTokenizer, open_tokenizer
from .vocabulary import without_sampling

if TYPE_CHECKING:
    from transformers import PreTrainedModel  # This import needs torch.

DEFAULT_CONTEXT = 1024  # The logits of a window this long take up to a gigabyte.


def bits_per_byte(
    model: "PreTrainedModel", tokenizer: AnyTokenizer, texts: Corpus, *, context: int | None = None
) -> float:
    """The bits that a causal language model needs for each UTF-8 byte of `texts`. This needs torch.

    Lower is better. Unlike perplexity, the figure can be compared between vocabularies, as long as they
    lose no text to a normalizer or an unknown token.

    `texts` is a list of texts or any other corpus, and the lines of a file keep their line ends. Each text
    is scored by itself, after the tokenizer's BOS, or its EOS if it has no BOS. Every token of a text counts
    once, and the spelling of a special token is ordinary text.

    The model reads `context` tokens at a time: by default as many as it can, up to 1,024. A longer text is
    read in windows that overlap by half, and each of them begins with BOS. The model runs on its own device
    and in its own precision, without dropout.

    A `ValueError` is raised for another kind of model, for a tokenizer with ids that the model lacks, for a
    `context` that the model cannot read, and if there is no text.
    """
    import torch

    require_causal(model)
    tokenizer = without_sampling(open_tokenizer(tokenizer, "answers"))
    longest = context_of(model)
    if context is None:
        context = min(longest, DEFAULT_CONTEXT)
    if not 1 <= context <= longest:
        raise ValueError(f"context must be from 1 to {longest:,} tokens for this model, not {context}")

    start, rows, nats, size = start_id(tokenizer), model.config.get_text_config().vocab_size, 0.0, 0
    with evaluating(model), torch.no_grad():
        for text in (text for batch in read_batches(texts, line_ends=True) for text in batch.to_pylist()):
            ids, size = plain_ids(tokenizer, text), size + len(text.encode())
            if (highest := max([start, *ids])) >= rows:
                raise ValueError(f"the tokenizer gives the id {highest:,}, but the model has {rows:,} rows")
            for window, unscored in _windows(ids, context):
                row = torch.tensor([start, *window], device=model.device)
                logits = model(input_ids=row[None, :-1], use_cache=False).logits[0, -unscored:].float()
                targets = row[-unscored:].to(logits.device)
                nats += torch.nn.functional.cross_entropy(logits, targets, reduction="sum").item()
    if not size:
        raise ValueError("there is no text to measure")
    return nats / math.log(2) / size


def _windows(ids: list[int], context: int) -> Iterator[tuple[list[int], int]]:
    """Each window, and how many tokens at its end no earlier window has scored.

    Seven ids in a context of four give `(ids[0:4], 4)`, `(ids[2:6], 2)` and `(ids[3:7], 1)`.
    """
    scored = 0
    while scored < len(ids):
        end = min(len(ids), max(context, scored + (context + 1) // 2))
        yield ids[max(0, end - context) : end], end - scored
        scored = end


def plain_ids(tokenizer: PreTrainedTokenizerBase, text: str) -> list[int]:
    """The ids of a text, with no special token around it or inside it."""
    return tokenizer(text, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]


def start_id(tokenizer: PreTrainedTokenizerBase) -> int:
    """The token from which the first token of a text is predicted."""
    for id_ in tokenizer.bos_token_id, tokenizer.eos_token_id:
        if id_ is not None:
            return id_
    raise ValueError("the tokenizer has neither a BOS nor an EOS token for a text to start from")


def context_of(model: "PreTrainedModel") -> int:
    """The most tokens that a model reads at once. A recurrent model has no limit, and gets a large number."""
    config = model.config.get_text_config()
    return getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None) or 2**30


def require_causal(model: "PreTrainedModel") -> None:
    """Refuse a model that does not predict each token from the earlier ones alone."""
    import torch

    if model.can_generate() and not model.config.is_encoder_decoder:
        # BERT loads as a causal model too, so only a trial shows whether a model looks ahead.
        rows = model.config.get_text_config().vocab_size
        pairs = torch.tensor([[[rows // 2, rows // 3]], [[rows // 2, rows // 4]]], device=model.device)
        with evaluating(model), torch.no_grad():
            one, other = (model(input_ids=pair, use_cache=False).logits[0, 0] for pair in pairs)
        rounding = max(1e-4, 8 * torch.finfo(model.dtype).eps) * one.abs().max()
        if not (one - other).abs().max() > rounding:
            return
    raise ValueError(f"{type(model).__name__} is not a causal language model, such as Llama or GPT-2")


@contextmanager
def evaluating(model: "PreTrainedModel") -> Iterator[None]:
    """Turn dropout off, and give each module its mode back afterwards."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode
