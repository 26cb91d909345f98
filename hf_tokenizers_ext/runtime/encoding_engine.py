"""Texts to ids: dealing a batch out in chunks to threads, and collecting what they make."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from threading import Lock

import numpy as np
from tokenizers import AddedToken

from .chunk_planning import SMALLEST_CHUNK, USUAL_CHUNK, plan_chunks
from .encoding_road import Road
from .flat_output import FlatOutput
from .kernel_structs import Bytes, Int32s, Int64s
from .long_texts import cut_long_rows
from .model_checks import MAX_ID
from .model_encoder import Model, Workspace
from .python_lists import IntPool, ListOutput, fill_rows
from .text_batch import RUNNING_SIZE, TextBatch, locate_items, locate_texts
from .text_chunk import Chunk, Frame
from .token_alignment import Alignment, align
from .utf8_codec import LONGEST_CHARACTER
from .worker_threads import share_tasks, spare_threads, thread_count

Texts = Iterable[str | bytes]
Collect = Callable[[int, Chunk, int], None]  # takes the first row, the chunk, and its number of ids

NOTHING: frozenset[int] = frozenset()

_LONG_TEXT = 2 * USUAL_CHUNK
_PART_LENGTH = 64 << 10
_KEPT_ROADS = 16
_NO_FRAME = Frame(before=[], after=[])


class Engine:
    """Encodes with one model and one set of added tokens. Any number of threads may share it.

    Every method takes `plain`, the ids of added tokens to read as plain text, and some take `before` and
    `after`, the ids to put around each text.
    """

    def __init__(self, model: Model, added_tokens: Mapping[int, AddedToken]) -> None:
        for token_id, token in added_tokens.items():
            if not 0 <= token_id <= MAX_ID:
                raise ValueError(f"token {token.content!r} has id {token_id}; ids run from 0 to {MAX_ID:,}")
        self._model, self._added_tokens = model, dict(added_tokens)
        self.special_ids = model.control_ids | {i for i, token in added_tokens.items() if token.special}
        self.is_random = model.is_random
        self._roads: dict[frozenset[int], Road] = {}
        self._texts_sampled, self._counting = 0, Lock()

    def encode_flat(
        self,
        texts: Texts,
        *,
        plain: frozenset[int] = NOTHING,
        before: Sequence[int] = (),
        after: Sequence[int] = (),
    ) -> tuple[Int32s, Int64s]:
        """Text i has `ids[offsets[i]:offsets[i + 1]]`."""
        return self._flat(self._road(plain), locate_texts(texts), self._frame(before, after))

    def encode_lists(
        self,
        texts: Texts,
        *,
        plain: frozenset[int] = NOTHING,
        before: Sequence[int] = (),
        after: Sequence[int] = (),
    ) -> list[list[int]]:
        road, batch, frame = self._road(plain), locate_texts(texts), self._frame(before, after)
        if batch.largest > _LONG_TEXT:
            ids, offsets = self._flat(road, batch, frame)
            return [ids[start:stop].tolist() for start, stop in pairwise(offsets.tolist())]
        output = ListOutput(len(batch), self._ints)
        self._run(road, batch, frame, output.add)
        return output.finish()

    def encode_one(self, text: str | bytes, plain: frozenset[int] = NOTHING) -> list[int]:
        """`encode_lists([text])[0]`, without the planning that would take longer than the work."""
        if type(text) is not str or len(text) > SMALLEST_CHUNK or self.is_random:
            return self.encode_lists([text], plain=plain)[0]
        road = self._roads.get(plain) or self._road(plain)
        workspace = road.encoder.take_workspace()
        row: list = [text]
        locate_items(workspace.one_text, id(row), id(str), id(bytes))
        road.split(workspace.chunk, workspace.one_text, 0, 1, LONGEST_CHARACTER * len(text) + 1)
        road.encode(workspace, _NO_FRAME)
        fill_rows(self._ints, id(row), 0, workspace.chunk)
        road.encoder.give_back([workspace])
        return row[0]

    def encode_aligned(self, texts: Texts, *, plain: frozenset[int] = NOTHING) -> Alignment:
        road, batch = self._road(plain), locate_texts(texts)
        widths = road.encoder.token_widths()
        output = FlatOutput(len(batch), batch.size)
        parts = {-1: (np.empty((0, 2), np.int64), np.empty(0, np.int64))}

        def collect(first_row: int, chunk: Chunk, count: int) -> None:
            parts[first_row] = align(chunk, count, widths, road.encoder.splits_words, road.encoder.unknown_id)
            output.add(first_row, chunk, count)

        self._run(road, batch, _NO_FRAME, collect, aligned=True)
        spans, words = zip(*(parts[row] for row in sorted(parts)), strict=True)
        return Alignment(*output.finish(), np.concatenate(spans), np.concatenate(words))

    def split(self, texts: Texts) -> Iterator[tuple[Bytes, Int32s, Int32s]]:
        """For trainers: each chunk's normalised text, and where its pieces start and end in it.

        The arrays are reused for the next chunk. The text is readable for 64 bytes past the last piece.
        """
        road = self._road(NOTHING)
        batch, workspace = self._cut(road, locate_texts(texts)), road.encoder.take_workspace()
        chunk = workspace.chunk
        chunk.whole_pieces = True
        for first_row, stop_row, size in plan_chunks(batch, extra=1, threads=1):
            road.split(chunk, batch, first_row, stop_row, size)
            yield chunk.text, chunk.piece_starts[: chunk.piece_count], chunk.piece_ends[: chunk.piece_count]
        chunk.whole_pieces = False
        road.encoder.give_back([workspace])

    def _flat(self, road: Road, whole: TextBatch, frame: Frame) -> tuple[Int32s, Int64s]:
        batch = self._cut(road, whole)
        output = FlatOutput(len(batch), batch.size + frame.length * len(batch))
        self._run(road, batch, frame if batch is whole else _NO_FRAME, output.add)
        ids, offsets = output.finish()
        return (ids, offsets) if batch is whole else frame.around(ids, offsets[batch.first_parts])

    def _cut(self, road: Road, batch: TextBatch) -> TextBatch:
        if self.is_random or batch.largest <= _LONG_TEXT:
            return batch
        long_rows = np.flatnonzero(np.diff(batch.table[:, RUNNING_SIZE], prepend=0) > _LONG_TEXT)
        return cut_long_rows(batch, long_rows, _PART_LENGTH, road.can_cut)

    def _run(
        self, road: Road, batch: TextBatch, frame: Frame, collect: Collect, aligned: bool = False
    ) -> None:
        size = batch.size + (frame.length + 1) * len(batch)
        threads = thread_count() if size >= 2 * SMALLEST_CHUNK else 1
        plan = plan_chunks(batch, frame.length + 1, threads)
        texts_before = self._count_sampled(len(batch)) if self.is_random else None

        def encode_chunk(workspace: Workspace, task: int) -> None:
            chunk, (first_row, stop_row, size) = workspace.chunk, plan[task]
            if texts_before is not None:
                workspace.dice.first_text = texts_before + first_row
            chunk.aligned, chunk.whole_pieces = aligned, aligned or self.is_random
            road.split(chunk, batch, first_row, stop_row, size, aligned)
            collect(first_row, chunk, road.encode(workspace, frame))
            chunk.aligned = chunk.whole_pieces = False

        with spare_threads(len(plan) - 1, threads) as helpers:
            workspaces = [road.encoder.take_workspace() for _ in range(1 + helpers)]
            share_tasks(len(plan), workspaces, encode_chunk)
            road.encoder.give_back(workspaces)  # not after an error: a helper may still be at work

    def _count_sampled(self, count: int) -> int:
        with self._counting:
            self._texts_sampled += count
            return self._texts_sampled - count

    def _road(self, plain: frozenset[int]) -> Road:
        if (road := self._roads.get(plain)) is None:
            if len(self._roads) >= _KEPT_ROADS:
                self._roads.clear()
            road = self._roads[plain] = Road(self._model, self._added_tokens, plain)
        return road

    def _frame(self, before: Sequence[int], after: Sequence[int]) -> Frame:
        for token_id in (*before, *after):
            if not 0 <= token_id < self._id_count:
                raise ValueError(f"the template has id {token_id}, which is not in the vocabulary")
        return Frame(before=before, after=after) if before or after else _NO_FRAME

    @cached_property
    def _id_count(self) -> int:
        return max(self._model.id_count, max(self._added_tokens, default=-1) + 1)

    @cached_property
    def _ints(self) -> IntPool:
        return IntPool(self._id_count)
