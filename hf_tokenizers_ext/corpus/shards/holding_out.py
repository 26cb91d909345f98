"""Which documents are held out. The text alone decides, so all copies of a document fall on one side."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...runtime.jit.compiler import kernel
from ...runtime.jit.intrinsics import shift_right, wrapping_multiply
from ...runtime.jit.machine_code import KernelsUnavailable
from ...runtime.jit.structs import Bytes, Int64s
from .long_documents import Documents, LongDocument
from .manifest import Validation

# A stored job must hold out the same documents when it resumes, so the hash must never change.
MULTIPLIER = 0x2545F4914F6CDD1D
FINAL_ROUNDS = 3


def on_this_side(batches: Iterable[Documents], validation: Validation) -> Iterator[Documents]:
    for documents in batches:
        if isinstance(documents, LongDocument):
            if (lot_of(documents, validation.seed) < validation.share) == validation.held_out:
                yield documents
            continue
        is_held_out = lots_of(pc.ascii_trim_whitespace(documents.texts), validation.seed) < validation.share
        if len(own := documents.where(is_held_out == validation.held_out)):
            yield own


def lots_of(texts: pa.Array, seed: int) -> np.ndarray:
    """A number between 0 and 1 for each text, spread evenly."""
    _, offsets, data = texts.buffers()
    states = np.full(len(texts), np.random.PCG64(seed).random_raw(), np.uint64)
    return _hashed(data, np.frombuffer(offsets, np.int64)[texts.offset :], states, FINAL_ROUNDS) / 2.0**64


def lot_of(document: LongDocument, seed: int) -> float:
    """What `lots_of` gives for the document without the white space at its ends."""

    def after(text: bytes, state: np.ndarray, rounds: int = 0) -> np.ndarray:
        return _hashed(text, np.array([0, len(text)], np.int64), state.copy(), rounds)

    at_last_word = state = np.array([np.random.PCG64(seed).random_raw()], np.uint64)
    has_begun = False
    for stretch in document.stretches:
        stretch = stretch if has_begun else stretch.lstrip()
        if words := stretch.rstrip():
            has_begun, at_last_word = True, (state := after(words, state))
        state = after(stretch[len(words) :], state)
    return float(after(b"", at_last_word, FINAL_ROUNDS)[0] / 2.0**64)


def _hashed(data: bytes | pa.Buffer, starts: np.ndarray, states: np.ndarray, rounds: int) -> np.ndarray:
    text = np.frombuffer(data, np.uint8)
    try:
        _hash_texts(text, starts, states.view(np.int64), rounds)
    except KernelsUnavailable:  # The tokenizer's stand-in can still do the job.
        for row, state in enumerate(states.tolist()):
            states[row] = _hash_text(text[starts[row] : starts[row + 1]].tobytes() + bytes(rounds), state)
    return states


def _hash_text(text: bytes, state: int) -> int:
    for byte in text:
        state = (state ^ state >> 32 ^ byte) * MULTIPLIER % 2**64
    return state


@kernel
def _hash_texts(text: Bytes, starts: Int64s, hashes: Int64s, rounds: int) -> None:
    """`_hash_text` for each row. `hashlib` would hold the GIL, and take as long as encoding."""
    for row in range(len(hashes)):
        state = hashes[row]
        for byte in text[starts[row] : starts[row + 1]]:
            state = wrapping_multiply(state ^ shift_right(state, 32) ^ np.int64(byte), MULTIPLIER)
        for _ in range(rounds):
            state = wrapping_multiply(state ^ shift_right(state, 32), MULTIPLIER)
        hashes[row] = state
