"""The small stages around a split: between segments and pre-tokens, and the prefix space."""

from ..jit.compiler import kernel
from ..jit.intrinsics import copy_items
from ..text.chunk import TEXT, Chunk, adopt_draft, draft_segment, move_segment_behind, segment_at
from ..text.utf8 import SPACE


def add_prefix_space(chunk: Chunk) -> None:
    """Put a space before each stretch of text that lacks one."""
    needed = 2 * chunk.text_end + chunk.segment_count
    if needed > chunk.capacity:
        chunk.reserve(needed)
    _copy_behind_spaces(chunk)


@kernel
def whole_segments(chunk: Chunk) -> None:
    """Make each stretch of text one pre-token."""
    count = chunk.first_pre_tokens[0] = 0
    for segment in range(chunk.segment_count):
        chunk.starts[count], chunk.ends[count], token, _ = segment_at(chunk, segment)
        count += (token == TEXT) & (chunk.starts[count] < chunk.ends[count])
        chunk.first_pre_tokens[segment + 1] = count
    chunk.pre_token_count = count


@kernel
def pre_tokens_to_segments(chunk: Chunk) -> None:
    """Hand the pre-tokens of one step to the next."""
    for segment in range(chunk.segment_count):
        start, end, token, row = segment_at(chunk, segment)
        if token != TEXT:
            draft_segment(chunk, start, end, token, row)
        for pre_token in range(chunk.first_pre_tokens[segment], chunk.first_pre_tokens[segment + 1]):
            draft_segment(chunk, chunk.starts[pre_token], chunk.ends[pre_token], TEXT, row)
    adopt_draft(chunk)


@kernel
def _copy_behind_spaces(chunk: Chunk) -> None:
    text, origins = chunk.text, chunk.origins
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        if token == TEXT and start < end and text[start] != SPACE:
            at = chunk.text_end
            text[at] = SPACE
            copy_items(text, at + 1, text, start, end - start)
            if chunk.aligned:
                origins[at] = origins[start]
                copy_items(origins, at + 1, origins, start, end - start)
            move_segment_behind(chunk, segment, at + 1 + end - start)
