"""The stage that splits segments into pre-tokens by an automaton, and by bit masks where those apply."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...jit.compiler import inlined, kernel
from ...jit.intrinsics import WINDOW, bit_length, bytes_in_range, low_bits, shift_right, trailing_zeros
from ...jit.structs import Bytes, Int32s, Struct
from ...text.byte_alphabet import ALPHABET
from ...text.byte_windows import MAX_KNOWN, append_positions, close_segment
from ...text.chunk import TEXT, Chunk, Stage, segment_at
from ...text.utf8 import FIRST_NON_ASCII, read_character_before
from ..safe_cuts import SafeCuts, append_parts
from .automaton import AT_START, EDGE, ENDS, STARTS, Automaton
from .bit_masks import Masks, foreign_bytes, window_starts, word_ends
from .mask_choice import masks_for

_RUN = 8  # so many bytes in a row are worth leaving the automaton for
_NO_CUTS = SafeCuts()


class Machine(Struct):
    """An `Automaton` for kernels. A state is the index at which its row starts."""

    classes: Bytes
    whole_bytes: int  # a byte below this is a character on its own
    backward: Int32s
    views: Int32s
    forward: Int32s
    marks: Bytes
    first_active: int  # ASCII outside these two is inert
    last_active: int

    def __init__(self, automaton: Automaton, bytewise: bool) -> None:
        singles = ALPHABET if bytewise else map(chr, range(FIRST_NON_ASCII))
        active = [byte for byte, character in enumerate(singles) if not automaton.is_inert(character)]
        active = [byte for byte in active if byte < FIRST_NON_ASCII] or [FIRST_NON_ASCII]
        super().__init__(
            classes=list(map(automaton.class_of, ALPHABET)) if bytewise else automaton.class_table(),
            whole_bytes=len(ALPHABET) if bytewise else FIRST_NON_ASCII,
            backward=np.ravel(automaton.backward * automaton.backward.shape[1]),
            views=automaton.views.ravel(),
            forward=np.ravel(automaton.forward * automaton.forward.shape[1]),
            marks=automaton.marks.ravel(),
            first_active=active[0],
            last_active=active[-1],
        )


@dataclass(frozen=True)
class Scanner:
    machine: Machine
    masks: Masks | None
    cuts: SafeCuts = _NO_CUTS

    @classmethod
    def of(cls, automaton: Automaton, bytewise: bool) -> Self:
        """If `bytewise`, each byte is read as its character of the byte-level alphabet."""
        return cls(Machine(automaton, bytewise), None if bytewise else masks_for(automaton))

    def then(self, cuts: SafeCuts | None) -> list[Stage | None]:
        """This stage and that of `cuts`. Masks already know which few pre-tokens are not ASCII."""
        if self.masks and cuts and not (cuts.is_needed or len(cuts.apart)):
            return [replace(self, cuts=cuts)]
        return [self, cuts]

    def __call__(self, chunk: Chunk) -> None:
        if self.masks:
            _scan_with_masks(chunk, self.machine, self.masks, self.cuts)
        else:
            _scan(chunk, self.machine)


@inlined
def _look_backward(chunk: Chunk, machine: Machine, start: int, at: int) -> int:
    """Note the place and the view before each character, the last one first. Returns their number."""
    text, places, seen = chunk.text, chunk.miss_ids, chunk.miss_counts  # which are free until the look-up
    classes, backward, views, whole_bytes = (
        machine.classes,
        machine.backward,
        machine.views,
        machine.whole_bytes,
    )
    state, length = EDGE, 0
    while at > start:
        point, before = text[at - 1], at - 1
        if point >= whole_bytes:
            point, before = read_character_before(text, start, at)
        step = state + classes[point]
        places[length], seen[length] = at, views[step]
        state, at, length = backward[step], before, length + 1
    places[length], seen[length] = start, views[state + EDGE]
    return length


@inlined
def _mark_forward(
    chunk: Chunk,
    machine: Machine,
    length: int,
    state: int,
    starts: Int32s,
    opened: int,
    ends: Int32s,
    closed: int,
) -> tuple[int, int, int]:
    """Append to `starts` and `ends`. Returns the state, and how many of each there now are."""
    places, seen, forward, marks = chunk.miss_ids, chunk.miss_counts, machine.forward, machine.marks
    for index in range(length, 0, -1):
        step = state + seen[index]
        state, mark = forward[step], marks[step]
        starts[opened] = ends[closed] = places[index]
        opened += mark >> STARTS - 1
        closed += mark & ENDS
    return state, opened, closed


@inlined
def _any_of_run(bits: int) -> int:
    """Bit i is set if any of the `_RUN` bits from i on is."""
    bits |= shift_right(bits, 1)
    bits |= shift_right(bits, 2)
    return bits | shift_right(bits, 4)


@inlined
def _active_bytes(machine: Machine, text: Bytes, at: int) -> int:
    in_ascii = bytes_in_range(text, at, machine.first_active, machine.last_active)
    return in_ascii | bytes_in_range(text, at, FIRST_NON_ASCII, 0xFF)


@inlined
def _active_end(machine: Machine, text: Bytes, at: int, end: int) -> int:
    """Just past the first byte of the next inert run."""
    while at < end:
        inert = ~_any_of_run(_active_bytes(machine, text, at)) & low_bits(WINDOW - _RUN)
        if inert:
            return min(at + trailing_zeros(inert) + 1, end)
        at += WINDOW - _RUN
    return end


@inlined
def _next_active(machine: Machine, text: Bytes, at: int, end: int) -> int:
    while at < end:
        active = _active_bytes(machine, text, at)
        if active:
            return at + trailing_zeros(active)
        at += WINDOW
    return end


@kernel
def _scan(chunk: Chunk, machine: Machine) -> None:
    text, starts, ends, count = chunk.text, chunk.starts, chunk.ends, 0
    chunk.first_pre_tokens[0] = 0
    for segment in range(chunk.segment_count):
        at, end, token, _ = segment_at(chunk, segment)
        state, closed = AT_START, count
        while token == TEXT and at < end:
            stop = _active_end(machine, text, at, end)
            length = _look_backward(chunk, machine, at, stop)
            state, count, closed = _mark_forward(chunk, machine, length, state, starts, count, ends, closed)
            at = _next_active(machine, text, stop, end)
        ends[closed] = end
        chunk.first_pre_tokens[segment + 1] = count
    chunk.pre_token_count = count


@inlined
def _foreign_end(masks: Masks, text: Bytes, at: int, end: int) -> int:
    """The next word end from which the masks can go on for a while."""
    while at < end:
        foreign = foreign_bytes(masks, text, at)
        known = ~foreign & low_bits(min(end - at, WINDOW - _RUN))
        places = word_ends(text, at, known) & ~_any_of_run(foreign)
        if places:
            return at + trailing_zeros(places)
        at += WINDOW - _RUN - 1
    return end


@inlined
def _append_foreign(chunk: Chunk, machine: Machine, cuts: SafeCuts, start: int, end: int, count: int) -> int:
    """Append the ends of the pre-tokens in a stretch, or those of their parts."""
    text, ends, starts, stops = chunk.text, chunk.ends, chunk.miss_starts, chunk.miss_ends
    length = _look_backward(chunk, machine, start, end)
    _, found, closed = _mark_forward(chunk, machine, length, AT_START, starts, 0, stops, 0)
    stops[closed] = end
    for index in range(found):
        if chunk.whole_pre_tokens or not cuts.has_junctions:
            ends[count], count = stops[index], count + 1
        else:
            count = append_parts(cuts, text, starts[index], stops[index], ends, count)
    return count


@kernel
def _scan_with_masks(chunk: Chunk, machine: Machine, masks: Masks, cuts: SafeCuts) -> None:
    text, ends, count = chunk.text, chunk.ends, 0
    chunk.first_pre_tokens[0] = 0
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        at = start if token == TEXT else end
        while at < end:
            length = min(trailing_zeros(foreign_bytes(masks, text, at)), MAX_KNOWN, end - at)
            known = low_bits(length)
            # What comes next cannot move a boundary before the last word end.
            settled = length if at + length == end else bit_length(word_ends(text, at, known)) - 1
            if settled > 0:
                boundaries = (
                    window_starts(masks, text, at, end, known) & low_bits(settled) & ~1 | 1 << settled
                )
                count, at = append_positions(ends, count, at, boundaries), at + settled
            else:
                stop = _foreign_end(masks, text, at, end)
                count, at = _append_foreign(chunk, machine, cuts, at, stop, count), stop
        close_segment(chunk, segment, start, count)
    chunk.pre_token_count = count
