"""`load`: any supported vocabulary as one of our tokenizers."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.folder.files import CONFIG_FILE
from ..comparison import Counterpart
from ..files import blaming
from ..vocabularies import plamo_format, tokenizers_format, vocab_files
from .hub import CLIENT_OPTIONS
from .locating import Format, find_vocabulary, format_of, locate
from .objects import from_object
from .own_code import installed_class, lost_class, lost_methods, lost_subclass

ALLOW_DIFFERENT_IDS = "to accept that, give --allow-different-ids (allow_different_ids=True in Python)"


class Reading(NamedTuple):
    """What the user says of a file that the file does not."""

    pattern: str | None = None
    special_tokens: Mapping[str, int] | None = None
    as_plamo: bool = False


def load(
    source: str | Path | Tokenizer | PreTrainedTokenizerBase,
    pattern: str | None = None,
    *,
    special_tokens: Mapping[str, int] | None = None,
    revision: str | None = None,
    subfolder: str | None = None,
    as_plamo: bool = False,
    allow_different_ids: bool = False,
    **settings: Any,
) -> PipelineTokenizer:
    """Read a tokenizer from a file, a folder or the Hub, as data: no code that comes with it is run.

    Args:
        source: a path, a Hub id, or `hf://owner/name/path` for a file or folder inside a Hub repository.
            A tokenizer of `tokenizers` or transformers gives a copy with the pipeline that it has now.
        pattern: for tiktoken ranks, the name of a split pattern or a regular expression.
        special_tokens: for tiktoken ranks, each special token's id.
        revision: a branch, tag or commit on the Hub.
        subfolder: the folder, inside the source, that holds the tokenizer.
        as_plamo: convert a sentencepiece unigram model with byte fallback to an `AhoCorasickTokenizer`.
        allow_different_ids: accept, with a warning, other ids than the file's own library or class gives.
        settings: as in `from_pretrained`. Options such as `token`, `cache_dir` and `local_files_only` go
            to the Hub's client. Others, such as `pad_token` or `model_max_length`, override saved settings.
    """
    client, reading = _take_loader_options(settings), Reading(pattern, special_tokens, as_plamo)
    if isinstance(source, Tokenizer | PreTrainedTokenizerBase):
        if any(reading) or revision or subfolder:
            raise ValueError("the options that say where and how to read a file do not apply to an object")
        return _copy_of(source, settings, allow_different_ids)
    path = locate(source, revision, subfolder, **client)
    return load_located(path, source, reading, settings, allow_different_ids)


def load_located(
    path: Path, source: str | Path, reading: Reading, settings: dict[str, Any], allow_different_ids: bool
) -> PipelineTokenizer:
    tokenizer, original = read(path, reading, settings, str(source))
    tolerate(source, original.caveats, allow_different_ids)
    return tokenizer


def _take_loader_options(settings: dict[str, Any]) -> dict[str, Any]:
    """Take `from_pretrained`'s own options out of `settings`, and return those for the Hub's client."""
    if settings.pop("from_slow", None):
        raise ValueError("load cannot obey from_slow: name the file to read, such as the tokenizer.model")
    for option in "trust_remote_code", "use_fast":  # No remote code is run, and the ids are the same.
        settings.pop(option, None)
    settings.setdefault("token", settings.pop("use_auth_token", None))
    return {name: value for name in CLIENT_OPTIONS if (value := settings.pop(name, None)) is not None}


def tolerate(source: object, caveats: Sequence[str], allow_different_ids: bool) -> None:
    if caveats:
        changes = f"{source}: ids can change: {'; '.join(caveats)}"
        if not allow_different_ids:
            raise ValueError(f"{changes}; {ALLOW_DIFFERENT_IDS}")
        warnings.warn(changes, stacklevel=4)


def _copy_of(
    source: Tokenizer | PreTrainedTokenizerBase, settings: dict[str, Any], allow_different_ids: bool
) -> PipelineTokenizer:
    if isinstance(source, Tokenizer):
        return from_object(source, settings)
    is_stock = isinstance(source, PreTrainedTokenizerFast) and not installed_class(type(source))
    if is_stock or not allow_different_ids:  # Otherwise, reading the saved folder gives the warning.
        tolerate("the tokenizer", lost_methods(type(source)), allow_different_ids)
    if is_stock:
        return from_object(source, settings)
    with TemporaryDirectory() as folder:
        source.save_pretrained(folder)
        own = load(folder, allow_different_ids=allow_different_ids, **settings)
    own.name_or_path = own.init_kwargs["name_or_path"] = source.name_or_path
    return own


def read(
    path: Path, reading: Reading, settings: dict[str, Any], name: str
) -> tuple[PipelineTokenizer, Counterpart]:
    """The tokenizer in a local file or folder, which the user calls `name`, and the library it comes from."""
    file = find_vocabulary(path)
    folder = settings_folder(path, file)
    with blaming(file):
        file_format = format_of(file)
        tokenizer, original = _reader_of(file_format, reading)(file, folder, settings)
        # Our class for these two formats is the counterpart of the remote code that they come with.
        lost = (lost_subclass if file_format in ("tokenizer.jsonl", "tiktoken") else lost_class)(folder)
    # Both would name a temporary folder, and give `datasets` another fingerprint at every load.
    tokenizer.name_or_path = tokenizer.init_kwargs["name_or_path"] = name
    return tokenizer, replace(original, caveats=(*lost, *original.caveats))


def _reader_of(file_format: Format, reading: Reading) -> Callable[..., tuple[PipelineTokenizer, Counterpart]]:
    """A reader that needs a further library is imported only for its own format."""
    if file_format != "tiktoken" and (reading.pattern, reading.special_tokens) != (None, None):
        raise ValueError("a pattern and special tokens can be given only with tiktoken ranks")
    if file_format != "sentencepiece" and reading.as_plamo:
        raise ValueError("--as-plamo (as_plamo=True in Python) converts only a sentencepiece model")
    match file_format:
        case "tokenizer.json":
            return tokenizers_format.read
        case "tokenizer.jsonl":
            return plamo_format.read
        case "vocab.json":
            return vocab_files.read_bpe
        case "vocab.txt":
            return vocab_files.read_wordpiece
        case "tiktoken":
            from ..vocabularies import tiktoken_format

            return partial(
                tiktoken_format.read, pattern=reading.pattern, special_tokens=reading.special_tokens
            )
        case "tekken.json":
            from ..vocabularies import tekken_format

            return tekken_format.read
        case "sentencepiece":
            from ..vocabularies import sentencepiece_format

            return sentencepiece_format.read_as_plamo if reading.as_plamo else sentencepiece_format.read


def settings_folder(path: Path, file: Path) -> Path | None:
    """The folder whose settings belong to `file`. A file under a name of the user's own stands alone."""
    usual = ("tokenizer.json", "tokenizer.jsonl", "tokenizer.model", "vocab.json", "vocab.txt")
    has_settings = any(file.with_name(name).is_file() for name in (CONFIG_FILE, "special_tokens_map.json"))
    return file.parent if path.is_dir() or (file.name in usual and has_settings) else None
