"""A PLaMo-style vocabulary as data: pieces with scores, and a row for each byte."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .model_checks import MAX_ID, check_encodable, check_seed
from .model_encoder import Model
from .unigram_encoder import UnigramEncoder

BYTE_PIECES = {f"<0x{byte:02X}>": byte for byte in range(256)}
CONTROL_KINDS = ("CONTROL", "UNKNOWN")
MAX_SCORE = 1e6  # keeps the total of the longest text within 64 bits


@dataclass(frozen=True, eq=False)
class UnigramModel(Model):
    pieces: Sequence[str] = field(repr=False)
    scores: Sequence[float] = field(repr=False)
    kinds: Sequence[str] = field(repr=False)
    alpha: float | None = None  # sample a segmentation in proportion to exp(alpha * its total score)
    seed: int = 0
    vocab: dict[str, int] = field(init=False, repr=False)
    control_ids: frozenset[int] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not len(self.pieces) == len(self.scores) == len(self.kinds) <= MAX_ID + 1:
            raise ValueError(f"pieces, scores and kinds must be equally many, and at most {MAX_ID + 1:,}")
        self._check_rows()
        check_encodable(self.pieces)
        check_seed(self.seed)
        if self.alpha is not None and not (
            isinstance(self.alpha, int | float) and 0 <= self.alpha <= MAX_SCORE
        ):
            raise ValueError(f"alpha must be a number from 0 to {MAX_SCORE:,.0f}, not {self.alpha!r}")
        byte_rows = self.byte_rows
        for row in byte_rows:
            if self.pieces[row] not in BYTE_PIECES:
                raise ValueError(
                    f"row {row} is of type BYTE, but {self.pieces[row]!r} is not <0x00> to <0xFF>"
                )
        if missing := BYTE_PIECES.keys() - {self.pieces[row] for row in byte_rows}:
            raise ValueError(
                f"{len(missing)} of the 256 BYTE rows are missing, the first being {min(missing)}"
            )
        object.__setattr__(self, "vocab", dict(zip(self.pieces, range(len(self.pieces)), strict=True)))
        controls = frozenset(row for row, kind in enumerate(self.kinds) if kind in CONTROL_KINDS)
        object.__setattr__(self, "control_ids", controls)

    @property
    def id_count(self) -> int:
        return len(self.pieces)

    @property
    def is_random(self) -> bool:
        return self.alpha is not None

    @property
    def byte_rows(self) -> list[int]:
        return [row for row, kind in enumerate(self.kinds) if kind == "BYTE"]

    def tokens_by_id(self) -> dict[int, str]:
        return dict(enumerate(self.pieces))  # a piece may repeat, and `vocab` holds it once

    def token_bytes(self) -> list[bytes | None]:
        table: list[bytes | None] = list(map(str.encode, self.pieces))
        for row in self.byte_rows:
            table[row] = bytes([BYTE_PIECES[self.pieces[row]]])
        return table

    def encoder(self, banned: frozenset[int]) -> UnigramEncoder:
        byte_rows = self.byte_rows
        byte_ids = {BYTE_PIECES[self.pieces[row]]: row for row in byte_rows}
        never = banned.union(byte_rows)
        matching = {piece: row for row, piece in enumerate(self.pieces) if piece and row not in never}
        return UnigramEncoder(self, matching, [byte_ids[byte] for byte in range(256)])

    def _check_rows(self) -> None:
        all_strings = set(map(type, [*self.pieces, *self.kinds])) <= {str}
        all_floats = set(map(type, self.scores)) <= {float}
        if all_strings and all_floats and (np.abs(self.scores) <= MAX_SCORE).all():
            return
        for row, (piece, score, kind) in enumerate(zip(self.pieces, self.scores, self.kinds, strict=True)):
            if not isinstance(piece, str) or not isinstance(kind, str):
                raise ValueError(f"row {row} has piece {piece!r} and type {kind!r}; both must be strings")
            if not (isinstance(score, int | float | np.floating) and abs(score) <= MAX_SCORE):
                raise ValueError(
                    f"row {row}, {piece!r}, has score {score!r}, not a number within ±{MAX_SCORE:,.0f}"
                )
