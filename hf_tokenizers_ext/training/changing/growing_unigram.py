"""Learning more pieces for a unigram table, whose old pieces keep their ids and scores.

The candidates are the characters that the table lacks, and what BPE merges in the text as the table encodes
it. Each round scores the candidates by how often the tokenizer's own rule uses them, and drops the ones that
save the fewest tokens.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ...formats.contents import Contents
from ...runtime.engine.pipeline import Pipeline
from ...runtime.models.plamo import PlamoUnigram, unmatchable_score
from ...runtime.models.sentencepiece import SentencePieceUnigram
from ...runtime.models.unigram import Unigram
from ...runtime.steps.added_tokens import Added
from ...runtime.text.gathering import rewritten
from ..learning.characters import characters_of, rank_characters
from ..learning.pair_index import Limits
from ..learning.pre_token_ids import count_uses
from ..learning.unigram_trainer import DEFAULT_PIECE_LENGTH
from ..pre_token_table import PreTokenTable
from ..progress import stage
from .candidates import Candidate, frequent_merges, missing_characters
from .id_map import OldIds

CANDIDATES_PER_PIECE = 2
SHRINK = 0.75  # Each round keeps this share of the candidates.
# A multiple of this step is exact in 32 bits and in decimal, so every loader reads a new score alike.
SCORE_STEP = 2**-10

AnyUnigram = Unigram | PlamoUnigram


def grow_unigram(
    pipeline: Pipeline, model: AnyUnigram, words: PreTokenTable, add: int, limits: Limits, show_progress: bool
) -> tuple[AnyUnigram, OldIds]:
    """`model` with up to `add` more pieces, the highest score first, and the old ids that each replaces.

    `model` takes the place of the pipeline's own.
    """
    with stage("Learning pieces", show_progress):
        lowest, total = _lowest_score(model), sum(count_uses(replace(pipeline, model=model), words))

        def with_scored(uses: Mapping[str, float]) -> AnyUnigram:
            logs = np.log(np.maximum(list(uses.values()), 1) / max(total, 1))
            scores = np.maximum(np.round(logs / SCORE_STEP) * SCORE_STEP, lowest)
            return _with_pieces(model, list(uses), scores.tolist())

        counts = {} if pipeline.is_byte_level else rank_characters(characters_of(words), ())
        characters = missing_characters(model, counts, limits.min_frequency)
        table = with_scored({each.token: each.uses for each in characters})
        candidates, wanted = {each.token: each for each in characters}, CANDIDATES_PER_PIECE * add
        merged = frequent_merges(pipeline, table, characters, words, wanted, limits)
        short = (each for each in merged if len(each.token) <= DEFAULT_PIECE_LENGTH)
        for each in islice((each for each in short if each.token not in model.vocab), wanted):
            candidates.setdefault(each.token, each)

        uses: dict[str, float] = {token: each.uses for token, each in candidates.items()}
        while True:
            counted = count_uses(replace(pipeline, model=with_scored(uses)), words)
            uses, total = dict(zip(uses, counted[model.id_count :], strict=True)), sum(counted)
            if len(uses) <= add:
                break
            kept = _by_gain(candidates, uses)[: max(add, int(SHRINK * len(uses)))]
            uses = {token: uses[token] for token in kept}
    uses = dict(sorted(uses.items(), key=lambda item: -item[1]))
    return with_scored(uses), [candidates[token].parts for token in uses]


def with_added_rows(pipeline: Pipeline, model: AnyUnigram, added: Mapping[int, Added]) -> AnyUnigram:
    """`model` with a row for each added token that follows its table, so that new rows can follow them."""
    tokens = {id_: added[id_] for id_ in sorted(added) if id_ >= model.id_count}
    if list(tokens) != list(range(model.id_count, model.id_count + len(tokens))):
        raise ValueError("a unigram tokenizer cannot be extended if the ids of its added tokens have gaps")
    pieces = [token.content for token in tokens.values()]
    if type(model) is Unigram:  # Its rule has no kind of row that text cannot match.
        if leaking := [token.content for token in tokens.values() if _may_reach_model(pipeline, token)]:
            raise ValueError(
                f"the added token {leaking[0]!r} could keep its id only as a piece, and would then match "
                "text that it does not match now; extend the tokenizer first, and add that token afterwards"
            )
        return _with_pieces(model, pieces, [_lowest_score(model)] * len(pieces))
    return _with_pieces(model, pieces, list(map(unmatchable_score, pieces)), "UNUSED")


def _may_reach_model(pipeline: Pipeline, token: Added) -> bool:
    """Whether a token's spelling can be left in the text once the added tokens have been taken out."""
    spelling, stages = token.content.encode(), [step.rewriter() for step in pipeline.normalizers]
    if token.special or token.single_word or Contents(pipeline).of(token.content) != spelling:
        return True
    # Other text can normalize to the spelling. A normalized token is sought with any prefix that it gets.
    (sought,) = rewritten(list(filter(None, stages)), [token.content])
    return spelling in sought and spelling != sought if token.normalized else any(stages)


def _by_gain(candidates: Mapping[str, Candidate], uses: Mapping[str, float]) -> list[str]:
    """The pieces in `uses`, ranked by how many tokens each saves over being spelled with its parts."""
    gains, lengths = {}, dict[str, int]()  # `lengths` has the tokens that spell a dropped candidate.
    for token, candidate in candidates.items():
        spelled = sum(lengths.get(part, 1) for part in candidate.merge or ()) or len(candidate.parts)
        if token not in uses:
            lengths[token] = spelled
        else:
            gains[token] = math.inf if candidate.saving == math.inf else uses[token] * (spelled - 1)
    return sorted(gains, key=gains.__getitem__, reverse=True)


def _lowest_score(model: AnyUnigram) -> float:
    """The lowest score that a new row may have. The unknown piece's score follows the table's lowest."""
    if isinstance(model, PlamoUnigram):
        return -math.inf  # Its rule has a fixed score for characters without a piece.
    kinds = model.piece_kinds if isinstance(model, SentencePieceUnigram) else {}
    rows = zip(model.pieces, model.scores, strict=True)
    return min((score for piece, score in rows if piece not in kinds), default=0.0)


def _with_pieces(
    model: AnyUnigram, pieces: Sequence[str], scores: Sequence[float], kind: str = "NORMAL"
) -> AnyUnigram:
    if not pieces:
        return model
    rows: dict[str, Any] = {"pieces": [*model.pieces, *pieces], "scores": [*model.scores, *scores]}
    if isinstance(model, PlamoUnigram):
        return replace(model, **rows, kinds=[*model.kinds, *[kind] * len(pieces)])
    if isinstance(model, SentencePieceUnigram) and kind != "NORMAL":
        return replace(model, **rows, piece_kinds={**model.piece_kinds, **dict.fromkeys(pieces, kind)})
    return replace(model, **rows)
