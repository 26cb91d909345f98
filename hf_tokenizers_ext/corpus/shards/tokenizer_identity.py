"""What a manifest records of a tokenizer, so that no folder mixes the shards of two."""

import dataclasses
import hashlib
import json
from typing import Any

from ...runtime.api.presets import Preset, preset_of
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.jit.collector import paused_collector
from ...runtime.steps.patterns.folder_format_1 import VERBATIM
from ...runtime.steps.patterns.named import pattern_name, pattern_source
from .manifest import TokenizerIdentity

SAMPLING_SETTINGS = ("dropout", "alpha", "seed")  # A job never samples, so these decide no id.
NAMES_IN_DIGESTS = ("gpt2", "cl100k", "qwen", "o200k")  # Stored digests spell out every other pattern.


@paused_collector()
def identify(tokenizer: PipelineTokenizer) -> TokenizerIdentity:
    """A digest of all that decides the ids, and of nothing else: a new chat template keeps a job going.

    It is stored, so any change to it stops unfinished jobs from resuming.
    """
    preset: Any = preset_of(tokenizer.pipeline) or tokenizer.model
    is_whole = isinstance(preset, Preset) and preset.fits(preset.pipeline)
    tables = _fields_of(preset) if is_whole else _components_of(tokenizer)
    added = {index: token.__getstate__() for index, token in tokenizer.added_tokens_decoder.items()}
    description = json.dumps([tables, added], sort_keys=True, default=list, check_circular=False)
    return TokenizerIdentity(
        kind=type(tokenizer).__name__,
        highest_id=max(tokenizer.get_vocab().values()),
        sha256=hashlib.sha256(description.encode()).hexdigest(),
    )


def _fields_of(model: Preset) -> dict[str, Any]:
    tables = {
        field.name: getattr(model, field.name)
        for field in dataclasses.fields(model)
        if field.init and field.name not in SAMPLING_SETTINGS
    }
    if "pattern" in tables:  # A pattern has a name in memory and is spelled out on disk.
        name, source = pattern_name(tables["pattern"]), pattern_source(tables["pattern"])
        tables["pattern"] = name if name in NAMES_IN_DIGESTS else source.removeprefix(VERBATIM)
    if vocab := tables.get("vocab"):
        ids = sorted(listed := list(vocab.values()))
        tables["vocab"] = list(vocab) if ids == listed else sorted(vocab, key=vocab.get), ids
    return tables


def _components_of(tokenizer: PipelineTokenizer) -> dict[str, Any]:
    """The components as tokenizer.json has them, because a save does not change that form."""
    document = tokenizer.to_tokenizer_json()
    document["model"].pop("dropout", None)
    return {part: document[part] for part in ("normalizer", "pre_tokenizer", "model")}
