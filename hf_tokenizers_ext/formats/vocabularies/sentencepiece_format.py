"""sentencepiece's model file, for BPE and unigram models."""

import functools
from base64 import b64decode
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import sentencepiece
from google.protobuf.message import DecodeError

from ...runtime.api.preset_tokenizers import AhoCorasickTokenizer
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.pipeline import Pipeline
from ...runtime.engine.tokenizer_json import TokenizerJson
from ...runtime.models.character_bpe import CharacterBpe
from ...runtime.models.model import Model
from ...runtime.models.plamo import CONTROL_KINDS, PlamoUnigram, unmatchable_score
from ...runtime.models.sentencepiece import SentencePieceBpe, SentencePieceUnigram
from ...runtime.models.unigram import Unigram
from ...runtime.steps.added_tokens import Added
from ...runtime.steps.decoders import Denormalizer
from ...runtime.steps.sentencepiece_rules import SPACE_MARK
from ..comparison import Counterpart, Encode
from ..contents import space_mark
from ..files import within_limit
from . import sentencepiece_schema as schema
from .sentencepiece_pipeline import Row, pipeline_of, spec_of
from .settings import construct, construct_unframed, declared_class_name, saved_settings

Description = tuple[str, dict[int, Row], tuple[str, ...]]  # the model type, its rows, and caveats

_NEVER_MERGED = -1e9
_ROLES = ("unk", "bos", "eos", "pad")
_SPACE_SWITCHES = ("add_dummy_prefix", "escape_whitespaces", "remove_extra_whitespaces")
_Kind = schema.PieceKind
_PLAMO_TIES = (
    "PLaMo's rule settles ties between segmentations for the longer first piece, "
    "and sentencepiece often for the shorter"
)
_STOCK_TIES = "sentencepiece sums scores in 32 bits and not 64, which settles some ties another way"
_CAVEATS = (_PLAMO_TIES, "sentencepiece never reads a special token from text")
_DOUBTS = ("we follow sentencepiece 0.2.3, and earlier versions settle some ties another way",)
# Other classes add or renumber tokens, as T5's and XLM-R's do.
_PLAIN_CLASSES = ("Llama", "Gemma", "PreTrained", "TokenizersBackend")


def read(file: Path, folder: Path | None, settings: dict[str, Any]) -> tuple[PipelineTokenizer, Counterpart]:
    content = within_limit(file).read_bytes()
    proto = _parse(content)
    spec, saved = proto.normalizer_spec, saved_settings(folder)
    stated, name = saved | settings, declared_class_name(folder)
    first_only = stated.get("legacy") is False
    if first_only and proto.trainer_spec.treat_whitespace_as_suffix:
        raise ValueError("legacy=False is not supported with sentencepiece's treat_whitespace_as_suffix")
    rows = [Row(entry.piece, entry.score, _Kind.Name(entry.type)) for entry in proto.pieces]
    algorithm = schema.TrainerSpec.ModelType.Name(proto.trainer_spec.model_type)
    pipeline, caveats = pipeline_of(rows, algorithm, proto, first_only, shows_unk_piece=bool(saved))
    added = {
        id_: Added(row.piece, normalized=False, special=True)
        for id_, row in enumerate(rows)
        if row.kind in CONTROL_KINDS
    }
    source = TokenizerJson(pipeline, added, {})
    tokenizer = construct_unframed(PipelineTokenizer, source, _roles(proto), folder, settings)
    if name and not name.startswith(_PLAIN_CLASSES):
        caveats.append(f"{name} has rules of its own")
    if stated.get("add_prefix_space") not in (None, spec.add_dummy_prefix):
        caveats.append("only transformers' own class applies add_prefix_space to a sentencepiece model")
    shares_space = first_only and spec.add_dummy_prefix and not spec.remove_extra_whitespaces
    encoder = functools.partial(_open_sharing_a_space if shares_space else _open, content)
    return tokenizer, Counterpart(
        "sentencepiece", encoder, caveats, reads_special_tokens=False, doubts=_DOUBTS
    )


def read_as_plamo(
    file: Path, folder: Path | None, settings: dict[str, Any]
) -> tuple[PipelineTokenizer, Counterpart]:
    """A unigram model with byte fallback under PLaMo's rule, not its own."""
    content = within_limit(file).read_bytes()
    proto = _parse(content)
    if proto.trainer_spec.model_type != schema.TrainerSpec.UNIGRAM or not proto.trainer_spec.byte_fallback:
        raise ValueError("only a unigram model with byte fallback can be converted to PLaMo's rule")
    rows = [_row(entry, proto.normalizer_spec.escape_whitespaces) for entry in proto.pieces]
    pieces, scores, kinds = zip(*rows, strict=True)
    model = Pipeline((), (), PlamoUnigram(pieces, scores, kinds))
    tokenizer = construct(AhoCorasickTokenizer, folder, _roles(proto), model=model, **settings)
    caveats = (*_normaliser_caveats(proto.normalizer_spec), *_CAVEATS)
    return tokenizer, Counterpart("sentencepiece", functools.partial(_open, content), caveats)


def write(tokenizer: PipelineTokenizer, out: Path) -> tuple[dict[Path, bytes], Counterpart]:
    pipeline, model = tokenizer.pipeline, tokenizer.pipeline.model
    if pipeline.is_byte_level or type(model) not in _DESCRIBERS:
        raise ValueError(
            "only a Unigram tokenizer or BPE on characters can fit sentencepiece's format, "
            f"not {'byte-level ' * pipeline.is_byte_level}{model.name}"
        )
    algorithm, rows, caveats = _DESCRIBERS[type(model)](model)
    # Escaping is what other readers of the format expect, but it cannot keep "▁" apart from a space.
    escape = space_mark(pipeline) == SPACE_MARK or not any(SPACE_MARK in token for token in model.vocab)
    respells = escape and not isinstance(model, SentencePieceBpe | SentencePieceUnigram)
    spec, lost = spec_of(pipeline)
    proto = schema.ModelProto(normalizer_spec=schema.NormalizerSpec(**spec, escape_whitespaces=escape))
    for piece, score, kind in _rows_to_write(tokenizer, rows):
        proto.pieces.add(piece=piece.replace(" ", SPACE_MARK) if respells else piece, score=score, type=kind)
    proto.trainer_spec.MergeFrom(
        schema.TrainerSpec(
            model_type=algorithm, byte_fallback=bool(model.byte_rows), vocab_size=len(proto.pieces)
        )
    )
    if any(getattr(step, "treat_whitespace_as_suffix", False) for step in pipeline.normalizers):
        proto.trainer_spec.treat_whitespace_as_suffix = True
    for step in pipeline.decoders:
        if isinstance(step, Denormalizer):
            switches = {name: getattr(step, name) for name in _SPACE_SWITCHES}
            proto.denormalizer_spec.MergeFrom(
                schema.NormalizerSpec(precompiled_charsmap=b64decode(step.charsmap), **switches)
            )
    for role in _ROLES:
        token_id = getattr(tokenizer, f"{role}_token_id")
        setattr(proto.trainer_spec, f"{role}_id", -1 if token_id is None else token_id)
        if token_id is not None:
            setattr(proto.trainer_spec, f"{role}_piece", proto.pieces[token_id].piece)
    content = proto.SerializeToString()
    encoder = functools.partial(_open, content)
    return {out: content}, Counterpart(
        "sentencepiece", encoder, (*caveats, *lost), reads_special_tokens=False
    )


def _parse(content: bytes) -> Any:
    try:
        proto = schema.ModelProto.FromString(content)
    except DecodeError:
        raise ValueError("not a sentencepiece model, or one that is cut or damaged") from None
    # The settings follow the pieces, so a file cut between two pieces still parses.
    if not (proto.pieces and proto.HasField("trainer_spec") and proto.HasField("normalizer_spec")):
        raise ValueError("the sentencepiece model is cut short: its settings are missing")
    for number, entry in enumerate(proto.pieces):
        if not isinstance(entry.piece, str):  # protobuf hands over bytes when it cannot decode them
            raise ValueError(f"piece {number} is not UTF-8")
    return proto


def _roles(proto: Any) -> dict[str, Any]:
    special = {entry.piece for entry in proto.pieces if _Kind.Name(entry.type) in CONTROL_KINDS}
    roles = {f"{role}_token": getattr(proto.trainer_spec, f"{role}_piece") for role in _ROLES}
    return {role: piece if piece in special else None for role, piece in roles.items()}


def _row(entry: Any, escaped: bool) -> tuple[str, float, str]:
    """sentencepiece ignores the scores of some kinds of piece; here only a score can stop a match."""
    kind = _Kind.Name(entry.type)
    piece = entry.piece.replace(SPACE_MARK, " ") if escaped and kind not in CONTROL_KINDS else entry.piece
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


def _plamo_rows(model: PlamoUnigram) -> Description:
    rows = {
        i: Row(piece, score, kind if kind in _Kind.keys() and kind != "UNKNOWN" else "CONTROL")  # noqa: SIM118
        for i, (piece, score, kind) in enumerate(zip(model.pieces, model.scores, model.kinds, strict=True))
    }
    return "UNIGRAM", rows, _CAVEATS


def _unigram_rows(model: Unigram) -> Description:
    return "UNIGRAM", _scored_rows(model, dict(enumerate(model.scores))), (_STOCK_TIES,)


def _own_unigram_rows(model: SentencePieceUnigram) -> Description:
    return "UNIGRAM", _with_kinds(_unigram_rows(model)[1], model.piece_kinds), ()


def _own_bpe_rows(model: SentencePieceBpe) -> Description:
    ranks = zip(model.merge_ids[::-1, 2].tolist(), model.ranks()[::-1], strict=True)
    scores = {id_: -float(rank) for id_, rank in ranks}
    return "BPE", _with_kinds(_scored_rows(model, scores), model.piece_kinds), ()


def _with_kinds(rows: dict[int, Row], kinds: Mapping[str, str]) -> dict[int, Row]:
    return {
        i: Row(row.piece, 0.0, kinds[row.piece]) if row.piece in kinds else row for i, row in rows.items()
    }


def _bpe_rows(model: CharacterBpe) -> Description:
    """A token scores by the rank of its first merge."""
    ranks = reversed(list(enumerate(model.merge_ids[:, 2].tolist())))
    return "BPE", _scored_rows(model, {id_: -rank for rank, id_ in ranks}), ()


def _scored_rows(model: Model, scores: dict[int, float]) -> dict[int, Row]:
    rows = {id_: Row(token, scores.get(id_, _NEVER_MERGED), "NORMAL") for id_, token in model.tokens.items()}
    return rows | {id_: Row(model.tokens[id_], 0.0, "BYTE") for id_ in model.byte_rows}


_DESCRIBERS: dict[type[Model], Callable[[Any], Description]] = {
    CharacterBpe: _bpe_rows,
    PlamoUnigram: _plamo_rows,
    SentencePieceBpe: _own_bpe_rows,
    SentencePieceUnigram: _own_unigram_rows,
    Unigram: _unigram_rows,
}


def _rows_to_write(tokenizer: PipelineTokenizer, table: dict[int, Row]) -> list[Row]:
    """One row an id. sentencepiece wants distinct pieces without NUL, and exactly one unknown piece."""
    model, size = tokenizer.pipeline.model, len(tokenizer)
    rows = {
        i: row
        for i, row in table.items()
        if row.kind == "BYTE" or (model.vocab[row.piece] == i and "\0" not in row.piece and row.piece)
    }
    for i, token in tokenizer.added_tokens_decoder.items():
        if token.special or i not in rows or rows[i].score == _NEVER_MERGED:
            rows[i] = Row(token.content, 0.0, "CONTROL" if token.special else "USER_DEFINED")
    unknown = tokenizer.unk_token_id if model.unknown_id is None else model.unknown_id
    if unknown is None:
        rows[size] = Row("<|sentencepiece:unk|>", 0.0, "UNKNOWN")
        size += 1
    else:
        rows[unknown] = Row(tokenizer.convert_ids_to_tokens(unknown), 0.0, "UNKNOWN")
    return [rows.get(i, Row(f"<|unused:{i}|>", 0.0, "UNUSED")) for i in range(size)]


def _open_sharing_a_space(content: bytes) -> Encode:
    """Under `legacy=False`, a text that starts with a space gets no second one."""
    proto = _parse(content)
    proto.normalizer_spec.add_dummy_prefix = False
    encode = _open(proto.SerializeToString())
    return lambda texts: encode([" " * (text[:1] not in ("", " ", SPACE_MARK)) + text for text in texts])


def _open(content: bytes) -> Encode:
    try:
        return sentencepiece.SentencePieceProcessor(model_proto=content).encode
    except RuntimeError as error:
        raise ValueError(f"sentencepiece cannot read this vocabulary: {error}") from None
