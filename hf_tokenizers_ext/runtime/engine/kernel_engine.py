"""Texts to ids: dealing a batch out in chunks to threads, and collecting what they make."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from threading import Lock
from typing import TypeGuard, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from ..jit.forks import fork_safe
from ..jit.lazy_attributes import lazy
from ..jit.machine_code import KERNELS
from ..jit.structs import Bytes, Int32s, Int64s
from ..models.model import Model
from ..steps.added_tokens import Added
from ..text.batch import TextBatch, Texts, locate_items, locate_texts
from ..text.chunk import NO_FRAME, Chunk, Frame
from ..text.rng import SEED_BITS
from .alignment import Alignment, align, join_parts
from .cut_rule import CutRule
from .flat_output import FlatOutput, flat_copy
from .list_output import IntPool, ListOutput, fill_rows, ones_like_lists
from .long_texts import SHARED_TEXT, cut_long_rows, out_of_memory
from .pipeline import KEPT_PLANS, Pipeline, Plan, SplitPlan
from .scheduling import LONGEST_RUN, SMALLEST_CHUNK, USUAL_CHUNK, plan_chunks
from .threads import free_threads, share_tasks, spare_threads, thread_count
from .workspace import Workspace

Collect = Callable[[int, Chunk], None]  # It takes a finished chunk, after the number of its first row.
Output = TypeVar("Output")

_FEW_TEXTS, _FEW_CHARACTERS = 128, 2048
_LARGE_BATCH = 1 << 20  # Smaller batches never make a cache grow, however many there are.
_STR, _BYTES = id(str), id(bytes)
_counting = fork_safe(Lock())
_int_pools: WeakKeyDictionary[Model, IntPool] = WeakKeyDictionary()


class KernelEngine:
    """`Engine`'s methods on the kernels."""

    def __init__(self, pipeline: Pipeline, added_tokens: Mapping[int, Added], id_count: int) -> None:
        self._model, self._is_random, self._id_count = pipeline.model, pipeline.model.is_random, id_count
        self._plan = lru_cache(KEPT_PLANS)(partial(Plan, pipeline, added_tokens))
        self._texts_sampled = 0

    def name(self) -> str:
        self.encode_one("", frozenset())  # This fails unless the kernels can run.
        return KERNELS

    def encode_flat(
        self, texts: Texts, plain: frozenset[int], frame: Frame, dtype: DTypeLike = np.int32
    ) -> tuple[Int32s, Int64s]:
        plan = self._plan(plain)
        if self._are_few(texts):
            ids, offsets = _encode_few(plan, texts, frame, flat_copy)
            return ids.astype(dtype, copy=False), offsets
        return self._flat(plan, self._cut(plan, texts), frame, dtype)

    def encode_lists(self, texts: Texts, plain: frozenset[int], frame: Frame) -> list[list[int]]:
        plan = self._plan(plain)
        if self._are_few(texts):
            return _encode_few(plan, texts, frame, self._make_lists)
        if (batch := self._cut(plan, texts)).whole is not None:
            ids, offsets = self._flat(plan, batch, frame, np.int32)
            return self._make_lists(Chunk(ids=ids, row_ends=offsets, row_count=len(offsets) - 1))
        output = ListOutput(len(batch), self._ints)
        self._run(plan, batch, frame, output.add, USUAL_CHUNK)
        return output.finish()

    def encode_one(self, text: str | bytes, plain: frozenset[int]) -> list[int]:
        """`encode_lists([text])[0]`, without the planning that would take longer than the work."""
        if type(text) is not str or len(text) > SMALLEST_CHUNK or self._is_random:
            return self.encode_lists([text], plain, NO_FRAME)[0]
        plan = self._plan(plain)
        workspace = plan.workspaces.take()
        row: list = [text]
        locate_items(batch := workspace.few_texts[1], id(row), _STR, _BYTES)
        if not plan.follow_route(workspace, batch, NO_FRAME, 0, 1):
            plan.encode(workspace, batch, NO_FRAME, (0, 1, batch.size + 1), aligned=False)
        fill_rows(self._ints, id(row), 0, workspace.chunk)
        plan.workspaces.give_back([workspace])
        return row[0]

    def encode_aligned(self, texts: Texts, plain: frozenset[int]) -> Alignment:
        plan = self._plan(plain)
        if self._are_few(texts):
            return _encode_few(plan, texts, NO_FRAME, partial(_aligned_copy, plan), aligned=True)
        whole = locate_texts(texts)
        batch = whole if self._is_random else cut_long_rows(whole, plan.can_cut_aligned)
        output = FlatOutput(len(batch), batch.size, plan.workspaces.spare_ids, np.int32)
        parts = dict[int, tuple[Int64s, Int64s, Int32s]]()

        def collect(first_row: int, chunk: Chunk) -> None:
            count = chunk.row_ends.item(chunk.row_count)
            parts[first_row] = *align(chunk, count, plan.widths), chunk.word_counts[: chunk.row_count].copy()
            output.add(first_row, chunk)

        self._run(plan, batch, NO_FRAME, collect, USUAL_CHUNK, aligned=True)
        spans, words, word_counts = map(np.concatenate, zip(*map(parts.pop, sorted(parts)), strict=True))
        alignment = Alignment(*output.finish(), spans, words)
        shared = plan.encoder.has_words and not plan.splits  # The last word then goes on in the next part.
        return alignment if batch is whole else join_parts(alignment, word_counts - shared, batch)

    def count(self, texts: Texts, plain: frozenset[int]) -> Int64s:
        plan = self._plan(plain)
        if self._are_few(texts):
            return _encode_few(plan, texts, NO_FRAME, _row_lengths)
        batch = self._cut(plan, texts)
        counts = np.empty(len(batch), np.int64)

        def collect(first_row: int, chunk: Chunk) -> None:
            counts[first_row : first_row + chunk.row_count] = _row_lengths(chunk)

        self._run(plan, batch, NO_FRAME, collect, LONGEST_RUN)
        return counts if batch.whole is None else np.add.reduceat(counts, batch.first_parts[:-1])

    def cut_rule(self, plain: frozenset[int]) -> CutRule:
        return self._plan(plain).cut_rule

    ones_like = staticmethod(ones_like_lists)

    def _are_few(self, texts: Texts) -> TypeGuard[Sequence[str]]:
        """Whether dealing them out would take longer than encoding them."""
        if self._is_random or not isinstance(texts, (list, tuple)):
            return False
        if len(texts) == 1:
            return type(texts[0]) is str and len(texts[0]) <= _FEW_CHARACTERS
        are_few = len(texts) <= _FEW_TEXTS and set(map(type, texts)) == {str}
        return are_few and sum(map(len, texts)) <= _FEW_CHARACTERS

    def _make_lists(self, chunk: Chunk) -> list[list[int]]:
        rows: list[list[int]] = [[]] * chunk.row_count
        fill_rows(self._ints, id(rows), 0, chunk)
        return rows

    def _cut(self, plan: Plan, texts: Texts) -> TextBatch:
        whole = locate_texts(texts)
        threads = free_threads() if whole.largest > SHARED_TEXT else 1
        return whole if self._is_random else cut_long_rows(whole, plan.can_cut, threads)

    def _flat(self, plan: Plan, batch: TextBatch, frame: Frame, dtype: DTypeLike) -> tuple[Int32s, Int64s]:
        most_ids = batch.size + frame.length * len(batch)
        output = FlatOutput(len(batch), most_ids, plan.workspaces.spare_ids, dtype)
        self._run(plan, batch, frame, output.add, LONGEST_RUN)
        ids, offsets = output.finish()
        return ids, offsets if batch.whole is None else offsets[batch.first_parts]

    def _run(
        self,
        plan: Plan,
        batch: TextBatch,
        frame: Frame,
        collect: Collect,
        run_size: int,
        aligned: bool = False,
    ) -> None:
        """Share a batch among the threads. A route hands its ids to `collect` every `run_size` bytes."""
        extra, takes_route = frame.length + 1, plan.has_route and not aligned
        total = batch.size + extra * len(batch)
        stream = self._next_stream(len(batch)) if self._is_random else None

        def encode_piece(workspace: Workspace, task: int) -> None:
            first_row, stop_row, size = pieces[task]
            left = [pieces[task]]
            if total >= _LARGE_BATCH:
                workspace.cache.grow_if_due()
            if stream:
                workspace.rng.seed, workspace.rng.first_text = stream[0], stream[1] + first_row
            if takes_route:
                workspace.make_room_for_run(size, stop_row - first_row, batch.largest + extra)
                if (reached := plan.follow_route(workspace, batch, frame, first_row, stop_row)) > first_row:
                    collect(first_row, workspace.chunk)
                if reached == stop_row:
                    return
                left = plan_chunks(batch, extra, 1, rows=range(reached, stop_row))
            for first_row, stop_row, size in left:
                try:
                    plan.encode(workspace, batch, frame, (first_row, stop_row, size), aligned)
                    collect(first_row, workspace.chunk)
                except MemoryError as error:
                    raise out_of_memory(error, size) from None

        threads = thread_count() if total >= 2 * SMALLEST_CHUNK else 1
        with spare_threads(min(total // SMALLEST_CHUNK, len(batch)) - 1, threads) as helpers:
            pieces = plan_chunks(batch, extra, 1 + helpers, run_size if takes_route else USUAL_CHUNK)
            workspaces = [plan.workspaces.take() for _ in range(min(1 + helpers, len(pieces)))]
            share_tasks(len(pieces), workspaces, encode_piece)
            plan.workspaces.give_back(workspaces)  # An error skips this, since a chunk may be half done.

    def _next_stream(self, count: int) -> tuple[int, int]:
        """The seed for so many texts, and how many texts have drawn from it before."""
        if (seed := self._model.seed) is None:
            # Python seeds `random` anew after a fork, and a DataLoader does in each worker and epoch.
            return random.getrandbits(SEED_BITS), 0
        with _counting:
            self._texts_sampled += count
            return seed, self._texts_sampled - count

    @lazy
    def _ints(self) -> IntPool:
        if (pool := _int_pools.get(self._model)) is None:
            pool = _int_pools[self._model] = IntPool(self._id_count)
        elif len(pool.addresses) < self._id_count:  # Tokens were added, and more may follow.
            pool = _int_pools[self._model] = IntPool(self._id_count + self._id_count // 8)
        return pool


def _encode_few(
    plan: Plan, texts: Sequence[str], frame: Frame, read: Callable[[Chunk], Output], aligned: bool = False
) -> Output:
    """Encode the texts as one chunk on this thread, and return what `read` takes from the chunk."""
    workspace, count = plan.workspaces.take(), len(items := list(texts))
    locate_items(batch := workspace.few_texts[count], id(items), _STR, _BYTES)
    if aligned or plan.follow_route(workspace, batch, frame, 0, count) < count:
        plan.encode(workspace, batch, frame, (0, count, batch.size + (frame.length + 1) * count), aligned)
    output = read(workspace.chunk)
    plan.workspaces.give_back([workspace])
    return output


def _row_lengths(chunk: Chunk) -> Int64s:
    ends = chunk.row_ends[: chunk.row_count + 1]
    return ends[1:] - ends[:-1]


def _aligned_copy(plan: Plan, chunk: Chunk) -> Alignment:
    ids, offsets = flat_copy(chunk)
    spans, words = align(chunk, len(ids), plan.widths)
    return tuple.__new__(Alignment, (ids, offsets, spans, words))  # The constructor takes thrice as long.


def split_texts(
    plan: SplitPlan, texts: Texts, chunk: Chunk | None = None
) -> Iterator[tuple[Bytes, Int32s, Int32s]]:
    """For trainers: each chunk's normalized text, and where its pre-tokens start and end in it.

    The arrays are reused for the next chunk. The text is readable for 64 bytes past the last pre-token.
    """
    batch, chunk = cut_long_rows(locate_texts(texts), plan.can_cut), chunk or Chunk()
    for first_row, stop_row, size in plan_chunks(batch, extra=1, threads=1):
        try:
            plan.split(chunk, batch, (first_row, stop_row, size))
        except MemoryError as error:
            raise out_of_memory(error, size) from None
        yield chunk.text, chunk.starts[: chunk.pre_token_count], chunk.ends[: chunk.pre_token_count]
