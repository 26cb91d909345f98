"""The settings around a vocabulary: those saved beside it, and those its transformers class implies.

GPT-2's files never say that `<|endoftext|>` ends a text. Only the defaults of `GPT2Tokenizer` do.
"""

import inspect
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import transformers

from ..runtime.kernel_tokenizer import KernelTokenizer
from .files import read_json_object

ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
CONFIG_FILE = "tokenizer_config.json"

# transformers' own table imports torch, which takes several times as long as a load.
_COMMON_CLASSES = {"gpt2": "GPT2Tokenizer", "bert": "BertTokenizer", "roberta": "RobertaTokenizer"}


def saved_settings(folder: Path | None) -> dict[str, Any]:
    return _read(folder, "special_tokens_map.json") | _read(folder, CONFIG_FILE)


def declared_class_name(folder: Path | None) -> str | None:
    """The tokenizer class that the folder names, itself or through its model's type."""
    if name := _read(folder, CONFIG_FILE).get("tokenizer_class"):
        return str(name)
    config = _read(folder, "config.json")
    if name := config.get("tokenizer_class") or _COMMON_CLASSES.get(str(config.get("model_type"))):
        return str(name)
    if "model_type" not in config:
        return None
    from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

    name = TOKENIZER_MAPPING_NAMES.get(str(config["model_type"]))
    return name[-1] if isinstance(name, tuple) else name  # a (slow, fast) pair on transformers 4


def stock_class(name: str | None) -> Any:
    """transformers' class of this name, if it has one that runs on `tokenizers`."""
    if name is None or "Tokenizer" not in name:
        return None
    for spelling in (name + "Fast", name, name.removesuffix("Fast")):
        found = getattr(transformers, spelling, None)
        if isinstance(found, type) and issubclass(found, transformers.PreTrainedTokenizerFast):
            return found
    return None


def implied_settings(folder: Path | None, vocabulary: Container[str]) -> dict[str, Any]:
    """What the folder leaves to the defaults of the class it names."""
    stock = stock_class(declared_class_name(folder))
    if stock in (None, transformers.PreTrainedTokenizerFast):
        return {}
    implied = {role: token for role, token in default_roles(stock).items() if token in vocabulary}
    implied["model_input_names"] = list(stock.model_input_names)
    saved = saved_settings(folder)
    return {name: value for name, value in implied.items() if name not in saved}


def default_roles(stock: type) -> dict[str, str]:
    arguments = inspect.signature(stock).parameters
    defaults = {role: arguments[role].default for role in ROLES if role in arguments}
    return {role: token for role, token in defaults.items() if isinstance(token, str)}


def construct(
    kind: type[KernelTokenizer], folder: Path | None, defaults: dict[str, Any], /, **settings: Any
) -> KernelTokenizer:
    """Make a tokenizer. The folder's settings override `defaults`, and `settings` override both."""
    saved = saved_settings(folder)
    settings = {name: value for name, value in defaults.items() if name not in saved} | settings
    if folder is None:
        return kind(**settings)
    with trusting_settings(folder):
        return kind.from_pretrained(str(folder), **settings)


@contextmanager
def trusting_settings(folder: Path) -> Iterator[None]:
    """transformers uses settings unchecked, so one of the wrong type fails somewhere deep inside it."""
    _read(folder, "added_tokens.json")
    try:
        yield
    except (TypeError, LookupError, AttributeError, OverflowError) as error:
        raise ValueError(
            f"{folder}: a setting in {CONFIG_FILE} or beside it is unusable: {error!r}"
        ) from error


def _read(folder: Path | None, name: str) -> dict[str, Any]:
    return read_json_object(folder / name) if folder and (folder / name).is_file() else {}
