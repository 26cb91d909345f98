"""Windows in which each document stands alone: its positions start at 0, and no label reaches into it."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from datasets import Dataset

from ..chats.labels import IGNORED
from ..chats.packing import positions, sequence_lengths

BATCH_TOKENS = 1 << 22


def separated(windows: Dataset, length: int, document_ends: Iterable[np.ndarray]) -> Dataset:
    """`document_ends` count the tokens of all the shards. The result goes to the cache of `datasets`."""
    ends = np.concatenate(list(document_ends))

    def separate(table: pa.Table, rows: list[int]) -> pa.Table:
        ids, first = table["input_ids"].combine_chunks(), rows[0] * length
        offsets = np.arange(len(rows) + 1, dtype=np.int32) * length
        inner = ends[slice(*ends.searchsorted([first, first + len(rows) * length]))] - first
        places = positions(np.diff(np.union1d(offsets, inner))).astype(np.int32)
        labels = np.where(places, ids.flatten().to_numpy().astype(np.int32), np.int32(IGNORED))
        return pa.table(
            {
                "input_ids": ids,
                "labels": pa.ListArray.from_arrays(offsets, labels),
                "position_ids": pa.ListArray.from_arrays(offsets, places),
                "seq_lengths": sequence_lengths(places, offsets),
            }
        )

    return (
        windows.with_format("arrow")
        .remove_columns("labels")
        .map(
            separate,
            with_indices=True,
            batched=True,
            batch_size=max(BATCH_TOKENS // length, 1),
            new_fingerprint=f"{windows._fingerprint}-separated",
        )
        .with_format("numpy")
    )
