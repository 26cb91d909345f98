"""The reader of text that is given in Python: a `Dataset`, an Arrow array, or any iterable of `str`."""

from collections.abc import Iterator, Mapping
from itertools import chain, count
from typing import Any

import pyarrow as pa

from .data_sets import STREAMED_ROWS
from .rows import Batch, Tally, batched, bounded
from .source import Source
from .table_formats import read_tables


def read_python_text(corpus: Any, tally: Tally) -> Iterator[Batch]:
    if isinstance(corpus, Batch):
        return bounded(corpus)
    # Iterating over either would give its keys, and those would pass for text.
    if isinstance(corpus, Mapping):
        raise ValueError(f"pass one split, one column or the values, not a mapping of {list(corpus)[:10]}")
    if hasattr(corpus, "columns"):
        raise ValueError(f"pass the column of text, not the whole {type(corpus).__name__}")
    if hasattr(corpus, "with_format"):
        tables = corpus.with_format("arrow").iter(STREAMED_ROWS)
        names = corpus.column_names or []
        source = Source("Dataset", column=names[0] if len(names) == 1 else None)
        return read_tables(tables, source, "the Dataset", tally)
    if isinstance(corpus, pa.Array | pa.ChunkedArray):
        return read_tables(pa.table({"text": corpus}).to_batches(), Source("array"), "the array", tally)
    rows = chain.from_iterable(item if isinstance(item, list | tuple) else [item] for item in corpus)
    return batched(map(_utf8, rows, count()))


def _utf8(text: object, index: int) -> bytes:
    if not isinstance(text, str):
        raise ValueError(f"row {index} is {type(text).__name__}, not str")
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"row {index} has a lone surrogate at position {error.start}") from None
