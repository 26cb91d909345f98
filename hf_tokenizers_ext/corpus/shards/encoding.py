"""From pieces of text to the framed ids that a shard holds."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.engine import NOTHING
from ...runtime.engine.special_pieces import without_special_pieces
from ...runtime.jit.machine_code import KernelsUnavailable
from ..reading.rows import byte_lengths, text_array
from .cutting import Cutter
from .dropped_bytes import DroppedBytes
from .encoding_threads import EncodingThreads
from .formats.flat import Rows
from .long_documents import Piece
from .manifest import Options
from .origins import of_source, sources_of

_PREPARING = threading.Lock()


class Encoded(NamedTuple):
    """The rows of a piece, and what they add to the counts of each source that has a part in them."""

    rows: Rows
    origins: pa.Array  # Only the documents that end in the piece have a record here.
    sources: dict[int, dict[str, int]]
    dropped_bytes: int

    def add_to(self, totals: dict[int, Counter[str]]) -> None:
        for source, counts in self.sources.items():
            totals.setdefault(source, Counter()).update(counts)


class DocumentEncoder:
    """All the tasks of a job share one encoder, and each worker of a cluster is sent a copy."""

    EMPTY_DOCUMENT = b""

    def __init__(self, tokenizer: PipelineTokenizer, options: Options) -> None:
        self._tokenizer = _without_special_pieces(tokenizer) if options.split_special_tokens else tokenizer
        self._options = options
        self._dropped = DroppedBytes.if_any(tokenizer, options.split_special_tokens)
        self._threads = EncodingThreads()

    def encode_all(self, pieces: Iterable[Piece]) -> Iterator[Encoded]:
        with _PREPARING:  # The first call builds the tables, which every thread would otherwise do.
            self._encode_and_count(Piece(text_array([self.EMPTY_DOCUMENT]), of_source(0, 1)))
        return self._threads.map(self._encode_and_count, pieces)

    def encode(self, piece: Piece) -> Rows:
        options, engine = self._options, self._tokenizer._codec().engine
        ids, offsets = engine.encode_flat(
            piece.texts if piece.opens else self._cutter.after_a_cut(piece.texts),
            plain=engine.special_ids if options.split_special_tokens else NOTHING,
            before=options.before if piece.opens else (),
            after=options.after if piece.closes else (),
            dtype=options.dtype,
        )
        return ids, offsets if piece.closes else offsets[:1]

    def _encode_and_count(self, piece: Piece) -> Encoded:
        return self._counted(piece, self.encode(piece))

    def _counted(self, piece: Piece, rows: Rows) -> Encoded:
        sources, (ids, offsets) = sources_of(piece.origins), rows
        lengths = byte_lengths(piece.texts)
        figures: list[tuple[int, ...]]
        if len(sources) and sources.min() == sources.max():
            figures = [(int(sources[0]), len(sources) * piece.closes, int(lengths.sum()), len(ids))]
        else:
            sums = np.array([np.bincount(sources, each) for each in (None, lengths, np.diff(offsets))], int)
            figures = [(source, *sums[:, source].tolist()) for source in np.flatnonzero(sums[0]).tolist()]
        return Encoded(
            rows,
            piece.origins if piece.closes else piece.origins[:0],
            {
                source: {"documents": documents, "text_bytes": size, "tokens": tokens}
                for source, documents, size, tokens in figures
            },
            self._dropped.count(piece.texts) if self._dropped else 0,
        )

    def last_cut(self, stretch: bytes) -> int:
        try:
            return self._cutter.last_cut(stretch)
        except KernelsUnavailable:
            return 0

    @cached_property
    def _cutter(self) -> Cutter:
        """Most jobs have no long document, and never build a cutter."""
        return Cutter(self._tokenizer)


def _without_special_pieces(tokenizer: PipelineTokenizer) -> PipelineTokenizer:
    """`split_special_tokens` only stops the matching of added tokens, and T5's table has `</s>` too."""
    codec = tokenizer._codec()
    if (model := without_special_pieces(codec.model, codec.added)) is codec.model:
        return tokenizer
    hidden = codec.model.vocab.keys() - model.vocab.keys()
    others = {id_: token for id_, token in codec.added.items() if token.content not in hidden}
    return PipelineTokenizer(model=replace(codec.pipeline, model=model), added_tokens_decoder=others)
