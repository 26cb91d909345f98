"""The base of every class that saves its own code: `save_pretrained`, `push_to_hub` and pickles."""

import json
import os
import warnings
from functools import partial
from pathlib import Path
from typing import Any, Self

from transformers import PreTrainedTokenizer

from .bundler import bundle
from .files import (
    SECTION,
    TEMPLATES_FOLDER,
    Contents,
    plan_changes,
    refuse_interrupted,
    write_files,
    write_folder,
)
from .pickles import constructor_of
from .transformers_versions import portable_special_tokens
from .upload import upload_folder

# A user may change these attributes after loading, so the constructor's arguments cannot stand for them.
_SETTINGS = (
    "chat_control_tokens",
    "chat_template",
    "clean_up_tokenization_spaces",
    "model_input_names",
    "model_max_length",
    "padding_side",
    "response_template",
    "sanitize_control_tokens",
    "split_special_tokens",
    "truncation_side",
)
# These arguments tell how a tokenizer was loaded, not what it is.
_NOT_SETTINGS = frozenset(
    {"added_tokens_decoder", "auto_map", "backend", "device_map", "files_loaded", "from_slow", "is_local"}
    | {"local_files_only", "max_len", "model_specific_special_tokens", "name_or_path", "tokenizer_class"}
)


class SelfSavingTokenizer(PreTrainedTokenizer):
    """A tokenizer that saves from memory, and writes identical files on every version of transformers."""

    attachments: dict[str, str]  # Texts such as a model card are saved too, under these file names.
    _needs_code: str | None = None  # A subclass says here why the stock backend cannot take its place.

    def save_pretrained(
        self,
        save_directory: str | os.PathLike[str],
        legacy_format: bool | None = None,
        filename_prefix: str | None = None,
        push_to_hub: bool = False,
        *,
        remote_code: bool = True,
        **options: Any,
    ) -> tuple[str, ...]:
        """Write the table, the settings, the code and the attachments into a folder, and return their paths.

        The save replaces any tokenizer that the folder holds and removes its files. A model's files and your
        own stay. Nothing changes until every new file is complete. With `push_to_hub=True` the files are also
        uploaded, to `repo_id` or else under the folder's name, with the options of `push_to_hub`.

        With `remote_code=False` the folder has no code, and `AutoTokenizer` loads it on the stock backend.
        Choose that for a program, such as TRL, that loads the folder without trust and saves it again: the
        stock class drops the code but keeps `auto_map`, so that its copy fails to load with trust.

        Raises `ValueError` for `legacy_format` and `filename_prefix`, for `remote_code=False` if the stock
        backend would give other ids, and for a subclass whose code cannot be saved.
        """
        if legacy_format or filename_prefix:
            raise ValueError("a saved folder has one layout: legacy_format and filename_prefix do not apply")
        folder = Path(save_directory)
        written = write_folder(self._contents(remote_code, options.pop("save_jinja_files", True)), folder)
        if push_to_hub:
            repo_id = options.pop("repo_id", None) or folder.resolve().name
            self.push_to_hub(repo_id, remote_code=remote_code, **options)
        elif ignored := sorted(name for name, value in options.items() if value is not None):
            warnings.warn(f"save_pretrained ignores {', '.join(ignored)}", stacklevel=2)
        return written

    def save_vocabulary(self, save_directory: str, filename_prefix: str | None = None) -> tuple[str, ...]:
        """Write the table alone, without settings or code, and return its path in a tuple."""
        name = f"{filename_prefix}-{self._table_name()}" if filename_prefix else self._table_name()
        return write_files({name: self._table_text().encode()}, Path(save_directory))

    def push_to_hub(
        self,
        repo_id: str,
        *,
        commit_message: str | None = None,
        commit_description: str | None = None,
        private: bool | None = None,
        token: bool | str | None = None,
        revision: str | None = None,
        create_pr: bool = False,
        remote_code: bool = True,
    ) -> str:
        """Upload what `save_pretrained` writes as one commit, and return the commit's address.

        The repository and the branch `revision` are created if need be. The commit replaces any tokenizer
        that is there, while a model's files and its README stay as they are. The other arguments mean what
        they mean in transformers and in `save_pretrained`.
        """
        return upload_folder(
            partial(plan_changes, self._contents(remote_code)),
            repo_id,
            token=token,
            private=private,
            revision=revision,
            commit_message=commit_message or "Upload tokenizer",
            commit_description=commit_description,
            create_pr=create_pr,
        )

    def _settings(self) -> dict[str, Any]:
        """The constructor arguments, apart from tables and template, that rebuild this tokenizer."""
        settings = {
            key: value
            for key, value in self.init_kwargs.items()
            if key not in _NOT_SETTINGS and not key.endswith("_file") and not key.startswith("_")
        }
        settings["processor_class"] = self._processor_class
        changeable = {key for key in _SETTINGS if hasattr(self, key)}  # transformers 4 lacks some.
        chosen = {
            key: value for key, value in settings.items() if value is not None and key not in changeable
        }
        return chosen | changeable_settings(self)

    def _contents(self, remote_code: bool, chat_templates_as_files: bool = True) -> Contents:
        added = {str(id_): token.__getstate__() for id_, token in self.added_tokens_decoder.items()}
        config = {
            **self.convert_added_tokens(self._settings(), save=True),
            **self._saved_settings(),
            "added_tokens_decoder": added,
        }
        files = {self._table_name(): self._table_text()}
        if remote_code:
            code, config["auto_map"] = bundle(type(self), self._needs_code or _rounding_in(config))
            files |= code
        elif self._needs_code:
            raise ValueError(f"{type(self).__name__} cannot be saved without its code: {self._needs_code}")
        if chat_templates_as_files:
            files |= _chat_template_files(config.pop("chat_template", {}))
        elif isinstance(self.chat_template, dict):
            config["chat_template"] = [{"name": k, "template": v} for k, v in self.chat_template.items()]
        return Contents(config, files, self.attachments)

    @classmethod
    def from_pretrained(cls, *arguments: Any, **options: Any) -> Self:
        """Load a saved folder or a Hub repository as this class, with the arguments that transformers takes.

        Raises `ValueError` for a folder that is damaged, of a newer format, or left by an interrupted save.
        """
        try:
            return super().from_pretrained(*arguments, **options)
        except json.JSONDecodeError as error:
            refuse_interrupted(error.doc)
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        return constructor_of(type(self)), (type(self),), (self.__getstate__(), {"deprecation_warnings": {}})

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

    @classmethod
    def _table_name(cls) -> str:
        (name,) = cls.vocab_files_names.values()
        return name

    def _table_text(self) -> str:
        raise NotImplementedError

    def _saved_settings(self) -> dict[str, Any]:
        """The entries that a subclass adds to tokenizer_config.json, including `tokenizer_class`."""
        raise NotImplementedError


def changeable_settings(tokenizer: PreTrainedTokenizer) -> dict[str, Any]:
    """The settings that any tokenizer has, as they are now."""
    settings = {key: value for key in _SETTINGS if (value := getattr(tokenizer, key, None)) is not None}
    return settings | portable_special_tokens(tokenizer)


def _rounding_in(config: dict[str, Any]) -> str | None:
    if config.get(SECTION, {}).get("has_exact_scores"):
        return "the stock backend would round its scores, which can change the winner of a tie"
    return None


def _chat_template_files(templates: str | dict[str, str]) -> dict[str, str]:
    files = {}
    for name, template in ({"default": templates} if isinstance(templates, str) else templates).items():
        if set(name) & set("/\\:"):
            raise ValueError(f"Invalid chat template name: {name!r}")
        path = "chat_template.jinja" if name == "default" else f"{TEMPLATES_FOLDER}/{name}.jinja"
        files[path] = template
    return files
