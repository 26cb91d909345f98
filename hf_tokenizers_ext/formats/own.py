"""Features work on this package's classes. A tokenizer that was loaded as remote code has its own."""

from transformers import PreTrainedTokenizerBase

from ..runtime.api.tokenizer import PipelineTokenizer
from .loading import load


def as_own(tokenizer: PreTrainedTokenizerBase) -> PipelineTokenizer | None:
    """The same tokenizer on the installed code, if any release of ours made it."""
    if isinstance(tokenizer, PipelineTokenizer):
        return tokenizer
    return load(tokenizer) if hasattr(tokenizer, "with_model") else None


def without_sampling(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """A copy with our BPE dropout or unigram sampling off. A tokenizer with neither is returned as it is."""
    if not getattr(getattr(tokenizer, "model", None), "is_random", False):
        return tokenizer
    own = require_own(tokenizer, "stop sampling")
    return own.with_model(own.pipeline.model.without_sampling())


def require_own(tokenizer: PreTrainedTokenizerBase, purpose: str) -> PipelineTokenizer:
    if (own := as_own(tokenizer)) is None:
        raise ValueError(
            f"only a tokenizer from `load` or `train` can {purpose}, not {type(tokenizer).__name__}"
        )
    return own
