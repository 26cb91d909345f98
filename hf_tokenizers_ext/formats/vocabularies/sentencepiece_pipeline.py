"""The pipeline that gives the ids and the text of a sentencepiece model.

A model of Llama's kind needs only components of `tokenizers`. Any other model gets some of our own.
"""

import math
from base64 import b64decode, b64encode
from collections import Counter
from typing import Any, NamedTuple, TypeGuard

from ...runtime.engine.pipeline import Pipeline
from ...runtime.models.character_bpe import CharacterBpe
from ...runtime.models.model import Model
from ...runtime.models.plamo import unmatchable_score
from ...runtime.models.sentencepiece import SentencePieceBpe, SentencePieceUnigram
from ...runtime.steps.decoders import (
    ByteFallback,
    Decoder,
    Denormalizer,
    Fuse,
    ReplaceDecoder,
    SentencePieceDecoder,
    StripDecoder,
)
from ...runtime.steps.normalizers import Normalizer, Precompiled, Prepend, Replace, SentencePieceNormalizer
from ...runtime.steps.pre_tokenizers import Metaspace, Split, WhitespaceSplit
from ...runtime.steps.sentencepiece_rules import SPACE_MARK

_SCORE_OF_A_USER_BYTE = 0.1  # sentencepiece gives this to each byte of a user-defined piece but the first.
# Folders that were imported by earlier releases drop the spaces at the ends of a text with these patterns.
_TRIMMING = (rf"[ {SPACE_MARK}]+\Z", rf"(?:[^ ][\s\S]*)?[^ {SPACE_MARK}]")


class Row(NamedTuple):
    piece: str
    score: float
    kind: str


def pipeline_of(
    rows: list[Row], proto: Any, first_only: bool, shows_unk_piece: bool
) -> tuple[Pipeline, list[str]]:
    """The pipeline of a parsed model file, and the reasons why its ids can differ from sentencepiece's.

    With `first_only`, no space is added after a special token.
    """
    spec, trainer = proto.normalizer_spec, proto.trainer_spec
    if (algorithm := trainer.ModelType.Name(trainer.model_type)) not in ("BPE", "UNIGRAM"):
        raise ValueError(f"sentencepiece's {algorithm} model is not supported, only BPE and UNIGRAM")
    unknown = [id_ for id_, row in enumerate(rows) if row.kind == "UNKNOWN"]
    if len(unknown) != 1:
        raise ValueError(f"a sentencepiece model has one unknown piece, and this has {len(unknown)}")
    unk_piece = rows[unknown[0]].piece
    model = (_bpe if algorithm == "BPE" else _unigram)(rows, unknown[0], trainer.byte_fallback)
    normalizer = SentencePieceNormalizer(
        b64encode(spec.precompiled_charsmap).decode(),
        tuple(row.piece for row in rows if row.kind == "USER_DEFINED"),
        spec.add_dummy_prefix,
        spec.remove_extra_whitespaces,
        spec.escape_whitespaces,
        trainer.treat_whitespace_as_suffix,
        first_only,
    )
    mark, caveats, has_words = SPACE_MARK if spec.escape_whitespaces else " ", [], False
    if isinstance(model, SentencePieceBpe):
        caveats = _bpe_caveats(rows)
        has_words = model.matches(mark) and not any(mark in row.piece[1:] for row in rows)
    normalizers: tuple[Normalizer, ...] = (normalizer,)
    scheme = "never"
    if not (normalizer.charsmap or spec.remove_extra_whitespaces or trainer.treat_whitespace_as_suffix):
        normalizers = (Prepend(" "),) * (spec.add_dummy_prefix and not first_only)
        scheme = "first" if spec.add_dummy_prefix and first_only else "never"
    surface = unk_piece if shows_unk_piece else trainer.unk_surface
    decoders: tuple[Decoder, ...] = (
        SentencePieceDecoder(
            unk_piece, surface, trainer.byte_fallback, spec.add_dummy_prefix, spec.remove_extra_whitespaces
        ),
    )
    if proto.denormalizer_spec.precompiled_charsmap:
        decoders += (_denormalizer(proto.denormalizer_spec),)
    elif normalizer not in normalizers and spec.escape_whitespaces and _is_of_llamas_kind(model):
        model = CharacterBpe(
            model.vocab, model.merges, unk_token=unk_piece, fuse_unk=True, byte_fallback=True
        )
        unprefix = (StripDecoder(" ", 1, 0),) * spec.add_dummy_prefix
        decoders = (ReplaceDecoder({"String": mark}, " "), ByteFallback(), Fuse(), *unprefix)
    return Pipeline(normalizers, (Metaspace(mark, scheme, has_words),), model, decoders=decoders), caveats


def _denormalizer(spec: Any) -> Denormalizer:
    if spec.escape_whitespaces:
        raise ValueError("a sentencepiece denormalizer with escape_whitespaces is not supported")
    charsmap = b64encode(spec.precompiled_charsmap).decode()
    return Denormalizer(charsmap, (), spec.add_dummy_prefix, spec.remove_extra_whitespaces, False, False)


def _is_of_llamas_kind(model: Model) -> TypeGuard[SentencePieceBpe]:
    """Whether the stock backend's BPE gives this model's ids. Only runs of spaces may tie in their scores."""
    return (
        isinstance(model, SentencePieceBpe)
        and model.byte_fallback
        and model.matches(SPACE_MARK)
        and all(model.matches(piece) for piece in model.piece_kinds if len(piece) == 1)
        and not model.whole_pieces
        and (len(model.ties) < 2 or _ties_only_runs_of_spaces(model))
    )


def _ties_only_runs_of_spaces(model: SentencePieceBpe) -> bool:
    """Whether a run grows from the left by one space at a time, or at last by two, as Mistral's does."""
    runs = sorted((piece for piece in model.vocab if SPACE_MARK * 2 in piece), key=len)
    return (
        set(runs) == model.ties.keys()
        and len(set(model.ties.values())) == 1
        and runs[:-1] == [SPACE_MARK * length for length in range(2, len(runs) + 1)]
        and runs[-1] in (runs[-2] + SPACE_MARK, runs[-2] + SPACE_MARK * 2)
    )


def spec_of(pipeline: Pipeline) -> tuple[dict[str, Any], list[str]]:
    """The fields of a NormalizerSpec for a pipeline, and a caveat for each step that has no place in it."""
    spec: dict[str, Any] = {"name": "identity", "add_dummy_prefix": False, "remove_extra_whitespaces": False}
    lost = []
    for step in (*pipeline.normalizers, *pipeline.pre_tokenizers):
        match step:
            case Precompiled(charsmap) | SentencePieceNormalizer(charsmap):
                if charsmap:
                    spec |= {"name": "user_defined", "precompiled_charsmap": b64decode(charsmap)}
                if isinstance(step, SentencePieceNormalizer):
                    spec["add_dummy_prefix"] = step.add_dummy_prefix
                    spec["remove_extra_whitespaces"] = step.remove_extra_whitespaces
            case Prepend(" " | "▁") | Metaspace("▁", "always" | "first"):
                spec["add_dummy_prefix"] = True
            case Replace({"Regex": " {2,}"}, " ") | WhitespaceSplit():
                spec["remove_extra_whitespaces"] = True
            case Replace({"String": " "}, "▁") | Metaspace("▁" | " "):
                pass
            case Split(pattern, "Removed") if pattern in _TRIMMING:
                pass
            case _:
                lost.append(f"sentencepiece has no {type(step).__name__}")
    return spec, lost


def _piece_kinds(rows: list[Row]) -> dict[str, str]:
    return {row.piece: row.kind for row in rows if row.kind != "NORMAL"}


def _bpe(rows: list[Row], unknown: int, byte_fallback: bool) -> Model:
    """sentencepiece joins any two neighbours that spell a piece: the best score first, then the leftmost.

    Llama's runs of spaces all have one score. They grow from the left, so the longer left part ranks first.
    """
    # sentencepiece ranks 0.0 before -0.0.
    costs = {row.piece: (-row.score, -math.copysign(1, row.score)) for row in rows if row.kind == "NORMAL"}
    merges = [
        (piece[:cut], piece[cut:])
        for piece in costs
        for cut in range(1, len(piece))
        if piece[:cut] in costs and piece[cut:] in costs
    ]
    merges.sort(key=lambda merge: (costs["".join(merge)], -len(merge[0])))
    results = {piece: costs[piece] for piece in map("".join, merges)}
    shared = [cost for cost, count in Counter(results.values()).items() if count > 1]
    numbers = {cost: number for number, cost in enumerate(shared)}
    return SentencePieceBpe(
        {row.piece: id_ for id_, row in enumerate(rows)},
        merges,
        unk_token=rows[unknown].piece,
        fuse_unk=True,
        byte_fallback=byte_fallback,
        piece_kinds=_piece_kinds(rows),
        ties={piece: numbers[cost] for piece, cost in results.items() if cost in numbers},
    )


def _bpe_caveats(rows: list[Row]) -> list[str]:
    """A caveat if a merge involves anything but normal pieces, which happens only in an edited model."""
    kinds = {row.piece: row.kind for row in rows}

    def is_part(text: str) -> bool:
        return kinds.get(text) in ("NORMAL", "UNUSED") or (
            len(text) == 1 and kinds.get(text) != "USER_DEFINED"
        )

    characters = {piece for piece, kind in kinds.items() if len(piece) == 1 and kind == "NORMAL"}
    for piece, kind in kinds.items():
        if kind == "UNUSED" or (kind == "NORMAL" and not characters.issuperset(piece)):
            for parts in ((piece[:cut], piece[cut:]) for cut in range(1, len(piece))):
                odd = [part for part in (piece, *parts) if kinds.get(part) != "NORMAL"]
                if odd and all(map(is_part, parts)):
                    return [f"sentencepiece merges by way of {odd[0]!r}, which is an unused piece or none"]
    return []


def _unigram(rows: list[Row], unknown: int, byte_fallback: bool) -> Model:
    """The scores also suit the nearest stock model, in which only a score can stop a row from matching."""

    def score(row: Row) -> float:
        if row.kind == "USER_DEFINED":
            return _SCORE_OF_A_USER_BYTE * (len(row.piece.encode()) - 1)
        return row.score if row.kind == "NORMAL" else unmatchable_score(row.piece)

    pieces, scores = [row.piece for row in rows], list(map(score, rows))
    return SentencePieceUnigram(pieces, scores, unknown, byte_fallback, piece_kinds=_piece_kinds(rows))
