"""Reading corpora, checking them, and encoding them to token shards."""

from .reading import read_batches
from .rows import Tally
from .source import Source

__all__ = ["Source", "Tally", "read_batches"]
