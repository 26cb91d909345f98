"""Which boundaries in a text a vocabulary could ever join.

A boundary that no merge and no piece spans is a safe cut: both sides encode alone as they would
together. That turns a Japanese sentence, which never repeats, into short parts that do.

Each junction is known by up to three bytes on either side, as many as its shorter side has, and kept as
one bit at a hashed position. A false hit only misses a cut.
"""

import numpy as np

from .cpu_intrinsics import load_u64, low_bits, shift_right, wrapping_multiply
from .kernel_compiler import inlined, kernel
from .kernel_structs import Bytes, Int64s, Struct
from .perfect_table import SPREAD

REACH = 3
_BITS_PER_JUNCTION = 32
_WORD = 8


class JunctionFilter(Struct):
    bits: Bytes
    shift: int

    def __init__(self, data: Bytes, positions: Int64s, reaches: Int64s) -> None:
        """Each junction lies before `data[position]`, and has at least `reach` bytes on both sides."""
        padded = np.pad(data, (REACH, _WORD))
        words = np.ndarray(len(data), np.int64, padded, strides=(1,))[positions]
        reaches = np.minimum(reaches, REACH)
        keys = np.sort((words >> 8 * (REACH - reaches) & (1 << 16 * reaches) - 1) << 2 | reaches)
        distinct = 1 + int(np.count_nonzero(np.diff(keys)))  # np.unique would import numpy.ma
        size_bits = (distinct * _BITS_PER_JUNCTION).bit_length()
        marked = np.zeros(1 << size_bits, bool)
        marked[(keys * SPREAD).view(np.uint64) >> np.uint64(64 - size_bits)] = True
        super().__init__(bits=np.packbits(marked, bitorder="little"), shift=64 - size_bits)

    def separates(self, before: str, after: str) -> bool:
        left, right = (side.encode(errors="replace") for side in (before[-REACH:], after[:REACH]))
        around = np.frombuffer(left[-REACH:].rjust(REACH) + right.ljust(_WORD), np.uint8)
        return _separates(self, _Text(data=around))


class _Text(Struct):
    data: Bytes


@inlined
def is_safe_cut(junctions: JunctionFilter, text: Bytes, at: int) -> bool:
    around, joined = load_u64(text, at - REACH), 0
    for reach in range(1, REACH + 1):
        key = (around >> 8 * (REACH - reach) & low_bits(16 * reach)) << 2 | reach
        bit = shift_right(wrapping_multiply(key, SPREAD), junctions.shift)
        joined |= junctions.bits[bit >> 3] >> (bit & 7)
    return not joined & 1


@kernel
def _separates(junctions: JunctionFilter, text: _Text) -> bool:
    return is_safe_cut(junctions, text.data, REACH)
