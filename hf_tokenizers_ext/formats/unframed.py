"""The settings of a file whose library has no template, and never reads a special token from text."""

from pathlib import Path
from typing import Any

from ..runtime.api.tokenizer import PipelineTokenizer
from ..runtime.engine.tokenizer_json import TokenizerJson
from .settings import construct, saved_settings


def construct_unframed(
    kind: type[PipelineTokenizer],
    source: TokenizerJson,
    roles: dict[str, Any],
    folder: Path | None,
    settings: dict[str, Any],
) -> PipelineTokenizer:
    """Alone it behaves as its library does. transformers' settings beside it count on transformers' ways."""
    saved = saved_settings(folder)
    edges = {key: saved[key] for key in ("add_bos_token", "add_eos_token") if key in saved}
    defaults = roles | {"split_special_tokens": not saved}
    return construct(kind, folder, defaults, tokenizer_object=source, **edges | settings)
