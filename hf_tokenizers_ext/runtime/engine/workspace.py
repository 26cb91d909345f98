"""What the threads write to while they encode with one table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..models.model import Encoder
from ..text.batch import COLUMNS, TextBatch
from ..text.chunk import Chunk
from ..text.rng import Rng
from .cache_entries import PreTokenCache

_KEPT_CAPACITY = 1 << 20  # a chunk that grew past this for one long text is given back


class _Batches(dict[int, TextBatch]):
    """By their number of texts. Making a batch takes longer than encoding a short text."""

    def __missing__(self, count: int) -> TextBatch:
        return self.setdefault(count, TextBatch(np.zeros((count, COLUMNS), np.int64), None))


class Workspace:
    """All that one thread writes to."""

    def __init__(self) -> None:
        self.cache, self.rng = PreTokenCache(), Rng()
        self.few_texts = _Batches()
        self.shrink()

    def shrink(self) -> None:
        self.chunk = Chunk()
        self.scratch: Any = None
        self.scratch_capacity = -1


class Workspaces:
    """An encoder with the idle workspaces whose caches hold its ids."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.idle: list[Workspace] = []

    def take(self) -> Workspace:
        try:
            return self.idle.pop()
        except IndexError:
            return Workspace()

    def give_back(self, workspaces: Sequence[Workspace]) -> None:
        for workspace in reversed(workspaces):  # so that each thread finds its own cache again
            if workspace.chunk.capacity > _KEPT_CAPACITY:
                workspace.shrink()
            self.idle.append(workspace)
