"""The settings around a vocabulary: those saved beside it, and those its transformers class implies.

GPT-2's files never say that `<|endoftext|>` ends a text. Only the defaults of `GPT2Tokenizer` do.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import transformers

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.tokenizer_json import TokenizerJson
from ...runtime.folder.files import CONFIG_FILE, SETTINGS_FILES, TEMPLATES_FOLDER, place_of
from ...runtime.folder.transformers_versions import USUAL_ROLES
from ...runtime.jit.lazy_attributes import lazy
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


class SettingsFolder:
    """What the files around a vocabulary say of it. With no `path`, they say nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path = path

    @lazy
    def saved(self) -> dict[str, Any]:
        config = self._read(CONFIG_FILE)
        for name, (is_valid, expected) in _USED_LATER.items():
            if self.path and name in config and not is_valid(config[name]):
                fault = f"{name} cannot be {config[name]!r:.80}: expected {expected}"
                raise FileFault(f"{self.path / CONFIG_FILE}: {fault}")
        return self._read("special_tokens_map.json") | config

    @lazy
    def class_name(self) -> str | None:
        """The tokenizer class that the folder names, itself or through its model's type."""
        if name := self._read(CONFIG_FILE).get("tokenizer_class"):
            return str(name)
        config = self._read("config.json")
        if name := config.get("tokenizer_class") or _COMMON_CLASSES.get(str(config.get("model_type"))):
            return str(name)
        if "model_type" not in config:
            return None
        from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

        name = TOKENIZER_MAPPING_NAMES.get(str(config["model_type"]))
        return name[-1] if isinstance(name, tuple) else name  # transformers 4 has a (slow, fast) pair.

    @lazy
    def stock_class(self) -> Any:
        return fast_class(self.class_name or "")

    @lazy
    def remote_classes(self) -> list[str]:
        """The references, each `module.Class`, that `auto_map` has for the tokenizer."""
        entry = self.saved.get("auto_map")
        entry = entry.get("AutoTokenizer") if isinstance(entry, dict) else entry
        return [each for each in (entry if isinstance(entry, list) else [entry]) if isinstance(each, str)]

    @lazy
    def model_class(self) -> Any:
        """The stock class, unless the folder has remote code or names the class that only reads its file."""
        is_own = not self.remote_classes and self.stock_class is not transformers.PreTrainedTokenizerFast
        return self.stock_class if is_own else None

    def construct(self, kind: Any, defaults: dict[str, Any], /, **settings: Any) -> PipelineTokenizer:
        """Make a tokenizer of `kind`. Saved settings override `defaults`, and `settings` override both."""
        if isinstance(limit := self.saved.get("model_max_length"), float) and limit.is_integer():
            settings.setdefault("model_max_length", int(limit))  # 512.0 would fail as an index.
        settings = {name: value for name, value in defaults.items() if name not in self.saved} | settings
        if self.path is None:
            return kind(**settings)
        tables = {}
        if isinstance(source := settings.get("tokenizer_object"), TokenizerJson):
            # transformers reads only the added tokens from the file, so it need not parse the rest again.
            added = [{"id": id_, **token._asdict()} for id_, token in source.added_tokens.items()]
            tables["tokenizer.json"] = json_bytes({"added_tokens": added}).decode()
        with self.clean_copy(tables) as copy:
            return kind.from_pretrained(str(copy), **settings)

    @contextmanager
    def clean_copy(self, tables: Mapping[str, str]) -> Iterator[Path]:
        """A temporary folder for `from_pretrained`, with the settings and the texts of `tables`.

        The copies have no byte-order mark, which transformers cannot read. It also uses settings unchecked,
        so an error that a value of the wrong type causes in the block becomes a ValueError.
        """
        self._read("added_tokens.json")  # Reading the file names it if it is damaged.
        texts = {CONFIG_FILE: "{}", **tables}
        if self.path:
            names = place_of(self.path).matching("config.json", *SETTINGS_FILES)
            texts |= {name: read_text(self.path / name) for name in names}
        with TemporaryDirectory() as copy:
            Path(copy, TEMPLATES_FOLDER).mkdir()
            for name, text in texts.items():
                Path(copy, name).write_bytes(text.encode())
            try:
                yield Path(copy)
            except (TypeError, LookupError, AttributeError, OverflowError) as error:
                raise ValueError(f"the settings around it have an unusable entry: {error!r}") from error

    def _read(self, name: str) -> dict[str, Any]:
        return read_json_object(self.path / name) if self.path and (self.path / name).is_file() else {}


def fast_class(name: str) -> Any:
    """transformers' class of this name, if it has one that runs on `tokenizers`."""
    for spelling in (name + "Fast", name, name.removesuffix("Fast")) if "Tokenizer" in name else ():
        found = getattr(transformers, spelling, None)
        if isinstance(found, type) and issubclass(found, transformers.PreTrainedTokenizerFast):
            return found
    return None


def defaults_of(stock: type | None) -> dict[str, Any]:
    """The arguments of a class's constructor that have a default, with that default."""
    arguments = inspect.signature(stock).parameters.values() if stock else ()
    return {each.name: each.default for each in arguments if each.default is not each.empty}


def default_roles(stock: type) -> dict[str, str]:
    defaults = defaults_of(stock)
    return {role: token for role in USUAL_ROLES if isinstance(token := defaults.get(role), str)}
