"""From sources to batches of text. Start at `batches.py`."""

from .batches import Corpus, as_sources, read_batches, read_counted, read_extent, read_part

__all__ = ["Corpus", "as_sources", "read_batches", "read_counted", "read_extent", "read_part"]
