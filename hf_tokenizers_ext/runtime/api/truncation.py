"""Truncation and overflow, worked out on lengths alone."""

from itertools import product
from typing import NamedTuple

import numpy as np


class Truncation(NamedTuple):
    strategy: str  # longest_first, only_first or only_second
    max_length: int
    side: str
    stride: int
    overflow: bool


class Windows(NamedTuple):
    """Row r shows `lengths[r, s]` tokens of text s of sample `samples[r]`, from `starts[r, s]` on."""

    samples: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray


def choose_windows(lengths: np.ndarray, special_count: int, truncation: Truncation | None) -> Windows:
    """The rows for texts of these `lengths[sample, text]`, beside `special_count` template tokens."""
    samples = np.arange(len(lengths))
    if truncation is None:
        return Windows(samples, np.zeros_like(lengths), lengths)
    if truncation.max_length < special_count:
        raise ValueError(
            f"max_length={truncation.max_length} leaves no room for the {special_count} special tokens"
        )
    kept = _kept_lengths(lengths, truncation.max_length - special_count, truncation.strategy)
    if truncation.overflow:
        return _with_overflow(lengths, kept, truncation)
    return Windows(samples, lengths - kept if truncation.side == "left" else np.zeros_like(kept), kept)


def _kept_lengths(lengths: np.ndarray, room: int, strategy: str) -> np.ndarray:
    is_pair = lengths.shape[1] == 2
    if room == 0 or (not is_pair and strategy != "only_second"):
        return np.minimum(lengths, room)
    if strategy == "longest_first":
        # Each text may take half of the room, or all that the other leaves. The odd token goes to the
        # longer text, and to the second of two equals.
        first_is_longer = lengths[:, 0] > lengths[:, 1]
        half = room // 2 + room % 2 * np.column_stack([first_is_longer, ~first_is_longer])
        return np.minimum(lengths, np.maximum(half, room - lengths[:, ::-1]))

    excess = np.maximum(lengths.sum(axis=1) - room, 0)
    if not excess.any():
        return lengths
    if not is_pair:
        raise ValueError("truncation='only_second' needs a second text")
    target = int(strategy == "only_second")
    too_short = np.flatnonzero((excess > 0) & (lengths[:, target] <= excess))
    if len(too_short):
        raise ValueError(
            f"truncation={strategy!r} cannot fit row {too_short[0]}: the other text alone fills max_length"
        )
    kept = lengths.copy()
    kept[:, target] -= excess
    return kept


def _with_overflow(lengths: np.ndarray, kept: np.ndarray, truncation: Truncation) -> Windows:
    samples, rows = [], []
    for sample, sizes in enumerate(zip(lengths.tolist(), kept.tolist(), strict=True)):
        first, *second = (_slide(length, width, truncation) for length, width in zip(*sizes, strict=True))
        # Every window of one text meets every window of the other, in the stock backend's order.
        head, *rest = product(first[:1], *second)
        combined = [head, *product(first[1:], *second), *rest]
        rows += combined
        samples += [sample] * len(combined)
    table = np.array(rows, np.int64).reshape(len(rows), lengths.shape[1], 2)
    return Windows(np.array(samples, np.int64), table[..., 0], table[..., 1])


def _slide(length: int, width: int, truncation: Truncation) -> list[tuple[int, int]]:
    """(start, length) of the windows that cover a text, each sharing `stride` tokens with the last."""
    if width == length:
        return [(0, length)]
    if width == 0:
        return [(0, 0), (0, length)]
    if not 0 <= truncation.stride < width:
        raise ValueError(f"stride={truncation.stride} must be between 0 and {width - 1}, below a row's text")
    starts = range(0, length - truncation.stride, width - truncation.stride)
    windows = [(start, min(width, length - start)) for start in starts]
    if truncation.side == "left":
        return [(length - start - size, size) for start, size in windows]
    return windows
