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

MARGIN = 2 * WINDOW  # Padding around the text and after each array lets kernels read and write whole vectors.
MAX_CAPACITY = 1 << 29  # The limit keeps positions within 32 bits, and sums of scores within 64.

# A segment is four numbers. Its token is an id, or TEXT.
START, END, TOKEN, ROW, SEGMENT = range(5)
TEXT = -1


class Chunk(Struct):
    capacity = 0  # The capacity counts bytes of text. It is no field, because Python reads fields slowly.
    row_count: int
    # A flag for each row, and for one more, says that the row continues the text of the row before it.
    continues: Bytes
    text: Bytes
    text_end: int
    # In an `aligned` chunk, each byte notes the index i of its source character, or ~i if it was inserted
    # before that character.
    origins: Int32s
    aligned: int
    whole_pre_tokens: int  # A caller who wants to see the pre-tokens sets this to prevent safe cuts.
    segments: Int32s
    segment_count: int
    draft: Int32s  # A stage writes new segments here, and then calls `adopt_draft`.
    draft_count: int
    first_pre_tokens: Int32s  # The pre-tokens of segment s run from entry s to entry s + 1.
    starts: Int32s
    ends: Int32s
    pre_token_count: int
    known_ids: Int32s  # The cache writes the ids of the pre-tokens that it knows here.
    holes: Int32s  # A hole is a pre-token that the cache does not know.
    hole_misses: Int32s  # Equal holes share one miss.
    hole_count: int
    miss_starts: Int32s
    miss_ends: Int32s
    miss_ids: Int32s  # The ids of a miss begin at the index where its text begins.
    token_starts: Int32s  # A model whose tokens have no fixed widths writes spans beside `miss_ids`.
    token_ends: Int32s
    miss_counts: Int32s
    miss_count: int
    lossy: int  # Once the model drops bytes, the chunk is not cached, so that the loss is reported again.
    id_offsets: Int32s  # The ids of pre-token p run from entry p to entry p + 1.
    model_ids: Int32s
    ids: Int32s
    row_ends: Int64s  # The first entry is zero.
    spans: Int32s  # In an `aligned` chunk, each token has the start and end of its characters here.
    words: Int32s  # In an `aligned` chunk, each token has the number of its word here.
    word_counts: Int32s  # Each row has one count.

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
        """The start, end, token and row of each segment, for stages that are written in Python."""
        return zip(
            *self.segments[: self.segment_count * SEGMENT].reshape(-1, SEGMENT).T.tolist(), strict=True
        )


Stage = Callable[[Chunk], None]
# A call is a kernel and the arguments that follow the chunk. The kernel returns nothing or 0, unless Python
# must step in.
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
                self(chunk)  # The stage starts again, because `reserve` keeps only the text and the segments.
                break


def calls_of(*stages: Any) -> list[Call]:
    """The kernel calls that these stages make for a usual chunk. A stage without `calls` is its own."""
    return [call for stage in stages for call in (stage.calls() if hasattr(stage, "calls") else [(stage,)])]


@inlined
def lacking_capacity(chunk: Chunk, more: int) -> int:
    """The capacity that is needed to write so many bytes behind the text, or 0 if the chunk has it."""
    return chunk.text_end + more if chunk.text_end + more > len(chunk.text) - 2 * MARGIN else 0


@kernel
def ask_for_room(chunk: Chunk, per_byte: int, per_segment: int) -> int:
    return lacking_capacity(chunk, per_byte * chunk.text_end + per_segment * chunk.segment_count)


class InTurn(tuple[Stage, ...]):
    """A stage that runs several stages in order."""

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
        """Put the frame around rows that are already laid out."""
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
def copy_text(chunk: Chunk, out: int, start: int, end: int) -> int:
    """Copy some of the text, with its origins, to `out`. Returns where the copy ends."""
    copy_items(chunk.text, out, chunk.text, start, end - start)
    copy_items(chunk.origins, out, chunk.origins, start, end - start if chunk.aligned else 0)
    return out + end - start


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
    """Lay out the chunk's rows in `ids`, and return the number of ids."""
    chunk.row_ends[0] = 0
    return lay_out_rows(chunk, frame, 0)
