"""tokenizer.json in and out, as data only. A component that we would not reproduce is refused by name."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tokenizers import AddedToken

from ..folder.forks import paused_collector
from ..models.by_type import read_model
from ..steps.added_tokens import Added
from ..steps.decoders import DECODERS, Fuse
from ..steps.normalizers import NORMALIZERS
from ..steps.pre_tokenizers import PRE_TOKENIZERS, read_pre_tokenizers
from ..steps.step import Json
from ..steps.templates import Template, read_template, write_template
from .folding import ends_as_bytes
from .pipeline import Pipeline
from .presets import preset_of
from .second_format import as_first_format
from .vocabulary import Vocabulary, as_added

_JSON_VERSION = "1.0"


@dataclass(frozen=True)
class TokenizerJson:
    pipeline: Pipeline
    added_tokens: dict[int, Added]
    settings: Json  # the defaults that its entries for roles, padding and truncation imply


@paused_collector()
def read_tokenizer_json(path: str | os.PathLike[str], first_format: bool = False) -> TokenizerJson:
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not valid JSON: {error}") from None
    return parse_tokenizer_json(document, str(path), first_format)


@paused_collector()
def parse_tokenizer_json(
    document: Any, origin: str = "tokenizer.json", first_format: bool = False
) -> TokenizerJson:
    try:
        return _parse(document, first_format)
    except ValueError as error:
        raise ValueError(f"{origin}: {error}") from None
    except KeyError as error:
        raise ValueError(f"{origin}: the entry {error} is missing") from None
    except (AttributeError, IndexError, TypeError, OverflowError) as error:
        raise ValueError(f"{origin}: an entry has the wrong type ({error})") from None


def _parse(document: Json, first_format: bool) -> TokenizerJson:
    if (version := document.get("version", _JSON_VERSION)) == "2.0":
        document = as_first_format(document)
    elif version != _JSON_VERSION:
        raise ValueError(f"version {version!r} is not supported, only {_JSON_VERSION} and 2.0")
    pre_tokenizers = read_pre_tokenizers(document.get("pre_tokenizer"), first_format)
    pipeline = Pipeline(
        NORMALIZERS.read(document.get("normalizer")),
        pre_tokenizers,
        read_model(document["model"], ends_as_bytes(pre_tokenizers)),
        read_template(document.get("post_processor")),
        DECODERS.read(document.get("decoder")),
    )
    # An empty Sequence joins the tokens as they are, whereas no decoder puts spaces between them.
    if document.get("decoder") and not pipeline.decoders and not preset_of(pipeline):
        pipeline = replace(pipeline, decoders=(Fuse(),))
    added: dict[int, Added] = {}
    for entry in document.get("added_tokens") or []:
        if type(entry["id"]) is not int or entry["id"] in added:
            raise ValueError(
                f"the added token {entry['content']!r} has the invalid or repeated id {entry['id']!r}"
            )
        flags = {flag: entry[flag] for flag in Added._fields[1:] if flag in entry}
        added[entry["id"]] = as_added(AddedToken(entry["content"], **flags))

    Vocabulary(pipeline, added).check_template(pipeline.template)

    roles = document.get("role_to_token") or {}
    settings: Json = {role: token for role, token in roles.items() if role.endswith("_token")}
    if padding := document.get("padding"):
        settings |= {"pad_token": padding["pad_token"], "padding_side": padding["direction"].lower()}
    if truncation := document.get("truncation"):
        settings["truncation_side"] = truncation.get("direction", "Right").lower()
    return TokenizerJson(pipeline, added, settings)


def write_tokenizer_json(vocabulary: Vocabulary, template: Template) -> Json:
    """The document from which the stock backend gives the same ids."""
    pipeline, model = vocabulary.pipeline, vocabulary.model
    extra = {token: id_ for token, id_ in vocabulary.added_ids.items() if token not in model.vocab}
    return {
        "version": _JSON_VERSION,
        "truncation": None,
        "padding": None,
        "added_tokens": [{"id": id_, **token._asdict()} for id_, token in vocabulary.added.items()],
        "normalizer": NORMALIZERS.write(pipeline.normalizers),
        "pre_tokenizer": PRE_TOKENIZERS.write(pipeline.pre_tokenizers),
        "post_processor": write_template(template, vocabulary.token_of),
        "decoder": DECODERS.write(pipeline.decoders),
        "model": {"type": model.name, **model.to_json(extra)},
    }
