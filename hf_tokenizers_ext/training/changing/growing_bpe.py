"""Learning more tokens for a BPE table, from the words as it encodes them now."""

import heapq
from collections import Counter
from dataclasses import replace
from operator import attrgetter

from ...runtime.engine.pipeline import Pipeline
from ...runtime.models.bpe import Bpe
from ..learning.pair_index import Limits
from ..pre_token_table import PreTokenTable
from ..progress import stage
from .candidates import frequent_merges, missing_characters
from .id_map import OldIds


def grow_bpe(
    pipeline: Pipeline, model: Bpe, words: PreTokenTable, add: int, limits: Limits, show_progress: bool
) -> tuple[Bpe, OldIds]:
    """`model` with up to `add` more tokens, and the old ids that each new token replaces.

    `model` takes the place of the pipeline's own. Characters that have no token compete with merges, and are
    taken in the order of their gain. No merge gains more than its characters, so it always comes after them.
    """
    counts = {} if pipeline.is_byte_level else _count_symbols(model, words)
    characters = missing_characters(model, counts, limits.min_frequency)
    new_ids = {each.token: id_ for id_, each in enumerate(characters, model.id_count)}
    table = replace(model, vocab=model.vocab | new_ids) if characters else model
    merged = frequent_merges(pipeline, table, characters, words, add, limits)
    vocab, merges, old_ids = dict(model.vocab), list(map(tuple, model.merges)), OldIds()
    with stage("Learning merges", show_progress, add) as advance:
        for candidate in heapq.merge(characters, merged, key=attrgetter("gain"), reverse=True):
            if len(old_ids) == add:
                break
            if candidate.merge:
                merges.append(candidate.merge)
            if candidate.token not in vocab:
                vocab[candidate.token] = model.id_count + len(old_ids)
                old_ids.append(candidate.parts)
                advance(len(old_ids))
    return replace(model, vocab=vocab, merges=list(dict.fromkeys(merges))), old_ids


def _count_symbols(model: Bpe, words: PreTokenTable) -> Counter[str]:
    """How often each character occurs, spelled with the affixes of its place in the word."""
    counts = Counter[str]()
    for word, count in words:
        for symbol in model.symbols_of(word.decode(errors="ignore"), is_word=True):
            counts[symbol] += count
    return counts
