"""Adding up tables of counts in bounded memory. The result depends only on the tables and their order."""

import warnings
from dataclasses import dataclass

import numpy as np

from .pre_token_table import PreTokenTable

SMALLEST_STEP = 0.95  # A sample that is too large shrinks to at most this share of its size.
LEAST_ROOM = (
    16  # A word counts for at least this many bytes of a sample, since even a short one takes an entry.
)


def room_in_sample(table: PreTokenTable) -> int:
    """How many bytes of its bound a sampled table uses up."""
    return int(np.maximum(np.diff(table.offsets), LEAST_ROOM).sum())


@dataclass(frozen=True)
class Bounds:
    """How much distinct text a table may hold, and what goes when there is more.

    Words repeat, so the rarest go. Phrases hardly do, and the frequent ones are boilerplate, so a table that
    `samples` gives every occurrence the same chance to stay, wherever in the corpus it is.
    """

    max_bytes: int
    max_pieces: int | None = None
    samples: bool = False
    seed: int = 0

    def add(self, total: PreTokenTable, table: PreTokenTable) -> PreTokenTable:
        """The sum of `total` and `table`, within twice the bounds. It may be `total` itself, changed."""
        share = min(total.share, table.share)
        total = self._thinned(total, share)
        total.update(self._thinned(table, share))
        # Twice the room gives a late word the time to prove frequent.
        if len(total) > 2 * (self.max_pieces or len(total)) or self._size(total) > 2 * self.max_bytes:
            return self.apply(total)
        return total

    def apply(self, table: PreTokenTable) -> PreTokenTable:
        """What stays of `table` within the bounds."""
        while self.samples and room_in_sample(table) > self.max_bytes:
            table = self._thinned(
                table, table.share * min(self.max_bytes / room_in_sample(table), SMALLEST_STEP)
            )
        return self._most_frequent(table)

    def _size(self, table: PreTokenTable) -> int:
        return room_in_sample(table) if self.samples else len(table.text)

    def _thinned(self, table: PreTokenTable, share: float) -> PreTokenTable:
        if share == table.share:
            return table
        # The table is part of the seed, or else each thinning would draw the lots of the one before.
        chance = np.random.default_rng([self.seed, len(table), int(table.counts.sum())])
        return table.recounted(chance.binomial(table.counts, share / table.share), share)

    def _most_frequent(self, words: PreTokenTable) -> PreTokenTable:
        """The most frequent words that fit. Seeded lots decide among equally frequent ones."""
        if len(words) <= (self.max_pieces or len(words)) and len(words.text) <= self.max_bytes:
            return words
        lots = np.random.default_rng(self.seed).random(len(words))
        ranked = np.lexsort((lots, -words.counts))[: self.max_pieces]
        fits = np.cumsum(np.diff(words.offsets)[ranked]) <= self.max_bytes
        if not fits.all():
            warnings.warn(
                f"the distinct pieces take over {self.max_bytes >> 20} MiB, so the rarest are left out",
                stacklevel=1,
            )
        keep = np.zeros(len(words), bool)
        keep[ranked[fits]] = True
        return words.select(keep)
