"""Settings that only a model's own tokenizer class understands, and through which it overrides its file.

We do not imitate such a class. Where a folder's settings may matter, the class is built and asked.
"""

from dataclasses import replace
from typing import Any

from ...runtime.api.backend_reading import read_backend
from ...runtime.api.live import STEP_FIELDS
from ...runtime.api.preset_tokenizers import BERT_SETTINGS, RegexBPETokenizer, WordPieceTokenizer, class_for
from ...runtime.engine.pipeline import Pipeline
from ...runtime.engine.tokenizer_json import TokenizerJson
from ..files import read_text
from .reading import Reading
from .settings import EDGES, SettingsFolder, defaults_of

_PIPELINE_OPTIONS = ("fix_mistral_regex", "gguf_file")  # Every class of transformers takes these.
_OBEYED = {RegexBPETokenizer: ("add_prefix_space",), WordPieceTokenizer: BERT_SETTINGS}
_NOT_ABOUT_IDS = ("clean_up_tokenization_spaces", "errors", "model_max_length", "padding_side")


def class_overrides(folder: SettingsFolder, pipeline: Pipeline, asked: dict[str, Any]) -> dict[str, Any]:
    """The values that the folder's class would use, for the settings that our class obeys.

    A setting in `asked` that only the folder's class can apply is refused.
    """
    saved, defaults, obeyed = folder.saved, _defaults(folder), _OBEYED.get(class_for(pipeline), ())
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
    if folder.stock_class is None:
        return {}
    values = {name: saved.get(name, defaults[name]) for name in obeyed if name in defaults}
    if "strip_accents" in values and values["strip_accents"] is None:
        values["strip_accents"] = (values | asked).get("do_lower_case")
    return {name: None for name in BERT_SETTINGS if name in obeyed} | values


def as_its_class_has_it(source: TokenizerJson, reading: Reading) -> tuple[TokenizerJson, dict[str, Any]]:
    """The file as the folder's settings change it, and the changed parts as components of `tokenizers`."""
    folder, pipeline = reading.folder, source.pipeline
    saved, defaults, obeyed = folder.saved, _defaults(folder), _OBEYED.get(class_for(pipeline), ())
    in_file = dict(zip(EDGES, map(bool, (pipeline.template.before, pipeline.template.after)), strict=True))
    sets_template = defaults and "update_post_processor" in folder.stock_class.__init__.__code__.co_names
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
    from transformers import AutoTokenizer  # It knows which folders name a wrong class, but imports torch.

    with folder.clean_copy({"tokenizer.json": read_text(reading.file)}) as copy:
        backend = AutoTokenizer.from_pretrained(str(copy), trust_remote_code=False).backend_tokenizer
    theirs = read_backend(backend).pipeline
    # Unless a setting tunes them, the class's steps are only its guess, and the file knows better.
    parts = {"post_processor": "template"} | (STEP_FIELDS if is_tuned else {})
    changed = replace(pipeline, **{field: getattr(theirs, field) for field in parts.values()})
    return replace(source, pipeline=changed), {part: getattr(backend, part) for part in parts}


def _defaults(folder: SettingsFolder) -> dict[str, Any]:
    """The defaults of the arguments that may bear on the pipeline of the folder's class."""
    return {
        name: default
        for name, default in defaults_of(folder.stock_class).items()
        if (name in EDGES or not name.endswith(("_token", "_tokens", "_file")))
        and name not in ("vocab", "merges", *_NOT_ABOUT_IDS)
    }
