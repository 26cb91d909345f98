"""Speed up a tokenizer of transformers, or train one and save it as a self-contained folder."""

from importlib import import_module
from typing import Any

# Resolved on first use: importing transformers and datasets takes seconds that `hftok --help` should not pay.
_HOMES = {
    "AhoCorasickTokenizer": "runtime.api.preset_tokenizers",
    "PipelineTokenizer": "runtime.api.tokenizer",
    "RegexBPETokenizer": "runtime.api.preset_tokenizers",
    "TokenShards": "corpus.shards.token_shards",
    "TrainingConfig": "training",
    "WordPieceTokenizer": "runtime.api.preset_tokenizers",
    "load": "formats",
    "patch_transformers": "speeding",
    "speed_up": "speeding",
    "train": "training",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
