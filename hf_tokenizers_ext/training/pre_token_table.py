"""Distinct byte strings and their counts: a hash table over flat arrays, in order of first appearance."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ..runtime.jit.compiler import inlined, kernel
from ..runtime.jit.intrinsics import copy_items, load_u64, low_bits, prefetch, shift_right, wrapping_multiply
from ..runtime.jit.structs import Bytes, Int64s, Struct

EMPTY = 0
WORD = 8  # bytes are hashed and compared a word at a time, so buffers are readable a word past their end
SPREAD = 0x2545F4914F6CDD1D  # an odd multiplier with well-mixed bits
SOON = 16  # the slot of the word this far ahead is fetched while the present one is counted


class _Arrays(Struct):
    slots: Int64s  # by hash, two numbers each: a word's key, or EMPTY, and its number
    text: Bytes
    offsets: Int64s
    counts: Int64s
    size: int


class _Spans(Struct):
    text: Bytes
    starts: Int64s
    ends: Int64s
    counts: Int64s
    keys: Int64s


class PreTokenTable:
    """Word i is text[offsets[i]:offsets[i + 1]], and occurs counts[i] times. The table grows as it fills.

    `share` is the chance that an occurrence in the corpus had to be counted: below 1, the table is a sample.
    """

    share = 1.0

    def __init__(self, max_pieces: int = 1 << 14, max_bytes: int = 1 << 17) -> None:
        self._arrays = _Arrays(
            slots=np.zeros(4 << (max_pieces - 1).bit_length(), np.int64),
            text=np.zeros(max_bytes + WORD, np.uint8),
            offsets=np.zeros(max_pieces + 1, np.int64),
            counts=np.zeros(max_pieces, np.int64),
        )

    @classmethod
    def of(cls, text: Bytes, starts: Int64s, ends: Int64s, counts: Int64s) -> "PreTokenTable":
        table = cls(len(starts) + 1, int((ends - starts).sum()))
        table.add(text, starts, ends, counts)
        return table

    @property
    def text(self) -> Bytes:
        return self._arrays.text[: self.offsets[-1]]

    @property
    def offsets(self) -> Int64s:
        return self._arrays.offsets[: len(self) + 1]

    @property
    def counts(self) -> Int64s:
        return self._arrays.counts[: len(self)]

    def __len__(self) -> int:
        return self._arrays.size

    def __iter__(self) -> Iterator[tuple[bytes, int]]:
        text = self.text.tobytes()
        for (start, end), count in zip(pairwise(self.offsets.tolist()), self.counts.tolist(), strict=True):
            yield text[start:end], count

    def __reduce__(self) -> tuple[Any, ...]:
        return PreTokenTable.of, self._spans(), {"share": self.share}

    def add(self, text: Bytes, starts: np.ndarray, ends: np.ndarray, counts: Int64s) -> None:
        """Count each text[start:end]. `text` must be readable for a word past the last end."""
        spans = _Spans(
            text=text, starts=starts, ends=ends, counts=counts, keys=np.empty(len(starts), np.int64)
        )
        _make_keys(spans)
        done = 0
        while (done := _add(self._arrays, spans, done)) < len(starts):
            needed_bytes = len(self.text) + int(ends[done] - starts[done])
            larger = PreTokenTable(max(2 * len(self), len(self._arrays.counts)), 3 * needed_bytes)
            larger.update(self)
            self._arrays = larger._arrays

    def update(self, other: "PreTokenTable") -> None:
        self.add(*other._spans())

    def select(self, keep: np.ndarray) -> "PreTokenTable":
        """A table of the words where the mask `keep` is true."""
        return self if keep.all() else self.recounted(self.counts * keep, self.share)

    def recounted(self, counts: Int64s, share: float) -> "PreTokenTable":
        """The same words with other counts, but for those that are now 0."""
        text, starts, ends, _ = self._spans()
        keep = counts > 0
        table = PreTokenTable.of(text, starts[keep], ends[keep], counts[keep])
        table.share = share
        return table

    def _spans(self) -> tuple[Bytes, Int64s, Int64s, Int64s]:
        return self._arrays.text[: len(self.text) + WORD], self.offsets[:-1], self.offsets[1:], self.counts


@kernel
def _make_keys(spans: _Spans) -> None:
    for number in range(len(spans.keys)):
        spans.keys[number] = _key(spans.text, spans.starts[number], spans.ends[number] - spans.starts[number])


@kernel
def _add(table: _Arrays, spans: _Spans, first: int) -> int:
    """Add the spans from number `first` on, until the table is full. Return the number of the next."""
    for number in range(first, len(spans.starts)):
        start, length = spans.starts[number], spans.ends[number] - spans.starts[number]
        key = spans.keys[number]
        prefetch(table.slots, _home(table, spans.keys[min(number + SOON, len(spans.keys) - 1)]))
        slot = _find_slot(table, key, spans.text, start, length)
        if table.slots[slot] == EMPTY:
            end = table.offsets[table.size]
            if table.size == len(table.counts) or end + length + WORD > len(table.text):
                return number
            copy_items(table.text, end, spans.text, start, length)
            table.slots[slot], table.slots[slot + 1] = key, table.size
            table.size += 1
            table.offsets[table.size] = end + length
        table.counts[table.slots[slot + 1]] += spans.counts[number]
    return len(spans.starts)


@inlined
def _find_slot(table: _Arrays, key: int, text: Bytes, start: int, length: int) -> int:
    """The slot that holds this word, or else the empty one where it belongs."""
    slot = _home(table, key)
    while table.slots[slot] != EMPTY:
        if table.slots[slot] == key:
            if length < WORD:
                break
            held, held_end = table.offsets[table.slots[slot + 1]], table.offsets[table.slots[slot + 1] + 1]
            if held_end - held == length and _same(table.text, held, text, start, length):
                break
        slot = (slot + 2) & (len(table.slots) - 2)
    return slot


@inlined
def _home(table: _Arrays, key: int) -> int:
    return shift_right(wrapping_multiply(key ^ shift_right(key, 29), SPREAD), 32) & (len(table.slots) - 2)


@inlined
def _word(text: Bytes, start: int, length: int) -> int:
    """The first `length` bytes from `start`, eight at most, as a number."""
    return load_u64(text, start) & (low_bits(8 * length) if length < WORD else -1)


@inlined
def _key(text: Bytes, start: int, length: int) -> int:
    """Most words are short, and are their own key: the bytes and a closing 1. Others get a negative hash."""
    if length < WORD:
        return _word(text, start, length) | 1 << 8 * length
    state = length
    for done in range(0, length, WORD):
        state = wrapping_multiply(state ^ _word(text, start + done, length - done), SPREAD)
        state ^= shift_right(state, 32)
    return state | -1 << 63


@inlined
def _same(text: Bytes, start: int, other: Bytes, other_start: int, length: int) -> bool:
    for done in range(0, length, WORD):
        if _word(text, start + done, length - done) != _word(other, other_start + done, length - done):
            return False
    return True
