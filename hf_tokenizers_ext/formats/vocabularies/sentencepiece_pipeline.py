"""The pipeline that gives the ids of a sentencepiece model, and the texts on which it cannot."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any, NamedTuple

from ...runtime.engine.pipeline import Pipeline
from ...runtime.models.character_bpe import CharacterBpe
from ...runtime.models.model import Model
from ...runtime.models.plamo import CONTROL_KINDS, unmatchable_score
from ...runtime.models.unigram import Unigram
from ...runtime.steps.added_tokens import Added
from ...runtime.steps.decoders import ByteFallback, Fuse, ReplaceDecoder, StripDecoder
from ...runtime.steps.normalizers import Normalizer, Precompiled, Prepend, Replace
from ...runtime.steps.pre_tokenizers import Metaspace, PreTokenizer, Split, WhitespaceSplit

SPACE_MARK = "▁"
_SCORE_OF_A_USER_BYTE = 0.1  # sentencepiece's, for each byte of a user-defined piece after the first


class Row(NamedTuple):
    piece: str
    score: float
    kind: str


class Translation(NamedTuple):
    model: Model
    split_off: list[int]  # the pieces that must be added tokens
    doubts: dict[str, object]  # each with whether it applies


def pipeline_of(
    rows: list[Row], algorithm: str, byte_fallback: bool, spec: Any
) -> tuple[Pipeline, dict[int, Added], list[str]]:
    """`spec` is the model's NormalizerSpec. Returns the added tokens and the doubts too."""
    if algorithm not in _TRANSLATORS:
        raise ValueError(f"sentencepiece's {algorithm} model is not supported, only BPE and UNIGRAM")
    unknown = [id_ for id_, row in enumerate(rows) if row.kind == "UNKNOWN"]
    if len(unknown) != 1:
        raise ValueError(f"a sentencepiece model has one unknown piece, and this has {len(unknown)}")
    model, split_off, doubts = _TRANSLATORS[algorithm](rows, unknown[0], byte_fallback)

    mark = SPACE_MARK if spec.escape_whitespaces else " "
    normalizers: list[Normalizer] = [Prepend(" ")] * spec.add_dummy_prefix
    steps: list[PreTokenizer] = []
    if spec.precompiled_charsmap:
        normalizers.append(Precompiled(b64encode(spec.precompiled_charsmap).decode()))
    if spec.remove_extra_whitespaces:
        normalizers.append(Replace({"Regex": " {2,}"}, " "))
        steps.append(_trimming(spec.add_dummy_prefix, mark))
    has_words = mark in model.vocab and not any(mark in row.piece[1:] for row in rows)
    steps.append(Metaspace(mark, "never", split=has_words))
    decoders = (ReplaceDecoder({"String": mark}, " "), ByteFallback(), Fuse())
    unprefix = (StripDecoder(" ", 1, 0),) * spec.add_dummy_prefix

    added = {
        id_: Added(row.piece, normalized=False, special=True)
        for id_, row in enumerate(rows)
        if row.kind in CONTROL_KINDS
    }
    for id_ in split_off:
        added[id_] = Added(rows[id_].piece, normalized=False)
    doubts |= {
        "sentencepiece normalises some combining marks another way": spec.precompiled_charsmap,
        "sentencepiece normalises the text around a user-defined piece as one": split_off and normalizers,
        "sentencepiece finds user-defined pieces in spaces": any(
            mark in rows[id_].piece for id_ in split_off
        ),
    }
    pipeline = Pipeline(tuple(normalizers), tuple(steps), model, decoders=decoders + unprefix)
    return pipeline, added, [doubt for doubt, applies in doubts.items() if applies]


def spec_of(pipeline: Pipeline) -> tuple[dict[str, Any], list[str]]:
    """The other way: the fields of a NormalizerSpec, and a caveat for each step that it has no place for."""
    spec: dict[str, Any] = {"name": "identity", "add_dummy_prefix": False, "remove_extra_whitespaces": False}
    lost = []
    for step in (*pipeline.normalizers, *pipeline.pre_tokenizers):
        match step:
            case Precompiled(charsmap):
                spec |= {"name": "user_defined", "precompiled_charsmap": b64decode(charsmap)}
            case Prepend(" " | "▁") | Metaspace("▁", "always" | "first"):
                spec["add_dummy_prefix"] = True
            case Replace({"Regex": " {2,}"}, " ") | WhitespaceSplit():
                spec["remove_extra_whitespaces"] = True
            case Replace({"String": " "}, "▁") | Metaspace("▁" | " "):
                pass
            case _ if step not in (_trimming(True, SPACE_MARK), _trimming(False, SPACE_MARK)):
                lost.append(f"sentencepiece has no {type(step).__name__}")
    return spec, lost


def _trimming(keeps_the_first: bool, mark: str) -> Split:
    """Drops the spaces at the ends of a text. Strip would take tabs and line ends too."""
    if keeps_the_first:
        return Split(rf"[ {mark}]+\Z", "Removed")
    return Split(rf"(?:[^ ][\s\S]*)?[^ {mark}]", "Removed", invert=True)


def _bpe(rows: list[Row], unknown: int, byte_fallback: bool) -> Translation:
    """sentencepiece joins any two neighbours that spell a piece: the best score first, then the leftmost.

    Llama's runs of spaces all have one score. They grow from the left, so the longer left part ranks first.
    """
    scores = {row.piece: row.score for row in rows if row.kind == "NORMAL"}
    merges = [
        (piece[:cut], piece[cut:])
        for piece in scores
        for cut in range(1, len(piece))
        if piece[:cut] in scores and piece[cut:] in scores
    ]
    merges.sort(key=lambda merge: (-scores["".join(merge)], -len(merge[0])))
    vocab = {row.piece: id_ for id_, row in enumerate(rows)}
    model = CharacterBpe(
        vocab, merges, unk_token=rows[unknown].piece, fuse_unk=True, byte_fallback=byte_fallback
    )
    split_off = [id_ for id_, row in enumerate(rows) if row.kind == "USER_DEFINED" and len(row.piece) > 1]
    has_unused = any(row.kind == "UNUSED" for row in rows)
    has_control = any(row.kind == "CONTROL" and len(row.piece) == 1 for row in rows)
    doubts: dict[str, object] = {
        "sentencepiece merges by way of unused pieces": has_unused,
        "sentencepiece reads a control piece of one character as unknown": has_control,
    }
    return Translation(model, split_off, doubts)


def _unigram(rows: list[Row], unknown: int, byte_fallback: bool) -> Translation:
    """Any row of our model can match text, and only its score can stop it."""

    def score(row: Row) -> float:
        if row.kind == "USER_DEFINED":
            return _SCORE_OF_A_USER_BYTE * (len(row.piece.encode()) - 1)
        return row.score if row.kind == "NORMAL" else unmatchable_score(row.piece)

    ordinary = {row.piece for row in rows if row.kind in ("NORMAL", "USER_DEFINED")}
    matched = [row.piece for row in rows if row.piece not in ordinary and not ordinary.issuperset(row.piece)]
    doubts: dict[str, object] = {
        "sentencepiece sums scores in 32 bits, which settles some ties differently": True,
        f"sentencepiece never reads {''.join(matched[:1])!r} and the like from text": matched,
    }
    model = Unigram([row.piece for row in rows], list(map(score, rows)), unknown, byte_fallback)
    return Translation(model, [], doubts)


_TRANSLATORS: dict[str, Callable[[list[Row], int, bool], Translation]] = {"BPE": _bpe, "UNIGRAM": _unigram}
