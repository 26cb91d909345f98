"""Settings that only a model's own tokenizer class understands, and through which it overrides its file.

We do not imitate such a class. Where a folder's settings may matter, the class is built and asked.
"""

import inspect
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...runtime.api.backend_reading import read_backend
from ...runtime.api.live import STEP_FIELDS
from ...runtime.api.preset_tokenizers import BERT_SETTINGS, RegexBPETokenizer, WordPieceTokenizer, class_for
from ...runtime.engine.pipeline import Pipeline
from ...runtime.engine.tokenizer_json import TokenizerJson
from ..files import read_text
from .settings import EDGES, clean_copy, declared_class, saved_settings

_PIPELINE_OPTIONS = ("fix_mistral_regex", "gguf_file")  # of every class
_OBEYED = {RegexBPETokenizer: ("add_prefix_space",), WordPieceTokenizer: BERT_SETTINGS}
_NOT_ABOUT_IDS = ("clean_up_tokenization_spaces", "errors", "model_max_length", "padding_side")


def class_overrides(folder: Path | None, pipeline: Pipeline, asked: dict[str, Any]) -> dict[str, Any]:
    """For the settings that our class obeys, the values on which the folder's class goes.

    Refuses what is `asked` of the folder's class alone.
    """
    stock, saved, obeyed = (
        declared_class(folder),
        saved_settings(folder),
        _OBEYED.get(class_for(pipeline), ()),
    )
    defaults = _defaults(stock)
    refused = [name for name in _PIPELINE_OPTIONS if asked.get(name)]
    refused += [
        name
        for name, default in defaults.items()
        if asked.get(name) not in (None, saved.get(name, default)) and name not in (*EDGES, *obeyed)
    ]
    if saved.get("fix_mistral_regex") and len(pipeline.model.vocab) > 100_000:
        is_fixed = any(r"\p{Lu}" in str(getattr(step, "pattern", "")) for step in pipeline.pre_tokenizers)
        refused += [] if is_fixed else ["fix_mistral_regex"]
    if refused:
        raise ValueError(
            f"only transformers' own class can apply {' and '.join(refused)}; "
            "use speed_up(AutoTokenizer.from_pretrained(...)), which keeps that class"
        )
    if stock is None:
        return {}
    values = {name: saved.get(name, defaults[name]) for name in obeyed if name in defaults}
    if "strip_accents" in values and values["strip_accents"] is None:
        values["strip_accents"] = (values | asked).get("do_lower_case")
    return {name: None for name in BERT_SETTINGS if name in obeyed} | values


def as_its_class_has_it(
    source: TokenizerJson, file: Path, folder: Path | None
) -> tuple[TokenizerJson, dict[str, Any]]:
    """The file with what the folder's settings change in it, and the components of `tokenizers` for that."""
    stock, saved, pipeline = declared_class(folder), saved_settings(folder), source.pipeline
    defaults, obeyed = _defaults(stock), _OBEYED.get(class_for(pipeline), ())
    in_file = dict(zip(EDGES, map(bool, (pipeline.template.before, pipeline.template.after)), strict=True))
    sets_template = stock and "update_post_processor" in stock.__init__.__code__.co_names
    edges = {name: saved.get(name, defaults.get(name, False if sets_template else None)) for name in EDGES}
    has_other_edges = any(wanted not in (None, in_file[name]) for name, wanted in edges.items())
    is_tuned = any(
        saved.get(name) not in (default, None, {}, [])
        for name, default in defaults.items()
        if name not in (*EDGES, *obeyed, "trim_offsets")
    )
    has_other_trim = saved.get("trim_offsets") not in (None, defaults.get("trim_offsets"))
    if not (defaults and (has_other_edges or has_other_trim or is_tuned)):
        return source, {}
    from transformers import AutoTokenizer  # it knows which folders name a wrong class, but imports torch

    with clean_copy(folder) as copy:
        (copy / "tokenizer.json").write_bytes(read_text(file).encode())
        backend = AutoTokenizer.from_pretrained(str(copy), trust_remote_code=False).backend_tokenizer
    theirs = read_backend(backend).pipeline
    # Without such settings, steps that differ are the class's guess, and the file knows better.
    parts = {"post_processor": "template"} | (STEP_FIELDS if is_tuned else {})
    changed = replace(pipeline, **{field: getattr(theirs, field) for field in parts.values()})
    return replace(source, pipeline=changed), {part: getattr(backend, part) for part in parts}


def _defaults(stock: Any) -> dict[str, Any]:
    """The arguments of the class that may bear on its pipeline."""
    arguments = inspect.signature(stock).parameters.values() if stock else ()
    return {
        each.name: each.default
        for each in arguments
        if each.default is not each.empty
        and (each.name in EDGES or not each.name.endswith(("_token", "_tokens", "_file")))
        and each.name not in ("vocab", "merges", *_NOT_ABOUT_IDS)
    }
