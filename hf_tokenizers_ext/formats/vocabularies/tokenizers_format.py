"""`tokenizer.json`, the file of the `tokenizers` library. The runtime parses it and writes it."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import tokenizers
from transformers import PreTrainedTokenizerFast

from ...runtime.api.preset_tokenizers import class_for
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.tokenizer_json import TokenizerJson, parse_tokenizer_json
from ...runtime.folder.files import SECTION, read_section
from ...runtime.jit.collector import paused_collector
from ..comparison import Counterpart, Encode
from ..files import json_bytes, read_json_object, read_text
from .class_settings import as_its_class_has_it, class_overrides
from .reading import Reading
from .settings import default_roles

_TIES = "the libraries settle ties between segmentations differently"
_OWN_RULES = "tokenizers differs from sentencepiece on ties, combining marks and user-defined pieces"


def read(reading: Reading) -> tuple[PipelineTokenizer, Counterpart]:
    file, folder = reading.file, reading.folder
    with paused_collector():
        document = read_json_object(file)
        if not isinstance(document.get("model"), dict) or "vocab" not in document["model"]:
            raise ValueError("not a tokenizer.json: it has no model with a vocab")
        source = parse_tokenizer_json(document, str(file), read_section(folder.saved.get(SECTION)))
        del document  # The collector would visit its lists as soon as the pause ends.
    source, components = as_its_class_has_it(source, reading)
    settings = class_overrides(folder, source.pipeline, reading.settings) | reading.settings
    kind, implied = class_for(source.pipeline), _implied_settings(folder.stock_class, source)
    tokenizer = folder.construct(kind, implied, tokenizer_file=str(file), tokenizer_object=source, **settings)
    if tokenizer._needs_code:
        return tokenizer, Counterpart("its saved copy", lambda: _reread(tokenizer), applies_template=True)
    return tokenizer, counterpart(lambda: _open_backend(reading, components))


def _implied_settings(stock: Any, source: TokenizerJson) -> dict[str, Any]:
    """The defaults of a model's class, except special tokens that the vocabulary lacks."""
    if stock in (None, PreTrainedTokenizerFast):
        return {}
    vocab, added = source.pipeline.model.vocab, {token.content for token in source.added_tokens.values()}
    roles = {role: token for role, token in default_roles(stock).items() if token in vocab or token in added}
    return {**roles, "model_input_names": list(stock.model_input_names)}


def _reread(tokenizer: PipelineTokenizer) -> Encode:
    """A pipeline that the stock backend cannot run is checked against our own reading of its export."""
    source = parse_tokenizer_json(tokenizer.to_tokenizer_json())
    pipeline = replace(source.pipeline, model=source.pipeline.model.without_sampling())
    again = type(tokenizer)(tokenizer_object=replace(source, pipeline=pipeline))
    return lambda texts: again(texts)["input_ids"]


def _open_backend(reading: Reading, components: dict[str, Any]) -> tokenizers.Tokenizer:
    if reading.folder.path is None:
        return tokenizers.Tokenizer.from_str(read_text(reading.file))
    with reading.folder.clean_copy({"tokenizer.json": read_text(reading.file)}) as scratch:
        backend = PreTrainedTokenizerFast.from_pretrained(str(scratch)).backend_tokenizer
    for part, component in components.items():
        setattr(backend, part, component)
    return backend


def write(tokenizer: PipelineTokenizer, out: Path) -> tuple[dict[Path, bytes], Counterpart]:
    if tokenizer.pipeline.model.has_stock_twin and not tokenizer._has_own_components:
        content, caveats = json_bytes(tokenizer.to_tokenizer_json()), []
    else:
        content = copy(tokenizer).backend_tokenizer.to_str(pretty=True).encode()
        caveats = [_OWN_RULES if tokenizer._has_own_components else _TIES]
    return {out: content}, counterpart(lambda: tokenizers.Tokenizer.from_buffer(content), *caveats)


def counterpart(open_backend: Callable[[], tokenizers.Tokenizer], *caveats: str) -> Counterpart:
    def open_encoder() -> Encode:
        try:
            return stock_encoder(open_backend(), applies_template=True)
        except Exception as error:  # The library raises nothing narrower.
            raise ValueError(f"tokenizers cannot read this vocabulary to check it: {error}") from error

    return Counterpart("tokenizers", open_encoder, caveats, applies_template=True)


def stock_encoder(backend: tokenizers.Tokenizer, applies_template: bool) -> Encode:
    """Encode on `backend`, whose truncation, padding and dropout are turned off for good."""
    backend.no_truncation()
    backend.no_padding()
    if hasattr(backend.model, "dropout"):
        backend.model.dropout = None
    return lambda texts: [each.ids for each in backend.encode_batch_fast(texts, False, applies_template)]
