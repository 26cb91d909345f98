"""The first half of all training: split a corpus into pre-tokens, "words" for short, and count them.

Every trainer learns from the counts alone, so memory follows the distinct words and not the corpus.
For superwords, the same pass splits and counts the text a second time, as phrases.
Batches are counted on any thread or machine, but added up in order, so the result is always the same.
"""

import ctypes
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from threading import Lock, local
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken

from ..corpus import Tally
from ..corpus.executor import run_tasks
from ..corpus.overlap import in_order
from ..corpus.reading import Corpus, as_sources, read_counted, read_part
from ..corpus.reading.parts import Part, plan_parts
from ..corpus.reading.rows import Batch, bounded
from ..corpus.reading.sampling import sample
from ..runtime.api.backend_reading import as_added
from ..runtime.engine.kernel_engine import split_texts
from ..runtime.engine.pipeline import Preparation, SplitPlan
from ..runtime.engine.threads import thread_count
from ..runtime.text.chunk import Chunk
from .pre_token_table import PreTokenTable
from .progress import stage
from .totals import Bounds, room_in_sample

MAX_PIECE_BYTES = 4096  # A longer word is cut.
MAX_DISTINCT_BYTES = 1 << 29  # Past this the rarest words go, so that the learners' indices fit in 32 bits.
MAX_COUNTED_BYTES = 1 << 62  # Up to this, the learners' counts of characters and pairs fit in 64 bits.
# A phrase has about this many bytes for each id. A word has an id for each byte, so words get less room.
BYTES_PER_ID = 4
THREADS_PER_READER = 3  # Reading a batch and adding it up takes about a third as long as counting it.

Tables = list[PreTokenTable]  # The words come first, and then the phrases if they are counted.


@dataclass(frozen=True)
class PreTokenCounts:
    """A corpus as the trainers see it: what `count_pieces` gives, and `train_from_counts` takes."""

    pieces: PreTokenTable  # This table holds the words.
    phrases: PreTokenTable | None = None  # Phrases are counted only for superwords.
    read: Tally = field(default_factory=Tally)
    languages: tuple["PreTokenCounts", ...] = ()  # Under parity, the other counts are the sums of these.
    translations: tuple["PreTokenCounts", ...] = ()  # Each language has one translation.
    steps: Preparation | None = None  # `count_pieces` records the steps that split the words.

    @property
    def tables(self) -> Tables:
        """The table of words, and then that of phrases if there is one."""
        return [self.pieces] if self.phrases is None else [self.pieces, self.phrases]

    @property
    def room_taken(self) -> int:
        """How much of a counter's `max_bytes` the tables use up."""
        if self.phrases is None:
            return len(self.pieces.text)
        return max(room_in_sample(self.pieces) * BYTES_PER_ID, room_in_sample(self.phrases))


@dataclass(frozen=True)
class PreTokenCounter:
    """Counts the words that `steps` split text into, and the phrases, leaving out `added_tokens`."""

    steps: Preparation
    added_tokens: Mapping[int, AddedToken]
    max_pieces: int | None = None
    sample_bytes: int | None = None
    seed: int = 0
    phrase_steps: Preparation | None = None
    max_bytes: int | None = None  # This bounds the distinct phrases, or without phrases the distinct words.

    def count(
        self,
        corpus: Corpus,
        *,
        scheduler: str | None = None,
        show_progress: bool = False,
        title: str = "Counting pieces",
    ) -> PreTokenCounts:
        """Read and count `corpus`, here or on the workers of a Dask `scheduler`."""
        sources, read, tallying = as_sources(corpus), Tally(), Lock()
        if scheduler and (sources is None or self.sample_bytes):
            raise ValueError(
                "a scheduler counts whole sources: it takes no texts from Python and no sample_bytes"
            )
        with stage(title, show_progress, amount="{:,.1f} MB") as advance:

            def watched(read_into: Callable[..., Iterable[Batch]], what: Corpus | Part) -> Iterator[Batch]:
                own = Tally()
                for batch in read_into(what, line_ends=True, tally=own):
                    yield batch
                    with tallying:
                        read.text_bytes, own.text_bytes = read.text_bytes + own.text_bytes, 0
                        advance(read.text_bytes / 1e6)
                with tallying:
                    read.add(own)

            def from_cluster(parts: list[Part]) -> Iterator[Tables]:
                for tables, tally in run_tasks(PreTokenCounter._count_part, self, parts, scheduler):
                    read.add(tally)
                    advance(read.text_bytes / 1e6)
                    yield tables

            if sources is None or self.sample_bytes:
                batches: Iterable[Batch] = watched(read_counted, corpus)
                if self.sample_bytes:
                    batches = bounded(sample(batches, self.sample_bytes, self.seed))
                tables = self._count_here([batches])
            elif scheduler:
                tables = self._add_up(from_cluster(plan_parts(sources)))
            else:  # Counting goes part by part, as on a cluster, so that a bound drops the same words.
                tables = self._count_here([watched(read_part, part) for part in plan_parts(sources)])
        if read.bad_rows:
            warnings.warn(f"skipped {read.bad_rows:,} bad rows", stacklevel=2)
        if not len(tables[0]):
            raise ValueError("the corpus holds no text to train on")
        counts = self._bounded(tables, read)
        _release_freed_memory()
        return counts

    def sum_of(self, parts: Sequence[PreTokenCounts]) -> PreTokenCounts:
        """The counts of all `parts` together, within this counter's bounds."""
        read = Tally()
        for part in parts:
            read.add(part.read)
        return self._bounded(self._add_up(iter([self._empty(), *(part.tables for part in parts)])), read)

    @property
    def bounds(self) -> list[Bounds]:
        """The bounds of each table."""
        max_bytes = self.max_bytes or MAX_DISTINCT_BYTES
        if self.phrase_steps is None:
            return [Bounds(max_bytes, self.max_pieces, seed=self.seed)]
        return [
            Bounds(max_bytes // BYTES_PER_ID, self.max_pieces, samples=True, seed=self.seed),
            Bounds(max_bytes, samples=True, seed=self.seed),
        ]

    def _count_part(self, part: Part) -> tuple[Tables, Tally]:
        read = Tally()
        return self._count_here([read_part(part, line_ends=True, tally=read)]), read

    def _count_here(self, parts: Sequence[Iterable[Batch]]) -> Tables:
        """Readers take a part each, hand its batches to the counting threads, and add up what comes back."""
        added = {id_: as_added(token) for id_, token in self.added_tokens.items()}
        splitters = [_Splitter(SplitPlan(steps, added)) for steps in (self.steps, self.phrase_steps) if steps]
        threads = thread_count()
        readers = self._reader_count(threads, len(parts))
        counting = ThreadPoolExecutor(threads, thread_name_prefix="hftok-count")
        reading = ThreadPoolExecutor(readers, thread_name_prefix="hftok-read")

        def count_part(batches: Iterable[Batch]) -> Tables:
            def submit(batch: Batch) -> Future[Tables]:
                return counting.submit(_count_batch, splitters, batch)

            return _finished(self._add_up(in_order(submit, batches, lambda: 2 * threads // readers)))

        try:
            if readers == 1:  # The caller's own iterator, or a pipe, is read on the caller's thread.
                return self._add_up(map(count_part, parts))
            counted = in_order(lambda part: reading.submit(count_part, part), parts, lambda: readers + 1)
            return self._add_up(counted)
        finally:
            # After an error, shutting the counters down stops each reader at its next batch.
            counting.shutdown(cancel_futures=True)
            reading.shutdown(cancel_futures=True)

    def _reader_count(self, threads: int, parts: int) -> int:
        """Each reader holds tables of its own, so a recipe that sets a bound on memory gets only one."""
        if self.max_pieces or self.max_bytes:
            return 1
        return max(min(-(-threads // THREADS_PER_READER), parts), 1)

    def _add_up(self, counted: Iterator[Tables]) -> Tables:
        totals = next(counted, None) or self._empty()
        for tables in counted:
            totals = list(map(Bounds.add, self.bounds, totals, tables))
        return totals

    def _empty(self) -> Tables:
        return [PreTokenTable() for _ in self.bounds]

    def _bounded(self, tables: Tables, read: Tally) -> PreTokenCounts:
        words, *phrases = map(Bounds.apply, self.bounds, _finished(tables))
        # A count that has overflowed already may be negative.
        if (np.abs(words.counts, dtype=np.float64) * np.diff(words.offsets)).sum() > MAX_COUNTED_BYTES:
            raise ValueError("the counts are too large: they stand for over 2**62 bytes; scale them down")
        return PreTokenCounts(words, next(iter(phrases), None), read)


class _Splitter(local):
    """Each thread keeps its chunk. A new one for every batch would scatter touched pages over the heap."""

    def __init__(self, plan: SplitPlan) -> None:
        self.split = partial(split_texts, plan, chunk=Chunk())


def _release_freed_memory() -> None:
    """Arrow and glibc keep what reading and counting have freed, in pieces too small for a learner to use."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))


def _count_batch(splitters: Sequence[_Splitter], batch: Batch) -> Tables:
    size = batch.texts.nbytes  # With room in proportion to it, a table of words seldom has to grow.
    tables = [PreTokenTable(size // 40 + 1, size // 4) for _ in splitters]
    for texts, count in _grouped_by_count(batch):
        for splitter, table in zip(splitters, tables, strict=True):
            for text, starts, ends in splitter.split(texts):
                table.count(text, *_cut_long_words(text, starts, ends), count)
    return _finished(tables)


def _finished(tables: Tables) -> Tables:
    for table in tables:
        table.free_slots()
    return tables


def _grouped_by_count(batch: Batch) -> Iterator[tuple[Any, int]]:
    """The batch's texts in groups, each with the number of times that its texts count."""
    if batch.counts is None:
        yield batch.texts, 1
        return
    order = np.argsort(batch.counts, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(batch.counts[order])) + 1):
        yield batch.texts.take(rows), int(batch.counts[rows[0]])


def _cut_long_words(text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cuts = []
    for word in np.flatnonzero(ends - starts > MAX_PIECE_BYTES):
        cut = int(starts[word])
        while (cut := cut + MAX_PIECE_BYTES) < ends[word]:
            while 0x80 <= text[cut] < 0xC0:  # The cut would be inside a character.
                cut -= 1
            cuts.append(cut)
    if not cuts:
        return starts, ends
    return np.sort(np.concatenate([starts, cuts])), np.sort(np.concatenate([ends, cuts]))
