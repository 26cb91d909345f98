"""Load a tokenizer for analysis without running anyone's code."""

import warnings
from pathlib import Path

from transformers import PreTrainedTokenizerFast

from ..formats import load
from ..formats.opening.locating import find_vocabulary, format_of, locate
from .vocabulary import Tokenizer


def load_any(source: str, pattern: str | None = None) -> Tokenizer:
    """One of our classes where `load` accepts the source, and otherwise, with a warning, a stock one.

    `pattern` is for tiktoken ranks, and other formats ignore it, so that one serves a list of sources.
    """
    path = file_format = None
    try:
        path = locate(source, revision=None)
        file_format = format_of(find_vocabulary(path))
        if file_format == "sentencepiece" and path.is_dir() and (stock := _load_stock(path)):
            return stock  # its class may add or renumber tokens
        return load(path, pattern if file_format == "tiktoken" else None)
    except (ValueError, OSError) as refusal:
        # transformers would guess the pattern of tiktoken ranks.
        stock = None if file_format == "tiktoken" else _load_stock(_whole_source(source, path))
        if stock is None:
            raise
        warnings.warn(f"{source} runs on transformers' {type(stock).__name__}: {refusal}", stacklevel=2)
        return stock


def _whole_source(source: str, path: Path | None) -> str | Path:
    """`locate` fetches only the files that we read, and transformers does not know `hf://`."""
    return path if path and (path.is_file() or source.startswith("hf://")) else source


def _load_stock(source: str | Path) -> Tokenizer | None:
    from transformers import AutoTokenizer  # brings torch, if it is installed

    try:
        if Path(source).is_file():
            tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(source))
        else:
            tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except Exception:  # of many kinds, none of which says more than our refusal
        return None
    # Given a model's config alone, transformers builds a tokenizer of nothing but special tokens.
    return tokenizer if len(tokenizer) > len(tokenizer.added_tokens_decoder) + 1 else None
