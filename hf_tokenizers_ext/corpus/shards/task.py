"""One task of an encoding job: the texts of one part become one shard, the same bytes every time."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..chats.labels import IGNORED
from ..chats.packing import packed_chats
from ..reading.parts import Part
from ..reading.rows import Records, Tally
from ..reading.tracing import Trace
from .documents import read_documents
from .encoding import DocumentEncoder
from .flushing import flush, flushed_meanwhile
from .folder import ShardFolder
from .formats import FORMATS, parquet
from .formats.flat import Rows
from .holding_out import on_this_side
from .long_documents import Documents, LongDocument, Piece, in_pieces, long_rows_apart
from .manifest import Counts, Options, Shard, ShardFile, SourceCounts, shard_stem
from .origins import ORIGINS_SUFFIX, traced_schema
from .shuffling import shuffled


@dataclass(frozen=True)
class Work:
    """What all tasks share. `on_read` hears how far a task's reading has come, and may raise to stop it.

    `kept` has the columns to keep, if the documents are traced.
    """

    encoder: DocumentEncoder
    options: Options
    on_read: Callable[[int, int], None] | None = None
    records: Records | None = None
    kept: pa.Schema | None = None

    def report(self, number: int, read: int) -> None:
        if self.on_read:
            self.on_read(number, read)


@dataclass(frozen=True)
class Job(Work):
    folder: ShardFolder = field(kw_only=True)


def encode_part(job: Job, part: Part) -> Shard:
    tally = Tally()

    def read(scratch: Path) -> Iterator[Documents]:
        return on_its_side(documents_in(job, part, tally, scratch), job.options, scratch)

    return write_shard(job, part.number, arranged(job, part.number, read), tally)


def documents_in(work: Work, part: Part, tally: Tally, scratch: Path) -> Iterator[Documents]:
    if work.kept is not None:
        part = Part(part.number, tuple(replace(extent, trace=Trace(work.kept)) for extent in part.extents))
    for documents in read_documents(part, work.options.keep_line_ends, tally, scratch, work.records):
        yield documents
        work.report(part.number, tally.stored_bytes or tally.text_bytes)


def on_its_side(batches: Iterable[Documents], options: Options, scratch: Path) -> Iterator[Documents]:
    """The documents that belong in the folder which has these options."""
    batches = long_rows_apart(batches)
    if options.validation or options.shuffle is not None:
        batches = (each.on_disk(scratch) if isinstance(each, LongDocument) else each for each in batches)
    return on_this_side(batches, options.validation) if options.validation else batches


def arranged(job: Job, number: int, read: Callable[[Path], Iterator[Documents]]) -> Iterator[Piece]:
    """The documents of a shard, in the order that they take there."""
    with job.folder.scratch() as scratch:
        batches = read(scratch)
        if job.options.shuffle is not None:
            bits = np.random.PCG64(np.random.SeedSequence(job.options.shuffle, spawn_key=[number]))
            batches = shuffled(batches, bits, scratch / "piles")
        yield from in_pieces(batches, job.encoder.last_cut)


def write_shard(job: Job, number: int, pieces: Iterable[Piece], tally: Tally) -> Shard:
    counts: Counter[str] = Counter()
    sources: dict[int, Counter[str]] = {}
    origins: deque[pa.Array] = deque()

    def encoded() -> Iterator[Rows]:
        for piece in job.encoder.encode_all(pieces):
            if job.kept is not None and len(piece.origins):
                origins.append(piece.origins)
            yield piece.rows
            piece.add_to(sources)
            counts.update(dropped_bytes=piece.dropped_bytes)
            for own in piece.sources.values():
                counts.update(documents=own["documents"], text_bytes=own["text_bytes"])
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
        paths = _write_files(job, counted(rows), origins, scratch / shard_stem(number))
        # `datasets` cannot load a Parquet file without rows, so an empty shard has no files.
        paths = paths if counts["rows"] else []
        flushing = waiter.submit(flush, paths if job.folder.is_local else ())
        files = [_describe(path) for path in paths]
        flushing.result()
        for path in paths:
            job.folder.publish(path, path.name)
    counts.update(blank_rows=tally.blank_rows, bad_rows=tally.bad_rows)
    shard = Shard(number=number, counts=Counts(**counts), sources=by_source(sources), files=files)
    job.folder.record(shard)
    return shard


def by_source(counts: dict[int, Counter[str]]) -> dict[int, SourceCounts]:
    return {source: SourceCounts(**counts[source]) for source in sorted(counts)}


def _write_files(job: Job, batches: Iterable[Rows], origins: deque[pa.Array], stem: Path) -> list[Path]:
    """`origins` fills as the batches are drawn. A traced shard has its origins in the first of its files."""
    write = FORMATS[job.options.format].write
    if job.kept is None:
        return write(batches, stem, job.options)
    schema, path = traced_schema(job.kept), stem.with_suffix(ORIGINS_SUFFIX)
    if job.options.format == "parquet":
        return parquet.write_with(batches, stem, job.options, schema, lambda: origins.popleft().flatten())

    def with_origins_written() -> Iterator[Rows]:
        for rows in batches:
            while origins:
                writer.write_batch(pa.record_batch(origins.popleft().flatten(), schema))
            yield rows

    with parquet.table_writer(path, schema) as writer:
        return [path, *write(with_origins_written(), stem, job.options)]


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
