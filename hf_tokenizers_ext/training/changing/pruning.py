"""Making a vocabulary smaller. The alphabet and the added tokens stay, so no text becomes unknown."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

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
from ..learning.pre_token_ids import count_uses
from ..pre_token_table import PreTokenTable
from ..progress import stage
from ..training_config import RECIPE_FILE, read_saved_recipe, stopped_at
from .candidates import fallback_ids
from .id_map import record_change
from .word_steps import word_steps

SHRINK = 0.8  # A unigram table is cut to this share at a time, and then its pieces' uses are counted again.


class _Pruner(NamedTuple):
    """How one kind of model is pruned."""

    steps: Callable[[Pipeline], Preparation]  # These steps split the text for counting.
    droppable: Callable[[Pipeline, Any], set[int]]  # The function gives the ids that no text needs.
    # The function picks the droppable ids to keep.
    choose: Callable[[Pipeline, Any, PreTokenTable, set[int], int], set[int]]


def prune(tokenizer: AnyTokenizer, texts: Corpus, vocab_size: int, *, show_progress: bool = False) -> Opened:
    """A copy of a BPE or unigram tokenizer with only the `vocab_size` tokens most useful on `texts`.

    `tokenizer` is a fast tokenizer, a Hub id, a folder or a file, and `texts` is any corpus that `train`
    takes. The kept tokens stay in order and are numbered from 0. No text becomes unknown, because the bytes
    and the added tokens always stay, as do the single characters of a vocabulary that has no bytes. The
    result keeps the class, settings, roles and templates. In place of a model card and a recipe it carries
    `id_map.json`, which `resize_embeddings` follows.

    BPE drops a token only after every token that is built from it, so merging can still make each kept one.
    A unigram vocabulary shrinks by a fifth at a time, with its uses counted again, and keeps its scores.
    With superwords or a PLaMo-style vocabulary, memory grows with the text, so give a sample of a large
    corpus. `show_progress` draws bars on standard error.

    Raises `ValueError` for another kind of model, for a class that cannot carry the change, and for a
    `vocab_size` that is not below the present size or has no room for the tokens that always stay.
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
    """The BPE tokenizer that training would have given had it stopped at `vocab_size` tokens.

    It needs no text, and carries its recipe but no model card. A `vocab_size` above the present size gives a
    copy. A cut at or below `superwords_after` gives an ordinary BPE that splits by the word pattern.

    Raises `ValueError` unless `tokenizer` is a BPE from `train`, without a subword prefix or suffix, and
    without a later added token that the cut would lose. `prune` takes the others.
    """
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


def _beyond_the_alphabet(pipeline: Pipeline, model: Model) -> set[int]:
    """Tokens of several characters, and the characters that several bytes can stand in for, except `▁`."""
    bare, mark, rows = Contents(pipeline).bare, space_mark(pipeline), model.byte_rows
    return {
        id_
        for id_, token in model.tokens.items()
        if len(bare(token)) > 1 or (rows and token != mark and len(fallback_ids(model, token)) > 1)
    } - {*rows, model.unknown_id}


def _parts(model: Bpe) -> dict[int, list[int]]:
    """By id, the ids that a token is merged from. Of several merges, only the one that ends it counts."""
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

    Dropping a leaf costs one more token for each use and changes nothing else, whereas dropping a part would
    leave everything built from it out of reach.
    """
    uses, parts = count_uses(pipeline, words), _parts(model)
    needed_by = Counter(part for made_of in parts.values() for part in made_of)

    kept = set(droppable)
    # Among equally used tokens, the one with the highest id goes first.
    leaves = sorted((uses[token], -token) for token in kept if not needed_by[token])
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
        uses = dict(zip(rows, count_uses(smaller, words), strict=True))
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
