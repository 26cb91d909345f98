"""One task of an encoding job: the texts of one part become one shard, the same bytes every time."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.threads import thread_count
from ..reading import read_part
from ..reading.parts import Part
from ..reading.rows import Tally, byte_lengths
from ..reading.weights import repeated
from .folder import ShardFolder
from .formats import FORMATS
from .formats.flat import Rows
from .holding_out import on_this_side
from .manifest import Counts, Options, Shard, ShardFile, shard_stem
from .shuffling import shuffled

# One call of `encode_flat` already uses every thread, each with a cache of its own. Calls at once would
# multiply those caches, so the tasks of a process take turns at it, and overlap their reading and writing.
_ENCODING = threading.Lock()


@dataclass(frozen=True)
class Job:
    """What all tasks share. `on_read` hears how far a shard's reading has come, and may raise to stop it."""

    tokenizer: PipelineTokenizer
    options: Options
    folder: ShardFolder
    on_read: Callable[[int, int], None] | None = None

    def report(self, number: int, read: int) -> None:
        if self.on_read:
            self.on_read(number, read)


def encode_part(job: Job, part: Part) -> Shard:
    tally = Tally()

    def read() -> Iterator[pa.Array]:
        for batch in read_part(part, line_ends=job.options.keep_line_ends, tally=tally):
            for texts in repeated(batch):
                yield texts
                job.report(part.number, tally.stored_bytes or tally.text_bytes)

    batches = arranged(job, part.number, read())
    return write_shard(job, part.number, _read_ahead(batches) if thread_count() > 1 else batches, tally)


def arranged(job: Job, number: int, batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
    """The documents that belong in the job's folder, in the order that they take there."""
    if validation := job.options.validation:
        batches = filter(len, (on_this_side(texts, validation) for texts in batches))
    if job.options.shuffle is None:
        yield from batches
        return
    with job.folder.scratch() as scratch:
        bits = np.random.PCG64(np.random.SeedSequence(job.options.shuffle, spawn_key=[number]))
        yield from shuffled(batches, bits, scratch / "piles")


def _read_ahead(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
    """Read the next batch while this one is encoded, so that a job of one part leaves no core idle."""
    with ThreadPoolExecutor(1, thread_name_prefix="hftok-read") as reader:
        upcoming = reader.submit(next, batches, None)
        while (texts := upcoming.result()) is not None:
            upcoming = reader.submit(next, batches, None)
            yield texts


def write_shard(job: Job, number: int, batches: Iterable[pa.Array], tally: Tally) -> Shard:
    counts: Counter[str] = Counter()

    def encoded() -> Iterator[Rows]:
        for texts in batches:
            counts.update(documents=len(texts), text_bytes=int(byte_lengths(texts).sum()))
            yield _encode(job, texts)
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


def _encode(job: Job, texts: pa.Array) -> Rows:
    with _ENCODING:
        ids, offsets = job.tokenizer.encode_flat(texts, split_special_tokens=job.options.split_special_tokens)
    ids = ids.astype(job.options.dtype, copy=False)
    for token, places in (job.options.bos_token_id, slice(-1)), (job.options.eos_token_id, slice(1, None)):
        if token is not None:
            ids, offsets = np.insert(ids, offsets[places], token), offsets + np.arange(len(offsets))
    return ids, offsets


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
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return ShardFile(name=path.name, size=path.stat().st_size, sha256=digest)
