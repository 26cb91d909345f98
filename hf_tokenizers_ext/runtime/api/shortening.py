"""Truncation that stops early: a long text gives way to a piece of it that is truncated to the same row.

The piece holds more than `max_length` of the text's own tokens, and is cut off only where `CutRule.shields`
proves that the rest cannot change them.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from operator import length_hint
from typing import Any

from ..engine.codec import Codec
from ..engine.engine import Engine
from ..engine.long_texts import CONTEXT, safe_place
from ..text.errors import BadInput
from .call_inputs import Inputs, check_texts
from .call_options import CallOptions

_BYTES_PER_TOKEN = 5  # English has about 4.5, so the first guess is usually enough.
_SEARCHED = 2048  # A place is sought among so many characters.
_CHARACTERS_PER_TRY = 4096  # Judging a place takes about as long as encoding so many.

_Piece = tuple[int, str, list[int]]  # A piece is where it starts in its text, its own text, and its ids.


def any_long(texts: Sequence[Any], options: CallOptions) -> bool:
    return options.truncation is not None and max(map(length_hint, texts), default=0) > options.long_text


def enough_ids(engine: Engine, text: str, options: CallOptions, plain: frozenset[int]) -> list[int]:
    """The ids of enough of a text that truncating them gives the row of the whole text."""
    assert options.truncation
    _, _, ids = _piece(engine, plain, text, options.truncation.max_length, options.truncation.side)
    return ids or engine.encode_one(text, plain)


def shortened(
    codec: Codec, inputs: Inputs, options: CallOptions, plain: frozenset[int], keep_starts: bool = False
) -> Inputs:
    """The inputs with a piece in place of each long text that has one."""
    texts, truncation, engine = inputs.strings, options.truncation, codec.engine
    if not (truncation and any_long(texts, options)) or engine.is_random:
        return inputs
    shifts_offsets = options.has_offsets and any(step.shifts_offsets for step in codec.pipeline.normalizers)
    if truncation.side == "left" and (keep_starts or shifts_offsets):
        return inputs
    # Of an odd room, the longer text of a pair gets the odd token, so it has to stay the longer one.
    is_contest = False
    if inputs.is_pair and truncation.strategy == "longest_first":
        is_contest = truncation.room(len(codec.template.slots(True, options.add_special_tokens)) - 2) % 2 == 1
    strings, starts = list(texts), [0] * len(texts)
    for row, text in enumerate(texts):
        rival = texts[row - inputs.samples] if is_contest else ""
        if type(text) is str and len(text) > options.long_text >= len(rival):
            tokens = max(truncation.max_length, len(engine.encode_one(rival, plain)) if rival else 0)
            starts[row], strings[row], _ = _piece(engine, plain, text, tokens, truncation.side)
    if inputs.is_pair:
        check_texts(strings, inputs.samples, False)
    return inputs._replace(strings=tuple(strings), starts=tuple(starts) if any(starts) else None)


def _piece(engine: Engine, plain: frozenset[int], text: str, tokens: int, side: str) -> _Piece:
    """A piece with more than `tokens` of the text's tokens, or else the whole text, without its ids."""
    shields, size = partial(engine.shields, plain=plain), _BYTES_PER_TOKEN * tokens + 4 * CONTEXT
    sample = text[-size:] if side == "left" else text[:size]
    length = size * len(sample) // len(sample.encode(errors="replace"))
    with suppress(BadInput):  # The whole text fails too, with a message that names the right position.
        while length < len(text) // 2:
            start = len(text) - length if side == "left" else length
            if at := safe_place(text[start : start + _SEARCHED], shields, len(text) // _CHARACTERS_PER_TRY):
                at += start
                # An end keeps the context of its cut, whose own tokens may be wrong and do not count.
                start, stop = (at - CONTEXT, None) if side == "left" else (0, at)
                wrong = len(engine.encode_one(text[start:at], plain)) if side == "left" else 0
                if len(ids := engine.encode_one(piece := text[start:stop], plain)) - wrong > tokens:
                    return start, piece, ids
            length *= 2
    return 0, text, []
