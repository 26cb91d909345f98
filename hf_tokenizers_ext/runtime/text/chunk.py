"""A chunk: the texts that one thread encodes together, and what each stage makes of them.

    text        "Hi there<s>ok"       UTF-8, all rows end to end
    segments    "Hi there" <s> "ok"   stretches of text, and the added tokens between them
    pre-tokens  "Hi" " there" "ok"    what the model encodes, each on its own, from `starts` to `ends`
    misses      " there"              those that the cache does not know
    model_ids                         the ids of all pre-tokens, each from its `id_offsets` on
    ids                               those, with added tokens and the frame, up to row_ends[row]

Kernels check no bounds, and rely on this instead: every segment, pre-token and id stands for at least one
byte of `text`, so an array as long as the text has room for them.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import WINDOW, copy_items
from ..jit.structs import Bytes, Int32s, Int64s, Struct

MARGIN = 2 * WINDOW  # around the text and after each array, so that whole vectors can be read and written
MAX_CAPACITY = 1 << 29  # keeps positions within 32 bits, and sums of scores within 64

# A segment is four numbers. Its token is an id, or TEXT.
START, END, TOKEN, ROW, SEGMENT = range(5)
TEXT = -1


class Chunk(Struct):
    capacity = 0  # in bytes of text; not a field, which Python reads more slowly
    row_count: int
    continues: Bytes  # by row, and one more: it is the rest of the text that the row before it began
    text: Bytes
    text_end: int
    # If `aligned`, for each byte: the index i of its source character, or ~i if it was put in before that.
    origins: Int32s
    aligned: int
    whole_pre_tokens: int  # a caller wants to see the pre-tokens, so they are not cut any further
    segments: Int32s
    segment_count: int
    draft: Int32s  # the segments that a stage is writing
    draft_count: int
    first_pre_tokens: Int32s  # by segment, and one more
    starts: Int32s
    ends: Int32s
    pre_token_count: int
    known_ids: Int32s  # of the pre-tokens that the cache knows
    holes: Int32s  # the others,
    hole_misses: Int32s  # and the miss that each one equals
    hole_count: int
    miss_starts: Int32s
    miss_ends: Int32s
    miss_ids: Int32s  # from the miss's start on
    token_starts: Int32s  # beside `miss_ids`, from a model whose tokens have no fixed widths
    token_ends: Int32s
    miss_counts: Int32s
    miss_count: int
    lossy: int  # the model dropped bytes; its ids are not cached, so that it notices the next time too
    id_offsets: Int32s  # by pre-token, and one more
    model_ids: Int32s
    ids: Int32s
    row_ends: Int64s  # after a leading zero
    spans: Int32s  # if `aligned`, by token: its first character and the one after its last,
    words: Int32s  # and the number of its word
    word_counts: Int32s  # by row

    def reserve(self, capacity: int) -> None:
        """Make room for this many bytes, keeping the text and the segments. Unused pages cost nothing."""
        if capacity > MAX_CAPACITY:
            raise ValueError(f"a text needs more than {MAX_CAPACITY >> 20} MiB at once; split it into parts")
        length = capacity + 2 * MARGIN
        kept = {"text": self.text_end, "origins": self.text_end, "segments": self.segment_count * SEGMENT}
        kept["continues"] = self.capacity and min(self.row_count + 1, len(self.continues))
        lengths = {
            "segments": length * SEGMENT,
            "draft": length * SEGMENT,
            "ids": 2 * length,
            "spans": 2 * length,
        }
        for name, dtype in self.array_types().items():
            array = np.empty(lengths.get(name, length), dtype)
            if count := kept.get(name):
                array[:count] = getattr(self, name)[:count]
            setattr(self, name, array)
        self.capacity = capacity

    def segment_list(self) -> Iterator[tuple[int, ...]]:
        """For Python: the start, end, token and row of each segment."""
        return zip(
            *self.segments[: self.segment_count * SEGMENT].reshape(-1, SEGMENT).T.tolist(), strict=True
        )


Stage = Callable[[Chunk], None]
# A kernel and the arguments that follow the chunk. It returns nothing, or 0, unless the chunk needs Python.
Call = tuple[Any, ...]


class KernelStage:
    """A stage of kernels alone. A kernel that lacks room does nothing, and returns the capacity it needs."""

    def __init__(self, *calls: Call) -> None:
        self._calls = calls
        self._parts = [(call[0], call[1:]) for call in calls]

    def calls(self) -> Sequence[Call]:
        return self._calls

    def __call__(self, chunk: Chunk) -> None:
        for run, tables in self._parts:
            if needed := run(chunk, *tables):
                chunk.reserve(max(needed, min(needed + needed // 4, MAX_CAPACITY)))
                self(chunk)  # from the start, since only the text and the segments were kept
                break


def calls_of(*stages: Any) -> list[Call]:
    """What these stages call for a usual chunk. A stage that does not say is its own call."""
    return [call for stage in stages for call in (stage.calls() if hasattr(stage, "calls") else [(stage,)])]


@inlined
def lacking_capacity(chunk: Chunk, more: int) -> int:
    """The capacity that is needed to write so many bytes behind the text, or 0 if the chunk has it."""
    return chunk.text_end + more if chunk.text_end + more > len(chunk.text) - 2 * MARGIN else 0


@kernel
def ask_for_room(chunk: Chunk, per_byte: int, per_segment: int) -> int:
    return lacking_capacity(chunk, per_byte * chunk.text_end + per_segment * chunk.segment_count)


class InTurn(tuple[Stage, ...]):
    """One stage for several."""

    def calls(self) -> list[Call]:
        return calls_of(*self)

    def __call__(self, chunk: Chunk) -> None:
        for stage in self:
            stage(chunk)


class Frame(Struct):
    """The ids to put around each text."""

    before: Int32s
    after: Int32s

    @property
    def length(self) -> int:
        return len(self.before) + len(self.after)

    def around(self, ids: Int32s, offsets: Int64s) -> tuple[Int32s, Int64s]:
        """Frame rows that are already laid out."""
        if not self.length:
            return ids, offsets
        rows = np.split(ids, offsets[1:-1])
        framed = np.concatenate([part for row in rows for part in (self.before, row, self.after)])
        return framed, offsets + self.length * np.arange(len(offsets))


NO_FRAME = Frame(before=[], after=[])


@inlined
def origin_start(origin: int) -> int:
    return max(origin, ~origin)


@inlined
def segment_at(chunk: Chunk, index: int) -> tuple[int, int, int, int]:
    segments, at = chunk.segments, index * SEGMENT
    return segments[at + START], segments[at + END], segments[at + TOKEN], segments[at + ROW]


@inlined
def move_segment_behind(chunk: Chunk, index: int, end: int) -> None:
    """Point a segment at its new text, which a stage wrote from `text_end` to `end`."""
    chunk.segments[index * SEGMENT + START], chunk.segments[index * SEGMENT + END] = chunk.text_end, end
    chunk.text_end = end


@inlined
def draft_segment(chunk: Chunk, start: int, end: int, token: int, row: int) -> None:
    if start < end or token != TEXT:
        draft, at = chunk.draft, chunk.draft_count * SEGMENT
        draft[at + START], draft[at + END], draft[at + TOKEN], draft[at + ROW] = start, end, token, row
        chunk.draft_count += 1


@inlined
def adopt_draft(chunk: Chunk) -> None:
    copy_items(chunk.segments, 0, chunk.draft, 0, chunk.draft_count * SEGMENT)
    chunk.segment_count, chunk.draft_count = chunk.draft_count, 0


@inlined
def lay_out_rows(chunk: Chunk, frame: Frame, first_row: int) -> int:
    """Append each row's ids: the frame around its added tokens and pre-tokens. Returns where they end."""
    ids, row_ends, count, segment = chunk.ids, chunk.row_ends, chunk.row_ends[first_row], 0
    for row in range(chunk.row_count):
        length = 0 if chunk.continues[row] else len(frame.before)
        copy_items(ids, count, frame.before, 0, length)
        count += length
        while segment < chunk.segment_count and chunk.segments[segment * SEGMENT + ROW] == row:
            token = chunk.segments[segment * SEGMENT + TOKEN]
            ids[count] = token
            count += token != TEXT
            first = chunk.id_offsets[chunk.first_pre_tokens[segment]]
            length = chunk.id_offsets[chunk.first_pre_tokens[segment + 1]] - first
            copy_items(ids, count, chunk.model_ids, first, length)
            count += length
            segment += 1
        length = 0 if chunk.continues[row + 1] else len(frame.after)
        copy_items(ids, count, frame.after, 0, length)
        count += length
        row_ends[first_row + row + 1] = count
    return count


@kernel
def assemble(chunk: Chunk, frame: Frame) -> int:
    """Returns the number of ids."""
    chunk.row_ends[0] = 0
    return lay_out_rows(chunk, frame, 0)
