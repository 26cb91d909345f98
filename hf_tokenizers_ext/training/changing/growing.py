"""Learning more tokens for a BPE table, from the words as it encodes them now."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator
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
from ..progress import stage


class _Candidate(NamedTuple):
    gain: float  # the tokens that it saves
    token: str
    parts: list[int]  # the old ids that it replaces
    merge: tuple[str, str] | None = None


def grow(
    pipeline: Pipeline,
    model: Bpe,
    words: PreTokenTable,
    add: int,
    limits: Limits,
    show_progress: bool,
) -> tuple[Bpe, list[list[int]]]:
    """`model`, in the place of the pipeline's own, with up to `add` more tokens. And the old ids of each.

    A character that has no token gets one. Characters and merges are taken in the order of what they save,
    and no merge saves more than its characters, so these always come first.
    """
    characters = [] if pipeline.is_byte_level else _missing_characters(model, words, limits.min_frequency)
    merged = _merges(pipeline, model, characters, words, add, limits)
    vocab, merges, old_ids = dict(model.vocab), list(map(tuple, model.merges)), list[list[int]]()
    with stage("Learning merges", show_progress, add) as advance:
        for _, token, parts, merge in heapq.merge(characters, merged, key=attrgetter("gain"), reverse=True):
            if len(old_ids) == add:
                break
            merges += [merge] if merge else []
            if token not in vocab:
                vocab[token] = model.id_count + len(old_ids)
                old_ids.append(parts)
                advance(len(old_ids))
    return replace(model, vocab=vocab, merges=list(dict.fromkeys(merges))), old_ids


def fallback_ids(model: Model, character: str) -> list[int]:
    """The ids of its bytes, in a model with byte rows. None of them if one is missing."""
    tokens = [f"<0x{byte:02X}>" for byte in character.encode()]
    return [model.vocab[token] for token in tokens] if all(token in model.vocab for token in tokens) else []


def _missing_characters(model: Bpe, words: PreTokenTable, min_frequency: int) -> list[_Candidate]:
    counts = Counter[str]()
    for word, count in words:
        for symbol in model.symbols_of(word.decode(errors="ignore"), is_word=True):
            counts[symbol] += count
    found, has_bytes = [], bool(model.byte_rows)
    for symbol, count in counts.most_common():
        if symbol in model.vocab or count < min_frequency:
            continue
        if not (parts := fallback_ids(model, symbol) if has_bytes else []):
            found.append(_Candidate(math.inf, symbol, [] if model.unknown_id is None else [model.unknown_id]))
        elif len(parts) > 1:  # a line feed keeps the byte token that the model knows it by
            found.append(_Candidate(count * (len(parts) - 1), symbol, parts))
    return sorted(found, key=attrgetter("gain"), reverse=True)


def _merges(
    pipeline: Pipeline,
    model: Bpe,
    characters: list[_Candidate],
    words: PreTokenTable,
    add: int,
    limits: Limits,
) -> Iterator[_Candidate]:
    # The learner gives each merge a number of its own, even one that spells a token the table already has.
    known = {id_: _Candidate(0, token, [id_]) for token, id_ in model.vocab.items()}
    known |= dict(enumerate(characters, model.id_count))
    table = replace(model, vocab={each.token: id_ for id_, each in known.items()}) if characters else model
    ids, offsets, _ = encode_pre_tokens(replace(pipeline, model=table), words)

    apart = [model.vocab[token] for token in _never_merged(pipeline, model) if token in model.vocab]
    lone = np.flatnonzero(np.isin(ids, apart))
    edges = np.union1d(offsets, np.concatenate([lone, lone + 1]))
    weights = words.counts[np.searchsorted(offsets, edges[:-1], side="right") - 1]
    first = model.id_count + len(characters)
    texts = symbols(first)
    if limits.max_words:
        texts = [model.bytes_of(model.tokens.get(id_, "")) for id_ in range(first)]
    pairs = learn_merges(Words(ids, edges, weights), texts, add + first, limits)
    bare, reserved = Contents(pipeline).bare, {model.tokens[id_] for id_ in apart}
    for number, (left, right, count) in enumerate(pairs, first):
        if left in known and right in known:
            merge = known[left].token, known[right].token
            token = model.merged(*merge)
            # One that quotes an affix or a byte token would decode to other text.
            if token not in reserved and bare(token) == "".join(map(bare, merge)):
                known[number] = _Candidate(count, token, known[left].parts + known[right].parts, merge)
                yield known[number]


def _never_merged(pipeline: Pipeline, model: Bpe) -> list[str]:
    """Bytes and the unknown token. Digits too where, as in Llama, only the merges keep them apart."""
    if pipeline.is_byte_level:
        return []
    tokens = [model.tokens[id_] for id_ in (*model.byte_rows, model.unknown_id) if id_ is not None]
    joins_digits = any(str(number) in pipeline.model.vocab for number in range(10, 100))
    return tokens if joins_digits else [*tokens, *"0123456789"]
