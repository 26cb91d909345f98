"""Making a vocabulary smaller. Bytes and added tokens always stay, so every text can still be encoded."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...corpus.reading import Corpus
from ...runtime.bpe_model import BpeModel
from ...runtime.unigram_model import UnigramModel
from ..counting import WHOLE_TEXT, PieceCounter
from ..piece_table import PieceTable
from ..progress import stage
from ..training_config import RECIPE_FILE, TrainingConfig
from .id_map import IdMap
from .piece_encoding import encode_pieces

SHRINK = 0.8  # a unigram table is cut to this share at a time, and then its pieces' uses are counted again


def prune(tokenizer: Any, texts: Corpus, vocab_size: int, *, show_progress: bool = False) -> Any:
    """A copy of a BPE or unigram tokenizer with only the `vocab_size` tokens most useful on `texts`.

    They keep their order and are numbered from 0. The result carries the map that `resize_embeddings` needs.
    """
    model = getattr(tokenizer, "model", None)
    if not isinstance(model, BpeModel | UnigramModel):
        name = type(tokenizer).__name__
        raise ValueError(f"only a BPE or unigram tokenizer from `load` or `train` can be pruned, not {name}")
    added = tokenizer.added_tokens_decoder
    if isinstance(model, BpeModel):
        splitter, choose = model, _choose_bpe_tokens
        droppable = {number for token, number in model.vocab.items() if len(token) > 1}
        every = {*model.vocab.values(), *added}
    else:
        splitter, choose = BpeModel({}, [], pattern=WHOLE_TEXT), _choose_unigram_pieces
        droppable = {number for number, kind in enumerate(model.kinds) if kind in ("NORMAL", "UNUSED")}
        every = {*range(len(model.pieces)), *added}
    droppable -= {*added, *tokenizer.all_special_ids}
    fixed = every - droppable
    if not len(fixed) <= vocab_size < len(every):
        raise ValueError(
            f"vocab_size must be below the present {len(every):,}, and at least {len(fixed):,} "
            "for the bytes and the added tokens"
        )

    pieces = PieceCounter(splitter, added).count(texts, show_progress=show_progress).pieces
    with stage("Choosing tokens", show_progress):
        kept = sorted(fixed | choose(model, pieces, droppable, vocab_size - len(fixed)))
    pruned = _with_only(tokenizer, kept)
    IdMap(old_size=len(tokenizer), old_ids=[[number] for number in kept]).attach_to(pruned)
    return pruned


def cut_bpe(tokenizer: Any, vocab_size: int) -> Any:
    """The BPE tokenizer that training would have given had it stopped at `vocab_size` tokens."""
    if (
        not isinstance(getattr(tokenizer, "model", None), BpeModel)
        or RECIPE_FILE not in tokenizer.attachments
    ):
        raise ValueError("only a plain BPE tokenizer from `train` can be cut; `prune` takes others")
    size = min(vocab_size, len(tokenizer))
    config = TrainingConfig.from_yaml(tokenizer.attachments[RECIPE_FILE]).replace(vocab_size=size)
    if max(tokenizer.added_tokens_decoder, default=0) >= size:
        raise ValueError(
            "this tokenizer got added tokens after training, which a cut would lose; use `prune`"
        )
    smaller = _with_only(tokenizer, range(size))
    smaller.attachments = {RECIPE_FILE: config.to_yaml()}
    return smaller


def _with_only(tokenizer: Any, kept: Sequence[int]) -> Any:
    new_ids = {old: new for new, old in enumerate(kept)}
    added = {new_ids[old]: token for old, token in tokenizer.added_tokens_decoder.items()}
    model = tokenizer.model
    if isinstance(model, UnigramModel):
        return tokenizer.with_model(
            _unigram_rows(model, [row for row in kept if row < len(model.pieces)]), added
        )
    vocab = {token: new_ids[old] for token, old in model.vocab.items() if old in new_ids}
    merges = [
        (left, right)
        for left, right in model.merges
        if left + right in vocab and left in vocab and right in vocab
    ]
    return tokenizer.with_model(replace(model, vocab=vocab, merges=merges), added)


def _uses(model: Any, pieces: PieceTable, size: int) -> np.ndarray:
    ids, offsets = encode_pieces(model, pieces)
    return np.bincount(ids, np.repeat(pieces.counts, np.diff(offsets)), size)


def _choose_bpe_tokens(model: Any, pieces: PieceTable, droppable: set[int], wanted: int) -> set[int]:
    """Drop, one at a time, the least used token that no other is built from. Its uses pass to its two parts.

    Dropping such a token costs one more token for each use and changes nothing else, whereas dropping a part
    would leave everything built from it out of reach.
    """
    vocab = model.vocab
    uses = _uses(model, pieces, max(vocab.values()) + 1).tolist()
    parts: dict[int, list[int]] = {}  # of every merge that makes the token, the first merge first
    for left, right in model.merges:
        parts.setdefault(vocab[left + right], []).extend((vocab[left], vocab[right]))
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


def _choose_unigram_pieces(model: Any, pieces: PieceTable, droppable: set[int], wanted: int) -> set[int]:
    """Drop the least used pieces, the lowest score first among equals, in rounds."""
    fixed = set(range(len(model.pieces))) - droppable
    kept = set(droppable)
    while len(kept) > wanted:
        rows = sorted(fixed | kept)
        uses = dict(zip(rows, _uses(_unigram_rows(model, rows), pieces, len(rows)).tolist(), strict=True))
        ranked = sorted(kept, key=lambda row: (-uses[row], -model.scores[row], row))
        in_use = sum(uses[row] > 0 for row in kept)
        kept = set(ranked[: max(wanted, int(SHRINK * in_use))])
    return kept


def _unigram_rows(model: UnigramModel, rows: Sequence[int]) -> UnigramModel:
    columns: dict[str, Any] = {
        name: [getattr(model, name)[row] for row in rows] for name in ("pieces", "scores", "kinds")
    }
    return replace(model, **columns)
