"""The settings around a vocabulary: those saved beside it, and those its transformers class implies.

GPT-2's files never say that `<|endoftext|>` ends a text. Only the defaults of `GPT2Tokenizer` do.
"""

import inspect
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import transformers

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.tokenizer_json import TokenizerJson
from ...runtime.folder.files import CONFIG_FILE, SETTINGS_FILES, TEMPLATES_FOLDER
from ...runtime.folder.transformers_versions import USUAL_ROLES
from ..files import FileFault, json_bytes, read_json_object, read_text

EDGES = ("add_bos_token", "add_eos_token")

# transformers' own table imports torch, which takes several times as long as a load.
_COMMON_CLASSES = {"gpt2": "GPT2Tokenizer", "bert": "BertTokenizer", "roberta": "RobertaTokenizer"}


def _is_length(value: Any) -> bool:
    return value is None or (type(value) in (int, float) and value > 0)


def _are_names(value: Any) -> bool:
    return isinstance(value, list) and {type(name) for name in value} == {str}


def _is_chat_template(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(entry, dict) and _is_chat_template(entry) for entry in value)
    return _are_names(["", *value.values()]) if isinstance(value, dict) else isinstance(value, str | None)


# transformers stores these settings unchecked, so that a wrong one would fail only in use.
_USED_LATER = {
    "model_max_length": (_is_length, "a positive number"),
    "max_len": (_is_length, "a positive number"),
    "model_input_names": (_are_names, "a list of names"),
    "chat_template": (_is_chat_template, "a text, or texts by name"),
}


def saved_settings(folder: Path | None) -> dict[str, Any]:
    config = _read(folder, CONFIG_FILE)
    for name, (is_valid, expected) in _USED_LATER.items():
        if folder and name in config and not is_valid(config[name]):
            raise FileFault(
                folder / CONFIG_FILE, f"{name} cannot be {config[name]!r:.80}: expected {expected}"
            )
    return _read(folder, "special_tokens_map.json") | config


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


def declared_class(folder: Path | None) -> Any:
    return stock_class(declared_class_name(folder))


def implied_settings(folder: Path | None, vocabulary: Container[str]) -> dict[str, Any]:
    """What the folder leaves to the defaults of the class it names."""
    stock = declared_class(folder)
    if stock in (None, transformers.PreTrainedTokenizerFast):
        return {}
    implied: dict[str, Any] = {
        role: token for role, token in default_roles(stock).items() if token in vocabulary
    }
    implied["model_input_names"] = list(stock.model_input_names)
    saved = saved_settings(folder)
    return {name: value for name, value in implied.items() if name not in saved}


def default_roles(stock: type) -> dict[str, str]:
    arguments = inspect.signature(stock).parameters
    defaults = {role: arguments[role].default for role in USUAL_ROLES if role in arguments}
    return {role: token for role, token in defaults.items() if isinstance(token, str)}


def construct(
    kind: type[PipelineTokenizer], folder: Path | None, defaults: dict[str, Any], /, **settings: Any
) -> PipelineTokenizer:
    """Make a tokenizer. The folder's settings override `defaults`, and `settings` override both."""
    saved = saved_settings(folder)
    if isinstance(limit := saved.get("model_max_length"), float) and limit.is_integer():
        settings = {"model_max_length": int(limit)} | settings  # 512.0 would fail as an index
    settings = {name: value for name, value in defaults.items() if name not in saved} | settings
    if folder is None:
        return kind(**settings)
    with clean_copy(folder) as copy:
        if isinstance(source := settings.get("tokenizer_object"), TokenizerJson):
            # All that transformers reads of the file, which is parsed already.
            added = [{"id": id_, **token._asdict()} for id_, token in source.added_tokens.items()]
            (copy / "tokenizer.json").write_bytes(json_bytes({"added_tokens": added}))
        return kind.from_pretrained(str(copy), **settings)


def construct_unframed(
    kind: type[PipelineTokenizer],
    source: TokenizerJson,
    roles: dict[str, Any],
    folder: Path | None,
    settings: dict[str, Any],
) -> PipelineTokenizer:
    """For a file whose library has no template, and never reads a special token from text.

    Alone it behaves as its library does. transformers' settings beside it count on transformers' ways.
    """
    saved = saved_settings(folder)
    edges = {key: saved[key] for key in EDGES if key in saved}
    defaults = roles | {"split_special_tokens": not saved}
    return construct(kind, folder, defaults, tokenizer_object=source, **edges | settings)


@contextmanager
def clean_copy(folder: Path | None) -> Iterator[Path]:
    """A temporary folder with the files that `from_pretrained` reads.

    transformers stumbles over a byte-order mark, and uses settings unchecked, so that one of the wrong
    type fails somewhere deep inside it. Here the first is gone and the second gets a message.
    """
    _read(folder, "added_tokens.json")
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        (copy / TEMPLATES_FOLDER).mkdir()
        (copy / CONFIG_FILE).write_bytes(b"{}")
        if folder is not None:
            for file in chain.from_iterable(map(folder.glob, ("config.json", *SETTINGS_FILES))):
                (copy / file.relative_to(folder)).write_bytes(read_text(file).encode())
        try:
            yield copy
        except (TypeError, LookupError, AttributeError, OverflowError) as error:
            raise ValueError(f"the settings around it have an unusable entry: {error!r}") from error


def _read(folder: Path | None, name: str) -> dict[str, Any]:
    return read_json_object(folder / name) if folder and (folder / name).is_file() else {}
