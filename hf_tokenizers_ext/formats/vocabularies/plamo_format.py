"""PLaMo 2's folder: `tokenizer.jsonl` and its settings. The runtime parses the table."""

import functools
from pathlib import Path
from typing import Any

from ...runtime.api.preset_tokenizers import AhoCorasickTokenizer
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.folder.files import CONFIG_FILE
from ...runtime.folder.transformers_versions import USUAL_ROLES
from ...runtime.models.plamo import PlamoUnigram
from ...runtime.models.plamo_jsonl import write_tokenizer_jsonl
from ..comparison import Counterpart
from ..files import json_bytes
from ..kinds import require_model
from .settings import EDGES, construct
from .unigram_rule import plain_encoder

_KEPT_SETTINGS = (
    *USUAL_ROLES,
    *EDGES,
    "chat_template",
    "clean_up_tokenization_spaces",
    "model_max_length",
    "padding_side",
    "truncation_side",
)


def read(file: Path, folder: Path | None, settings: dict[str, Any]) -> tuple[PipelineTokenizer, Counterpart]:
    tokenizer = construct(AhoCorasickTokenizer, folder, {}, vocab_file=str(file), **settings)
    return tokenizer, _counterpart(tokenizer)


def write(tokenizer: PipelineTokenizer, out: Path) -> tuple[dict[Path, bytes], Counterpart]:
    model = require_model(tokenizer, PlamoUnigram, "fit PLaMo's format")
    config = {
        "tokenizer_class": "Plamo2Tokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_plamo.Plamo2Tokenizer", None]},
        "added_tokens_decoder": {i: t.__getstate__() for i, t in tokenizer.added_tokens_decoder.items()},
        **{name: getattr(tokenizer, name) for name in _KEPT_SETTINGS},
    }
    files = {
        out / "tokenizer.jsonl": write_tokenizer_jsonl(model).encode(),
        out / CONFIG_FILE: json_bytes(config),
    }
    return files, _counterpart(tokenizer)


def _counterpart(tokenizer: PipelineTokenizer) -> Counterpart:
    return Counterpart("the PLaMo rule", functools.partial(plain_encoder, tokenizer))
