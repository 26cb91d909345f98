"""The stage that splits segments into pre-tokens by an automaton, and by bit masks where those apply."""

from typing import Any

import numpy as np

from ...jit.compiler import inlined, kernel, skeleton, subroutine
from ...jit.intrinsics import (
    WINDOW,
    bit_length,
    choose,
    low_bits,
    shift_right,
    trailing_zeros,
)
from ...jit.structs import Bytes, Int32s, Struct
from ...text.byte_alphabet import ALPHABET
from ...text.byte_windows import MAX_KNOWN, append_positions, bytes_in_ranges, close_segment, covering_ranges
from ...text.chunk import TEXT, Call, Chunk, KernelStage, Stage, segment_at
from ...text.utf8 import FIRST_NON_ASCII, read_character, read_character_before
from ..safe_cuts import SafeCuts, append_parts
from .automaton import AT_START, EDGE, ENDS, UNSURE, Automaton
from .bit_masks import Masks, beyond_ascii, beyond_prose, cl100k_starts, gpt2_starts, o200k_starts, word_ends
from .mask_choice import masks_for

_RUN = 8  # This many plain bytes in a row are worth leaving the automaton for.
_ACTIVE_RANGES = 2
_FEW_BYTES = 20
_MAX_GLANCES = 200_000  # The table of glances may have roughly this many entries.
_NO_CUTS = SafeCuts()


class Machine(Struct):
    """An `Automaton` for kernels. A state is the index at which its row starts."""

    classes: Bytes
    class_count: int
    whole_bytes: int  # A byte below this one is a character on its own.
    backward: Int32s
    views: Int32s
    forward: Int32s  # A row has an entry for each view, and then one for each glance.
    marks: Bytes
    first_glance: int  # The column is 0 if there are no glances.
    active: Bytes  # ASCII outside two ranges, given as low, high, low, high, is inert.
    common_class: int  # One class may hold most of ASCII, as in a pattern for phrases. Otherwise this is -1.
    uncommon: Bytes  # Two ranges hold the ASCII that is not of the common class.

    def __init__(self, automaton: Automaton, bytewise: bool) -> None:
        singles = ALPHABET if bytewise else "".join(map(chr, range(FIRST_NON_ASCII)))
        active = [byte for byte in range(FIRST_NON_ASCII) if not automaton.is_inert(singles[byte])]
        kinds = list(map(automaton.class_of, singles[:FIRST_NON_ASCII]))
        common = max(kinds, key=kinds.count)
        others = [byte for byte, kind in enumerate(kinds) if kind != common]
        forward, marks, class_count = automaton.forward, automaton.marks, automaton.backward.shape[1]
        if has_glances := automaton.size * class_count**2 <= _MAX_GLANCES:
            more_forward, more_marks = automaton.glances()
            forward, marks = np.hstack([forward, more_forward]), np.hstack([marks, more_marks])
        super().__init__(
            classes=list(map(automaton.class_of, ALPHABET)) if bytewise else automaton.class_table(),
            class_count=class_count,
            whole_bytes=len(singles),
            backward=np.ravel(automaton.backward * class_count),
            views=automaton.views.ravel(),
            forward=np.ravel(forward * forward.shape[1]),
            marks=marks.ravel(),
            first_glance=automaton.forward.shape[1] * has_glances,
            active=covering_ranges(active or [FIRST_NON_ASCII], _ACTIVE_RANGES),
            common_class=common if len(others) <= _FEW_BYTES and not bytewise else -1,
            uncommon=covering_ranges(others or [FIRST_NON_ASCII], _ACTIVE_RANGES),
        )


class Scanner(KernelStage):
    def __init__(self, automaton: Automaton, bytewise: bool) -> None:
        """If `bytewise`, each byte is read as its character of the byte-level alphabet."""
        chosen = None if bytewise else masks_for(automaton)
        self.family: str | None = chosen[0] if chosen else None
        self.masks = chosen[1] if chosen else Masks()
        self.machine, self._drops_text = Machine(automaton, bytewise), automaton.drops_text
        super().__init__(self._call(None))

    def then(self, cuts: SafeCuts | None) -> list[Stage | None]:
        """The stages that split and then make safe cuts.

        One kernel does both if only pre-tokens that are not ASCII can be cut.
        """
        if cuts and not (self._drops_text or cuts.is_needed or len(cuts.apart)):
            return [KernelStage(self._call(cuts))]
        return [self, cuts]

    def _call(self, cuts: SafeCuts | None) -> Call:
        if self.family:
            return _MASK_SCANS[self.family], self.machine, self.masks, cuts or _NO_CUTS
        return (_scan_and_cut, self.machine, cuts) if cuts else (_scan, self.machine)


@inlined
def _class_at(machine: Machine, text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The class of a character and its end."""
    if at >= end:
        return EDGE, at
    if text[at] < machine.whole_bytes:
        return machine.classes[text[at]], at + 1
    point, after = read_character(text, at, end)
    return machine.classes[point], after


@subroutine
def _look_backward(chunk: Chunk, machine: Machine, start: int, first: int, at: int) -> int:
    """Note the place and the view at each edge of a character from `at` back to `first`, and count them."""
    # The arrays of misses are free until the cache is asked.
    text, places, seen = chunk.text, chunk.miss_ids, chunk.miss_counts
    classes, backward, views = machine.classes, machine.backward, machine.views
    state, length, whole_bytes = EDGE, 0, machine.whole_bytes
    while at > start:
        point, before = text[at - 1], at - 1
        if point >= whole_bytes:
            point, before = read_character_before(text, start, at)
        step = state + classes[point]
        places[length], seen[length] = at, views[step]
        if at == first:
            return length
        state, at, length = backward[step], before, length + 1
    places[length], seen[length] = start, views[state + EDGE]
    return length


@inlined
def _run_end(machine: Machine, text: Bytes, last: int, at: int, end: int, kind: int) -> tuple[int, int]:
    """The start and end of the last character in a run of one class, given those of an earlier one."""
    classes = machine.classes
    while at < end:
        if kind == machine.common_class and text[at] < FIRST_NON_ASCII:
            others = bytes_in_ranges(text, at, machine.uncommon) | beyond_ascii(text, at)
            stop = min(at + trailing_zeros(others), end)
            if stop > at:
                last, at = stop - 1, stop
                continue
        point, after = read_character(text, at, end)
        if classes[point] != kind:
            break
        last, at = at, after
    return last, at


@subroutine
def _mark(
    chunk: Chunk,
    machine: Machine,
    at: int,
    end: int,
    state: int,
    starts: Int32s,
    opened: int,
    ends: Int32s,
    closed: int,
) -> tuple[int, int, int]:
    """Run the forward automaton over a stretch: by glances while they are sure, and from there by views.

    Appends to `starts` and `ends`. Returns the state, and how many of each there now are.
    """
    text, forward, marks, start = chunk.text, machine.forward, machine.marks, at
    first_glance, class_count, common_class = machine.first_glance, machine.class_count, machine.common_class
    kind, after = _class_at(machine, text, at, end)
    while first_glance and at < end:
        next_kind, further = _class_at(machine, text, after, end)
        step = state + (first_glance + kind * class_count + next_kind)
        mark = marks[step]
        if mark == UNSURE:
            break
        starts[opened] = ends[closed] = at
        may_run = (further > after + 1) | (kind == common_class) & (further < end)
        if may_run and (next_kind == kind) & (forward[step] == state) & (mark == 0):
            # Each step through a run of one class would repeat this step, so the run is skipped.
            after, further = _run_end(machine, text, after, further, end, kind)
        state, opened, closed = forward[step], opened + (mark >> 1), closed + (mark & ENDS)
        kind, at, after = next_kind, after, further
    places, seen = chunk.miss_ids, chunk.miss_counts
    for index in range(_look_backward(chunk, machine, start, at, end) if at < end else 0, 0, -1):
        step = state + seen[index]
        mark = marks[step]
        starts[opened] = ends[closed] = places[index]
        state, opened, closed = forward[step], opened + (mark >> 1), closed + (mark & ENDS)
    return state, opened, closed


@inlined
def _any_of_run(bits: int) -> int:
    """Bit i is set if any of the `_RUN` bits from i on is."""
    bits |= shift_right(bits, 1)
    bits |= shift_right(bits, 2)
    return bits | shift_right(bits, 4)


@inlined
def _active_bytes(machine: Machine, text: Bytes, at: int) -> int:
    return bytes_in_ranges(text, at, machine.active) | beyond_ascii(text, at)


@inlined
def _active_end(machine: Machine, text: Bytes, at: int, end: int) -> int:
    """The position just past the first byte of the next inert run."""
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
            state, count, closed = _mark(chunk, machine, at, stop, state, starts, count, ends, closed)
            at = _next_active(machine, text, stop, end)
        ends[closed] = end
        chunk.first_pre_tokens[segment + 1] = count
    chunk.pre_token_count = count


@inlined
def _append_stretch(chunk: Chunk, machine: Machine, cuts: SafeCuts, start: int, end: int, count: int) -> int:
    """Append the ends of the pre-tokens in a stretch, or those of their parts."""
    text, ends, starts, stops = chunk.text, chunk.ends, chunk.miss_starts, chunk.miss_ends
    _, found, closed = _mark(chunk, machine, start, end, AT_START, starts, 0, stops, 0)
    stops[closed] = end
    # All pre-tokens that end before `wide` stay whole.
    wide = start if cuts.has_junctions and not chunk.whole_pre_tokens else end
    for index in range(found):
        while wide < stops[index] and text[wide] < FIRST_NON_ASCII:
            wide += trailing_zeros(beyond_ascii(text, wide))
        if wide < stops[index]:
            count, wide = append_parts(cuts, text, starts[index], stops[index], ends, count), stops[index]
        else:
            ends[count], count = stops[index], count + 1
    return count


@kernel
def _scan_and_cut(chunk: Chunk, machine: Machine, cuts: SafeCuts) -> None:
    count = chunk.first_pre_tokens[0] = 0
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        if token == TEXT:
            count = _append_stretch(chunk, machine, cuts, start, end, count)
        close_segment(chunk, segment, start, count)
    chunk.pre_token_count = count


@skeleton
def _foreign_end(text: Bytes, at: int, end: int, foreign_bytes: Any) -> int:
    """The next word end from which the masks can go on for a while."""
    stop = end
    while at + _RUN < stop:
        foreign = foreign_bytes(text, at)
        known = low_bits(min(end - at, WINDOW - _RUN))
        calm = known & ~_any_of_run(foreign)
        if calm:
            places = word_ends(text, at, known & ~foreign) & calm
            if places:
                stop = at + trailing_zeros(places)
                break
        at += WINDOW - _RUN - 1
    return stop


@skeleton
def _scan_with_masks(
    chunk: Chunk, machine: Machine, masks: Masks, cuts: SafeCuts, window_starts: Any, foreign_bytes: Any
) -> None:
    """Masks and automaton take turns at word ends. The automaton takes what is foreign to the masks."""
    text, ends, count = chunk.text, chunk.ends, 0
    chunk.first_pre_tokens[0] = 0
    for segment in range(chunk.segment_count):
        start, end, token, _ = segment_at(chunk, segment)
        at = start if token == TEXT else end
        while at < end:
            length = min(trailing_zeros(foreign_bytes(text, at)), MAX_KNOWN, end - at)
            settled = boundaries = 0
            if length:
                known = low_bits(length)
                # What comes next can still move any boundary after the last word end.
                last_word_end = bit_length(word_ends(text, at, known) | 1) - 1
                settled = choose(at + length == end, length, last_word_end)
                boundaries = window_starts(masks, text, at, end, known) & low_bits(settled) & ~1
            if settled:
                count, at = append_positions(ends, count, at, boundaries | 1 << settled), at + settled
            else:
                stop = _foreign_end(text, at, end, foreign_bytes)
                count, at = _append_stretch(chunk, machine, cuts, at, stop, count), stop
        close_segment(chunk, segment, start, count)
    chunk.pre_token_count = count


@kernel
def _scan_gpt2(chunk: Chunk, machine: Machine, masks: Masks, cuts: SafeCuts) -> None:
    _scan_with_masks(chunk, machine, masks, cuts, gpt2_starts, beyond_ascii)


@kernel
def _scan_cl100k(chunk: Chunk, machine: Machine, masks: Masks, cuts: SafeCuts) -> None:
    _scan_with_masks(chunk, machine, masks, cuts, cl100k_starts, beyond_ascii)


@kernel
def _scan_o200k(chunk: Chunk, machine: Machine, masks: Masks, cuts: SafeCuts) -> None:
    _scan_with_masks(chunk, machine, masks, cuts, o200k_starts, beyond_ascii)


@kernel
def _scan_prose(chunk: Chunk, machine: Machine, masks: Masks, cuts: SafeCuts) -> None:
    _scan_with_masks(chunk, machine, masks, cuts, cl100k_starts, beyond_prose)


_MASK_SCANS = {"gpt2": _scan_gpt2, "cl100k": _scan_cl100k, "o200k": _scan_o200k, "prose": _scan_prose}
