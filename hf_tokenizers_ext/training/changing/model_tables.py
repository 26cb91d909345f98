"""The tensors and attributes of a model that depend on its vocabulary.

They are found by building the model without weights from its old config and from its new one. What differs
is what `from_pretrained` will expect to differ, whatever the architecture.
"""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from transformers import PreTrainedModel

from .model_settings import Assignment, Move, apply, changed_settings

# Any other table of integers is refused, because its values may be token ids themselves.
_ROUTING_TABLES = ("tid2eid",)  # DeepSeek V4 lists the experts for each token there.


def changed_tables(move: Move, model: PreTrainedModel) -> list[Assignment]:
    """The new tensors, and the attributes that go with them. `model` is only read."""
    old, new = _skeleton(model), _skeleton(model, move)
    if growth := move.new_rows - move.rows:
        axes = _token_axes(old, new, growth)
    else:  # A table can be recognized only by a change of its size.
        axes = _token_axes(old, _skeleton(model, replace(move, new_rows=2 * move.rows)), move.rows)
    present, expected = _tensors(model), _tensors(old)
    for name, tensor in present.items():
        if name not in expected and move.rows in tensor.shape:
            raise ValueError(f"{name} has the size of the vocabulary, but is not a tensor of that class")

    assignments, made = _changed_attributes(model, old, new), {}
    for name, axis in axes.items():
        if name not in present or present[name].shape != expected[name].shape or present[name].is_meta:
            raise ValueError(f"{name} is wrapped, quantized or offloaded, or does not match the config")
        tensor = present[name]
        if not tensor.is_floating_point() and not name.endswith(_ROUTING_TABLES):
            raise ValueError(f"{name} is a table of integers, whose meaning is unknown")
        if id(tensor) not in made:  # Tied tensors stay tied.
            made[id(tensor)] = _rearranged(move, tensor, axis)
        owner, _, attribute = name.rpartition(".")
        assignments.append((model.get_submodule(owner), attribute, made[id(tensor)]))
    return assignments


def _skeleton(model: PreTrainedModel, move: Move | None = None) -> PreTrainedModel:
    """The model's class built without weights, from its config as it is or as `move` changes it."""
    config = deepcopy(model.config)
    apply(changed_settings(move, config) if move else ())
    try:
        with torch.device("meta"):
            return type(model)(config)
    except Exception as error:  # A constructor may raise anything.
        raise ValueError(f"it cannot be built from its config alone: {error}") from error


def _tensors(model: PreTrainedModel) -> dict[str, torch.Tensor]:
    """All parameters and buffers. A tied tensor is listed under each of its names."""
    named = chain(model.named_parameters(remove_duplicate=False), model.named_buffers(remove_duplicate=False))
    return dict(named)


def _token_axes(old: PreTrainedModel, grown: PreTrainedModel, growth: int) -> dict[str, int]:
    """The name of each tensor that is indexed by token, with the axis that runs over the tokens."""
    axes, before, after, saved = {}, _tensors(old), _tensors(grown), old.state_dict()
    for name, tensor in before.items():
        steps = [now - then for then, now in zip(tensor.shape, after[name].shape, strict=True)]
        if any(steps):
            if list(filter(None, steps)) != [growth] or name not in saved:
                raise ValueError(f"{name} depends on the vocabulary, but is not a stored row for each token")
            axes[name] = steps.index(growth)
    if not axes:
        raise ValueError("none of its tensors follows vocab_size")
    tables = {id(before[name]) for name in axes}
    with suppress(NotImplementedError):
        for end in old.get_input_embeddings(), old.get_output_embeddings():
            if isinstance(end, torch.nn.Embedding | torch.nn.Linear) and id(end.weight) not in tables:
                raise ValueError("its input and its output do not share one vocabulary")
    return axes


def _changed_attributes(
    model: PreTrainedModel, old: PreTrainedModel, new: PreTrainedModel
) -> list[Assignment]:
    """The numbers that modules copy from the config, such as `padding_idx` and `out_features`."""
    assignments: list[Assignment] = []
    present = dict(model.named_modules(remove_duplicate=False))
    for path, module in new.named_modules(remove_duplicate=False):
        before = vars(old.get_submodule(path))
        for name, value in vars(module).items():
            if not _is_numbers(value) or value == before.get(name):
                continue
            if name == "padding_idx" and "position" in path:
                raise ValueError("it counts positions from the id of its padding token, which would change")
            if path not in present:
                raise ValueError(f"its module {path} is wrapped or missing")
            assignments.append((present[path], name, value))
    return assignments


def _is_numbers(value: Any) -> bool:
    return all(map(_is_numbers, value)) if isinstance(value, list | tuple) else isinstance(value, int)


def _rearranged(move: Move, tensor: torch.Tensor, axis: int) -> torch.Tensor:
    """A token gets the mean of the rows of its parts, or the mean of all rows if no part has one.

    Integers have no mean, so there it gets the row of its last part, which is where the next token was
    predicted. Rows that a table has beyond `vocab_size`, as Llama 3.2 Vision's has, stay at its end.
    """
    old = tensor.detach().movedim(axis, 0)
    parts = [[id_ for id_ in ids if id_ < len(old)] for ids in move.old_ids]
    parts += [[] for _ in range(len(parts), move.new_rows)]
    parts += [[row] for row in range(move.rows, len(old))]
    new = old[[ids[-1] if ids else 0 for ids in parts]]
    if old.is_floating_point():
        for row, ids in enumerate(parts):
            if len(ids) > 1:
                new[row] = old[ids].mean(0)
        if empty := [row for row, ids in enumerate(parts) if not ids]:
            new[empty] = old.mean(0)
    new = new.movedim(0, axis).contiguous()
    return torch.nn.Parameter(new, tensor.requires_grad) if isinstance(tensor, torch.nn.Parameter) else new
