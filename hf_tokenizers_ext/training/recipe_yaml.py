"""YAML for recipes. PyYAML lets the last of two equal keys win, so a second `data:` would drop the first."""

from typing import Any

import yaml


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: {key.value} is set twice")
            seen.add(key.value)
        return mapping


def parse_yaml(text: str | bytes) -> Any:
    return yaml.load(text, _Loader)
