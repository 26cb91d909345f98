"""`tokenizer.json`, the file of the `tokenizers` library. The runtime parses it and writes it."""

import functools
from collections import ChainMap
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import tokenizers
from transformers import PreTrainedTokenizerFast

from ...runtime.api.preset_tokenizers import class_for
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.tokenizer_json import parse_tokenizer_json
from ...runtime.folder.files import SECTION, read_section
from ...runtime.jit.collector import paused_collector
from ..comparison import Counterpart, Encode
from ..files import json_bytes, read_json_object, read_text
from .class_settings import as_its_class_has_it, class_overrides
from .settings import clean_copy, construct, implied_settings, saved_settings
from .unigram_rule import TIES_CAVEAT

_OWN_RULES = "tokenizers differs from sentencepiece on ties, combining marks and user-defined pieces"


def read(file: Path, folder: Path | None, settings: dict[str, Any]) -> tuple[PipelineTokenizer, Counterpart]:
    with paused_collector():
        document = read_json_object(file)
        if not isinstance(document.get("model"), dict) or "vocab" not in document["model"]:
            raise ValueError("not a tokenizer.json: it has no model with a vocab")
        section = read_section(saved_settings(folder).get(SECTION))
        source = parse_tokenizer_json(document, str(file), section)
        del document  # before the collector can visit its lists
    source, components = as_its_class_has_it(source, file, folder)
    added = {token.content: id_ for id_, token in source.added_tokens.items()}
    implied = implied_settings(folder, ChainMap(source.pipeline.model.vocab, added))
    settings = class_overrides(folder, source.pipeline, settings) | settings
    kind = class_for(source.pipeline)
    tokenizer = construct(
        kind, folder, implied, tokenizer_file=str(file), tokenizer_object=source, **settings
    )
    if tokenizer._needs_code:
        return tokenizer, Counterpart("its saved copy", lambda: _reread(tokenizer), applies_template=True)
    return tokenizer, counterpart(functools.partial(_open_backend, file, folder, components))


def _reread(tokenizer: PipelineTokenizer) -> Encode:
    """What the stock backend cannot run can be checked only against what we read back."""
    source = parse_tokenizer_json(tokenizer.to_tokenizer_json())
    pipeline = replace(source.pipeline, model=source.pipeline.model.without_sampling())
    again = type(tokenizer)(tokenizer_object=replace(source, pipeline=pipeline))
    return lambda texts: again(texts)["input_ids"]


def _open_backend(file: Path, folder: Path | None, components: dict[str, Any]) -> tokenizers.Tokenizer:
    if folder is None:
        return tokenizers.Tokenizer.from_str(read_text(file))
    with clean_copy(folder) as scratch:
        (scratch / "tokenizer.json").write_bytes(read_text(file).encode())
        backend = PreTrainedTokenizerFast.from_pretrained(str(scratch)).backend_tokenizer
    for part, component in components.items():
        setattr(backend, part, component)
    return backend


def write(tokenizer: PipelineTokenizer, out: Path) -> tuple[dict[Path, bytes], Counterpart]:
    if tokenizer.pipeline.model.has_stock_twin and not tokenizer._has_own_components:
        content, caveats = json_bytes(tokenizer.to_tokenizer_json()), []
    else:
        content = copy(tokenizer).backend_tokenizer.to_str(pretty=True).encode()
        caveats = [_OWN_RULES if tokenizer._has_own_components else TIES_CAVEAT]
    return {out: content}, counterpart(functools.partial(tokenizers.Tokenizer.from_buffer, content), *caveats)


def counterpart(open_backend: Callable[[], tokenizers.Tokenizer], *caveats: str) -> Counterpart:
    def open_encoder() -> Encode:
        try:
            backend = open_backend()
        except Exception as error:  # the library raises nothing narrower
            raise ValueError(f"tokenizers cannot read this vocabulary to check it: {error}") from error
        backend.no_truncation()
        backend.no_padding()
        if hasattr(backend.model, "dropout"):
            backend.model.dropout = None
        return lambda texts: [encoding.ids for encoding in backend.encode_batch_fast(texts)]

    return Counterpart("tokenizers", open_encoder, caveats, applies_template=True)
