"""Which documents are held out. The text alone decides, so all copies of a document fall on one side."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...runtime.jit.compiler import kernel
from ...runtime.jit.intrinsics import shift_right, wrapping_multiply
from ...runtime.jit.machine_code import KernelsUnavailable
from ...runtime.jit.structs import Bytes, Int64s
from ..reading.rows import rows_where
from .manifest import Validation

# Stored jobs resume by these lots, so they must never change.
MULTIPLIER = 0x2545F4914F6CDD1D
FINAL_ROUNDS = 3


def on_this_side(texts: pa.Array, validation: Validation) -> pa.Array:
    is_held_out = lots_of(pc.ascii_trim_whitespace(texts), validation.seed) < validation.share
    return rows_where(texts, is_held_out == validation.held_out)


def lots_of(texts: pa.Array, seed: int) -> np.ndarray:
    """A number between 0 and 1 for each text, spread evenly."""
    _, offsets, data = texts.buffers()
    hashes = np.full(len(texts), np.random.PCG64(seed).random_raw(), np.uint64)
    starts = np.frombuffer(offsets, np.int64)[texts.offset :]
    try:
        _hash_texts(np.frombuffer(data, np.uint8), starts, hashes.view(np.int64))
    except KernelsUnavailable:  # The tokenizer's stand-in can still do the job.
        hashes[:] = list(map(_hash_text, texts.to_pylist(), hashes.tolist()))
    return hashes / 2.0**64


def _hash_text(text: str, state: int) -> int:
    for byte in text.encode() + bytes(FINAL_ROUNDS):
        state = (state ^ state >> 32 ^ byte) * MULTIPLIER % 2**64
    return state


@kernel
def _hash_texts(text: Bytes, starts: Int64s, hashes: Int64s) -> None:
    """`_hash_text` for each row. `hashlib` would hold the GIL, and take as long as encoding."""
    for row in range(len(hashes)):
        state = hashes[row]
        for byte in text[starts[row] : starts[row + 1]]:
            state = wrapping_multiply(state ^ shift_right(state, 32) ^ np.int64(byte), MULTIPLIER)
        for _ in range(FINAL_ROUNDS):
            state = wrapping_multiply(state ^ shift_right(state, 32), MULTIPLIER)
        hashes[row] = state
