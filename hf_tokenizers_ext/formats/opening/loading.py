"""`load`: any supported vocabulary as one of our tokenizers."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ...runtime.api.backend_reading import read_backend
from ...runtime.api.preset_tokenizers import BERT_SETTINGS, class_for
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.folder.saving import changeable_settings
from ...runtime.folder.transformers_versions import native_special_tokens
from ..comparison import Counterpart
from ..files import blaming
from ..vocabularies.reading import Reading
from .hub import CLIENT_OPTIONS
from .locating import locate
from .own_code import installed_class, lost_class, lost_methods, lost_subclass

ALLOW_DIFFERENT_IDS = "to accept that, give --allow-different-ids (allow_different_ids=True in Python)"


def load(
    source: str | Path | Tokenizer | PreTrainedTokenizerBase,
    pattern: str | None = None,
    *,
    special_tokens: Mapping[str, int] | None = None,
    revision: str | None = None,
    subfolder: str | None = None,
    as_plamo: bool = False,
    allow_different_ids: bool = False,
    **settings: Any,
) -> PipelineTokenizer:
    """Read a tokenizer as data, and return it as one of our classes. No code that comes with it is run.

    `source` is a file, a folder, a Hub id, or `hf://owner/name/path` for a file or folder inside a Hub
    repository. A local path wins over a Hub id. Data sets and Spaces are `hf://datasets/...` and
    `hf://spaces/...`. `subfolder` names the folder inside the source that holds the tokenizer, and `revision`
    a branch, tag or commit. You can also write `hf://owner/name@revision/path`, with `%2F` for a `/` in a
    branch's name. If the Hub cannot be reached, its cache is read. A tokenizer object of `tokenizers` or
    transformers gives a copy, with the pipeline that it has now.

    `pattern` and `special_tokens` are for tiktoken ranks: the name of a split pattern or a regular expression
    in tiktoken's syntax, and each special token's id. `as_plamo` converts a sentencepiece unigram model with
    byte fallback to an `AhoCorasickTokenizer`. That drops its normalizer and its added space, so it needs
    `allow_different_ids` too.

    Other keywords are those of `from_pretrained`. `token`, `cache_dir`, `local_files_only`, `force_download`
    and `proxies` go to the Hub's client. The rest, such as `pad_token` or `model_max_length`, override the
    saved settings. A keyword that only a model's own class understands, such as T5's `extra_ids`, is refused.

    Raises `FileNotFoundError` if there is no vocabulary, and `ValueError` for a file that is damaged, is over
    256 MiB, or has a component that cannot be run. It also raises `ValueError` if the ids could differ from
    those of the file's own library or class, as for Whisper's class, a slow class or remote code.
    `allow_different_ids=True` turns that error into a warning.
    """
    client = _take_loader_options(settings)
    if isinstance(source, Tokenizer | PreTrainedTokenizerBase):
        if pattern or special_tokens or as_plamo or revision or subfolder:
            raise ValueError("the options that say where and how to read a file do not apply to an object")
        return _copy_of(source, settings, allow_different_ids)
    path = locate(source, revision, subfolder, **client)
    reading = Reading(str(source), path, settings, pattern, special_tokens, as_plamo)
    return load_file(reading, allow_different_ids)


def load_file(reading: Reading, allow_different_ids: bool) -> PipelineTokenizer:
    tokenizer, original = read(reading)
    tolerate(reading.name, original.caveats, allow_different_ids)
    return tokenizer


def _take_loader_options(settings: dict[str, Any]) -> dict[str, Any]:
    """Take `from_pretrained`'s own options out of `settings`, and return those for the Hub's client."""
    if settings.pop("from_slow", None):
        raise ValueError("load cannot obey from_slow: name the file to read, such as the tokenizer.model")
    for option in "trust_remote_code", "use_fast":  # Neither option could change the result.
        settings.pop(option, None)
    settings.setdefault("token", settings.pop("use_auth_token", None))
    return {name: value for name in CLIENT_OPTIONS if (value := settings.pop(name, None)) is not None}


def tolerate(source: str, caveats: Sequence[str], allow_different_ids: bool) -> None:
    """Refuse a tokenizer whose ids can change for the reasons in `caveats`, or only warn if allowed."""
    if caveats:
        changes = f"{source}: ids can change: {'; '.join(caveats)}"
        if not allow_different_ids:
            raise ValueError(f"{changes}; {ALLOW_DIFFERENT_IDS}")
        warnings.warn(changes, stacklevel=4)


def _copy_of(source: Any, settings: dict[str, Any], allow_different_ids: bool) -> PipelineTokenizer:
    if isinstance(source, Tokenizer):
        return from_object(source, settings)
    is_stock = isinstance(source, PreTrainedTokenizerFast) and not installed_class(type(source))
    if is_stock or not allow_different_ids:  # Otherwise, reading the saved folder gives the warning.
        tolerate("the tokenizer", lost_methods(type(source)), allow_different_ids)
    if is_stock:
        return from_object(source, settings)
    return reloaded(source, load, allow_different_ids=allow_different_ids, **settings)


def from_object(original: Tokenizer | PreTrainedTokenizerFast, settings: dict[str, Any]) -> PipelineTokenizer:
    """Our tokenizer with an object's present pipeline and general settings, but not its class's methods."""
    refused = sorted(settings.keys() & {"add_prefix_space", "legacy", *BERT_SETTINGS})
    if isinstance(original, PreTrainedTokenizerFast):
        settings = native_special_tokens(changeable_settings(original)) | settings
        original = original.backend_tokenizer
    source = read_backend(original)
    if (kind := class_for(source.pipeline)) is PipelineTokenizer and refused:
        raise ValueError(
            f"{' and '.join(refused)} cannot be applied to this pipeline; change its steps instead"
        )
    return kind(tokenizer_object=source, **settings)


def reloaded(tokenizer: PreTrainedTokenizerBase, loader: Callable[..., Any], /, **options: Any) -> Any:
    """Save a tokenizer and load it again. Two copies of this code share no class, only their files."""
    with TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        other = loader(folder, **options)
    other.name_or_path = other.init_kwargs["name_or_path"] = tokenizer.name_or_path
    return other


def read(reading: Reading) -> tuple[PipelineTokenizer, Counterpart]:
    """The tokenizer in a local file or folder, and the library that it comes from."""
    with blaming(reading.file):
        if reading.format != "tiktoken" and (reading.pattern, reading.special_tokens) != (None, None):
            raise ValueError("a pattern and special tokens can be given only with tiktoken ranks")
        if reading.format != "sentencepiece" and reading.as_plamo:
            raise ValueError("--as-plamo (as_plamo=True in Python) converts only a sentencepiece model")
        # A reader is imported only for its own format, because some need further libraries.
        reader = import_module(f"..vocabularies.{reading.format}_format", __package__)
        tokenizer, original = reader.read(reading)
        # Our classes take the place of the remote code that comes with PLaMo's table and with tiktoken ranks.
        lost = (lost_subclass if reading.format in ("plamo", "tiktoken") else lost_class)(reading.folder)
    # The name of a temporary folder would give `datasets` another fingerprint at every load.
    tokenizer.name_or_path = tokenizer.init_kwargs["name_or_path"] = reading.name
    return tokenizer, replace(original, caveats=(*lost, *original.caveats))
