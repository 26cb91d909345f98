"""Rows to tensors. transformers converts them number by number, which takes longer than encoding them."""

import struct
import sys
from array import array
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, starmap
from math import prod
from typing import Any

import numpy as np
from transformers import BatchEncoding

TENSOR_TYPES = ("np", "pt")  # We make these two kinds of tensor, and transformers makes any other.

# A row is a list or a packed array. Both are sliced, repeated and joined alike, so one code builds either.
Kind = Callable[[Any], Any]
PACKED: Kind = partial(array, "q")


def packed_matrix(rows: list[Any]) -> Any:
    """Packed rows as a matrix. Ragged rows come back as lists, which transformers knows how to report."""
    if len(set(map(len, rows))) != 1:
        return list(map(list, rows))
    return _joined(rows, len(rows), len(rows[0]))


def span_matrix(rows: list[list[tuple[int, int]]]) -> Any:
    if len(set(map(len, rows))) != 1 or not rows[0]:
        return rows
    return _packed(map(chain.from_iterable, rows), len(rows[0]), 2)


def matrix_if_integers(rows: Any) -> Any:
    """Lists of `int` of one length as a matrix. Anything else comes back as it is."""
    if type(rows) is not list or set(map(type, rows)) != {list} or not is_int_list(rows[0]):
        return rows
    try:
        return _packed(rows, len(rows[0]))
    except (struct.error, TypeError):
        return rows


def is_int_list(row: Any) -> bool:
    return type(row) is list and bool(row) and type(row[0]) is int


def to_tensors(batch: BatchEncoding, tensor_type: Any) -> BatchEncoding:
    """`convert_to_tensors`, but quicker for the columns that are arrays already."""
    if tensor_type != "pt" or not (torch := sys.modules.get("torch")):
        return batch.convert_to_tensors(tensor_type)
    arrays = [key for key, column in batch.data.items() if type(column) is np.ndarray]
    for key in arrays:
        batch.data[key] = torch.asarray(batch.data[key], copy=True)  # A borrowed buffer could not be resized.
    return batch if len(arrays) == len(batch.data) else batch.convert_to_tensors(tensor_type)


def _packed(rows: Iterable[Iterable[int]], *row_shape: int) -> np.ndarray:
    data = list(starmap(struct.Struct(f"{prod(row_shape)}q").pack, rows))
    return _joined(data, len(data), *row_shape)


def _joined(rows: list[Any], *shape: int) -> np.ndarray:
    return np.ndarray(shape, np.int64, b"".join(rows)).copy()
