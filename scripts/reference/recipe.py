"""The page of a recipe's settings, from the JSON schema of `TrainingConfig`."""

import json
from typing import Any

from hf_tokenizers_ext import TrainingConfig
from hf_tokenizers_ext.training.algorithms import ALGORITHMS, is_used_by

from .markup import page, table

_INTRODUCTION = """\
A recipe is a YAML or JSON file for [`hftok train`](commands.md#hftok-train). In Python, its settings are
the keywords of [`TrainingConfig`](api.md#trainingconfig). A setting of another algorithm is refused."""
_TYPES = {"string": "text", "boolean": "true or false"}


def recipe_page() -> str:
    schema = TrainingConfig.model_json_schema()
    sections: dict[tuple[str, ...], dict[str, Any]] = {tuple(ALGORITHMS): {}}
    for name, setting in schema["properties"].items():
        users = tuple(algorithm for algorithm in ALGORITHMS if is_used_by(name, algorithm))
        sections.setdefault(users, {})[name] = setting
    parts = [_INTRODUCTION]
    for users in sorted(sections, key=len, reverse=True):
        title = "every algorithm" if len(users) == len(ALGORITHMS) else " and ".join(users)
        parts += [f"## For {title}", _table(sections[users])]
    for name, model in reversed(schema["$defs"].items()):
        parts += [f"## {name}", model["description"], _table(model["properties"])]
    return page("Recipe settings", parts)


def _table(settings: dict[str, Any]) -> str:
    rows = [(f"`{name}`", _meaning(setting)) for name, setting in settings.items()]
    return table(["Setting", "Meaning"], rows)


def _meaning(setting: dict[str, Any]) -> str:
    default = setting.get("default")
    facts = _values(setting)
    if default is not None and not isinstance(default, list | dict):
        facts += f"; default `{default if isinstance(default, str) else json.dumps(default)}`"
    return f"*{facts}*<br>{setting.get('description', '')}"


def _values(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if alternatives := schema.get("anyOf") or schema.get("allOf"):
        return " or ".join(_values(each) for each in alternatives if each.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema["type"] == "array":
        return f"list of {_values(schema['items'])}"
    if schema["type"] == "object":
        return f"mapping to {_values(schema['additionalProperties'])}"
    if schema.get("maxLength") == 1:
        return "characters"
    return _TYPES.get(schema["type"], schema["type"]) + _range(schema)


def _range(schema: dict[str, Any]) -> str:
    """A bound that only keeps a number within a machine word is left out."""
    words = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to", "exclusiveMaximum": "below"}
    return "".join(
        f" {word} {schema[key]:,.0f}" for key, word in words.items() if schema.get(key, 2**63) < 2**62
    )
