"""The one way in: every function and command opens the tokenizer that it is given here."""

import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, TypeAlias, overload

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ...runtime.api.tokenizer import PipelineTokenizer
from ...speeding.changing import Changeable
from ...speeding.subclasses import on_kernels
from .loading import Reading, load, load_located, settings_folder, tolerate
from .locating import find_vocabulary, format_of, locate
from .model_classes import auto_tokenizer, may_depart, model_class, say_which_is_followed
from .objects import from_object
from .own_code import installed_class, is_subclass_of_ours, lost_methods

AnyTokenizer: TypeAlias = str | Path | Tokenizer | PreTrainedTokenizerBase
Opened: TypeAlias = PipelineTokenizer | Changeable
Need = Literal["pipeline", "class", "answers"]


@overload
def open_tokenizer(
    source: AnyTokenizer, need: Literal["pipeline"], *, allow_different_ids: bool = False
) -> PipelineTokenizer: ...
@overload
def open_tokenizer(source: AnyTokenizer, need: Literal["class"]) -> Opened: ...
@overload
def open_tokenizer(
    source: AnyTokenizer, need: Literal["answers"], *, pattern: str | None = None
) -> PreTrainedTokenizerBase: ...
def open_tokenizer(
    source: AnyTokenizer, need: Need, *, pattern: str | None = None, allow_different_ids: bool = False
) -> Any:
    """A Hub id, a folder, a file or an object, as what the caller needs. No code of a folder is run.

    - "pipeline" gives one of our classes, for shards and exports, in which no class plays a part.
    - "class" gives a tokenizer on the kernels whose `with_model` keeps the model's own class.
    - "answers" gives whatever encodes and decodes as the source does, on the kernels or not.

    `pattern` is for tiktoken ranks, and other formats ignore it, so that one serves a list of sources.
    """
    if isinstance(source, str | Path):
        source = _open_named(source, need, pattern, allow_different_ids)
    elif isinstance(source, Tokenizer):
        source = load(source)
    elif not isinstance(source, PreTrainedTokenizerBase):
        raise TypeError(f"expected a tokenizer, or its name or path, not a {type(source).__name__}")
    if need == "answers" or isinstance(source, PipelineTokenizer):
        return source
    if installed := installed_class(type(source)):
        return _as_class(installed, source)
    try:
        if not isinstance(source, PreTrainedTokenizerFast):
            raise ValueError("it is not a fast tokenizer, so its rules are Python code")
        if need == "class":
            return on_kernels(source)
        own = from_object(source, {"name_or_path": source.name_or_path})
    except ValueError as reason:
        raise ValueError(f"{type(source).__name__} cannot run on the kernels: {reason}") from None
    tolerate("the tokenizer", lost_methods(type(source), only_foreign=True), allow_different_ids)
    return own


def in_class_of(source: AnyTokenizer, changed: Opened) -> Any:
    """A subclass of ours that came as remote code is changed as its installed base, and is restored here."""
    kind = type(source)
    if isinstance(changed, kind) or not is_subclass_of_ours(kind):
        return changed
    try:
        return _as_class(kind, changed)
    except ValueError as reason:
        raise ValueError(f"{kind.__name__} cannot carry this change: {reason}") from None


def _as_class(kind: Any, tokenizer: PreTrainedTokenizerBase) -> Any:
    """Two copies of this code share no class, but each reads what the other saves."""
    with TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        other = kind.from_pretrained(folder)
    other.name_or_path = other.init_kwargs["name_or_path"] = tokenizer.name_or_path
    return other


def _open_named(
    source: str | Path, need: Need, pattern: str | None, allow_different_ids: bool
) -> PreTrainedTokenizerBase:
    whole, file_format = source, None
    try:
        path = locate(source)
        # `locate` fetches only the files that we read, but transformers knows neither `hf://` nor `~`.
        whole = path if path.is_file() or str(source).startswith(("hf://", "~")) else source
        file_format = format_of(file := find_vocabulary(path))
        folder = settings_folder(path, file) if path.is_dir() or file_format == "tokenizer.json" else None
        kind = None if file_format == "tiktoken" else model_class(folder)
        renumbers = need == "answers" and file_format == "sentencepiece"  # T5's and XLM-R's classes do.
        if kind and (need == "class" or renumbers or lost_methods(kind)):
            stock = auto_tokenizer(whole if path.is_dir() else path.parent)
            say_which_is_followed(source, file, stock, followed=type(stock).__name__)
            return stock
        reading = Reading(pattern if file_format == "tiktoken" else None)
        own = load_located(path, source, reading, {}, allow_different_ids)
    except (ValueError, OSError) as refusal:
        if need == "answers" and file_format != "tiktoken":  # transformers would guess the pattern of ranks.
            with suppress(ValueError):
                stock = auto_tokenizer(whole)
                warnings.warn(
                    f"{source} runs on transformers' {type(stock).__name__}: {refusal}", stacklevel=4
                )
                return stock
        raise
    if kind and folder and may_depart(kind, folder, own.pipeline):
        with suppress(ValueError):  # A class that cannot be loaded gives no other ids.
            say_which_is_followed(source, file, auto_tokenizer(folder), followed=file.name)
    return own
