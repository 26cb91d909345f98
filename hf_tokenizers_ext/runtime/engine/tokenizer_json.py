"""tokenizer.json in and out, as data only. A component that we would not reproduce is refused by name."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..jit.collector import paused_collector
from ..models.by_type import read_model
from ..models.model import check_encodable
from ..steps.added_tokens import Added
from ..steps.decoders import DECODERS, Decoder, Fuse
from ..steps.normalizers import NORMALIZERS
from ..steps.patterns.dialects import ONIGURUMA, OURS, REGEX_MODULE
from ..steps.patterns.folder_format_1 import VERBATIM
from ..steps.patterns.printer import translate_pattern
from ..steps.pre_tokenizers import PRE_TOKENIZERS, upgraded_split
from ..steps.step import Json, flattened
from ..steps.templates import read_template, write_template
from .codec import Codec
from .folding import ends_as_bytes
from .json_version_2 import from_version_2
from .pipeline import Pipeline

_JSON_VERSION = "1.0"


@dataclass(frozen=True)
class TokenizerJson:
    pipeline: Pipeline
    added_tokens: dict[int, Added]
    settings: Json  # The file's entries for roles, padding and truncation imply these constructor arguments.


@paused_collector()
def read_tokenizer_json(
    path: str | os.PathLike[str], section: Mapping[str, Any] | None = None
) -> TokenizerJson:
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not valid JSON: {error}") from None
    return parse_tokenizer_json(document, str(path), section)


@paused_collector()
def parse_tokenizer_json(
    document: Any, origin: str = "tokenizer.json", section: Mapping[str, Any] | None = None
) -> TokenizerJson:
    """`section` is our part of the tokenizer_config.json beside the file, which has the folder's version."""
    try:
        return _parse(_upgraded(document, section or {}))
    except ValueError as error:
        raise ValueError(f"{origin}: {error}") from None
    except KeyError as error:
        raise ValueError(f"{origin}: the entry {error} is missing") from None
    except (AttributeError, IndexError, TypeError, OverflowError) as error:
        raise ValueError(f"{origin}: an entry has the wrong type ({error})") from None


def _upgraded(document: Json, section: Mapping[str, Any]) -> Json:
    """The document in the one spelling that the rest of the code knows."""
    if (version := document.get("version", _JSON_VERSION)) == "2.0":
        document = from_version_2(document)
    elif version != _JSON_VERSION:
        raise ValueError(f"version {version!r} is not supported, only {_JSON_VERSION} and 2.0")
    if not (upgrade := {1: upgraded_split, 2: _kept_running}.get(section.get("format_version", 0))):
        return document
    steps = list(map(upgrade, flattened(document.get("pre_tokenizer"), "pretokenizers")))
    return document | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def _kept_running(entry: Json) -> Json:
    """Our folders may hold a pattern on which `regex` and Oniguruma disagree, which other files may not."""
    try:
        PRE_TOKENIZERS.read(entry)
    except ValueError:
        if entry["type"] == "Split" and "Regex" in entry["pattern"]:
            pattern = translate_pattern(entry["pattern"]["Regex"], ONIGURUMA, OURS)
            return entry | {"pattern": {"Regex": VERBATIM + translate_pattern(pattern, OURS, REGEX_MODULE)}}
    return entry


def _parse(document: Json) -> TokenizerJson:
    pre_tokenizers = PRE_TOKENIZERS.read(document.get("pre_tokenizer"))
    pipeline = Pipeline(
        NORMALIZERS.read(document.get("normalizer")),
        pre_tokenizers,
        read_model(document["model"], ends_as_bytes(pre_tokenizers)),
        read_template(document.get("post_processor")),
        read_decoders(document.get("decoder")),
    )
    added: dict[int, Added] = {}
    for entry in document.get("added_tokens") or []:
        if type(id_ := entry["id"]) is not int or id_ in added:
            raise ValueError(f"the added token {entry['content']!r} has the invalid or repeated id {id_!r}")
        added[id_] = _read_added(entry)
    Codec(pipeline, added).check_template()

    roles = document.get("role_to_token") or {}
    settings: Json = {role: token for role, token in roles.items() if role.endswith("_token")}
    if padding := document.get("padding"):
        settings |= {"pad_token": padding["pad_token"], "padding_side": padding["direction"].lower()}
    if truncation := document.get("truncation"):
        settings["truncation_side"] = truncation.get("direction", "Right").lower()
    return TokenizerJson(pipeline, added, settings)


def read_decoders(entry: Json | None) -> tuple[Decoder, ...]:
    # An empty Sequence joins the tokens as they are, whereas no decoder puts spaces between them.
    return DECODERS.read(entry) or ((Fuse(),) if entry else ())


def _read_added(entry: Json) -> Added:
    check_encodable([entry["content"]])
    flags = {flag: entry[flag] for flag in Added._fields[1:] if flag in entry}
    if any(type(value) is not bool for value in flags.values()):
        raise TypeError(f"the flags of the added token {entry['content']!r} must be true or false")
    return Added(entry["content"], **{"normalized": not flags.get("special"), **flags})


def write_tokenizer_json(codec: Codec, for_stock: bool = False) -> Json:
    """The tokenizer.json that gives the codec's ids.

    The stock backend cannot read components of our own, so `for_stock` writes the nearest stock components.
    """
    pipeline, model = codec.pipeline, codec.model
    wholes = {model.vocab[piece]: Added(piece, normalized=False) for piece in model.whole_pieces if for_stock}
    extra = {token: id_ for token, id_ in codec.added_ids.items() if token not in model.vocab}
    return {
        "version": _JSON_VERSION,
        "truncation": None,
        "padding": None,
        "added_tokens": [{"id": id_, **token._asdict()} for id_, token in (wholes | codec.added).items()],
        "normalizer": NORMALIZERS.write(pipeline.normalizers, for_stock),
        "pre_tokenizer": PRE_TOKENIZERS.write(pipeline.pre_tokenizers),
        "post_processor": write_template(codec.template, codec.token_of),
        "decoder": DECODERS.write(pipeline.decoders, for_stock),
        "model": {"type": model.name, **model.to_json(extra), **({} if for_stock else model.own_entries())},
    }
