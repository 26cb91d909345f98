"""The first half of all training: split a corpus into pre-tokens, "words" for short, and count them.

Every trainer learns from these counts alone, so memory follows the distinct words and not the corpus.
Batches are counted on any thread or machine, but added up in order, so the result is always the same.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from tokenizers import AddedToken

from ..corpus import Tally
from ..corpus.executor import run_tasks
from ..corpus.reading import Corpus, as_sources, read_counted, read_part
from ..corpus.reading.parts import Part, plan_parts
from ..corpus.reading.rows import Batch, bounded
from ..corpus.reading.sampling import sample
from ..runtime.engine.engine import split_texts
from ..runtime.engine.pipeline import Preparation, SplitPlan
from ..runtime.engine.vocabulary import as_added
from .pre_token_table import PreTokenTable
from .progress import stage

MAX_PIECE_BYTES = 4096  # a longer word is cut
MAX_DISTINCT_BYTES = 1 << 29  # past this the rarest words go; it keeps the learner's indices in 32 bits


@dataclass(frozen=True)
class PreTokenCounts:
    """A corpus as the trainers see it."""

    pieces: PreTokenTable
    read: Tally


@dataclass(frozen=True)
class PreTokenCounter:
    """Counts the words that `steps` split text into, leaving out `added_tokens`."""

    steps: Preparation
    added_tokens: Mapping[int, AddedToken]
    max_pieces: int | None = None
    sample_bytes: int | None = None
    seed: int = 0

    def count(
        self, corpus: Corpus, *, scheduler: str | None = None, show_progress: bool = False
    ) -> PreTokenCounts:
        sources, read = as_sources(corpus), Tally()
        if scheduler and (sources is None or self.sample_bytes):
            raise ValueError(
                "a scheduler counts whole sources: it takes no texts from Python and no sample_bytes"
            )
        with stage("Counting pieces", show_progress, amount="{:,.1f} MB") as advance:

            def watched(batches: Iterable[Batch]) -> Iterator[Batch]:
                for batch in batches:
                    yield batch
                    advance(read.text_bytes / 1e6)

            def from_cluster(parts: list[Part]) -> Iterator[PreTokenTable]:
                for counted in run_tasks(PreTokenCounter._count_part, self, parts, scheduler):
                    read.add(counted.read)
                    advance(read.text_bytes / 1e6)
                    yield counted.pieces

            if sources is None or self.sample_bytes:
                batches: Iterable[Batch] = watched(read_counted(corpus, line_ends=True, tally=read))
                if self.sample_bytes:
                    batches = bounded(sample(batches, self.sample_bytes, self.seed))
                words = self._count_batches(batches)
            elif scheduler:
                words = self._add_up(from_cluster(plan_parts(sources)))
            else:  # part by part, as a cluster does, so that a cap drops the same words
                parts = map(partial(read_part, line_ends=True, tally=read), plan_parts(sources))
                words = self._add_up(self._count_batches(watched(part)) for part in parts)
        if read.bad_rows:
            warnings.warn(f"skipped {read.bad_rows:,} bad rows", stacklevel=2)
        if not len(words):
            raise ValueError("the corpus holds no text to train on")
        return PreTokenCounts(self._most_frequent(words), read)

    def _count_part(self, part: Part) -> PreTokenCounts:
        read = Tally()
        return PreTokenCounts(self._count_batches(read_part(part, line_ends=True, tally=read)), read)

    def _count_batches(self, batches: Iterable[Batch]) -> PreTokenTable:
        plan = SplitPlan(self.steps, {id_: as_added(token) for id_, token in self.added_tokens.items()})
        return self._add_up(run_tasks(_count_batch, plan, batches))

    def _add_up(self, tables: Iterator[PreTokenTable]) -> PreTokenTable:
        total = next(tables, PreTokenTable())
        for table in tables:
            total.update(table)
            # Room for as many again gives a late word the time to prove frequent.
            if len(total) > 2 * (self.max_pieces or len(total)) or len(total.text) > 2 * MAX_DISTINCT_BYTES:
                total = self._most_frequent(total)
        return total

    def _most_frequent(self, words: PreTokenTable) -> PreTokenTable:
        """The words that fit the limits. Among equally frequent ones, a seeded sample."""
        if len(words) <= (self.max_pieces or len(words)) and len(words.text) <= MAX_DISTINCT_BYTES:
            return words
        lots = np.random.default_rng(self.seed).random(len(words))
        ranked = np.lexsort((lots, -words.counts))[: self.max_pieces]
        fits = np.cumsum(np.diff(words.offsets)[ranked]) <= MAX_DISTINCT_BYTES
        if not fits.all():
            warnings.warn(
                f"the distinct pieces take over {MAX_DISTINCT_BYTES >> 20} MiB, so the rarest are left out",
                stacklevel=1,
            )
        keep = np.zeros(len(words), bool)
        keep[ranked[fits]] = True
        return words.select(keep)


def _count_batch(plan: SplitPlan, batch: Batch) -> PreTokenTable:
    table = PreTokenTable()
    for texts, count in _grouped_by_count(batch):
        for text, starts, ends in split_texts(plan, texts):
            starts, ends = _cut_long_pieces(text, starts, ends)
            table.add(text, starts, ends, np.full(len(starts), count))
    return table


def _grouped_by_count(batch: Batch) -> Iterator[tuple[Any, int]]:
    if batch.counts is None:
        yield batch.texts, 1
        return
    order = np.argsort(batch.counts, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(batch.counts[order])) + 1):
        yield batch.texts.take(rows), int(batch.counts[rows[0]])


def _cut_long_pieces(text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cuts = []
    for word in np.flatnonzero(ends - starts > MAX_PIECE_BYTES):
        cut = int(starts[word])
        while (cut := cut + MAX_PIECE_BYTES) < ends[word]:
            while 0x80 <= text[cut] < 0xC0:  # inside a character
                cut -= 1
            cuts.append(cut)
    if not cuts:
        return starts, ends
    return np.sort(np.concatenate([starts, cuts])), np.sort(np.concatenate([ends, cuts]))
