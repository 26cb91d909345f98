"""Reading corpora, checking them, and encoding them to token shards."""

from .check import check_corpus
from .dataset_encoding import encode_dataset
from .reading import read_batches
from .reading.rows import Tally
from .reading.source import Source
from .shards.counting import count_corpus
from .shards.job import encode_corpus
from .shards.token_shards import TokenShards

__all__ = [
    "Source",
    "Tally",
    "TokenShards",
    "check_corpus",
    "count_corpus",
    "encode_corpus",
    "encode_dataset",
    "read_batches",
]
