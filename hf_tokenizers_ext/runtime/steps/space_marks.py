"""The stages behind `Metaspace`, and behind any pipeline that writes spaces as a mark such as `▁`.

Where the model's table can be respelled with spaces, the text keeps its own, and only the rare mark that it
already has is turned into one. Otherwise the marks are written out.
"""

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import bytes_in_range, low_bits, trailing_zeros
from ..jit.structs import Bytes, Struct
from ..text.byte_windows import MAX_KNOWN, append_positions, close_segment
from ..text.chunk import (
    END,
    MARGIN,
    SEGMENT,
    TEXT,
    Chunk,
    KernelStage,
    ask_for_room,
    copy_text,
    move_segment_behind,
    origin_start,
    segment_at,
)
from ..text.utf8 import SPACE


class SpaceMark(Struct):
    """How the text spells a space at this point of the pipeline."""

    data: Bytes
    size: int
    first_only: int  # If true, only the start of a whole text gets a prefix.

    def __init__(self, mark: str, first_only: bool = False) -> None:
        data = mark.encode()
        super().__init__(data=np.frombuffer(data.ljust(8), np.uint8), size=len(data), first_only=first_only)

    @property
    def to_spaces(self) -> KernelStage:
        return KernelStage((_marks_to_spaces, self))

    @property
    def from_spaces(self) -> KernelStage:
        return KernelStage((ask_for_room, self.size, 0), (_spaces_to_marks, self))

    @property
    def prefix(self) -> KernelStage:
        return KernelStage((ask_for_room, 1, self.size), (_prefix_with_mark, self))

    @property
    def split(self) -> KernelStage:
        return KernelStage((_split_before_marks, self))


@inlined
def _marks_in(mark: SpaceMark, text: Bytes, window: int, end: int) -> int:
    """A bit for each place in the window where the mark starts."""
    found = low_bits(max(min(end - window - mark.size + 1, MAX_KNOWN), 0))
    for index in range(mark.size):
        found &= bytes_in_range(text, window, mark.data[index], mark.data[index]) >> index
    return found


@inlined
def _next_mark(mark: SpaceMark, text: Bytes, at: int, end: int) -> int:
    while at < end:
        found = _marks_in(mark, text, at, end)
        if found:
            return at + trailing_zeros(found)
        at += MAX_KNOWN
    return end


@inlined
def _write_mark(chunk: Chunk, mark: SpaceMark, out: int, source: int) -> int:
    for index in range(mark.size):
        chunk.text[out + index] = mark.data[index]
        if chunk.aligned:
            chunk.origins[out + index] = chunk.origins[source]
    return out + mark.size


@kernel
def holds_mark(chunk: Chunk, mark: SpaceMark) -> bool:
    return _next_mark(mark, chunk.text, MARGIN, chunk.text_end) < chunk.text_end


@kernel
def take_spaces(chunk: Chunk) -> None:
    """A pre-token takes the space before it, if that is in no other. Otherwise it is copied behind one."""
    text, starts, ends = chunk.text, chunk.starts, chunk.ends
    for segment in range(chunk.segment_count):
        taken = segment_at(chunk, segment)[0]
        for pre_token in range(chunk.first_pre_tokens[segment], chunk.first_pre_tokens[segment + 1]):
            start, end = starts[pre_token], ends[pre_token]
            if start > taken and text[start - 1] == SPACE:
                starts[pre_token] = start - 1
            else:
                starts[pre_token], text[chunk.text_end] = chunk.text_end, SPACE
                ends[pre_token] = chunk.text_end = copy_text(chunk, chunk.text_end + 1, start, end)
            if chunk.aligned:
                chunk.origins[starts[pre_token]] = chunk.origins[start]
            taken = end


@kernel
def _marks_to_spaces(chunk: Chunk, mark: SpaceMark) -> None:
    """Turn each mark into a space. The text only shrinks, so it stays where it is."""
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        out = at = _next_mark(mark, chunk.text, start, end) if token == TEXT else end
        while at < end:
            copy_text(chunk, out, at, at + 1)
            chunk.text[out], stop = SPACE, _next_mark(mark, chunk.text, at + mark.size, end)
            out, at = copy_text(chunk, out + 1, at + mark.size, stop), stop
        chunk.segments[segment * SEGMENT + END] = out


@kernel
def _spaces_to_marks(chunk: Chunk, mark: SpaceMark) -> None:
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        if token == TEXT:
            out = chunk.text_end
            for at in range(start, end):
                is_space = chunk.text[at] == SPACE
                out = _write_mark(chunk, mark, out, at) if is_space else copy_text(chunk, out, at, at + 1)
            move_segment_behind(chunk, segment, out)


@kernel
def _prefix_with_mark(chunk: Chunk, mark: SpaceMark) -> None:
    """Put the mark before each stretch of text that lacks one."""
    last_row = -1
    for segment in range(chunk.segment_count):
        start, end, token, row = segment_at(chunk, segment)
        opens_text = origin_start(chunk.origins[start]) == 0 if chunk.aligned else row != last_row
        last_row = row
        wanted = token == TEXT and start < end and (opens_text or not mark.first_only)
        if wanted and not _marks_in(mark, chunk.text, start, end) & 1:
            out = _write_mark(chunk, mark, chunk.text_end, start)
            move_segment_behind(chunk, segment, copy_text(chunk, out, start, end))


@kernel
def _split_before_marks(chunk: Chunk, mark: SpaceMark) -> None:
    count = chunk.first_pre_tokens[0] = 0
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        if token == TEXT and start < end:
            for window in range(start + 1, end, MAX_KNOWN):
                count = append_positions(chunk.ends, count, window, _marks_in(mark, chunk.text, window, end))
            chunk.ends[count], count = end, count + 1
        close_segment(chunk, segment, start, count)
    chunk.pre_token_count = count
