"""The ids of a chat's turns, kept because a server gets the whole chat again with every new message.

A turn is the text from one special token to its next occurrence. No step looks across a special token, so a
turn has the same ids wherever it stands, and nothing needs to be assumed about the template.
"""

import sys
from collections.abc import Callable, Mapping, Sequence

from ..steps.added_tokens import Added

SHORTEST_CHAT = 4096  # A shorter text is encoded sooner than it is taken apart.
MAX_BYTES = 32 << 20

_ENDING = 128  # A chat's template writes a special token within so many characters of the end.
_ENTRY_BYTES = 160  # A dictionary needs at most this for an entry, with the entry's key of two parts.


class TurnCache:
    """Threads may share it. It has two halves, and the older one is dropped when the newer one is full."""

    def __init__(self, sought: Mapping[int, Added]) -> None:
        self._tokens = {id_: token for id_, token in sought.items() if not token.normalized}
        self._separates: dict[int, bool] = {}
        self._newer: dict[tuple[str, str], tuple[int, ...]] = {}
        self._older, self._newer_bytes = self._newer.copy(), 0

    def ids_of(self, text: str, encode: Callable[[list[str]], list[list[int]]]) -> list[int] | None:
        """The ids of a chat, whose new turns `encode` gives. None if the text does not end as a chat does."""
        if len(text) > MAX_BYTES:  # Its turns could not be kept, and taking it apart would copy it.
            return None
        try:
            (ending,) = encode([text[-_ENDING:]])
        except ValueError:  # Without an unknown token, a word that is cut in two can have no ids.
            return None
        if not (marker := next(filter(None, map(self._marker, reversed(ending))), None)):
            return None
        opening, *turns = text.split(marker)
        keys = [("", opening), *((marker, turn) for turn in turns)]
        newer, older = self._newer, self._older
        found = {key: newer.get(key) for key in keys}
        for key in [key for key, ids in found.items() if ids is None and key in older]:
            found[key] = self._keep(key, older[key])
        if missing := [key for key, ids in found.items() if ids is None]:
            for key, ids in zip(missing, encode(list(map("".join, missing))), strict=True):
                found[key] = self._keep(key, tuple(ids))
        row: list[int] = []
        for key in keys:
            row += found[key] or ()
        return row

    def _keep(self, key: tuple[str, str], ids: tuple[int, ...]) -> tuple[int, ...]:
        # The ints themselves are shared with the engine's other results.
        size = sys.getsizeof(key[1]) + sys.getsizeof(ids) + _ENTRY_BYTES
        if size <= MAX_BYTES // 32:
            if self._newer_bytes + size > MAX_BYTES // 2:
                self._older, self._newer, self._newer_bytes = self._newer, {}, 0
            self._newer[key] = ids
            self._newer_bytes += size
        return ids

    def _marker(self, id_: int) -> str | None:
        """The spelling of this id, if it is a special token at which a chat may be taken apart."""
        if not ((token := self._tokens.get(id_)) and token.special):
            return None
        if id_ not in self._separates:
            self._separates[id_] = _always_separates(token.content, list(self._tokens.values()))
        return token.content if self._separates[id_] else None


def _always_separates(marker: str, tokens: Sequence[Added]) -> bool:
    """Whether a token starts wherever the marker is spelled, whatever comes before, and leaves that alone."""
    if marker[0].isspace() or any(token.single_word for token in tokens):
        return False
    for text, _, strips_left, *_ in tokens:
        if strips_left and text.startswith(marker):
            return False
        ends = (text[at:] for at in range(1, len(text)) if text[at] == marker[0])
        if any(marker.startswith(end) or end.startswith(marker) for end in ends):
            return False
    return True
