"""The road that one chunk takes:

gather → added tokens → normalise → added tokens that are normalised → split → model → assemble
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from weakref import WeakKeyDictionary

from tokenizers import AddedToken

from .added_token_stage import AddedTokenMatcher
from .gather_stage import NO_ROW, gather
from .long_texts import CutTest, spares_tokens
from .model_encoder import Encoder, Model, Stage, Workspace
from .piece_cache import fill_holes, look_up_pieces
from .text_batch import TextBatch
from .text_chunk import Chunk, Frame, assemble
from .token_alignment import number_characters

# Adding a token makes a new engine, which should not cost the tables and the caches.
_encoders: WeakKeyDictionary[Model, dict[frozenset[int], Encoder]] = WeakKeyDictionary()


class Road:
    """The stages for one model, its added tokens, and one choice of those that are `plain` text."""

    def __init__(self, model: Model, added_tokens: Mapping[int, AddedToken], plain: frozenset[int]) -> None:
        known, banned = _encoders.setdefault(model, {}), plain & model.control_ids
        self.encoder = encoder = known.get(banned) or known.setdefault(banned, model.encoder(banned))
        self._plain = plain
        self._tokens = {i: token for i, token in added_tokens.items() if not model.finds(i, token)}
        stages = [self._matcher(normalized=False), encoder.normalizer, self._matcher(normalized=True)]
        self._stages: list[Stage] = [*filter(None, stages), *encoder.splitting]

    def split(
        self, chunk: Chunk, batch: TextBatch, first_row: int, stop_row: int, size: int, aligned: bool = False
    ) -> None:
        """Take some rows, of at most `size` bytes with their frames, as far as the pieces."""
        if size >= chunk.capacity:
            chunk.reserve(max(size + size // 4, 1024))
        if (row := gather(chunk, batch, first_row, stop_row)) != NO_ROW:
            raise batch.surrogate_error(row)
        if aligned:
            number_characters(chunk)
        for stage in self._stages:
            stage(chunk)

    def encode(self, workspace: Workspace, frame: Frame) -> int:
        """Take a split chunk to its ids, and count them."""
        chunk = workspace.chunk
        if workspace.scratch_capacity != (capacity := chunk.capacity):
            workspace.scratch, workspace.scratch_capacity = self.encoder.new_scratch(capacity), capacity
        if self.encoder.seed is None:
            cache = workspace.cache
            if look_up_pieces(chunk, cache):
                self.encoder.encode_misses(chunk, workspace.scratch)
            fill_holes(chunk, cache)
        else:
            workspace.dice.seed = self.encoder.seed
            self.encoder.sample(chunk, workspace.dice, workspace.scratch)
        return assemble(chunk, frame)

    def can_cut(self, before: str, after: str) -> bool:
        return self.encoder.can_cut(before, after) and self._spares_tokens(before, after)

    @cached_property
    def _spares_tokens(self) -> CutTest:
        return spares_tokens(self._tokens.values(), self._normalize)

    def _normalize(self, text: str) -> str:
        return self.encoder.normalizer.apply(text) if self.encoder.normalizer else text

    def _matcher(self, normalized: bool) -> Stage | None:
        sought: dict[bytes, tuple[int, AddedToken]] = {}
        for token_id, token in _specials_first(self._tokens.items()):
            if token.normalized == normalized:
                content = self._normalize(token.content) if normalized else token.content
                sought.setdefault(content.encode(), (token_id, token))
        sought.pop(b"", None)
        if all(token_id in self._plain for token_id, _ in sought.values()):
            return None
        return AddedTokenMatcher(sought, self._plain)


def _specials_first(tokens: Iterable[tuple[int, AddedToken]]) -> list[tuple[int, AddedToken]]:
    """The order of precedence among tokens that normalise to the same text."""
    return sorted(tokens, key=lambda item: (not item[1].special, item[0]))
