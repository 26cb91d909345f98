"""Checks and probes need each text to have one encoding."""

from dataclasses import replace
from typing import Any


def without_sampling(tokenizer: Any) -> Any:
    """A copy with our BPE dropout or unigram sampling off. A tokenizer with neither is returned as it is."""
    model: Any = getattr(tokenizer, "model", None)
    if not getattr(model, "is_random", False):
        return tokenizer
    steady = replace(model, dropout=0.0) if hasattr(model, "dropout") else replace(model, alpha=None)
    return tokenizer.with_model(steady)
