"""The small stages around a split: between segments and pre-tokens."""

from ..jit.compiler import kernel
from ..text.chunk import TEXT, Chunk, adopt_draft, draft_segment, segment_at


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
