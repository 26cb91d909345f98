"""The class of transformers that a folder names. In version 5 it builds its own steps, not the file's."""

import inspect
import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ...runtime.api.backend_reading import read_backend
from ...runtime.engine.pipeline import Pipeline
from ...runtime.folder.transformers_versions import IS_V4
from ..comparison import AWKWARD_LINES
from ..files import read_text
from ..vocabularies.settings import declared_class, saved_settings
from .own_code import remote_classes


def model_class(folder: Path | None) -> Any:
    """None if the folder names remote code, a slow class, or the class that only reads tokenizer.json."""
    kind = None if remote_classes(folder) else declared_class(folder)
    return None if kind is PreTrainedTokenizerFast else kind


def auto_tokenizer(source: str | Path) -> PreTrainedTokenizerBase:
    from transformers import AutoTokenizer  # It brings torch, if that is installed.

    try:
        if Path(source).is_file():
            return PreTrainedTokenizerFast(tokenizer_file=str(source))
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except Exception as error:  # transformers raises many kinds.
        raise ValueError(f"AutoTokenizer cannot load {source}: {error}") from error
    # Given a model's config alone, transformers builds a tokenizer of nothing but special tokens.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise ValueError(f"AutoTokenizer finds no vocabulary in {source}")
    return tokenizer


def may_depart(kind: Any, folder: Path, pipeline: Pipeline) -> bool:
    """Whether the class, built without a vocabulary, has other steps. `AutoTokenizer` would take seconds."""
    if IS_V4:
        return False
    taken = inspect.signature(kind).parameters
    flags = {name: on for name, on in saved_settings(folder).items() if name in taken and type(on) is bool}
    try:
        return _steps(read_backend(kind(**flags).backend_tokenizer).pipeline) != _steps(pipeline)
    except Exception:  # Some classes cannot be built without files.
        return True


def say_which_is_followed(source: object, file: Path, stock: PreTrainedTokenizerBase, followed: str) -> None:
    """Warn if the class and its tokenizer.json give a text different ids."""
    if IS_V4 or file.name != "tokenizer.json" or not isinstance(stock, PreTrainedTokenizerFast):
        return
    try:
        backends = Tokenizer.from_str(read_text(file)), deepcopy(stock.backend_tokenizer)
    except Exception:  # `tokenizers` raises nothing narrower for a step that is Python code.
        return
    for backend in backends:
        backend.no_padding()
        backend.no_truncation()
    for line in AWKWARD_LINES:
        written, built = (backend.encode(line, add_special_tokens=False).ids for backend in backends)
        if written != built:
            warnings.warn(
                f"{source}: {type(stock).__name__}, which AutoTokenizer gives, and tokenizer.json disagree "
                f"on the ids of texts such as {line[:40]!r}; following {followed}",
                stacklevel=4,
            )
            return


def _steps(pipeline: Pipeline) -> list[Any]:
    """A class takes sentencepiece's table of characters from the file."""
    steps = (*pipeline.normalizers, *pipeline.pre_tokenizers)
    return [step for step in steps if type(step).__name__ != "Precompiled"]
