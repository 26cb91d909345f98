"""From pieces of text to the framed ids that a shard holds."""

import random
import threading
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.jit.machine_code import KernelsUnavailable
from ...runtime.models.bpe import Bpe
from .cutting import Cutter
from .dropped_bytes import DroppedBytes
from .formats.flat import Rows
from .long_documents import Piece
from .manifest import Options

# One call of `encode_flat` already uses every thread, each with a cache of its own. Calls at once would
# multiply those caches, so the tasks of a process take turns at it, and overlap their reading and writing.
_ENCODING = threading.Lock()
_PRIVATE_USE = range(0xF0000, 0xFFFFE)


class DocumentEncoder:
    """All the tasks of a job share one, and each worker of a cluster is sent a copy."""

    def __init__(self, tokenizer: PipelineTokenizer, options: Options) -> None:
        self._tokenizer = _without_special_pieces(tokenizer) if options.split_special_tokens else tokenizer
        self._options = options
        self._dropped = DroppedBytes.if_any(tokenizer, options.split_special_tokens)

    def encode(self, piece: Piece) -> Rows:
        options = self._options
        texts = piece.texts if piece.opens else self._cutter.after_a_cut(piece.texts)
        with _ENCODING:
            ids, offsets = self._tokenizer.encode_flat(
                texts, split_special_tokens=options.split_special_tokens
            )
        before, after = options.before if piece.opens else (), options.after if piece.closes else ()
        ids = ids.astype(options.dtype, copy=False)
        if before or after:
            places = np.column_stack([offsets[:-1]] * len(before) + [offsets[1:]] * len(after))
            ids = np.insert(ids, places.ravel(), np.tile(before + after, len(places)))
            offsets = offsets + np.arange(len(offsets)) * len(before + after)
        return ids, offsets if piece.closes else offsets[:1]

    def dropped_bytes(self, texts: pa.Array) -> int:
        return self._dropped.count(texts) if self._dropped else 0

    def last_cut(self, stretch: bytes) -> int:
        try:
            return self._cutter.last_cut(stretch)
        except KernelsUnavailable:
            return 0

    @cached_property
    def _cutter(self) -> Cutter:
        """Most jobs have no long document, and never build it."""
        return Cutter(self._tokenizer)


def _without_special_pieces(tokenizer: PipelineTokenizer) -> PipelineTokenizer:
    """A tokenizer whose model cannot find a special token in text, where this one's can.

    `split_special_tokens` only stops the matching of added tokens, and T5's table has the piece `</s>` too.
    Each such piece gets a spelling that no text has. A single character or the result of a merge stays,
    because it is an ordinary token to which a role was given.
    """
    pipeline, added = tokenizer.pipeline, tokenizer.added_tokens_decoder
    model = pipeline.model
    pieces = {
        token.content
        for id_, token in added.items()
        if token.special and len(token.content) > 1 and token.content in model.vocab
        if id_ not in model.control_ids
    }
    if isinstance(model, Bpe) and pieces:
        merged = chain.from_iterable((*pair, model.merged(*pair)) for pair in model.merges)
        pieces = pieces.difference(merged) if model.ignore_merges else set()
    if not pieces:
        return tokenizer
    names = {piece: "".join(map(chr, random.Random().sample(_PRIVATE_USE, 4))) for piece in pieces}
    others = {id_: token for id_, token in added.items() if token.content not in pieces}
    return PipelineTokenizer(model=replace(pipeline, model=model.renamed(names)), added_tokens_decoder=others)
