"""From rendered chats to ids and labels. A token is learned if any of its characters is."""

from itertools import pairwise

import numpy as np

from ...runtime.engine.codec import Codec
from ...runtime.engine.engine import NOTHING
from .documents import ChatBatch

IGNORED = -100  # torch's losses pass over this label.
LABELLED = np.dtype([("input_ids", np.int32), ("labels", np.int32)])

Rows = tuple[np.ndarray, np.ndarray]  # Row i has the tokens from `offsets[i]` to `offsets[i + 1]`.


def encode_chats(codec: Codec, documents: ChatBatch) -> Rows:
    """One row for each chat, whose tokens are records of the type `LABELLED`."""
    ids, offsets, spans, _ = codec.engine.encode_aligned(documents.texts)
    tokens = _labelled(ids, offsets, spans, documents.edges, documents.edge_rows)
    if not documents.quotes:
        return tokens, offsets
    rows = np.split(tokens, offsets[1:-1])
    for row, quotes in documents.quotes.items():
        ids, spans = _with_plain_quotes(codec, documents.texts[row].as_py(), quotes)
        edges = documents.edges[slice(*documents.edge_rows.searchsorted([row, row + 1]))]
        rows[row] = _labelled(ids, np.array([0, len(ids)]), spans, edges, np.zeros_like(edges))
    return np.concatenate(rows), np.cumsum([0, *map(len, rows)])


def _labelled(
    ids: np.ndarray, offsets: np.ndarray, spans: np.ndarray, edges: np.ndarray, edge_rows: np.ndarray
) -> np.ndarray:
    rows, starts, ends = edge_rows[::2], edges[::2], edges[1::2]
    rows, starts, ends = (each[starts < ends] for each in (rows, starts, ends))
    firsts = _first_above(spans[:, 1], starts, offsets[rows], offsets[rows + 1])
    stops = _first_above(spans[:, 0], ends - 1, offsets[rows], offsets[rows + 1])
    # One token can reach into two stretches.
    bounds = np.maximum.accumulate(np.column_stack([firsts, stops]).ravel())
    runs = np.diff(bounds, prepend=0, append=len(ids))
    tokens = np.empty(len(ids), LABELLED)
    tokens["input_ids"] = ids
    tokens["labels"] = np.where(np.repeat(np.arange(len(runs)) % 2 == 1, runs), ids, IGNORED)
    return tokens


def _first_above(values: np.ndarray, limits: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A binary search for each limit, in its own sorted stretch of the values."""
    while (is_open := low < high).any():
        middle = (low + high) // 2
        is_above = values[np.minimum(middle, len(values) - 1)] > limits
        low, high = np.where(is_open & ~is_above, middle + 1, low), np.where(is_above, middle, high)
    return low


def _with_plain_quotes(codec: Codec, text: str, quotes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The ids and their spans. Each quote is encoded by itself, as under `sanitize_control_tokens`."""
    engine, parts = codec.engine, []
    everything = engine.special_ids.union(codec.added)
    line_end = engine.encode_one("\n")

    def add(start: int, stop: int, plain: frozenset[int]) -> None:
        # After a line end, a piece gets no space of the kind that sentencepiece puts at the start of a text.
        piece = text[start:stop]
        ids, offsets, spans, _ = engine.encode_aligned([piece, f"\n{piece}"], plain=plain)
        alone, skipped = offsets[1], offsets[1] + len(line_end)
        if start and ids[alone:skipped].tolist() == line_end:
            ids, spans = ids[skipped:], spans[skipped:] - 1
        else:
            ids, spans = ids[:alone], spans[:alone]
        if plain and len(piece) > 1 and codec.id_of(piece) in ids:  # T5's table has the piece `</s>` too.
            add(start, start + 1, plain)
            add(start + 1, stop, plain)
        else:
            parts.append((ids, spans + start))

    for number, (start, stop) in enumerate(pairwise([0, *quotes, len(text)])):
        if start < stop:
            add(start, stop, everything if number % 2 else NOTHING)
    ids, spans = map(np.concatenate, zip(*parts, strict=True))
    return ids, spans
