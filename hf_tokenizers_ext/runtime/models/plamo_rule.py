"""PLaMo's rule in plain Python, for the stand-in and for checking conversions. plamo_search.py states it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from .model import BYTE_TOKENS
from .plamo_search import FALLBACK_SCORE, SCORE_SCALE

WHOLE_STRETCH = -1  # This id stands for all the text between two added tokens.


@dataclass
class PlamoTokens:
    """The tokens of one text, under the attribute names of `tokenizers.Encoding`."""

    ids: list[int] = field(default_factory=list)
    offsets: list[tuple[int, int]] = field(default_factory=list)
    word_ids: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)

    def append(self, id_: int, start: int, end: int, starts_word: bool) -> None:
        self.ids.append(id_)
        self.offsets.append((start, end))
        self.word_ids.append((self.word_ids[-1] if self.word_ids else -1) + starts_word)


def reachable(
    pieces: Sequence[str], byte_rows: Sequence[int], banned: Collection[int]
) -> tuple[dict[str, int], list[int]]:
    """The id of each piece that text can produce, and of each byte. Of equal pieces the last counts."""
    byte_ids, never = {BYTE_TOKENS[pieces[row]]: row for row in byte_rows}, {*banned, *byte_rows}
    matching = {piece: row for row, piece in enumerate(pieces) if piece and row not in never}
    return matching, [byte_ids[byte] for byte in range(256)]


class PlamoRule:
    def __init__(
        self,
        pieces: Sequence[str],
        scores: Sequence[float],
        byte_rows: Sequence[int],
        banned: Collection[int] = (),
    ) -> None:
        self._matching, self._byte_ids = reachable(pieces, byte_rows, banned)
        self._scores = list(map(float, scores))
        self._longest = {piece[:2]: len(piece) for piece in sorted(self._matching, key=len)}

    def ids_of(self, text: str) -> list[int]:
        return self.finish(text, [WHOLE_STRETCH], [(0, len(text))]).ids

    def finish(self, text: str, ids: Sequence[int], spans: Sequence[tuple[int, int]]) -> PlamoTokens:
        """The tokens of a text whose added tokens have been found."""
        tokens = PlamoTokens()
        for id_, (start, end) in zip(ids, spans, strict=True):
            if id_ != WHOLE_STRETCH:
                tokens.append(id_, start, end, starts_word=True)
                continue
            at, choices = start, self._best_pieces(text[start:end])
            while at < end:
                piece = choices[at - start]
                stop, opens = at + max(len(piece), 1), at == start or text[at] <= " " or text[at - 1] < " "
                written = [self._matching[piece]] if piece else [self._byte_ids[b] for b in text[at].encode()]
                for index, each in enumerate(written):
                    tokens.append(each, at, stop, opens and not index)
                at = stop
        return tokens

    def _best_pieces(self, text: str) -> list[str]:
        """By position, the piece that starts the best way from there to the end, or "" for bytes."""
        totals, choices = [0] * (len(text) + 1), [""] * len(text)
        for at in reversed(range(len(text))):
            totals[at] = FALLBACK_SCORE + totals[at + 1]
            for end in range(at + 1, min(at + self._longest.get(text[at : at + 2], 1), len(text)) + 1):
                if (row := self._matching.get(text[at:end])) is not None:
                    total = round(self._scores[row] * SCORE_SCALE) + totals[end]
                    if total >= totals[at]:  # A longer piece wins a tie, and bytes lose it.
                        totals[at], choices[at] = total, text[at:end]
        return choices
