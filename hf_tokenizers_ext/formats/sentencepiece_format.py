"""sentencepiece's model file, for unigram models with byte fallback.

The pieces and their ids carry over. The rules around them do not, so each direction comes with caveats.
"""

import functools
from pathlib import Path
from typing import Any

import sentencepiece
from google.protobuf.message import DecodeError
from sentencepiece import sentencepiece_model_pb2

from ..runtime.api.preset_tokenizers import AhoCorasickTokenizer
from ..runtime.api.tokenizer import PipelineTokenizer
from ..runtime.engine.presets import UnigramModel
from ..runtime.models.plamo import CONTROL_KINDS, PlamoUnigram
from .comparison import Counterpart, Encode
from .files import within_limit
from .kinds import require_model
from .settings import construct
from .unigram_rule import TIES_CAVEAT, unmatchable_score

schema: Any = sentencepiece_model_pb2  # its classes are made at import, where mypy cannot see them

_SPACE = "▁"
_ROLES = ("unk", "bos", "eos", "pad")
_Kind = schema.ModelProto.SentencePiece.Type
_CAVEATS = (TIES_CAVEAT, "sentencepiece never reads a special token from text")


def read(file: Path, folder: Path | None, settings: dict[str, Any]) -> tuple[PipelineTokenizer, Counterpart]:
    content = within_limit(file).read_bytes()
    proto = _parse(content)
    rows = [_row(entry, proto.normalizer_spec.escape_whitespaces) for entry in proto.pieces]
    pieces, scores, kinds = zip(*rows, strict=True)
    model = UnigramModel(pieces, scores, kinds)
    special = {piece for piece, _, kind in rows if kind in CONTROL_KINDS}
    roles = {f"{role}_token": getattr(proto.trainer_spec, f"{role}_piece") for role in _ROLES}
    defaults = {role: piece if piece in special else None for role, piece in roles.items()}
    tokenizer = construct(AhoCorasickTokenizer, folder, defaults, model=model, **settings)
    caveats = (*_normaliser_caveats(proto.normalizer_spec), *_CAVEATS)
    return tokenizer, Counterpart("sentencepiece", functools.partial(_open, content), caveats)


def write(tokenizer: PipelineTokenizer, out: Path) -> tuple[dict[Path, bytes], Counterpart]:
    model = require_model(tokenizer, PlamoUnigram, "fit sentencepiece's format")
    proto = schema.ModelProto()
    # Escaping is what other readers of the format expect, but it cannot keep "▁" apart from a space.
    escape = not any(_SPACE in piece for piece in model.pieces)
    proto.normalizer_spec.MergeFrom(
        schema.NormalizerSpec(
            name="identity", add_dummy_prefix=False, remove_extra_whitespaces=False, escape_whitespaces=escape
        )
    )
    for piece, score, kind in _rows_to_write(tokenizer, model):
        proto.pieces.add(piece=piece.replace(" ", _SPACE) if escape else piece, score=score, type=kind)
    proto.trainer_spec.MergeFrom(
        schema.TrainerSpec(model_type="UNIGRAM", byte_fallback=True, vocab_size=len(proto.pieces))
    )
    for role in _ROLES:
        token_id = getattr(tokenizer, f"{role}_token_id")
        setattr(proto.trainer_spec, f"{role}_id", -1 if token_id is None else token_id)
        if token_id is not None:
            setattr(proto.trainer_spec, f"{role}_piece", proto.pieces[token_id].piece)
    content = proto.SerializeToString()
    return {out: content}, Counterpart("sentencepiece", functools.partial(_open, content), _CAVEATS)


def _parse(content: bytes) -> Any:
    try:
        proto = schema.ModelProto.FromString(content)
    except DecodeError:
        raise ValueError("not a sentencepiece model, or one that is cut or damaged") from None
    # The settings follow the pieces, so a file cut between two pieces still parses.
    if not (proto.pieces and proto.HasField("trainer_spec") and proto.HasField("normalizer_spec")):
        raise ValueError("the sentencepiece model is cut short: its settings are missing")
    if (algorithm := schema.TrainerSpec.ModelType.Name(proto.trainer_spec.model_type)) != "UNIGRAM":
        raise ValueError(f"sentencepiece's {algorithm} model is not supported, only UNIGRAM")
    if not proto.trainer_spec.byte_fallback:
        raise ValueError("a sentencepiece model without byte_fallback is not supported")
    for number, entry in enumerate(proto.pieces):
        if not isinstance(entry.piece, str):  # protobuf hands over bytes when it cannot decode them
            raise ValueError(f"piece {number} is not UTF-8")
    return proto


def _row(entry: Any, escaped: bool) -> tuple[str, float, str]:
    """sentencepiece ignores the scores of some kinds of piece; here only a score can stop a match."""
    kind = _Kind.Name(entry.type)
    piece = entry.piece.replace(_SPACE, " ") if escaped and kind not in CONTROL_KINDS else entry.piece
    if kind == "UNUSED":
        return piece, unmatchable_score(piece), kind
    return piece, entry.score if kind == "NORMAL" else 0.0, kind


def _normaliser_caveats(spec: Any) -> list[str]:
    found = {
        f"sentencepiece applies its {spec.name} normaliser": spec.precompiled_charsmap,
        "sentencepiece adds a space to each text": spec.add_dummy_prefix,
        "sentencepiece removes extra white space": spec.remove_extra_whitespaces,
    }
    return [caveat for caveat, applies in found.items() if applies]


def _rows_to_write(tokenizer: PipelineTokenizer, model: PlamoUnigram) -> list[tuple[str, float, str]]:
    """One row an id. sentencepiece wants distinct pieces without NUL, and exactly one unknown piece."""
    rows = {
        i: (piece, score, kind if kind in _Kind.keys() and kind != "UNKNOWN" else "CONTROL")  # noqa: SIM118
        for i, (piece, score, kind) in enumerate(zip(model.pieces, model.scores, model.kinds, strict=True))
        if kind == "BYTE" or (model.vocab[piece] == i and "\0" not in piece and piece)
    }
    for i, token in tokenizer.added_tokens_decoder.items():
        if token.special or i not in rows:
            rows[i] = token.content, 0.0, "CONTROL" if token.special else "USER_DEFINED"
    size = max(len(model.pieces), max(rows) + 1)
    if tokenizer.unk_token_id is None:
        rows[size] = "<|sentencepiece:unk|>", 0.0, "UNKNOWN"
        size += 1
    else:
        rows[tokenizer.unk_token_id] = tokenizer.unk_token, 0.0, "UNKNOWN"
    return [rows.get(i, (f"<|unused:{i}|>", 0.0, "UNUSED")) for i in range(size)]


def _open(content: bytes) -> Encode:
    try:
        return sentencepiece.SentencePieceProcessor(model_proto=content).encode
    except RuntimeError as error:
        raise ValueError(f"sentencepiece cannot read this vocabulary: {error}") from None
