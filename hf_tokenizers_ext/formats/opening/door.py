"""The one way in: every function and command opens the tokenizer that it is given here."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeAlias, overload

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ...runtime.api.tokenizer import PipelineTokenizer
from ...speeding.changing import Changeable
from ...speeding.subclasses import on_kernels
from ..vocabularies.reading import Reading
from .loading import from_object, load, load_file, reloaded, tolerate
from .locating import locate
from .model_classes import auto_tokenizer, may_depart, say_which_is_followed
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
    """Open a Hub id, a folder, a file or an object as what the caller needs. No code of a folder is run.

    - "pipeline" gives one of our classes, for shards and exports, in which no class plays a part.
    - "class" gives a tokenizer on the kernels whose `with_model` keeps the model's own class.
    - "answers" gives whatever encodes and decodes as the source does, on the kernels or not.

    `pattern` is for tiktoken ranks. Other formats ignore it, so that one pattern serves a list of sources.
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
        return reloaded(source, installed.from_pretrained)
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
    """Give `changed` the class of `source` again, if that subclass of ours was opened as its base."""
    kind: Any = type(source)
    if isinstance(changed, kind) or not is_subclass_of_ours(kind):
        return changed
    try:
        return reloaded(changed, kind.from_pretrained)
    except ValueError as reason:
        raise ValueError(f"{kind.__name__} cannot carry this change: {reason}") from None


def _open_named(source: str | Path, need: Need, pattern: str | None, allow_different_ids: bool) -> Any:
    whole, is_ranks = source, False
    try:
        reading = Reading(str(source), path := locate(source))
        # `locate` fetches only the files that we read, but transformers knows neither `hf://` nor `~`.
        whole = path if path.is_file() or reading.name.startswith(("hf://", "~")) else source
        if is_ranks := reading.format == "tiktoken":
            reading.pattern = pattern
        has_class = reading.format == "tokenizers" or (path.is_dir() and not is_ranks)
        kind = reading.folder.model_class if has_class else None
        renumbers = need == "answers" and reading.format == "sentencepiece"  # T5's and XLM-R's classes do.
        if kind and (need == "class" or renumbers or lost_methods(kind)):
            stock = auto_tokenizer(whole if path.is_dir() else path.parent)
            say_which_is_followed(reading, stock, followed=type(stock).__name__)
            return stock
        own = load_file(reading, allow_different_ids)
    except (ValueError, OSError) as refusal:
        if need == "answers" and not is_ranks:  # transformers would guess the pattern of ranks.
            with suppress(ValueError):
                stock = auto_tokenizer(whole)
                warnings.warn(
                    f"{source} runs on transformers' {type(stock).__name__}: {refusal}", stacklevel=4
                )
                return stock
        raise
    if kind and may_depart(reading.folder, own.pipeline):
        with suppress(ValueError):  # A class that cannot be loaded gives no other ids.
            say_which_is_followed(reading, auto_tokenizer(reading.file.parent), followed=reading.file.name)
    return own
