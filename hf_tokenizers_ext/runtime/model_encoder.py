"""What an algorithm gives the engine: a model, which is plain data, and an encoder compiled from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from tokenizers import AddedToken

from .cache_entries import PieceCache
from .kernel_structs import Int32s
from .random_pieces import Dice
from .symbol_trie import NO_VALUE
from .text_batch import COLUMNS, TextBatch
from .text_chunk import Chunk
from .text_normalizer import Normalizer

Stage = Callable[[Chunk], None]

_KEPT_CAPACITY = 1 << 20  # a chunk that grew past this for one long text is given back


class Model(ABC):
    vocab: dict[str, int]
    control_ids: frozenset[int] = frozenset()  # special tokens that the model finds in text by itself

    @property
    def id_count(self) -> int:
        """One more than the highest id."""
        return max(self.vocab.values(), default=-1) + 1

    def tokens_by_id(self) -> dict[int, str]:
        return dict(zip(self.vocab.values(), self.vocab, strict=True))

    def byte_spellings(self) -> frozenset[str]:
        """The tokens that text produces and that are written in the byte-level alphabet."""
        return frozenset()

    @abstractmethod
    def token_bytes(self) -> list[bytes | None]:
        """The bytes of each id; None where the ids have a gap."""

    @abstractmethod
    def encoder(self, banned: frozenset[int]) -> "Encoder":
        """Build the tables. `banned` are those of `control_ids` that text must not produce."""

    def finds(self, token_id: int, token: AddedToken) -> bool:
        """Whether an added token is a control token that needs no search beforehand."""
        return token_id in self.control_ids and not (token.lstrip or token.rstrip or token.single_word)

    @property
    def is_random(self) -> bool:
        return False


class Workspace:
    """All that one thread writes to."""

    def __init__(self) -> None:
        self.cache, self.dice = PieceCache(), Dice()
        self.one_text = TextBatch(np.zeros((1, COLUMNS), np.int64), None)
        self.shrink()

    def shrink(self) -> None:
        self.chunk = Chunk()
        self.scratch: Any = None
        self.scratch_capacity = -1


class Encoder(ABC):
    """A model's stages. Its tables are read-only, so threads share them."""

    normalizer: Normalizer | None = None
    splitting: Sequence[Stage]
    splits_words = True  # or else pieces are mere safe cuts, and words are told by white space
    unknown_id = NO_VALUE  # a token that, alone in a piece, stands for all of it

    def __init__(self, model: Any) -> None:
        self.seed: int | None = model.seed if model.is_random else None
        self._idle_workspaces: list[Workspace] = []

    @abstractmethod
    def new_scratch(self, capacity: int) -> Any:
        """The struct that the two methods below need for a chunk of this capacity."""

    @abstractmethod
    def encode_misses(self, chunk: Chunk, scratch: Any) -> None:
        """Fill in `miss_ids` and `miss_counts`."""

    def sample(self, chunk: Chunk, dice: Dice, scratch: Any) -> None:
        """For a random model: fill in `piece_ids` and `id_offsets`."""
        raise NotImplementedError

    @abstractmethod
    def can_cut(self, before: str, after: str) -> bool:
        """Whether two texts that meet at the end of a word encode alike apart and together."""

    @abstractmethod
    def token_widths(self) -> tuple[Int32s, Int32s]:
        """By id, the bytes of text that a token covers at the start of a piece, and later in one."""

    def take_workspace(self) -> Workspace:
        try:
            return self._idle_workspaces.pop()
        except IndexError:
            return Workspace()

    def give_back(self, workspaces: Sequence[Workspace]) -> None:
        for workspace in reversed(workspaces):  # so that each thread finds its own cache again
            if workspace.chunk.capacity > _KEPT_CAPACITY:
                workspace.shrink()
            self._idle_workspaces.append(workspace)


def by_id(vocab: Mapping[str, int], to_bytes: Callable[[str], bytes]) -> list[bytes | None]:
    table: list[bytes | None] = [None] * (max(vocab.values(), default=-1) + 1)
    for token, token_id in vocab.items():
        table[token_id] = to_bytes(token)
    return table
