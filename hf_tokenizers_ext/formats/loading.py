"""`load`: any supported vocabulary as one of our tokenizers."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ..runtime.api.tokenizer import PipelineTokenizer
from ..runtime.folder.files import CONFIG_FILE
from . import (
    plamo_format,
    sentencepiece_format,
    tekken_format,
    tiktoken_format,
    tokenizers_format,
    vocab_files,
)
from .comparison import Counterpart
from .files import blaming
from .locating import find_vocabulary, format_of, locate
from .objects import from_object

ALLOW_DIFFERENT_IDS = "to accept that, give --allow-different-ids (allow_different_ids=True in Python)"

# `from_pretrained` takes these beside the settings. As settings they would do nothing, and be saved.
_FETCH_OPTIONS = {
    "cache_dir": "set HF_HUB_CACHE",
    "force_download": "remove the repository from the cache",
    "from_slow": "it reads the tables as they are",
    "local_files_only": "set HF_HUB_OFFLINE=1",
    "proxies": "set HTTPS_PROXY",
    "token": "run `hf auth login`, or set HF_TOKEN",
    "trust_remote_code": "it never runs remote code",
    "use_auth_token": "run `hf auth login`, or set HF_TOKEN",
}
_READERS = {
    "tokenizer.json": tokenizers_format.read,
    "tokenizer.jsonl": plamo_format.read,
    "vocab.json": vocab_files.read_bpe,
    "vocab.txt": vocab_files.read_wordpiece,
    "sentencepiece": sentencepiece_format.read,
    "tekken.json": tekken_format.read,
}
_INEXACT_READERS = _READERS | {"sentencepiece": sentencepiece_format.read_as_table}


def load(
    source: str | Path | Tokenizer | PreTrainedTokenizerBase,
    pattern: str | None = None,
    *,
    special_tokens: Mapping[str, int] | None = None,
    revision: str | None = None,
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
        allow_different_ids: accept, with a warning, other ids than the file's own library gives. A
            sentencepiece unigram model with byte fallback then becomes an `AhoCorasickTokenizer`.
        settings: override saved ones, as in `from_pretrained`, such as `pad_token` or `model_max_length`.
    """
    if settings.pop("subfolder", None):
        raise TypeError("load takes no subfolder: name it in the source, as in hf://owner/name/path")
    for option, instead in _FETCH_OPTIONS.items():
        if settings.pop(option, None):
            warnings.warn(f"load ignores {option}: {instead}", stacklevel=2)
    if isinstance(source, Tokenizer | PreTrainedTokenizerBase):
        if pattern or special_tokens or revision:
            raise ValueError("a pattern, special tokens and a revision do not apply to a tokenizer object")
        # Any release of ours, as remote code too, has `with_model`.
        if isinstance(source, Tokenizer | PreTrainedTokenizerFast) and not hasattr(source, "with_model"):
            return from_object(source, settings)
        with TemporaryDirectory() as folder:
            cast(PreTrainedTokenizerBase, source).save_pretrained(folder)
            own = load(folder, allow_different_ids=allow_different_ids, **settings)
        own.name_or_path = own.init_kwargs["name_or_path"] = getattr(source, "name_or_path", "")
        return own
    tokenizer, original = read(source, pattern, special_tokens, revision, settings, allow_different_ids)
    if original.caveats:
        changes = f"{source}: ids can change: {'; '.join(original.caveats)}"
        if not allow_different_ids:
            raise ValueError(f"{changes}; {ALLOW_DIFFERENT_IDS}")
        warnings.warn(changes, stacklevel=2)
    if original.doubts:
        warnings.warn(
            f"{source}: the ids of rare texts can change: {'; '.join(original.doubts)}", stacklevel=2
        )
    return tokenizer


def read(
    source: str | Path,
    pattern: str | None,
    special_tokens: Mapping[str, int] | None,
    revision: str | None,
    settings: dict[str, Any],
    allow_different_ids: bool = False,
) -> tuple[PipelineTokenizer, Counterpart]:
    """The tokenizer, and the library it comes from."""
    path = locate(source, revision)
    file = find_vocabulary(path)
    folder = _settings_folder(path, file)
    with blaming(file):
        if (file_format := format_of(file)) == "tiktoken":
            tokenizer, original = tiktoken_format.read(file, folder, settings, pattern, special_tokens)
        elif pattern is None and special_tokens is None:
            readers = _INEXACT_READERS if allow_different_ids else _READERS
            tokenizer, original = readers[file_format](file, folder, settings)
        else:
            raise ValueError("a pattern and special tokens can be given only with tiktoken ranks")
    # Both would name a temporary folder, and give `datasets` another fingerprint at every load.
    tokenizer.name_or_path = tokenizer.init_kwargs["name_or_path"] = str(source)
    return tokenizer, original


def _settings_folder(path: Path, file: Path) -> Path | None:
    """The folder whose settings belong to `file`. A file under a name of the user's own stands alone."""
    usual = ("tokenizer.json", "tokenizer.jsonl", "tokenizer.model", "vocab.json", "vocab.txt")
    has_settings = any(file.with_name(name).is_file() for name in (CONFIG_FILE, "special_tokens_map.json"))
    return file.parent if path.is_dir() or (file.name in usual and has_settings) else None
