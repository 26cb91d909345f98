"""Features work on this package's classes. A tokenizer that was loaded as remote code has its own."""

from transformers import PreTrainedTokenizerBase

from ..runtime.api.tokenizer import PipelineTokenizer
from .opening.loading import load
from .opening.own_code import lost_methods


def as_own(tokenizer: PreTrainedTokenizerBase) -> PipelineTokenizer | None:
    """The same tokenizer on the installed code, if it is of a class of any release of ours."""
    if isinstance(tokenizer, PipelineTokenizer):
        return tokenizer
    is_ours = hasattr(tokenizer, "with_model") and not lost_methods(type(tokenizer))
    return load(tokenizer) if is_ours else None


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
