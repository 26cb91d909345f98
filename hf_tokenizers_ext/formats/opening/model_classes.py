"""The class of transformers that a folder names. In version 5 it builds its own steps, not the file's."""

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
from ..vocabularies.reading import Reading
from ..vocabularies.settings import SettingsFolder, defaults_of
from ..vocabularies.tokenizers_format import stock_encoder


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


def may_depart(folder: SettingsFolder, pipeline: Pipeline) -> bool:
    """Whether the model's class has other steps. It is built without a vocabulary, which saves seconds."""
    if IS_V4:
        return False
    kind, taken = folder.model_class, defaults_of(folder.model_class)
    flags = {name: on for name, on in folder.saved.items() if name in taken and type(on) is bool}
    try:
        return _steps(read_backend(kind(**flags).backend_tokenizer).pipeline) != _steps(pipeline)
    except Exception:  # Some classes cannot be built without files.
        return True


def say_which_is_followed(reading: Reading, stock: PreTrainedTokenizerBase, followed: str) -> None:
    """Warn if the class and its tokenizer.json give a text different ids."""
    if IS_V4 or reading.file.name != "tokenizer.json" or not isinstance(stock, PreTrainedTokenizerFast):
        return
    try:
        backends = Tokenizer.from_str(read_text(reading.file)), deepcopy(stock.backend_tokenizer)
    except Exception:  # `tokenizers` raises nothing narrower for a step that is Python code.
        return
    written, built = (stock_encoder(backend, applies_template=False) for backend in backends)
    if differing := [line for line in AWKWARD_LINES if written([line]) != built([line])]:
        warnings.warn(
            f"{reading.name}: {type(stock).__name__}, which AutoTokenizer gives, and tokenizer.json disagree "
            f"on the ids of texts such as {differing[0][:40]!r}; following {followed}",
            stacklevel=4,
        )


def _steps(pipeline: Pipeline) -> list[Any]:
    """The steps to compare. `Precompiled` is left out, because a class takes that table from the file."""
    steps = (*pipeline.normalizers, *pipeline.pre_tokenizers)
    return [step for step in steps if type(step).__name__ != "Precompiled"]
