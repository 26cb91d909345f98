"""Special tokens that a table holds as pieces too, as T5's holds `</s>`, and so finds in any text."""

import random
from collections.abc import Mapping
from itertools import chain

from ..models.bpe import Bpe
from ..models.model import Model
from ..steps.added_tokens import Added

_PRIVATE_USE = range(0xF0000, 0xFFFFE)


def without_special_pieces(model: Model, added: Mapping[int, Added]) -> Model:
    """The model with its special pieces respelled so that no text holds them, or itself if it has none.

    A single character or the result of a merge stays, since it is an ordinary token that was given a role.
    """
    pieces = {
        token.content
        for id_, token in added.items()
        if token.special and len(token.content) > 1 and token.content in model.vocab
        if id_ not in model.control_ids
    }
    if isinstance(model, Bpe) and pieces:
        merged = chain.from_iterable((*pair, model.merged(*pair)) for pair in model.merges)
        pieces = pieces.difference(merged) if model.ignore_merges else set()
    names = {piece: "".join(map(chr, random.Random().sample(_PRIVATE_USE, 4))) for piece in pieces}
    return model.renamed(names) if names else model
