"""Which input makes which shard. The plan depends only on the files and the options."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from ..reading.parts import Part, cut, grouped
from ..reading.rows import Extent
from .documents import is_whole_file
from .formats import TRAINER_FORMATS
from .long_documents import Piece
from .manifest import Options
from .shuffling import permutation

MAX_SHARDS = 1_000_000  # A name has six digits, and the names must sort in document order.
STRETCHES = 16  # A shuffled shard is made of this many stretches from anywhere in the input.
# A held-out shard draws on more input, to be of the usual size. One task reads it all, hence the limit.
MAX_GROWTH = 100
MAX_HELD_BACK_BYTES = 16 << 20


def plan_shards(files: list[Extent], options: Options) -> list[Part]:
    size = options.shard_bytes
    _refuse_too_many(sum(file.size for file in files), options)
    if options.shuffle is None:
        extents = cut(files, size)
    else:
        stretches = cut(files, max(size // STRETCHES, 1))
        extents = [
            stretches[index] for index in permutation(len(stretches), np.random.PCG64(options.shuffle))
        ]
    parts = grouped(extents, size)
    if options.validation and options.validation.held_out:
        return _joined(parts, size * min(1 / options.validation.share, MAX_GROWTH), size)
    # llm.c stops at a shard of less than one batch, and other trainers draw no sample from a tiny shard.
    return _joined(parts, size / 2, size) if options.format in TRAINER_FORMATS else parts


def needs_dealing(files: list[Extent], options: Options) -> bool:
    """Whether a shuffle of stretches would leave a source, or much of a file, to a few of the shards."""
    if options.shuffle is None:
        return False
    if shard_count(files, options) == 1 and len(plan_shards(files, options)) <= 1:
        return False
    stretch = max(options.shard_bytes // STRETCHES, 1)
    return len({file.source_number for file in files}) > 1 or any(
        extent.data_set or extent.format == "dataset" or extent.size > 2 * stretch
        for extent in cut(files, stretch)
        if not is_whole_file(extent)
    )


def weighted_bytes(extents: list[Extent], options: Options) -> float:
    """How much of the input, as stored, goes to the job's folder. An unknown size counts as a shard."""
    sizes = (options.shard_bytes if each.format == "dataset" else each.size for each in extents)
    size = sum(size * extent.source.weight for size, extent in zip(sizes, extents, strict=True))
    return size * options.validation.share if options.validation and options.validation.held_out else size


def shard_count(extents: list[Extent], options: Options) -> int:
    """The number of shards of a job that shuffles in two passes."""
    size = weighted_bytes(extents, options)
    _refuse_too_many(size, options)
    return max(math.ceil(size / options.shard_bytes), 1)


def _refuse_too_many(input_bytes: float, options: Options) -> None:
    if input_bytes > MAX_SHARDS // 2 * options.shard_bytes:
        raise ValueError(f"this could make more than {MAX_SHARDS:,} shards; raise --shard-mb")


def _joined(parts: list[Part], least_bytes: float, unknown_bytes: int) -> list[Part]:
    """Join neighbours until each has `least_bytes`, unless all together have less."""
    groups: list[list[Extent]] = []
    pending: list[Extent] = []
    size = 0
    for part in parts:
        pending += part.extents
        size += part.size or unknown_bytes
        if size >= least_bytes:
            groups.append(pending)
            pending, size = [], 0
    if pending:
        groups[-1:] = [[*groups[-1], *pending] if groups else pending]
    return [Part(number, tuple(group)) for number, group in enumerate(groups)]


def with_a_large_last(pieces: Iterator[Piece], shard_bytes: int) -> Iterator[list[Piece]]:
    """Text of unknown length has no plan. Its end comes as one group, so that the last shard is not tiny."""
    least_bytes = min(shard_bytes / 2, MAX_HELD_BACK_BYTES)
    held: deque[Piece] = deque()
    size = 0
    for piece in pieces:
        held.append(piece)
        size += piece.texts.nbytes
        while size - held[0].texts.nbytes >= least_bytes:
            size -= held[0].texts.nbytes
            yield [held.popleft()]
    if held:
        yield list(held)
