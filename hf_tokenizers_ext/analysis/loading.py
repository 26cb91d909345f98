"""Load a tokenizer for analysis without running anyone's code."""

import warnings
from pathlib import Path

from .vocabulary import Tokenizer


def load_any(source: str, pattern: str | None = None) -> Tokenizer:
    """One of our classes where `load` accepts the source, and otherwise what `AutoTokenizer` makes of it.

    `pattern` is for a file of tiktoken ranks; a folder or a Hub id names its own.
    """
    from transformers import AutoTokenizer

    from ..formats.loading import load, read

    pattern = pattern if source.lower().endswith(".tiktoken") else None
    if Path(source).is_file():
        tokenizer, original = read(source, pattern, special_tokens=None, revision=None, settings={})
        if original.caveats:
            differences = "; ".join(original.caveats)
            warnings.warn(f"{source}: its own library can give other ids: {differences}", stacklevel=2)
        return tokenizer
    try:
        return load(source, pattern)
    except (ValueError, OSError) as refusal:
        try:
            tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        except Exception:  # of many kinds, none of which says more than our refusal
            raise refusal from None
        # Given a model's config alone, transformers builds a tokenizer of nothing but special tokens.
        if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
            raise
        return tokenizer
