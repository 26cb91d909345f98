"""What the threads write to while they encode with one table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..jit.structs import Int32s
from ..models.model import Encoder
from ..text.batch import COLUMNS, TextBatch
from ..text.chunk import Call, Chunk
from ..text.rng import Rng
from .cache_entries import PreTokenCache
from .route import ROUTE_CHUNK, Route
from .scheduling import LONGEST_RUN

_KEPT_CAPACITY = 1 << 20  # a chunk that grew past this for one long text is given back
_LEAST_CAPACITY = 16 << 10
KEPT_IDS = LONGEST_RUN + _KEPT_CAPACITY
_SPARES_PER_THREAD = 2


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
        self.chunk.reserve(_LEAST_CAPACITY)
        self.scratch: Any = None
        self.miss_call: Call = ()
        self.before_cache: Sequence[Call] = ()
        self.after_cache: Sequence[Call] = ()
        self.scratch_capacity = -1
        self.route: Route | None = None
        self.route_stages: object = None  # those of the plan that the route is for

    def make_room_for_run(self, size: int, row_count: int, longest_row: int) -> None:
        """Enough for usual text, of which stages may write new copies. Python sees to the rest."""
        chunk, capacity = self.chunk, max(4 * min(size, ROUTE_CHUNK), 2 * min(size, longest_row))
        if chunk.capacity < min(capacity, _KEPT_CAPACITY):
            chunk.reserve(min(2 * capacity, _KEPT_CAPACITY))
        if len(chunk.ids) <= min(size, KEPT_IDS - 1):
            chunk.ids = np.empty(KEPT_IDS, np.int32)
        if len(chunk.row_ends) <= row_count:
            chunk.row_ends = np.empty(2 * row_count, np.int64)

    def fit_scratch(self, encoder: Encoder) -> None:
        self.scratch, self.scratch_capacity = encoder.new_scratch(self.chunk.capacity), self.chunk.capacity
        self.before_cache, self.after_cache = encoder.calls_around_cache(self.scratch)
        self.miss_call, self.route = encoder.miss_call(self.scratch), None


class Workspaces:
    """An encoder with the idle workspaces whose caches hold its ids."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.idle: list[Workspace] = []
        self.spare_ids: list[Int32s] = []  # for `FlatOutput`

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
        del self.spare_ids[_SPARES_PER_THREAD * len(self.idle) :]
