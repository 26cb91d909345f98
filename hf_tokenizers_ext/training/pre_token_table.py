"""Distinct byte strings and their counts: a hash table over flat arrays, in order of first appearance."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ..runtime.jit.compiler import inlined, kernel
from ..runtime.jit.intrinsics import (
    choose,
    copy_items,
    load_u64,
    low_bits,
    prefetch,
    shift_right,
    wrapping_multiply,
)
from ..runtime.jit.structs import Bytes, Int32s, Int64s, Struct

EMPTY, NOT_FOUND = 0, -1
NO_KEY = 2  # No word has this key: a short word's is 1 or above 255, and a long word's is negative.
WORD = 8  # Bytes are hashed and compared this many at a time, so each buffer has as many spare at its end.
SPREAD = 0x2545F4914F6CDD1D  # Hashing multiplies by this odd number, whose bits are well mixed.
BLOCK = 512  # The slots of this many words are fetched together, so that the waits for memory overlap.


class _Arrays(Struct):
    slots: Int64s  # A slot is two numbers: a word's key, or EMPTY, and the word's number.
    text: Bytes
    offsets: Int64s
    counts: Int64s
    size: int
    # The rest is scratch for one block.
    found: Int64s  # Each span has the number of its word, or NOT_FOUND.
    unsettled: Int64s  # This lists the spans that were not found.
    keys: Int64s


class _PreTokens(Struct):
    text: Bytes
    starts: Int32s
    ends: Int32s
    weight: int


class _Spans(Struct):
    text: Bytes
    starts: Int64s
    ends: Int64s
    counts: Int64s


class PreTokenTable:
    """Word i is text[offsets[i]:offsets[i + 1]], and occurs counts[i] times. The table grows as it fills.

    `share` is the chance that an occurrence in the corpus had to be counted: below 1, the table is a sample.
    """

    share = 1.0

    def __init__(self, max_pieces: int = 10_000, max_bytes: int = 1 << 17) -> None:
        max_size = 1 << (max_pieces + BLOCK - 1).bit_length()
        self._arrays = _Arrays(
            slots=np.zeros(4 * max_size, np.int64),
            text=np.empty(max_bytes + WORD, np.uint8),
            offsets=np.empty(max_size + 1, np.int64),
            counts=np.empty(max_size, np.int64),
            found=np.empty(BLOCK, np.int64),
            keys=np.empty(BLOCK, np.int64),
            unsettled=np.empty(BLOCK, np.int64),
        )
        self._arrays.offsets[0] = self._arrays.counts[0] = 0

    @classmethod
    def of(cls, text: Bytes, starts: Int64s, ends: Int64s, counts: Int64s) -> "PreTokenTable":
        """A table of the spans `text[start:end]`, with their `counts`."""
        table = cls(len(starts), int((ends - starts).sum()))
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

    def count(self, text: Bytes, starts: Int32s, ends: Int32s, weight: int) -> None:
        """Count each text[start:end] `weight` times. It is quick for running text, where words repeat.

        The spans may come in any order, and `text` has `WORD` spare bytes after each of them.
        """
        self._fill(_count, _PreTokens(text=text, starts=starts, ends=ends, weight=weight))

    def add(self, text: Bytes, starts: Int64s, ends: Int64s, counts: Int64s) -> None:
        """Add each `text[start:end]` with its own count. `text` has `WORD` spare bytes at its end."""
        self._fill(_add, _Spans(text=text, starts=starts, ends=ends, counts=counts))

    def free_slots(self) -> None:
        """Give back the memory that only adding needs, which is the larger half. Adding takes it again."""
        self._arrays.slots = np.empty(0, np.int64)

    def update(self, other: "PreTokenTable") -> None:
        """Add the words and counts of `other`."""
        self.add(*other._spans())

    def select(self, keep: np.ndarray) -> "PreTokenTable":
        """A table of the words where the mask `keep` is true."""
        return self if keep.all() else self.recounted(self.counts * keep, self.share)

    def recounted(self, counts: Int64s, share: float) -> "PreTokenTable":
        """A table with new `counts` for the words. A word whose count is 0 is left out."""
        text, starts, ends, _ = self._spans()
        keep = counts > 0
        table = PreTokenTable.of(text, starts[keep], ends[keep], counts[keep])
        table.share = share
        table.free_slots()
        return table

    def _fill(self, add_from: Callable[[_Arrays, Any, int], int], spans: _PreTokens | _Spans) -> None:
        done = 0
        while (done := add_from(self._arrays, spans, done)) < len(spans.starts):
            block = slice(done, done + BLOCK)
            self._make_room(len(self.text) + int((spans.ends[block] - spans.starts[block]).sum()))

    def _make_room(self, size: int) -> None:
        """Grow to take a block of new words, which would bring the text to `size` bytes."""
        if size + WORD > len(self._arrays.text):
            text = np.empty(2 * size + WORD, np.uint8)
            text[: len(self.text)] = self.text
            self._arrays.text = text
        if 4 * (len(self) + BLOCK) > len(self._arrays.slots):
            self.free_slots()
            larger = PreTokenTable(len(self), len(self._arrays.text))
            larger.update(self)
            self._arrays = larger._arrays

    def _spans(self) -> tuple[Bytes, Int64s, Int64s, Int64s]:
        return self._arrays.text[: len(self.text) + WORD], self.offsets[:-1], self.offsets[1:], self.counts


@kernel
def _count(table: _Arrays, spans: _PreTokens, first: int) -> int:
    """Count the spans from number `first` on, until the table is full. Return the number of the next."""
    text, starts, ends, unsettled = spans.text, spans.starts, spans.ends, table.unsettled
    for block in range(first, len(starts), BLOCK):
        stop = min(block + BLOCK, len(starts))
        if not _has_room(table, starts, ends, block, stop):
            return block
        left = _count_at_home(table, spans, block, stop)
        for index in range(left):
            _prepare_key(table, index, text, starts[unsettled[index]], ends[unsettled[index]])
        for index in range(left):
            number = unsettled[index]
            _add_word(table, table.keys[index], text, starts[number], ends[number], spans.weight)
    return len(starts)


@inlined
def _count_at_home(table: _Arrays, spans: _PreTokens, first: int, stop: int) -> int:
    """Count the short words that lie in their first slot, and list the others. Returns how many those are.

    Frequent words come early and get their first slot, so this settles most of a text, and without a branch.
    One loop would be slower than two, as each look-up would wait to learn where the last count is written.
    """
    text, starts, ends, weight = spans.text, spans.starts, spans.ends, spans.weight
    slots, counts, found, unsettled, left = table.slots, table.counts, table.found, table.unsettled, 0
    for number in range(first, stop):
        length = ends[number] - starts[number]
        key = choose(length < WORD, _short_key(text, starts[number], length & (WORD - 1)), NO_KEY)
        slot = _home(slots, key)
        found[number - first] = choose(slots[slot] == key, slots[slot + 1], NOT_FOUND)
    for number in range(first, stop):
        word = found[number - first]
        counts[max(word, 0)] += choose(word == NOT_FOUND, 0, weight)
        unsettled[left] = number
        left += word == NOT_FOUND
    return left


@kernel
def _add(table: _Arrays, spans: _Spans, first: int) -> int:
    """Add the spans from number `first` on, until the table is full. Return the number of the next."""
    text, starts, ends = spans.text, spans.starts, spans.ends
    for block in range(first, len(starts), BLOCK):
        stop = min(block + BLOCK, len(starts))
        if not _has_room(table, starts, ends, block, stop):
            return block
        for number in range(block, stop):
            _prepare_key(table, number - block, text, starts[number], ends[number])
        for number in range(block, stop):
            _prefetch_entry(table, table.keys[number - block])
        for number in range(block, stop):
            _add_word(
                table, table.keys[number - block], text, starts[number], ends[number], spans.counts[number]
            )
    return len(starts)


@inlined
def _has_room(table: _Arrays, starts: np.ndarray, ends: np.ndarray, first: int, stop: int) -> bool:
    """Whether a block of spans would fit if all were new words."""
    size = 0
    for number in range(first, stop):
        size += ends[number] - starts[number]
    is_half_empty = 4 * (table.size + BLOCK) <= len(table.slots)
    return is_half_empty and table.offsets[table.size] + size + WORD <= len(table.text)


@inlined
def _prepare_key(table: _Arrays, index: int, text: Bytes, start: int, end: int) -> None:
    table.keys[index] = key = _key(text, start, end - start)
    prefetch(table.slots, _home(table.slots, key))


@inlined
def _prefetch_entry(table: _Arrays, key: int) -> None:
    likely = table.slots[_home(table.slots, key) + 1]
    prefetch(table.counts, likely)
    prefetch(table.text, table.offsets[likely])


@inlined
def _add_word(table: _Arrays, key: int, text: Bytes, start: int, end: int, count: int) -> None:
    slot = _find_slot(table, key, text, start, end - start)
    if table.slots[slot] == EMPTY:
        new = table.size
        copy_items(table.text, table.offsets[new], text, start, end - start)
        table.slots[slot], table.slots[slot + 1] = key, new
        table.counts[new], table.offsets[new + 1] = 0, table.offsets[new] + end - start
        table.size += 1
    table.counts[table.slots[slot + 1]] += count


@inlined
def _find_slot(table: _Arrays, key: int, text: Bytes, start: int, length: int) -> int:
    """The slot that holds this word, or else the empty one where it belongs."""
    slot = _home(table.slots, key)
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
def _home(slots: Int64s, key: int) -> int:
    return shift_right(wrapping_multiply(key ^ shift_right(key, 29), SPREAD), 32) & (len(slots) - 2)


@inlined
def _word(text: Bytes, start: int, length: int) -> int:
    """The first `length` bytes from `start`, eight at most, as a number."""
    return load_u64(text, start) & (low_bits(8 * length) if length < WORD else -1)


@inlined
def _short_key(text: Bytes, start: int, length: int) -> int:
    return load_u64(text, start) & low_bits(8 * length) | 1 << 8 * length


@inlined
def _key(text: Bytes, start: int, length: int) -> int:
    """A short word is its own key: its bytes and a closing 1. A long word's key is a negative hash."""
    if length < WORD:
        return _short_key(text, start, length)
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
