"""What the threads write to while they encode with one table."""

from collections.abc import Sequence

import numpy as np

from ..jit.structs import Int32s
from ..models.model import Encoder
from ..text.batch import COLUMNS, TextBatch
from ..text.chunk import Chunk
from ..text.rng import Rng
from .cache import PreTokenCache
from .route import ROUTE_CHUNK, Route
from .scheduling import LONGEST_RUN

_KEPT_CAPACITY = 1 << 20  # A chunk that grew past this for one long text is freed afterwards.
_LEAST_CAPACITY = 16 << 10
KEPT_IDS = LONGEST_RUN + _KEPT_CAPACITY
_SPARES_PER_THREAD = 2


class _Batches(dict[int, TextBatch]):
    """Reusable batches, by their number of texts. Making a batch takes longer than encoding a short text."""

    def __missing__(self, count: int) -> TextBatch:
        return self.setdefault(count, TextBatch(np.zeros((count, COLUMNS), np.int64), None))


class Workspace:
    """All that one thread writes to."""

    route: Route | None

    def __init__(self, cache: PreTokenCache) -> None:
        self.cache, self.rng, self.few_texts, self.chunk = cache, Rng(), _Batches(), Chunk()
        self.chunk.reserve(_LEAST_CAPACITY)
        self.scratch_capacity = -1  # `fit_scratch` is due whenever the chunk has another capacity.
        self.route_stages: object = None  # The route was built from these stages of a plan.

    def make_room_for_run(self, size: int, row_count: int, longest_row: int) -> None:
        """Reserve enough for usual text and its rewritten copies. A route leaves other text to Python."""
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
        self.spare_ids: list[Int32s] = []  # `FlatOutput` swaps these for the buffers of early chunks.

    def take(self) -> Workspace:
        try:
            return self.idle.pop()
        except IndexError:
            return Workspace(PreTokenCache())

    def give_back(self, workspaces: Sequence[Workspace]) -> None:
        for workspace in reversed(workspaces):  # In this order, each thread finds its own cache again.
            is_small = workspace.chunk.capacity <= _KEPT_CAPACITY
            self.idle.append(workspace if is_small else Workspace(workspace.cache))
        if len(workspaces) > 1:  # A lone thread finishes its chunks in order, and so leaves no spares.
            del self.spare_ids[_SPARES_PER_THREAD * len(self.idle) :]
