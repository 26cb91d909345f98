"""What a reader is given: a vocabulary file, the settings around it, and what the user adds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.pipeline import Pipeline
from ...runtime.engine.tokenizer_json import TokenizerJson
from ...runtime.folder.files import CONFIG_FILE, place_of
from ...runtime.jit.lazy_attributes import lazy
from ...runtime.steps.added_tokens import Added
from ..files import within_limit
from .file_names import SUFFIXES, VOCABULARY_FILES, best_vocabulary, vocab_name
from .settings import EDGES, SettingsFolder

_USUAL_NAMES = ("tokenizer.json", "tokenizer.jsonl", "tokenizer.model", "vocab.json", "vocab.txt")
_BY_SUFFIX = {".json": "tokenizers", ".jsonl": "plamo", ".txt": "vocab", ".tiktoken": "tiktoken"}
_RANK_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*[A-Za-z0-9+/=]+[ \t]+\d+\s")
_TEKKEN = re.compile(rb'(\xef\xbb\xbf)?\s*{\s*"config"\s*:')
# A sentencepiece model opens with protobuf's tag and length of `pieces`, and then of the first `piece`.
_FIRST_PIECE = re.compile(rb"\n.\n.", re.DOTALL)


@dataclass
class Reading:
    """The local file or folder `path`, which the user calls `name`, with the arguments of `load`."""

    name: str
    path: Path
    settings: dict[str, Any] = field(default_factory=dict)
    pattern: str | None = None
    special_tokens: Mapping[str, int] | None = None
    as_plamo: bool = False

    @lazy
    def file(self) -> Path:
        """The file that holds the vocabulary: `path` itself, or the best one in that folder."""
        if not self.path.is_dir():
            if not (file := self.path.with_name(vocab_name(self.path.name))).exists():
                raise FileNotFoundError(f"{self.path} needs {file.name} beside it")
            return file
        found = best_vocabulary(place_of(self.path))
        if len(found) > 1:
            raise ValueError(f"{self.path} holds {', '.join(found)}; name one of them")
        if not found:
            raise FileNotFoundError(
                f"{self.path} holds no vocabulary; looked for {', '.join(VOCABULARY_FILES)}"
            )
        return self.path / found[0]

    @lazy
    def folder(self) -> SettingsFolder:
        """The settings that belong to the file. A file under a name of the user's own has none."""
        beside = (self.file.with_name(name) for name in (CONFIG_FILE, "special_tokens_map.json"))
        belongs = self.path.is_dir() or (self.file.name in _USUAL_NAMES and any(map(Path.is_file, beside)))
        return SettingsFolder(self.file.parent if belongs else None)

    @lazy
    def format(self) -> str:
        """The NAME of the module `NAME_format` that reads the file."""
        file, suffix = self.file, self.file.suffix.lower()
        with within_limit(file).open("rb") as stream:
            start = stream.read(256)
        if start.startswith(b"version https://git-lfs"):
            raise ValueError(f"{file} is a Git LFS pointer, not the file itself; run `git lfs pull`")
        if not start:
            raise ValueError(f"{file} is empty")
        if file.name == "tekken.json" or (suffix == ".json" and _TEKKEN.match(start)):
            return "tekken"
        if suffix in _BY_SUFFIX:
            return "vocab" if file.name.lower().endswith("vocab.json") else _BY_SUFFIX[suffix]
        if _RANK_LINE.match(start):  # Both tiktoken's and sentencepiece's files go by tokenizer.model.
            return "tiktoken"
        if suffix == ".model" or _FIRST_PIECE.match(start):
            return "sentencepiece"
        raise ValueError(f"{file}: unknown format; a vocabulary's name ends in one of {', '.join(SUFFIXES)}")

    def construct_unframed(
        self, kind: Any, pipeline: Pipeline, special: Mapping[int, str], roles: dict[str, Any]
    ) -> PipelineTokenizer:
        """Make the tokenizer of a library that has no template, and never reads a special token from text.

        A file on its own behaves as in its library. Beside transformers' settings, it behaves as they expect.
        """
        saved = self.folder.saved
        added = {id_: Added(token, normalized=False, special=True) for id_, token in special.items()}
        settings = {key: saved[key] for key in EDGES if key in saved} | self.settings
        source, defaults = TokenizerJson(pipeline, added, {}), roles | {"split_special_tokens": not saved}
        return self.folder.construct(kind, defaults, tokenizer_object=source, **settings)
