"""The first pass of a shuffle that has to mix several sources, or files that cannot be cut.

Each part of the input is read once, and its documents are dealt at random to piles in one file. The piles
are then shared out so that each shard gets an even part of every source.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from ..reading.parts import Part, cut, grouped
from ..reading.rows import BATCH_BYTES, Extent, Tally, byte_lengths
from ..storage import open_stored, reaching
from . import shuffling
from .folder import ShardFolder
from .long_documents import Documents, LongDocument, ShortDocuments
from .manifest import DealtPart, Options, Pile, Shard
from .planning import STRETCHES, shard_count, weighted_bytes
from .task import Job, arranged, documents_in, on_its_side, write_shard

COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


@dataclass(frozen=True)
class Deal:
    """A task of the first pass. It divides each load of the part's text into `width` piles."""

    part: Part
    width: int


@dataclass(frozen=True)
class Hand:
    """A task of the second pass: the piles of one shard, each with the number of its part.

    `size` is the shard's share of the input's bytes, by which progress is reported.
    """

    number: int
    size: int
    piles: list[tuple[int, Pile]]
    skipped: Tally


def plan_dealt_parts(files: list[Extent], options: Options) -> list[Part]:
    """The parts that the first pass reads. No part has two sources."""
    size = options.shard_bytes
    sources = (cut(own, size) for _, own in groupby(files, attrgetter("source_number")))
    parts = [part for extents in sources for part in grouped(extents, size)]
    return [Part(number, part.extents) for number, part in enumerate(parts)]


def plan_deals(parts: list[Part], options: Options) -> list[Deal]:
    """A shard gets about `STRETCHES` piles of a source or more, or else a pile from each of its loads.

    A pile from every load to every shard would make the number of piles grow as the square of the corpus.
    """
    shards, deals = shard_count([extent for part in parts for extent in part.extents], options), []
    for _, group in groupby(parts, lambda part: part.extents[0].source_number):
        own = list(group)
        size = weighted_bytes([extent for part in own for extent in part.extents], options)
        loads = max(len(own), size // shuffling.HELD_BYTES)
        deals += [Deal(part, min(shards, math.ceil(STRETCHES * shards / loads))) for part in own]
    return deals


def deal_part(job: Job, deal: Deal) -> DealtPart:
    number, tally, loads = deal.part.number, Tally(), []
    bits = np.random.PCG64(np.random.SeedSequence(job.options.shuffle, spawn_key=[number, 0]))

    def write(documents: ShortDocuments, long_text: Iterable[bytes] = ()) -> Pile:
        start, batch = file.tell(), documents.as_record_batch()
        with pa.ipc.new_stream(file, batch.schema, options=COMPRESSED) as writer:
            writer.write_batch(batch)
        size, text_bytes = file.tell() - start, sum(map(file.write, long_text))
        return Pile(start, size, text_bytes or int(byte_lengths(documents.texts).sum()))

    def short_documents() -> Iterator[ShortDocuments]:
        """A long document is a pile by itself: its origin, and then its bare text."""
        for documents in on_its_side(documents_in(job, deal.part, tally, scratch), job.options, scratch):
            if isinstance(documents, LongDocument):
                loads.append([write(documents.mark(), documents.stretches)])
            else:
                yield documents

    with job.folder.scratch() as scratch:
        with (scratch / "dealt").open("wb") as file:
            for load in shuffling.loads_of(short_documents()):
                order = shuffling.permutation(len(load), bits)
                piles = np.array_split(order, min(deal.width, len(load)))
                loads.append([write(load.at(rows)) for rows in piles])
        dealt = DealtPart(
            number=number,
            source=deal.part.extents[0].source_number,
            size=(scratch / "dealt").stat().st_size,
            loads=loads,
            blank_rows=tally.blank_rows,
            bad_rows=tally.bad_rows,
        )
        job.folder.keep_dealt(dealt, scratch / "dealt")
    return dealt


def hands_of(dealt: list[DealtPart], shards: int, input_bytes: int) -> list[Hand]:
    """A load's piles go to the shards that have least of its source. The first shard counts skipped rows.

    Taking turns would not do, because the short last load of every part could fall to the same shards.
    """
    piles: list[list[tuple[int, Pile]]] = [[] for _ in range(shards)]
    totals = [0] * shards
    for _, parts in groupby(dealt, attrgetter("source")):
        neediest = sorted((0, total, number) for number, total in enumerate(totals))
        for part in parts:
            for load in part.loads:
                takers = [heapq.heappop(neediest) for _ in load]
                for (held, _, number), pile in zip(takers, load, strict=True):
                    piles[number].append((part.number, pile))
                    totals[number] += pile.text_bytes
                    heapq.heappush(neediest, (held + pile.text_bytes, totals[number], number))
    skipped = Tally(
        blank_rows=sum(part.blank_rows for part in dealt), bad_rows=sum(part.bad_rows for part in dealt)
    )
    return [
        Hand(number, input_bytes // shards, piles[number], Tally() if number else skipped)
        for number in range(shards)
    ]


def encode_hand(job: Job, hand: Hand) -> Shard:
    tally = Tally()
    tally.add(hand.skipped)

    def read(scratch: Path) -> Iterator[Documents]:
        for done, (part, pile) in enumerate(hand.piles, 1):
            yield _read_pile(job.folder, part, pile, scratch)
            tally.stored_bytes = max(hand.size * done // len(hand.piles), 1)
            job.report(hand.number, tally.stored_bytes)

    return write_shard(job, hand.number, arranged(job, hand.number, read), tally)


def _read_pile(folder: ShardFolder, part: int, pile: Pile, scratch: Path) -> Documents:
    with reaching(folder.name), open_stored(folder.filesystem, folder.dealt_path(part), 1 << 16) as file:
        file.seek(pile.start)
        documents = ShortDocuments.of(pa.ipc.open_stream(file.read(pile.size)).read_next_batch())
        if not documents.texts.null_count:
            return documents
        return LongDocument(_stretches(file, pile.text_bytes), documents.origins).on_disk(scratch)


def _stretches(file: BinaryIO, size: int) -> Iterator[bytes]:
    return (file.read(min(BATCH_BYTES, size - at)) for at in range(0, size, BATCH_BYTES))
