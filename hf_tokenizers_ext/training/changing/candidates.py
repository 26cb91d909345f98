"""Tokens that a vocabulary could gain: the characters that it lacks, and merges of its own tokens."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ...formats.contents import Contents
from ...runtime.engine.pipeline import Pipeline
from ...runtime.models.bpe import Bpe
from ...runtime.models.model import Model
from ..learning.merge_learner import learn_merges
from ..learning.pair_index import Limits, Words, symbols
from ..learning.pre_token_ids import encode_pre_tokens
from ..pre_token_table import PreTokenTable


class Candidate(NamedTuple):
    token: str
    parts: list[int]  # The candidate replaces these old ids.
    uses: int = 0  # The text has the candidate this many times.
    # Each use saves this many tokens, or infinitely many for a character that would be unknown.
    saving: float = 1
    merge: tuple[str, str] | None = None

    @property
    def gain(self) -> float:
        return self.uses * self.saving


def fallback_ids(model: Model, character: str) -> list[int]:
    """The ids of the character's bytes in a model with byte rows, or an empty list if one is missing."""
    tokens = [f"<0x{byte:02X}>" for byte in character.encode()]
    return [model.vocab[token] for token in tokens] if all(token in model.vocab for token in tokens) else []


def missing_characters(model: Model, counts: Mapping[str, int], min_frequency: int) -> list[Candidate]:
    """The characters in `counts` that are worth a token and have none, from the highest gain down."""
    found, has_bytes = [], bool(model.byte_rows)
    unknown = [] if model.unknown_id is None else [model.unknown_id]
    for character, count in counts.items():
        if character in model.vocab or count < min_frequency:
            continue
        if not (parts := fallback_ids(model, character) if has_bytes else []):
            found.append(Candidate(character, unknown, count, math.inf))
        elif len(parts) > 1:  # A line feed keeps the byte token that the model knows it by.
            found.append(Candidate(character, parts, count, len(parts) - 1))
    return sorted(found, key=attrgetter("gain", "uses"), reverse=True)


def frequent_merges(
    pipeline: Pipeline,
    table: Model,
    characters: Sequence[Candidate],
    words: PreTokenTable,
    wanted: int,
    limits: Limits,
) -> Iterator[Candidate]:
    """What BPE merges in the words as `table` encodes them, the most frequent pair first.

    `table` takes the place of the pipeline's model, and its last ids are the new `characters`. A merge may
    spell a token that the table has already, so there can be more than `wanted`.
    """
    known = {id_: Candidate(token, [id_]) for token, id_ in table.vocab.items()}
    known |= dict(enumerate(characters, table.id_count - len(characters)))
    apart = {token for token in _never_merged(pipeline, table) if token in table.vocab}
    encoded = encode_pre_tokens(replace(pipeline, model=table), words)
    runs = _cut_around(encoded, [table.vocab[token] for token in apart])
    texts = symbols(table.id_count)
    if limits.max_words:
        texts = [table.bytes_of(table.tokens.get(id_, "")) for id_ in range(table.id_count)]
    bare = Contents(pipeline).bare
    # The learner gives each merge a number of its own, even if the table has a token of that spelling.
    pairs = learn_merges(runs, texts, wanted + table.id_count, limits)
    for number, (left, right, count) in enumerate(pairs, table.id_count):
        if left in known and right in known:
            merge = known[left].token, known[right].token
            token = table.merged(*merge) if isinstance(table, Bpe) else "".join(merge)
            # A token that quotes an affix or a byte token would decode to other text.
            if token not in apart and bare(token) == "".join(map(bare, merge)):
                known[number] = Candidate(token, known[left].parts + known[right].parts, count, merge=merge)
                yield known[number]


def _cut_around(words: Words, ids: list[int]) -> Words:
    """The words, cut so that each of `ids` stands alone."""
    lone = np.flatnonzero(np.isin(words.ids, ids))
    edges = np.union1d(words.offsets, np.concatenate([lone, lone + 1]))
    return Words(words.ids, edges, words.counts[np.searchsorted(words.offsets, edges[:-1], side="right") - 1])


def _never_merged(pipeline: Pipeline, model: Model) -> list[str]:
    """Bytes, the unknown token and sentencepiece's user-defined pieces. Digits too, if no token joins two."""
    apart = () if pipeline.is_byte_level else (*model.byte_rows, model.unknown_id)
    tokens = [*(model.tokens[id_] for id_ in apart if id_ is not None), *getattr(model, "piece_kinds", ())]
    # A model that has only ever read single digits would lose its arithmetic, in every language.
    joins_digits = any(
        len(token) > 1 and token.isascii() and token.isdigit() for token in pipeline.model.vocab
    )
    return tokens if joins_digits else [*tokens, *"0123456789"]
