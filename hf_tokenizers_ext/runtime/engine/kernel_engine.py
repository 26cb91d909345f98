"""Texts to ids: dealing a batch out in chunks to threads, and collecting what they make."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from threading import Lock
from typing import TypeGuard, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from ..jit.collector import paused_collector
from ..jit.forks import fork_safe
from ..jit.lazy_attributes import lazy
from ..jit.machine_code import KERNELS
from ..jit.structs import Bytes, Int32s, Int64s
from ..models.model import Model
from ..steps.added_tokens import Added
from ..text.batch import TextBatch, Texts, locate_items, locate_texts
from ..text.chunk import NO_FRAME, Chunk, Frame
from ..text.rng import SEED_BITS
from ..text.utf8 import LONGEST_CHARACTER
from .alignment import Alignment, align, join_parts
from .cut_rule import CutRule
from .flat_output import FlatOutput
from .list_output import IntPool, ListOutput, fill_rows, ones_like_lists
from .long_texts import SHARED_TEXT, cut_long_rows, out_of_memory
from .pipeline import KEPT_PLANS, Pipeline, Plan, SplitPlan
from .scheduling import LONGEST_RUN, SMALLEST_CHUNK, USUAL_CHUNK, plan_chunks
from .threads import free_threads, share_tasks, spare_threads, thread_count
from .workspace import Workspace

Collect = Callable[[int, Chunk, int], None]  # takes the first row, the chunk, and its number of ids


Output = TypeVar("Output")

_FEW_TEXTS, _FEW_CHARACTERS = 128, 2048
_LARGE_BATCH = 1 << 20  # smaller ones never make a cache grow, however many there are
_counting = fork_safe(Lock())
_int_pools: WeakKeyDictionary[Model, IntPool] = WeakKeyDictionary()


class KernelEngine:
    """`Engine`'s methods on the kernels."""

    def __init__(self, pipeline: Pipeline, added_tokens: Mapping[int, Added], id_count: int) -> None:
        self._pipeline, self._added_tokens, self._id_count = pipeline, added_tokens, id_count
        self._is_random = pipeline.model.is_random
        self._plans: dict[frozenset[int], Plan] = {}
        self._texts_sampled = 0

    def name(self) -> str:
        self.encode_one("", frozenset())  # which fails unless they run
        return KERNELS

    def encode_flat(
        self, texts: Texts, plain: frozenset[int], frame: Frame, dtype: DTypeLike = np.int32
    ) -> tuple[Int32s, Int64s]:
        if self._are_few(texts):
            ids, offsets = self._encode_few(texts, plain, frame, _copy_flat)
            return ids.astype(dtype, copy=False), offsets
        whole, plan = locate_texts(texts), self._plan(plain)
        return self._flat(plan, self._cut(plan, whole), frame, dtype)

    def encode_lists(self, texts: Texts, plain: frozenset[int], frame: Frame) -> list[list[int]]:
        if self._are_few(texts):
            return self._encode_few(texts, plain, frame, self._make_lists)
        whole, plan = locate_texts(texts), self._plan(plain)
        if (batch := self._cut(plan, whole)) is not whole:
            ids, offsets = self._flat(plan, batch, frame)
            return self._make_lists(plan, Chunk(ids=ids, row_ends=offsets, row_count=len(whole)), len(ids))
        output = ListOutput(len(batch), self._ints)
        self._run(plan, batch, frame, output.add)
        return output.finish()

    def encode_one(self, text: str | bytes, plain: frozenset[int]) -> list[int]:
        """`encode_lists([text])[0]`, without the planning that would take longer than the work."""
        if type(text) is not str or len(text) > SMALLEST_CHUNK or self._is_random:
            return self.encode_lists([text], plain, NO_FRAME)[0]
        plan = self._plans.get(plain) or self._plan(plain)
        workspace = plan.workspaces.take()
        row: list = [text]
        locate_items(batch := workspace.few_texts[1], id(row), id(str), id(bytes))
        if not plan.follow_route(workspace, batch, NO_FRAME, 0, 1):
            plan.split(workspace.chunk, batch, 0, 1, LONGEST_CHARACTER * len(text) + 1)
            plan.encode(workspace, NO_FRAME)
        fill_rows(self._ints, id(row), 0, workspace.chunk)
        plan.workspaces.give_back([workspace])
        return row[0]

    def encode_aligned(self, texts: Texts, plain: frozenset[int]) -> Alignment:
        if self._are_few(texts):
            return self._encode_few(texts, plain, NO_FRAME, _copy_aligned, aligned=True)
        whole, plan = locate_texts(texts), self._plan(plain)
        batch = whole if self._is_random else cut_long_rows(whole, plan.can_cut_aligned)
        output = FlatOutput(len(batch), batch.size, plan.workspaces.spare_ids)
        parts = {-1: (np.empty((0, 2), np.int64), np.empty(0, np.int64), np.empty(0, np.int32))}

        def collect(first_row: int, chunk: Chunk, count: int) -> None:
            parts[first_row] = *align(chunk, count, plan.widths), chunk.word_counts[: chunk.row_count].copy()
            output.add(first_row, chunk, count)

        self._run(plan, batch, NO_FRAME, collect, aligned=True)
        spans, words, word_counts = map(
            np.concatenate, zip(*(parts[row] for row in sorted(parts)), strict=True)
        )
        alignment = Alignment(*output.finish(), spans, words)
        shared = plan.encoder.has_words and not plan.splits  # a word that goes on in the next part
        return alignment if batch is whole else join_parts(alignment, word_counts - shared, batch)

    def count(self, texts: Texts, plain: frozenset[int]) -> Int64s:
        if self._are_few(texts):
            return self._encode_few(texts, plain, NO_FRAME, lambda _, chunk, __: _row_lengths(chunk))
        whole, plan = locate_texts(texts), self._plan(plain)
        batch = self._cut(plan, whole)
        counts = np.empty(len(batch), np.int64)

        def collect(first_row: int, chunk: Chunk, _: int) -> None:
            counts[first_row : first_row + chunk.row_count] = _row_lengths(chunk)

        self._run(plan, batch, NO_FRAME, collect, longest_run=LONGEST_RUN)
        return counts if batch is whole else np.add.reduceat(counts, batch.first_parts[:-1])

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

    def _encode_few(
        self,
        texts: Sequence[str],
        plain: frozenset[int],
        frame: Frame,
        read: Callable[[Plan, Chunk, int], Output],
        aligned: bool = False,
    ) -> Output:
        """As one chunk on this thread, from which `read` takes the result."""
        plan, items = self._plans.get(plain) or self._plan(plain), list(texts)
        workspace = plan.workspaces.take()
        locate_items(batch := workspace.few_texts[len(items)], id(items), id(str), id(bytes))
        chunk, size = workspace.chunk, batch.size + (frame.length + 1) * len(items)
        if aligned or plan.follow_route(workspace, batch, frame, 0, len(items)) < len(items):
            chunk.whole_pre_tokens = aligned
            plan.split(chunk, batch, 0, len(items), size, aligned)
            plan.encode(workspace, frame, aligned)
            chunk.whole_pre_tokens = False
        output = read(plan, chunk, chunk.row_ends.item(len(items)))
        plan.workspaces.give_back([workspace])
        return output

    def _make_lists(self, _: Plan, chunk: Chunk, count: int) -> list[list[int]]:
        rows: list[list[int]] = [[]] * chunk.row_count
        fill_rows(self._ints, id(rows), 0, chunk)
        return rows

    def _cut(self, plan: Plan, whole: TextBatch) -> TextBatch:
        threads = free_threads() if whole.largest > SHARED_TEXT else 1
        return whole if self._is_random else cut_long_rows(whole, plan.can_cut, threads)

    def _flat(
        self, plan: Plan, batch: TextBatch, frame: Frame, dtype: DTypeLike = np.int32
    ) -> tuple[Int32s, Int64s]:
        output = FlatOutput(
            len(batch), batch.size + frame.length * len(batch), plan.workspaces.spare_ids, dtype
        )
        self._run(plan, batch, frame, output.add, longest_run=LONGEST_RUN)
        ids, offsets = output.finish()
        return ids, offsets if batch.whole is None else offsets[batch.first_parts]

    def _run(
        self,
        plan: Plan,
        batch: TextBatch,
        frame: Frame,
        collect: Collect,
        aligned: bool = False,
        longest_run: int = USUAL_CHUNK,
    ) -> None:
        extra, takes_route = frame.length + 1, plan.has_route and not aligned
        total = batch.size + extra * len(batch)
        stream = self._next_stream(len(batch)) if self._is_random else None

        def encode_chunk(workspace: Workspace, first_row: int, stop_row: int, size: int) -> None:
            if stream:
                workspace.rng.seed, workspace.rng.first_text = stream[0], stream[1] + first_row
            chunk = workspace.chunk
            chunk.whole_pre_tokens = aligned or self._is_random
            try:
                plan.split(chunk, batch, first_row, stop_row, size, aligned)
                collect(first_row, chunk, plan.encode(workspace, frame, aligned))
            except MemoryError as error:
                raise out_of_memory(error, size) from None
            chunk.whole_pre_tokens = False

        def encode_piece(workspace: Workspace, task: int) -> None:
            first_row, stop_row, size = pieces[task]
            if total >= _LARGE_BATCH:
                workspace.cache.grow_if_due()
            if takes_route:
                workspace.make_room_for_run(size, stop_row - first_row, batch.largest + extra)
                reached, chunk = (
                    plan.follow_route(workspace, batch, frame, first_row, stop_row),
                    workspace.chunk,
                )
                if reached > first_row:
                    collect(first_row, chunk, chunk.row_ends.item(reached - first_row))
                if reached < stop_row:
                    for rest in plan_chunks(batch, extra, 1, rows=range(reached, stop_row)):
                        encode_chunk(workspace, *rest)
            else:
                encode_chunk(workspace, first_row, stop_row, size)

        threads = thread_count() if total >= 2 * SMALLEST_CHUNK else 1
        with spare_threads(min(total // SMALLEST_CHUNK, len(batch)) - 1, threads) as helpers:
            pieces = plan_chunks(batch, extra, 1 + helpers, longest_run if takes_route else USUAL_CHUNK)
            workspaces = [plan.workspaces.take() for _ in range(min(1 + helpers, len(pieces)))]
            share_tasks(len(pieces), workspaces, encode_piece)
            plan.workspaces.give_back(workspaces)  # not after an error, which may leave a chunk half done

    def _next_stream(self, count: int) -> tuple[int, int]:
        """The seed for so many texts, and how many texts have drawn from it before."""
        if (seed := self._pipeline.model.seed) is None:
            # Python seeds `random` anew after a fork, and a DataLoader does in each worker and epoch.
            return random.getrandbits(SEED_BITS), 0
        with _counting:
            self._texts_sampled += count
            return seed, self._texts_sampled - count

    def _plan(self, plain: frozenset[int]) -> Plan:
        if (plan := self._plans.get(plain)) is None:
            with paused_collector():
                plan = Plan(self._pipeline, self._added_tokens, plain)
            self._plans = dict([*self._plans.items(), (plain, plan)][-KEPT_PLANS:])
        return plan

    @lazy
    def _ints(self) -> IntPool:
        model = self._pipeline.model
        if (pool := _int_pools.get(model)) is None:
            pool = _int_pools[model] = IntPool(self._id_count)
        elif len(pool.addresses) < self._id_count:  # tokens were added, and more may follow
            pool = _int_pools[model] = IntPool(self._id_count + self._id_count // 8)
        return pool


def _row_lengths(chunk: Chunk) -> Int64s:
    ends = chunk.row_ends[: chunk.row_count + 1]
    return ends[1:] - ends[:-1]


def _copy_flat(_: Plan, chunk: Chunk, count: int) -> tuple[Int32s, Int64s]:
    return chunk.ids[:count].copy(), chunk.row_ends[: chunk.row_count + 1].copy()


def _copy_aligned(plan: Plan, chunk: Chunk, count: int) -> Alignment:
    return Alignment._make(_copy_flat(plan, chunk, count) + align(chunk, count, plan.widths))


def split_texts(
    plan: SplitPlan, texts: Texts, chunk: Chunk | None = None
) -> Iterator[tuple[Bytes, Int32s, Int32s]]:
    """For trainers: each chunk's normalised text, and where its pre-tokens start and end in it.

    The arrays are reused for the next chunk. The text is readable for 64 bytes past the last pre-token.
    """
    batch, chunk = cut_long_rows(locate_texts(texts), plan.can_cut), chunk or Chunk()
    for first_row, stop_row, size in plan_chunks(batch, extra=1, threads=1):
        try:
            plan.split(chunk, batch, first_row, stop_row, size)
        except MemoryError as error:
            raise out_of_memory(error, size) from None
        yield chunk.text, chunk.starts[: chunk.pre_token_count], chunk.ends[: chunk.pre_token_count]
