"""tokenizer.json of version 2.0, which `tokenizers` 1.0 saves, in the terms of version 1.0.

It spells three things otherwise. What `Metaspace` and `ByteLevel` write into the text is a piece normalizer,
and their cuts are plain splits. A regular expression names its syntax. A template holds its ids in place.
"""

from typing import Any

from ..steps.patterns.dialects import ONIGURUMA, TIKTOKEN
from ..steps.patterns.named import pattern_name, pattern_source
from ..steps.patterns.printer import translate_pattern
from ..steps.step import Json, flattened

_NO_LIMIT = 2**31 - 1
_HAVE_PATTERNS = ("normalizer", "pre_tokenizer", "decoder")


def from_version_2(document: Json) -> Json:
    model = dict(document["model"])
    if model.get("max_input_chars_per_word", _NO_LIMIT) is None:
        model["max_input_chars_per_word"] = _NO_LIMIT
    plain = {key: _with_plain_patterns(document.get(key)) for key in _HAVE_PATTERNS}
    splits = flattened(plain["pre_tokenizer"], "pretokenizers")
    steps = _pre_tokenizers(document.get("piece_normalizer"), splits, model.get("byte_level", False))
    plain["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    template = _template_by_name(document.get("post_processor"))
    return document | plain | {"version": "1.0", "post_processor": template, "model": model}


def _with_plain_patterns(entry: Any) -> Any:
    if isinstance(entry, list):
        return list(map(_with_plain_patterns, entry))
    if not isinstance(entry, dict):
        return entry
    if "Regex" not in entry:
        return {key: _with_plain_patterns(value) for key, value in entry.items()}
    pattern, syntax = entry["Regex"]["pattern"], entry["Regex"]["syntax"]
    if syntax not in ("oniguruma", "fancy_regex"):
        raise ValueError(f"the regular expression syntax {syntax!r} is not supported")
    if syntax == "fancy_regex" and not pattern_name(pattern):
        pattern = translate_pattern(pattern, TIKTOKEN, ONIGURUMA)
    return {"Regex": pattern}


def _pre_tokenizers(marker: Json | None, steps: list[Json], is_byte_level: bool) -> list[Json]:
    steps = [_split({}, "Isolated") | step if step["type"] == "Split" else step for step in steps]
    if is_byte_level:
        has_regex = steps[-1:] == [_split({"Regex": pattern_source("gpt2")}, "Isolated")]
        steps = steps[: len(steps) - has_regex]
        adds_space = not steps and marker == {"type": "PrefixSpace"}
        steps.append({"type": "ByteLevel", "add_prefix_space": adds_space, "use_regex": has_regex})
        marker = None if adds_space else marker
    if marker is None:
        return steps
    if marker["type"] == "PrefixSpace":
        return [{"type": "Metaspace", "replacement": " ", "prepend_scheme": "always", "split": False}, *steps]
    if marker["type"] != "Metaspace":
        raise ValueError(f"the piece normalizer {marker['type']} is not supported")

    mark, scheme, matched = marker["replacement"], marker["prepend"], marker["whitespace_match"]
    splits = steps[:1] == [_split({"String": mark}, "MergedWithNext")]
    steps[:splits] = [{"type": "Metaspace", "replacement": mark, "prepend_scheme": scheme, "split": splits}]
    if matched == "only_space":
        return steps
    if (matched, scheme, splits) != ("any_unicode", "always", True):
        raise ValueError(
            f"the piece normalizer Metaspace with whitespace_match {matched!r} is not supported, "
            "except for 'any_unicode' with prepend 'always' and then a split before each mark"
        )
    return [{"type": "WhitespaceSplit"}, *steps]


def _split(pattern: Json, behavior: str) -> Json:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}


def _template_by_name(template: Json | None) -> Json | None:
    if template is None or template["type"] != "TemplateProcessing":
        return template
    runs = {}

    def named(piece: Json) -> Json:
        if "seq" in piece:
            return {"Sequence": {"id": piece["seq"], "type_id": piece.get("type_id", 0)}}
        runs[name := str(piece["ids"])] = piece
        return {"SpecialToken": {"id": name, "type_id": piece.get("type_id", 0)}}

    layouts = {key: list(map(named, template[key])) for key in ("single", "pair")}
    return template | layouts | {"special_tokens": runs}
