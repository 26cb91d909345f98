"""Packing whole chats into rows of one length, in which no chat sees or predicts another."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from .labels import IGNORED, LABELLED, Rows

PACKED = np.dtype([*LABELLED.descr, ("position_ids", np.int32)])
POOL_TOKENS = 1 << 22
POOL_ROWS = 16


def packed_chats(
    batches: Iterable[Rows], length: int, padding_id: int, counts: Counter[str]
) -> Iterator[Rows]:
    """The chats that fit, as rows of the type `PACKED`. A row's padding has positions of its own."""
    pool: list[np.ndarray] = []
    size = 0
    for tokens, offsets in batches:
        for chat in np.split(tokens, offsets[1:-1]):
            if len(chat) > length:
                counts.update(overlong_chats=1, dropped_tokens=len(chat))
                continue
            pool.append(chat)
            size += len(chat)
            if size >= max(POOL_TOKENS, POOL_ROWS * length):
                yield _rows(pool, length, padding_id, counts)
                pool, size = [], 0
    if pool:
        yield _rows(pool, length, padding_id, counts)


def best_fit(sizes: list[int], length: int) -> list[list[int]]:
    """The indices in each row. The longest item goes first, each to the fullest row that has room for it.

    Items and rows are then put back in order, so that a shuffled corpus does not come out sorted by length.
    """
    rows: list[list[int]] = []
    rooms: list[
        tuple[int, int]
    ] = []  # This sorted list has the room that is left in each row, and its index.
    for item in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        place = bisect_left(rooms, (sizes[item], 0))
        room, row = rooms.pop(place) if place < len(rooms) else (length, len(rows))
        if row == len(rows):
            rows.append([])
        rows[row].append(item)
        insort(rooms, (room - sizes[item], row))
    return [sorted(row) for row in sorted(rows)]


def _rows(chats: list[np.ndarray], length: int, padding_id: int, counts: Counter[str]) -> Rows:
    padding, parts = np.full(length, np.array((padding_id, IGNORED), LABELLED)), []
    for row in best_fit(list(map(len, chats)), length):
        room = length - sum(len(chats[index]) for index in row)
        parts += [*(chats[index] for index in row), padding[:room]]
        counts.update(padding_tokens=room)
    # numpy would compare the fields of every two parts, which takes longer than copying them.
    joined = np.concatenate([part.view(np.int64) for part in parts]).view(LABELLED)
    tokens = np.empty(len(joined), PACKED)
    tokens["input_ids"], tokens["position_ids"] = (
        joined["input_ids"],
        positions(np.array(list(map(len, parts)))),
    )
    tokens["labels"] = np.where(tokens["position_ids"], joined["labels"], IGNORED)
    return tokens, np.arange(0, len(tokens) + 1, length)


def positions(lengths: np.ndarray) -> np.ndarray:
    """For the lengths 3 and 2, this is 0 1 2 0 1."""
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)


def sequence_lengths(places: np.ndarray, offsets: np.ndarray) -> pa.Array:
    """The lengths in each row, for TRL's collator. The positions 0 1 2 0 1 give the lengths 3 and 2."""
    starts = np.flatnonzero(places == 0)
    lengths = np.diff(starts, append=len(places))
    return pa.ListArray.from_arrays(starts.searchsorted(offsets).astype(np.int32), lengths.astype(np.int32))
