"""How an existing model encodes the counted pieces, which is where extending and pruning start."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...runtime.bpe_model import BpeModel
from ...runtime.encoding_engine import Engine
from ..counting import WHOLE_TEXT
from ..piece_table import PieceTable


def encode_pieces(model: Any, pieces: PieceTable) -> tuple[np.ndarray, np.ndarray]:
    """Flat ids and offsets of pieces that are already normalised and split, without dropout or sampling."""
    if isinstance(model, BpeModel):
        model = BpeModel(model.vocab, model.merges, pattern=WHOLE_TEXT, ignore_merges=model.ignore_merges)
    else:
        model = replace(model, alpha=None)
    buffers = [None, pa.py_buffer(pieces.offsets), pa.py_buffer(pieces.text)]
    return Engine(model, {}).encode_flat(pa.Array.from_buffers(pa.large_string(), len(pieces), buffers))
