"""tokenizer.json in and out, as data only. A component that we would not reproduce is refused by name."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import AddedToken

from .bpe_json import read_bpe, write_bpe
from .bpe_model import BpeModel
from .paused_collector import paused_collector
from .template_json import read_template, write_template
from .token_decoding import Joiner
from .token_templates import Template
from .token_vocabulary import Vocabulary
from .wordpiece_json import read_wordpiece, write_wordpiece
from .wordpiece_model import WordPieceModel

_VERSION = "1.0"
# Each stage is one component, or a Sequence that lists its steps under this key.
_STAGES = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "post_processor": "processors",
    "decoder": "decoders",
}
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


@dataclass(frozen=True)
class TokenizerJson:
    model: BpeModel | WordPieceModel
    added_tokens: dict[int, AddedToken]
    template: Template
    joiner: Joiner
    settings: dict[str, Any]  # the defaults that its padding and truncation entries imply


@paused_collector()
def read_tokenizer_json(path: str | os.PathLike[str]) -> TokenizerJson:
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not valid JSON: {error}") from None
    return parse_tokenizer_json(document, str(path))


def parse_tokenizer_json(document: Any, origin: str = "tokenizer.json") -> TokenizerJson:
    try:
        return _parse(document)
    except ValueError as error:
        raise ValueError(f"{origin}: {error}") from None
    except KeyError as error:
        raise ValueError(f"{origin}: the entry {error} is missing") from None
    except (AttributeError, IndexError, TypeError, OverflowError) as error:
        raise ValueError(f"{origin}: an entry has the wrong type ({error})") from None


def _parse(document: dict[str, Any]) -> TokenizerJson:
    if document.get("version", _VERSION) != _VERSION:
        raise ValueError(f"version {document['version']!r} is not supported, only {_VERSION}")
    stages = {stage: _steps(document.get(stage), key) for stage, key in _STAGES.items()}
    table = document["model"]
    kind = table.get("type") or _untyped_kind(table)
    if kind not in ("BPE", "WordPiece"):
        raise ValueError(f"the model {kind} is not supported, only byte-level BPE and WordPiece")
    model, joiner = read_bpe(table, stages) if kind == "BPE" else read_wordpiece(table, stages)

    added: dict[int, AddedToken] = {}
    for entry in document.get("added_tokens") or []:
        if type(entry["id"]) is not int or entry["id"] in added:
            raise ValueError(
                f"the added token {entry['content']!r} has the invalid or repeated id {entry['id']!r}"
            )
        added[entry["id"]] = AddedToken(
            entry["content"], **{flag: entry[flag] for flag in _FLAGS if flag in entry}
        )

    template = read_template(stages["post_processor"])
    vocabulary = Vocabulary(model, added, joiner)
    for id_ in template.special_ids:
        if type(id_) is not int or id_ < 0 or vocabulary.token_of(id_) is None:
            raise ValueError(f"the post-processor uses the id {id_!r}, which is not in the vocabulary")

    settings: dict[str, Any] = {}
    if padding := document.get("padding"):
        settings |= {"pad_token": padding["pad_token"], "padding_side": padding["direction"].lower()}
    if truncation := document.get("truncation"):
        settings["truncation_side"] = truncation.get("direction", "Right").lower()
    return TokenizerJson(model, added, template, joiner, settings)


def _untyped_kind(table: dict[str, Any]) -> str:
    """Early files name no type."""
    marks = {"merges": "BPE", "max_input_chars_per_word": "WordPiece", "unk_id": "Unigram"}
    return next((kind for key, kind in marks.items() if key in table), "WordLevel")


def _steps(component: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
    if component is None:
        return []
    if component["type"] != "Sequence":
        return [component]
    return [step for member in component[key] for step in _steps(member, key)]


def write_tokenizer_json(vocabulary: Vocabulary, template: Template) -> dict[str, Any]:
    """The document from which the stock backend gives the same ids."""
    model = vocabulary.model
    stages = write_bpe(model) if isinstance(model, BpeModel) else write_wordpiece(model, vocabulary.joiner)
    vocab = dict(model.vocab)
    # The stock backend numbers added tokens itself, from the table's length on, unless the table has them.
    extra = {token: id_ for token, id_ in vocabulary.added_ids.items() if token not in vocab}
    if list(extra.values()) != list(range(len(vocab), len(vocab) + len(extra))):
        vocab |= extra
    return {
        "version": _VERSION,
        "truncation": None,
        "padding": None,
        "added_tokens": [{"id": id_, **token.__getstate__()} for id_, token in vocabulary.added.items()],
        "normalizer": stages["normalizer"],
        "pre_tokenizer": stages["pre_tokenizer"],
        "post_processor": write_template(template, vocabulary.token_of),
        "decoder": stages["decoder"],
        "model": {**stages["model"], "vocab": dict(sorted(vocab.items(), key=lambda entry: entry[1]))},
    }
