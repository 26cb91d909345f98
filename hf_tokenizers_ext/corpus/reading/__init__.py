"""From sources to batches of text. Start at `batches.py`."""

from .batches import Corpus as Corpus
from .batches import as_sources as as_sources
from .batches import read_batches as read_batches
from .batches import read_counted as read_counted
from .batches import read_extent as read_extent
from .batches import read_part as read_part
