"""Reading corpora, checking them, and encoding them to token shards."""

from .corpus_check import check_corpus
from .encoding_job import encode_corpus
from .reading import read_batches
from .rows import Tally
from .source import Source
from .token_shards import TokenShards

__all__ = ["Source", "Tally", "TokenShards", "check_corpus", "encode_corpus", "read_batches"]
