"""The first half of all training: split a corpus into pieces, and count the distinct ones.

Every trainer learns from these counts alone, so memory follows the distinct pieces and not the corpus.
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
from ..runtime.encoding_engine import Engine
from .piece_table import PieceTable
from .progress import stage

WHOLE_TEXT = r"[\s\S]+"  # the pattern that does not split
MAX_PIECE_BYTES = 4096  # a longer piece is cut
MAX_DISTINCT_BYTES = 1 << 29  # past this the rarest pieces go; it keeps the learner's indices in 32 bits


@dataclass(frozen=True)
class PieceCounts:
    """A corpus as the trainers see it."""

    pieces: PieceTable
    read: Tally


@dataclass(frozen=True)
class PieceCounter:
    """Counts the pieces that `model` splits text into, leaving out `added_tokens`."""

    model: Any
    added_tokens: Mapping[int, AddedToken]
    max_pieces: int | None = None
    sample_bytes: int | None = None
    seed: int = 0

    def count(
        self, corpus: Corpus, *, scheduler: str | None = None, show_progress: bool = False
    ) -> PieceCounts:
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

            def from_cluster(parts: list[Part]) -> Iterator[PieceTable]:
                for counted in run_tasks(PieceCounter._count_part, self, parts, scheduler):
                    read.add(counted.read)
                    advance(read.text_bytes / 1e6)
                    yield counted.pieces

            if sources is None or self.sample_bytes:
                batches: Iterable[Batch] = watched(read_counted(corpus, line_ends=True, tally=read))
                if self.sample_bytes:
                    batches = bounded(sample(batches, self.sample_bytes, self.seed))
                pieces = self._count_batches(batches)
            elif scheduler:
                pieces = self._add_up(from_cluster(plan_parts(sources)))
            else:  # part by part, as a cluster does, so that a cap drops the same pieces
                parts = map(partial(read_part, line_ends=True, tally=read), plan_parts(sources))
                pieces = self._add_up(self._count_batches(watched(part)) for part in parts)
        if read.bad_rows:
            warnings.warn(f"skipped {read.bad_rows:,} bad rows", stacklevel=2)
        if not len(pieces):
            raise ValueError("the corpus holds no text to train on")
        return PieceCounts(self._most_frequent(pieces), read)

    def _count_part(self, part: Part) -> PieceCounts:
        read = Tally()
        return PieceCounts(self._count_batches(read_part(part, line_ends=True, tally=read)), read)

    def _count_batches(self, batches: Iterable[Batch]) -> PieceTable:
        return self._add_up(run_tasks(_count_batch, Engine(self.model, self.added_tokens), batches))

    def _add_up(self, tables: Iterator[PieceTable]) -> PieceTable:
        total = next(tables, PieceTable())
        for table in tables:
            total.update(table)
            # Room for as many again gives a late piece the time to prove frequent.
            if len(total) > 2 * (self.max_pieces or len(total)) or len(total.text) > 2 * MAX_DISTINCT_BYTES:
                total = self._most_frequent(total)
        return total

    def _most_frequent(self, pieces: PieceTable) -> PieceTable:
        """The pieces that fit the limits. Among equally frequent ones, a seeded sample."""
        if len(pieces) <= (self.max_pieces or len(pieces)) and len(pieces.text) <= MAX_DISTINCT_BYTES:
            return pieces
        lots = np.random.default_rng(self.seed).random(len(pieces))
        ranked = np.lexsort((lots, -pieces.counts))[: self.max_pieces]
        fits = np.cumsum(np.diff(pieces.offsets)[ranked]) <= MAX_DISTINCT_BYTES
        if not fits.all():
            warnings.warn(
                f"the distinct pieces take over {MAX_DISTINCT_BYTES >> 20} MiB, so the rarest are left out",
                stacklevel=1,
            )
        keep = np.zeros(len(pieces), bool)
        keep[ranked[fits]] = True
        return pieces.select(keep)


def _count_batch(engine: Engine, batch: Batch) -> PieceTable:
    table = PieceTable()
    for texts, count in _grouped_by_count(batch):
        for text, starts, ends in engine.split(texts):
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
    for piece in np.flatnonzero(ends - starts > MAX_PIECE_BYTES):
        cut = int(starts[piece])
        while (cut := cut + MAX_PIECE_BYTES) < ends[piece]:
            while 0x80 <= text[cut] < 0xC0:  # inside a character
                cut -= 1
            cuts.append(cut)
    if not cuts:
        return starts, ends
    return np.sort(np.concatenate([starts, cuts])), np.sort(np.concatenate([ends, cuts]))
