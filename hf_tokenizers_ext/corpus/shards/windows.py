"""Windows of token shards as a `datasets.Dataset`, because TRL takes nothing else."""

import operator
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from datasets import Dataset

# The labels equal the ids, because causal models shift them themselves.
COLUMNS = ("input_ids", "labels")

ReadTokens = Callable[[int, int], np.ndarray]  # takes the first token's place, and how many to read


class TokenWindows(Dataset):
    """Stores the windows' numbers, under the names that trainers go by, and reads their ids on demand."""

    @classmethod
    def of(cls, read: ReadTokens, count: int, length: int) -> Self:
        table = pa.table(dict.fromkeys(COLUMNS, np.arange(count, dtype=np.min_scalar_type(count))))
        windows = cls(table, fingerprint=uuid.uuid4().hex)  # Or else it would hash the whole table.
        windows.set_transform(partial(_with_ids, read, length))
        return windows

    def __getitem__(self, key: Any) -> Any:
        with suppress(TypeError):  # `Dataset` would take an item of `torch.randperm` for a list of indices.
            key = operator.index(key)
        return super().__getitem__(key)

    def set_format(self, type: str | None = None, *arguments: Any, **options: Any) -> None:
        """A format replaces the transform, and would pass the windows' numbers off as their ids."""
        if type in ("torch", "numpy"):
            raise ValueError(
                f"windows cannot take the format {type}; a DataLoader makes tensors of them as they are"
            )
        super().set_format(type, *arguments, **options)


def _with_ids(read: ReadTokens, length: int, batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """What `map` has added or replaced stays as it is."""
    return batch | {
        name: [read(item * length, length) if isinstance(item, int) else item for item in batch[name]]
        for name in COLUMNS
        if name in batch
    }
