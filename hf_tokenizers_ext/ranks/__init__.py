"""tiktoken's ranks and patterns in our terms, for the readers of its files and for `speed_up`."""

from .merges import merges_of
from .patterns import from_tiktoken, to_tiktoken
from .pipelines import pipeline_of_ranks

__all__ = ["from_tiktoken", "merges_of", "pipeline_of_ranks", "to_tiktoken"]
