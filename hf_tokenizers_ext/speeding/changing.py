"""A sped-up tokenizer on another vocabulary, and the saving of what describes that change."""

import inspect
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from huggingface_hub import hf_hub_download
from tokenizers import AddedToken
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ..runtime.api.new_models import moved_template, renamed_roles, with_table
from ..runtime.api.presets import Preset
from ..runtime.engine.codec import Codec
from ..runtime.engine.pipeline import Pipeline
from ..runtime.engine.tokenizer_json import write_tokenizer_json
from ..runtime.folder.files import (
    CONFIG_FILE,
    SECTION,
    Contents,
    read_attachments,
    read_section,
    recorded,
    write_files,
    write_folder,
)
from ..runtime.folder.saving import changeable_settings
from ..runtime.models.model import Model
from .on_kernels import OnKernels

# These files repeat the vocabulary or its roles, so they would contradict a new tokenizer.json.
_REPEATS = ("vocab.json", "merges.txt", "vocab.txt", "added_tokens.json", "special_tokens_map.json")


class Changeable(OnKernels):
    """A sped-up tokenizer with `with_model`. Unchanged and without attachments, it saves as the original."""

    _is_changed = False

    @cached_property
    def attachments(self) -> dict[str, str]:
        """The texts, such as id_map.json, that are saved beside the tokenizer, by their file names."""
        return attachments_of(self)

    def with_model(
        self,
        model: Preset | Model | Pipeline,
        added_tokens: Mapping[int, AddedToken] | None = None,
        renamed: Mapping[str, str] | None = None,
    ) -> Self:
        """As `PipelineTokenizer.with_model`, in the original's class.

        The class itself builds the result from files, as `AutoTokenizer` will. If it builds anything but
        what was asked for, a `ValueError` names it.
        """
        old, names = self._codec(), renamed or {}
        new = with_table(old, model, added_tokens)
        new = new.with_template(moved_template(old, new, names))
        try:
            self._check_own_code(new, names)
            other = self._rebuilt(new, names)
            asked, built = _description(new), _description(other._codec())
            if parts := [part for part in asked if asked[part] != built[part]]:
                raise ValueError(f"it builds its own {' and '.join(parts)} when it is loaded")
        except ValueError as reason:
            raise ValueError(
                f"{type(self).__name__} cannot carry this change: {reason}; "
                "`load` and `hftok import` give the tokenizer without its class"
            ) from None
        other.name_or_path = other.init_kwargs["name_or_path"] = ""
        other._is_changed = True
        return other

    def _check_own_code(self, new: Codec, renamed: Mapping[str, str]) -> None:
        """Refuse a change that would break what the methods of the model's class assume."""
        if spelled := sorted({old for old in renamed if renamed[old] != old} & set(_spelled_by(type(self)))):
            raise ValueError(f"its code looks up {spelled[0]!r}")
        if hasattr(self, "timestamp_ids") and new.size - 1 not in new.added:
            raise ValueError("it reads every id after its special tokens as a timestamp")

    def _rebuilt(self, new: Codec, renamed: Mapping[str, str]) -> Self:
        config, files = self._saved()
        config = renamed_roles(config, renamed)
        config["added_tokens_decoder"] = {id_: token._asdict() for id_, token in new.added.items()}
        files = {name: data for name, data in files.items() if name not in _REPEATS and _is_text(name)}
        files[CONFIG_FILE] = json.dumps(config).encode()
        files["tokenizer.json"] = json.dumps(write_tokenizer_json(new)).encode()
        with TemporaryDirectory() as folder:
            write_files(files, Path(folder))
            try:
                return type(self).from_pretrained(folder)
            except Exception as error:  # A constructor may raise anything.
                raise ValueError(f"it fails to load the new vocabulary ({error})") from error

    @wraps(PreTrainedTokenizerFast.save_pretrained)
    def save_pretrained(
        self,
        save_directory: str | os.PathLike[str],
        legacy_format: bool | None = None,
        filename_prefix: str | None = None,
        push_to_hub: bool = False,
        **options: Any,
    ) -> tuple[str, ...]:
        if not (self._is_changed or attachments_of(self)):
            return super().save_pretrained(
                save_directory, legacy_format, filename_prefix, push_to_hub, **options
            )
        if legacy_format or filename_prefix:
            raise ValueError("a saved folder has one layout: legacy_format and filename_prefix do not apply")
        (config, files), folder = self._saved(options.pop("save_jinja_files", True)), Path(save_directory)
        texts = {name: files.pop(name).decode() for name in list(files) if _is_text(name)}
        written = write_folder(Contents(config, texts, self.attachments), folder) + write_files(files, folder)
        if push_to_hub:
            self.push_to_hub(options.pop("repo_id", None) or folder.resolve().name, **options)
        return written

    def _saved(self, save_jinja_files: bool = True) -> tuple[dict[str, Any], dict[str, bytes]]:
        """The original's config, brought up to date and as both versions read it, and its other files."""
        with TemporaryDirectory() as folder:
            super().save_pretrained(folder, save_jinja_files=save_jinja_files)
            paths = filter(Path.is_file, Path(folder).rglob("*"))
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        config = json.loads(files.pop(CONFIG_FILE))
        # Whisper's language, for example, can be changed after loading.
        for name in inspect.signature(type(self)).parameters:
            if isinstance(value := vars(self).get(name), str | bool) and not name.endswith("_file"):
                config[name] = value
        config |= {key: value for key, value in changeable_settings(self).items() if key != "chat_template"}
        config["added_tokens_decoder"] = {id_: token._asdict() for id_, token in self._codec().added.items()}
        for key in SECTION, "model_specific_special_tokens", *(() if self._auto_class else ("auto_map",)):
            config.pop(key, None)
        if config["tokenizer_class"] == "TokenizersBackend":
            config["tokenizer_class"] = "PreTrainedTokenizerFast"
        # With this setting, version 4 would convert a sentencepiece model and ignore tokenizer.json.
        if config.get("add_prefix_space") and not self.pipeline.is_byte_level:
            del config["add_prefix_space"]
        # Version 5 does not save these two, from which some classes of version 4 build their template.
        template = self.pipeline.template
        if {*template.before} <= {self.bos_token_id} and {*template.after} <= {self.eos_token_id}:
            config = {"add_bos_token": bool(template.before), "add_eos_token": bool(template.after)} | config
        return config, files


def attachments_of(tokenizer: PreTrainedTokenizerBase) -> dict[str, str]:
    """Any tokenizer's attachments. Those of a stock tokenizer are read from where it was loaded."""
    if "attachments" in vars(tokenizer):
        return vars(tokenizer)["attachments"]
    section, place = read_section(tokenizer.init_kwargs.get(SECTION)), tokenizer.name_or_path
    folder = Path(place)
    for name in () if folder.is_dir() else recorded(section, ["attachments"]):
        with suppress(OSError, ValueError):  # The folder is gone, or the repository lacks the file.
            folder = Path(hf_hub_download(place, name).removesuffix(name))
    return read_attachments(section, folder)


def _is_text(name: str) -> bool:
    return not name.endswith((".model", ".spm"))


def _spelled_by(kind: type) -> Iterator[object]:
    """The constants in the methods of a model's own class."""
    for base in set(kind.__mro__) - set(Changeable.__mro__):
        for name, member in vars(base).items():
            if name != "__init__" and inspect.isfunction(function := getattr(member, "fget", member)):
                yield from function.__code__.co_consts


def _description(codec: Codec) -> dict[str, Any]:
    """A codec's parts, to compare. Unigram scores are left out, since `tokenizers` may round them."""
    pipeline, model = codec.pipeline, write_tokenizer_json(codec)["model"]
    return {
        "normalizer": pipeline.normalizers,
        "pre-tokenizer": pipeline.pre_tokenizers,
        "model": model | {"vocab": codec.model.vocab | codec.added_ids},
        "added tokens": codec.added,
        "template": (codec.template.slots(False), codec.template.slots(True)),
        "decoder": pipeline.decoders,
    }
