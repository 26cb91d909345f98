"""What `Space.having` looks for in a configuration: a value, a class, or a field with a value."""

from dataclasses import dataclass
from typing import Any

from .names import config_name, fields_of, name_if_any


@dataclass(frozen=True)
class Setting:
    """The element of `having(field=value)`."""

    field: str
    value: Any


def holds(config: Any, element: Any) -> bool:
    """Whether the configuration is the element, or has it at any depth."""
    fields = fields_of(config) or {}
    if isinstance(element, Setting):
        found = element.field in fields and _same(fields[element.field], element.value)
    else:
        found = isinstance(config, element) if isinstance(element, type) else _same(config, element)
    inner = config if isinstance(config, list | tuple) else fields.values()
    return found or any(holds(value, element) for value in inner)


def _same(config: Any, wanted: Any) -> bool:
    return config_name(config) == name_if_any(wanted)
