"""BPE with a subword prefix or an end-of-word suffix, which only the stock backend encodes."""

import json
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import regex
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.folder.files import CONFIG_FILE, Contents, write_folder
from ...runtime.folder.transformers_versions import portable_special_tokens
from ..special_tokens import ROLES
from ..training_config import TrainingConfig


class StockTokenizer(PreTrainedTokenizerFast):
    """The stock class, except that it saves its recipe and card too. It loads back as the stock class."""

    attachments: dict[str, str] = {}  # noqa: RUF012

    def save_pretrained(
        self, save_directory: str | os.PathLike[str], push_to_hub: bool = False, **options: Any
    ) -> tuple[str, ...]:
        options.pop("remote_code", None)  # it never has any
        with tempfile.TemporaryDirectory() as staging:
            super().save_pretrained(staging, **options)
            paths = (path for path in Path(staging).rglob("*") if path.is_file())
            files = {path.relative_to(staging).as_posix(): path.read_text(encoding="utf-8") for path in paths}
        config = json.loads(files.pop(CONFIG_FILE)) | portable_special_tokens(self)
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
        written = write_folder(Contents(config, files, self.attachments), Path(save_directory))
        if push_to_hub:
            self.push_to_hub(options.pop("repo_id", None) or Path(save_directory).resolve().name, **options)
        return written


def affix_tokenizer(
    plain: PipelineTokenizer, config: TrainingConfig, vocab: dict[str, int], merges: list[tuple[str, str]]
) -> StockTokenizer:
    """`plain`'s pipeline around a table with affixes, and a decoder that takes them off again."""
    warnings.warn(
        "only the stock backend encodes BPE with a subword prefix or suffix, so this is a stock tokenizer",
        stacklevel=1,
    )
    prefix, suffix = config.continuing_subword_prefix, config.end_of_word_suffix
    marks = [rf"\A{regex.escape(prefix)}"] if prefix else []
    marks += [rf"{regex.escape(suffix)}\z"] if suffix else []
    unmark = [{"type": "Replace", "pattern": {"Regex": mark}, "content": ""} for mark in marks]

    description = plain.to_tokenizer_json()
    description["model"].update(
        vocab=vocab, merges=merges, continuing_subword_prefix=prefix, end_of_word_suffix=suffix
    )
    description["decoder"] = {"type": "Sequence", "decoders": [*unmark, description["decoder"]]}
    settings = config.model_dump(include={*ROLES, "model_max_length", "add_prefix_space"}, exclude_none=True)
    return StockTokenizer(
        tokenizer_object=Tokenizer.from_str(json.dumps(description)),
        model_input_names=plain.model_input_names,
        **settings,
    )
