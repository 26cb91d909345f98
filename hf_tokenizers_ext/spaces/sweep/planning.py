"""From a recipe with lists of values to the configurations that it stands for."""

import os
import warnings
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, NamedTuple, get_origin

from ...training import TrainingConfig
from ...training.algorithms import BACKENDS, is_used_by
from ...training.recipe_files import read_recipe
from ...training.training_config import FEATURES, SWITCH_OF
from ..composites import Product, Union
from ..names import config_name
from ..space import Choice, Space

MAX_COMBINATIONS = 100_000
MAX_RUNS = 1_000


class Run(NamedTuple):
    """One tokenizer that a sweep will train."""

    settings: dict[str, Any]
    """The settings that the sweep varies, with this run's values."""
    config: TrainingConfig
    """The whole recipe."""

    @property
    def name(self) -> str:
        """The varied settings on one line, such as `algorithm="bpe", vocab_size=8000`."""
        return name_of(self.settings)


def name_of(settings: Mapping[str, Any]) -> str:
    return config_name(settings)[1:-1]


def read_sweep(path: str | os.PathLike[str], **overrides: Any) -> list[Run]:
    """`plan_sweep` for a file in YAML or JSON. `overrides` take the place of the file's settings."""
    return read_recipe(path, lambda recipe: plan_sweep(recipe | overrides))


def plan_sweep(recipe: Mapping[str, Any]) -> list[Run]:
    """Every valid combination of a training recipe in which settings may be lists of values.

    With `sample: n`, only n combinations are drawn, with the seed `sample_seed`, which is 0 by default. A
    setting that is itself a list, such as `data`, varies as a list of lists. `held_out` cannot vary.

    Each algorithm takes the settings that it has a use for, and a setting that none uses is a `ValueError`.
    An invalid combination is left out, with a warning that says why. A sweep may have up to 100,000
    combinations, and train up to 1,000 of them.
    """
    fixed = {"algorithm": TrainingConfig.model_fields["algorithm"].default, **recipe}
    sample, seed = fixed.pop("sample", None), fixed.pop("sample_seed", 0)
    if not (sample is None or (type(sample) is int and sample > 0)) or type(seed) is not int:
        raise ValueError("sample must be a positive whole number, and sample_seed a whole number")
    if unknown := [str(field) for field in fixed if field not in TrainingConfig.model_fields]:
        raise ValueError(f"unknown setting {', '.join(unknown)}")
    algorithms = fixed.pop("algorithm")
    algorithms = _choice("algorithm", algorithms if _varies("algorithm", algorithms) else [algorithms])
    varied = {
        field: _choice(field, fixed.pop(field)) for field in list(fixed) if _varies(field, fixed[field])
    }
    if "held_out" in varied:
        raise ValueError("held_out cannot vary: all tokenizers are compared on the same text")

    used = {name: _settings_of(name) for name in algorithms}
    if unused := sorted({*fixed, *varied}.difference(*used.values())):
        raise ValueError(f"{' and '.join(used)} can make no use of {', '.join(unused)}")
    for name in _without_backend(list(algorithms), varied.get("backend") or [fixed.get("backend")]):
        used[name].remove("backend")
    space = Union(*(Product(algorithm=Choice(name), **_only(used[name], varied)) for name in algorithms))

    def configure(settings: dict[str, Any]) -> TrainingConfig:
        # A run that turns superwords or parity off must not be given the settings that tune them.
        off = {switch for switch in FEATURES.keys() & settings.keys() if not settings[switch]}
        chosen = _only(used[settings["algorithm"]], fixed) | settings
        return TrainingConfig.from_dict(
            {name: chosen[name] for name in chosen if SWITCH_OF.get(name) not in off}
        )

    valid = _valid(space, configure)
    count = min(sample or len(valid), len(valid))
    if count > MAX_RUNS:
        raise ValueError(f"{count:,} runs are over the limit of {MAX_RUNS:,}: draw fewer with `sample`")
    chosen = sorted(valid.sample(count, seed=seed), key=valid.index)
    return [Run(settings, configure(settings)) for settings in chosen]


def _settings_of(algorithm: str) -> set[str]:
    TrainingConfig.from_dict({"algorithm": algorithm})  # This refuses an unknown algorithm.
    return {field for field in TrainingConfig.model_fields if is_used_by(field, algorithm)}


def _without_backend(algorithms: list[str], backends: Iterable[Any]) -> list[str]:
    """The algorithms that none of `backends` can learn. They take their default if the others are served."""
    served = {name for backend in backends for name in BACKENDS.get(str(backend), algorithms)}
    return [name for name in algorithms if name not in served] if served.intersection(algorithms) else []


def _varies(field: str, value: Any) -> bool:
    if get_origin(TrainingConfig.model_fields[field].annotation) is list:
        return isinstance(value, list | tuple) and any(isinstance(item, list | tuple) for item in value)
    return isinstance(value, list | tuple)


def _choice(field: str, values: list[Any]) -> Space[Any]:
    if not values:
        raise ValueError(f"{field} lists no values")
    try:
        return Choice(*values)
    except (ValueError, TypeError) as mistake:
        raise ValueError(f"{field}: {mistake}") from None


def _only(fields: Container[str], settings: dict[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in settings.items() if field in fields}


def _valid(space: Space[Any], configure: Callable[[dict[str, Any]], TrainingConfig]) -> Space[Any]:
    """The combinations that `TrainingConfig` accepts. It warns of the others, once for each reason."""
    if space.size > MAX_COMBINATIONS:
        raise ValueError(f"{space.size:,} combinations are over the limit of {MAX_COMBINATIONS:,}")
    refused: dict[str, list[dict[str, Any]]] = {}

    def is_valid(settings: dict[str, Any]) -> bool:
        try:
            configure(settings)
        except ValueError as reason:
            refused.setdefault(str(reason), []).append(settings)
            return False
        return True

    valid = space.where(is_valid)
    if not valid:
        raise ValueError(f"no combination is valid: {next(iter(refused))}")
    for reason, left_out in refused.items():
        others = f" and {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
        warnings.warn(f"left out {name_of(left_out[0])}{others}: {reason}", stacklevel=3)
    return valid
