"""One task of an encoding job: the texts of one part become one shard, the same bytes every time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...runtime.engine.threads import thread_count
from ..reading.parts import Part
from ..reading.rows import Tally, byte_lengths
from .documents import read_documents
from .encoding import DocumentEncoder
from .folder import ShardFolder
from .formats import FORMATS
from .formats.flat import Rows
from .holding_out import on_this_side
from .long_documents import Documents, LongDocument, Piece, in_pieces, long_rows_apart
from .manifest import Counts, Options, Shard, ShardFile, shard_stem
from .shuffling import shuffled


@dataclass(frozen=True)
class Job:
    """What all tasks share. `on_read` hears how far a shard's reading has come, and may raise to stop it."""

    encoder: DocumentEncoder
    options: Options
    folder: ShardFolder
    on_read: Callable[[int, int], None] | None = None

    def report(self, number: int, read: int) -> None:
        if self.on_read:
            self.on_read(number, read)


def encode_part(job: Job, part: Part) -> Shard:
    tally = Tally()

    def read(scratch: Path) -> Iterator[Documents]:
        for documents in read_documents(part, job.options.keep_line_ends, tally, scratch):
            yield documents
            job.report(part.number, tally.stored_bytes or tally.text_bytes)

    pieces = arranged(job, part.number, read)
    return write_shard(job, part.number, _read_ahead(pieces) if thread_count() > 1 else pieces, tally)


def arranged(job: Job, number: int, read: Callable[[Path], Iterator[Documents]]) -> Iterator[Piece]:
    """The documents that belong in the job's folder, in the order that they take there."""
    validation, seed = job.options.validation, job.options.shuffle
    with job.folder.scratch() as scratch:
        batches = long_rows_apart(read(scratch))
        if validation or seed is not None:
            batches = (each.on_disk(scratch) if isinstance(each, LongDocument) else each for each in batches)
        if validation:
            batches = on_this_side(batches, validation)
        if seed is not None:
            bits = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=[number]))
            batches = shuffled(batches, bits, scratch / "piles")
        yield from in_pieces(batches, job.encoder.last_cut)


def _read_ahead(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Read the next piece while this one is encoded, so that a job of one part leaves no core idle."""
    with ThreadPoolExecutor(1, thread_name_prefix="hftok-read") as reader:
        upcoming = reader.submit(next, pieces, None)
        while (piece := upcoming.result()) is not None:
            upcoming = reader.submit(next, pieces, None)
            yield piece


def write_shard(job: Job, number: int, pieces: Iterable[Piece], tally: Tally) -> Shard:
    counts: Counter[str] = Counter()

    def encoded() -> Iterator[Rows]:
        for piece in pieces:
            yield job.encoder.encode(piece)
            counts.update(
                documents=len(piece.texts) if piece.closes else 0,
                text_bytes=int(byte_lengths(piece.texts).sum()),
                dropped_bytes=job.encoder.dropped_bytes(piece.texts),
            )
            job.report(number, tally.stored_bytes or tally.text_bytes or counts["text_bytes"])

    def counted(all_rows: Iterable[Rows]) -> Iterator[Rows]:
        for ids, offsets in all_rows:
            counts.update(rows=len(offsets) - 1, tokens=len(ids))
            yield ids, offsets

    rows = _packed(encoded(), job.options.pack, counts) if job.options.pack else encoded()
    with job.folder.scratch() as scratch:
        paths = FORMATS[job.options.format].write(counted(rows), scratch / shard_stem(number), job.options)
        # `datasets` cannot load a Parquet file without rows, so an empty shard has no files.
        paths = paths if counts["rows"] else []
        files = [_describe(path) for path in paths]
        for path in paths:
            job.folder.publish(path, path.name)
    counts.update(blank_rows=tally.blank_rows, bad_rows=tally.bad_rows)
    shard = Shard(number=number, counts=Counts(**counts), files=files)
    job.folder.record(shard)
    return shard


def _packed(documents: Iterable[Rows], length: int, counts: Counter[str]) -> Iterator[Rows]:
    rest = np.empty(0, np.uint8)
    for ids, _ in documents:
        ids = np.concatenate([rest, ids])
        whole = len(ids) - len(ids) % length
        rest = ids[whole:]
        if whole:
            yield ids[:whole], np.arange(0, whole + 1, length)
    counts.update(dropped_tokens=len(rest))


def _describe(path: Path) -> ShardFile:
    with path.open("rb") as file:
        return ShardFile.of(path.name, file)
