"""One task of an encoding job: the texts of one part become one shard, the same bytes every time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..chats.labels import IGNORED
from ..chats.packing import packed_chats
from ..reading.parts import Part
from ..reading.rows import Records, Tally
from .documents import read_documents
from .encoding import DocumentEncoder
from .flushing import flush, flushed_meanwhile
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
    records: Records | None = None

    def report(self, number: int, read: int) -> None:
        if self.on_read:
            self.on_read(number, read)


def encode_part(job: Job, part: Part) -> Shard:
    tally = Tally()

    def read(scratch: Path) -> Iterator[Documents]:
        for documents in read_documents(part, job.options.keep_line_ends, tally, scratch, job.records):
            yield documents
            job.report(part.number, tally.stored_bytes or tally.text_bytes)

    return write_shard(job, part.number, arranged(job, part.number, read), tally)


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


def write_shard(job: Job, number: int, pieces: Iterable[Piece], tally: Tally) -> Shard:
    counts: Counter[str] = Counter()

    def encoded() -> Iterator[Rows]:
        for rows, piece_counts in job.encoder.encode_all(pieces):
            yield rows
            counts.update(piece_counts)
            job.report(number, tally.stored_bytes or tally.text_bytes or counts["text_bytes"])

    def counted(all_rows: Iterable[Rows]) -> Iterator[Rows]:
        for ids, offsets in all_rows:
            counts.update(rows=len(offsets) - 1, tokens=len(ids))
            if job.options.chats:
                counts.update(learned_tokens=int(np.count_nonzero(ids["labels"] != IGNORED)))
            yield ids, offsets

    rows, length, chats = encoded(), job.options.pack, job.options.chats
    if length:
        rows = (
            packed_chats(rows, length, chats.padding_id, counts) if chats else _packed(rows, length, counts)
        )
    with job.folder.scratch() as scratch, ThreadPoolExecutor(1, thread_name_prefix="hftok-disk") as waiter:
        if job.folder.is_local:
            rows = flushed_meanwhile(rows, scratch, waiter)
        paths = FORMATS[job.options.format].write(counted(rows), scratch / shard_stem(number), job.options)
        # `datasets` cannot load a Parquet file without rows, so an empty shard has no files.
        paths = paths if counts["rows"] else []
        flushing = waiter.submit(flush, paths if job.folder.is_local else ())
        files = [_describe(path) for path in paths]
        flushing.result()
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
