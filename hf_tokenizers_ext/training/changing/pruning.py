"""Making a vocabulary smaller. The alphabet and the added tokens stay, so no text becomes unknown."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ...analysis.trace import ranks_of, replay_merges
from ...corpus.reading import Corpus
from ...formats.contents import Contents, space_mark
from ...formats.kinds import require_model
from ...formats.opening.door import AnyTokenizer, Opened, in_class_of, open_tokenizer
from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.models.bpe import Bpe
from ...runtime.models.character_bpe import CharacterBpe
from ...runtime.models.model import Model
from ...runtime.models.plamo import PlamoUnigram
from ...runtime.models.sentencepiece import SentencePieceBpe, SentencePieceUnigram
from ...runtime.models.unigram import Unigram
from ..counting import PreTokenCounter
from ..learning.pre_token_ids import encode_pre_tokens
from ..pre_token_table import PreTokenTable
from ..progress import stage
from ..training_config import RECIPE_FILE, read_saved_recipe, stopped_at
from .growing import fallback_ids
from .id_map import record_change
from .word_steps import word_steps

SHRINK = 0.8  # a unigram table is cut to this share at a time, and then its pieces' uses are counted again


class _Pruner(NamedTuple):
    steps: Callable[[Pipeline], Preparation]
    droppable: Callable[[Pipeline, Any], set[int]]
    choose: Callable[[Pipeline, Any, PreTokenTable, set[int], int], set[int]]


def prune(tokenizer: AnyTokenizer, texts: Corpus, vocab_size: int, *, show_progress: bool = False) -> Opened:
    """A copy of a BPE or unigram tokenizer with only the `vocab_size` tokens most useful on `texts`.

    They keep their order and are numbered from 0. The result carries the map that `resize_embeddings` needs.
    """
    given, tokenizer = tokenizer, open_tokenizer(tokenizer, "class")
    pipeline, added = tokenizer.pipeline, tokenizer.added_tokens_decoder
    if (pruner := _PRUNERS.get(type(pipeline.model))) is None:
        raise ValueError(f"only a BPE or unigram tokenizer can be pruned, not {pipeline.model.name}")
    every = {*pipeline.model.tokens, *added}
    droppable = pruner.droppable(pipeline, pipeline.model) - {*added, *tokenizer.all_special_ids}
    fixed = every - droppable
    if not len(fixed) <= vocab_size < len(every):
        raise ValueError(
            f"vocab_size must be below the present {len(every):,}, and at least {len(fixed):,} "
            "for the alphabet and the added tokens"
        )

    words = PreTokenCounter(pruner.steps(pipeline), added).count(texts, show_progress=show_progress).pieces
    with stage("Choosing tokens", show_progress):
        kept = sorted(
            fixed | pruner.choose(pipeline, pipeline.model, words, droppable, vocab_size - len(fixed))
        )
    pruned = _with_only(tokenizer, kept)
    record_change(tokenizer, pruned, [[number] for number in kept])
    return in_class_of(given, pruned)


def cut_bpe(tokenizer: AnyTokenizer, vocab_size: int) -> Opened:
    """The BPE tokenizer that training would have given had it stopped at `vocab_size` tokens."""
    tokenizer = open_tokenizer(tokenizer, "pipeline")
    require_model(tokenizer, Bpe, "be cut")
    recipe = tokenizer.attachments.get(RECIPE_FILE)
    if recipe is None or not (config := read_saved_recipe(recipe)).can_be_cut:
        raise ValueError("only a plain BPE tokenizer from `train` can be cut; `prune` takes others")
    size, had_superwords = min(vocab_size, len(tokenizer)), bool(config.superwords_after)
    config = stopped_at(config, size)
    if max(tokenizer.added_tokens_decoder, default=0) >= size:
        raise ValueError(
            "this tokenizer got added tokens after training, which a cut would lose; use `prune`"
        )
    smaller = _with_only(tokenizer, range(size))
    if had_superwords and not config.superwords_after:
        smaller = smaller.with_model(replace(smaller.model, pattern=config.pattern))
    smaller.attachments = {RECIPE_FILE: config.to_yaml()}
    return smaller


def _with_only(tokenizer: Opened, kept: Sequence[int]) -> Opened:
    new_ids = {old: new for new, old in enumerate(kept)}
    added = {new_ids[old]: token for old, token in tokenizer.added_tokens_decoder.items()}
    return tokenizer.with_model(tokenizer.pipeline.model.keeping(new_ids), added)


def _uses(pipeline: Pipeline, words: PreTokenTable) -> list[float]:
    ids, offsets, counts = encode_pre_tokens(pipeline, words)
    return np.bincount(ids, np.repeat(counts, np.diff(offsets)), pipeline.model.id_count).tolist()


def _beyond_the_alphabet(pipeline: Pipeline, model: Model) -> set[int]:
    """Tokens of several characters, and the characters that bytes can stand in for, but for ASCII and `▁`."""
    bare, mark, rows = Contents(pipeline).bare, space_mark(pipeline), model.byte_rows
    return {
        id_
        for id_, token in model.tokens.items()
        if len(bare(token)) > 1 or (rows and token != mark and len(fallback_ids(model, token)) > 1)
    } - {*rows, model.unknown_id}


def _parts(model: Bpe) -> dict[int, list[int]]:
    """What each token is made from. Of its merges, only the one that ends its own encoding ever applies."""
    parts: dict[int, list[int]] = {}
    for left, right, result in model.merge_ids.tolist():
        parts.setdefault(result, []).extend((left, right))
    ranks = ranks_of(model)
    for id_, made_of in parts.items():
        if len(made_of) > 2:
            symbols = model.symbols_of(model.tokens[id_])
            steps = list(replay_merges(model, ranks, symbols))
            if steps and symbols == [model.tokens[id_]]:
                made_of[:] = model.merge_ids[steps[-1][0], :2].tolist()
    return parts


def _choose_bpe_tokens(
    pipeline: Pipeline, model: Bpe, words: PreTokenTable, droppable: set[int], wanted: int
) -> set[int]:
    """Drop, one at a time, the least used token that no other is built from. Its uses pass to its two parts.

    Dropping such a token costs one more token for each use and changes nothing else, whereas dropping a part
    would leave everything built from it out of reach.
    """
    uses, parts = _uses(pipeline, words), _parts(model)
    needed_by = Counter(part for made_of in parts.values() for part in made_of)

    kept = set(droppable)
    leaves = sorted((uses[token], -token) for token in kept if not needed_by[token])  # the latest goes first
    while len(kept) > wanted:
        if not leaves:
            raise ValueError(
                f"vocab_size must be {len(kept) - wanted:,} higher, for the parts of special tokens"
            )
        token = -heapq.heappop(leaves)[1]
        kept.remove(token)
        for part in parts.get(token, [])[:2]:
            uses[part] += uses[token]
        for part in parts.get(token, []):
            needed_by[part] -= 1
            if not needed_by[part] and part in kept:
                heapq.heappush(leaves, (uses[part], -part))
    return kept


def _choose_unigram_pieces(
    pipeline: Pipeline, model: PlamoUnigram | Unigram, words: PreTokenTable, droppable: set[int], wanted: int
) -> set[int]:
    """Drop the least used pieces, the lowest score first among equals, in rounds."""
    fixed = set(range(len(model.pieces))) - droppable
    kept = set(droppable)
    while len(kept) > wanted:
        rows = sorted(fixed | kept)
        smaller = replace(pipeline, model=model.keeping({row: new for new, row in enumerate(rows)}))
        uses = dict(zip(rows, _uses(smaller, words), strict=True))
        ranked = sorted(kept, key=lambda row: (-uses[row], -model.scores[row], row))
        in_use = sum(uses[row] > 0 for row in kept)
        kept = set(ranked[: max(wanted, int(SHRINK * in_use))])
    return kept


_PRUNERS: dict[type[Model], _Pruner] = {
    Bpe: _Pruner(word_steps, _beyond_the_alphabet, _choose_bpe_tokens),
    CharacterBpe: _Pruner(word_steps, _beyond_the_alphabet, _choose_bpe_tokens),
    Unigram: _Pruner(attrgetter("preparation"), _beyond_the_alphabet, _choose_unigram_pieces),
    PlamoUnigram: _Pruner(
        attrgetter("preparation"),
        lambda _, model: {row for row, kind in enumerate(model.kinds) if kind in ("NORMAL", "UNUSED")},
        _choose_unigram_pieces,
    ),
}
_PRUNERS |= {SentencePieceBpe: _PRUNERS[CharacterBpe], SentencePieceUnigram: _PRUNERS[Unigram]}
