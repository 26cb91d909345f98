"""From pieces of text to the framed ids that a shard holds."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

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

_PREPARING = threading.Lock()


class DocumentEncoder:
    """All the tasks of a job share one, and each worker of a cluster is sent a copy."""

    EMPTY_DOCUMENT = b""

    def __init__(self, tokenizer: PipelineTokenizer, options: Options) -> None:
        self._tokenizer = _without_special_pieces(tokenizer) if options.split_special_tokens else tokenizer
        self._options = options
        self._dropped = DroppedBytes.if_any(tokenizer, options.split_special_tokens)
        self._threads = EncodingThreads()

    def encode_all(self, pieces: Iterable[Piece]) -> Iterator[tuple[Rows, dict[str, int]]]:
        """The rows of each piece, and what it adds to its shard's counts."""
        with _PREPARING:  # The first call builds the tables, which every thread would otherwise do.
            self._encode_and_count(Piece(text_array([self.EMPTY_DOCUMENT])))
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

    def _encode_and_count(self, piece: Piece) -> tuple[Rows, dict[str, int]]:
        return self.encode(piece), self._counts(piece)

    def _counts(self, piece: Piece) -> dict[str, int]:
        return {
            "documents": len(piece.texts) if piece.closes else 0,
            "text_bytes": int(byte_lengths(piece.texts).sum()),
            "dropped_bytes": self._dropped.count(piece.texts) if self._dropped else 0,
        }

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
    """`split_special_tokens` only stops the matching of added tokens, and T5's table has `</s>` too."""
    codec = tokenizer._codec()
    if (model := without_special_pieces(codec.model, codec.added)) is codec.model:
        return tokenizer
    hidden = codec.model.vocab.keys() - model.vocab.keys()
    others = {id_: token for id_, token in codec.added.items() if token.content not in hidden}
    return PipelineTokenizer(model=replace(codec.pipeline, model=model), added_tokens_decoder=others)
