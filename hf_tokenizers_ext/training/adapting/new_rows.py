"""Running a frozen model with some rows of its tables replaced, so that only those rows get gradients."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class ReplacedRows(TorchFunctionMode):
    """Inside this context, each table in `rows` acts as if its rows `ids` had the given values.

    The model's own modules still run, so whatever they do around a table, such as Gemma's scaling of
    embeddings and capping of logits, applies to the new rows too. Looking rows up and computing logits
    neither copy a table nor give it a gradient, which would take gigabytes in a large model.
    """

    def __init__(self, ids: torch.Tensor, rows: Mapping[torch.Tensor, torch.Tensor]) -> None:
        super().__init__()
        self._ids = ids  # The ids are in ascending order.
        self._rows = {id(table): values.to(table) for table, values in rows.items()}

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if not isinstance(result, torch.Tensor) or not any(id(each) in self._rows for each in args):
            return result
        ids = self._ids.to(result.device)
        if function is functional.embedding:
            tokens, table = args[:2]
            places = torch.searchsorted(ids, tokens.contiguous()).clamp(max=len(ids) - 1)
            looked_up = functional.embedding(places, self._rows[id(table)])
            return torch.where((ids[places] == tokens)[..., None], looked_up, result)
        if function is functional.linear:
            states, *weight_and_bias = args
            logits = function(states, *(self._rows.get(id(each)) for each in weight_and_bias))
            return result.index_copy_(-1, ids, logits)
        # A model that uses a table in any other way gets a changed copy of all of it.
        whole = (
            each.index_copy(0, ids, self._rows[id(each)]) if id(each) in self._rows else each for each in args
        )
        return function(*whole, **kwargs or {})
