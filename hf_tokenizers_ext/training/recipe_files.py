"""Recipes in YAML and JSON.

Both parsers let the last of two equal keys win, so a second `data` would drop the first. Here a repeat is
refused.
"""

import json
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import yaml

Built = TypeVar("Built")
Settings = dict[str, Any]


def read_recipe(
    path: str | os.PathLike[str], build: Callable[[Settings], Built], bare_list: str | None = None
) -> Built:
    """What `build` makes of the file's settings. Any `ValueError` is raised again with the file's name.

    `bare_list` is the setting that a file stands for if it is only a list.
    """
    parse = parse_json if Path(path).suffix.lower() == ".json" else parse_yaml
    try:
        return build(parse(Path(path).read_bytes(), bare_list))
    except (ValueError, RecursionError) as mistake:
        raise ValueError(f"{path}: {mistake}") from None


def parse_json(text: str | bytes, bare_list: str | None = None) -> Settings:
    """The settings in a JSON text. `bare_list` is as for `read_recipe`."""
    return _as_settings(json.loads(text, object_pairs_hook=_object_without_repeats), bare_list)


def parse_yaml(text: str | bytes, bare_list: str | None = None) -> Settings:
    """The settings in a YAML text. `bare_list` is as for `read_recipe`."""
    try:
        return _as_settings(yaml.load(text, _LoaderWithoutRepeats), bare_list)
    except yaml.MarkedYAMLError as mistake:  # PyYAML's own message takes several lines.
        place = f"line {mistake.problem_mark.line + 1}: " if mistake.problem_mark else ""
        raise ValueError(f"{place}not valid YAML: {mistake.problem}") from None
    except yaml.YAMLError as mistake:
        raise ValueError(str(mistake)) from None


def _as_settings(document: object, bare_list: str | None) -> Settings:
    if bare_list and not isinstance(document, dict):
        return {bare_list: document}
    if not isinstance(document, dict):
        raise ValueError("expected settings such as `vocab_size: 32000`")
    return document


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> Settings:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{key} is set twice")
    return dict(pairs)


class _LoaderWithoutRepeats(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: {key.value} is set twice")
            seen.add(key.value)
        return mapping
