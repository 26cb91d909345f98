"""sentencepiece's model file, for BPE and unigram models."""

from base64 import b64decode
from pathlib import Path
from typing import Any

import sentencepiece
from google.protobuf.message import DecodeError

from ...runtime.api.preset_tokenizers import AhoCorasickTokenizer
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.pipeline import Pipeline
from ...runtime.models.character_bpe import CharacterBpe
from ...runtime.models.plamo import CONTROL_KINDS, PlamoUnigram, unmatchable_score
from ...runtime.models.sentencepiece import SentencePieceBpe, SentencePieceUnigram
from ...runtime.models.unigram import Unigram
from ...runtime.steps.decoders import Denormalizer
from ...runtime.steps.sentencepiece_rules import SPACE_MARK
from ..comparison import Counterpart, Encode
from ..contents import space_mark
from ..files import within_limit
from . import sentencepiece_schema as schema
from .reading import Reading
from .sentencepiece_pipeline import Row, pipeline_of, spec_of

_NEVER_MERGED = -1e9
_ROLES = ("unk", "bos", "eos", "pad")
_SPACE_SWITCHES = ("add_dummy_prefix", "escape_whitespaces", "remove_extra_whitespaces")
_Kind = schema.PieceKind
_PLAMO_CAVEATS = (
    "PLaMo's rule settles ties between segmentations for the longer first piece, "
    "and sentencepiece often for the shorter",
    "sentencepiece never reads a special token from text",
)
_STOCK_TIES = "sentencepiece sums scores in 32 bits and not 64, which settles some ties another way"
_DOUBTS = ("we follow sentencepiece 0.2.3, and earlier versions settle some ties another way",)
# Only these classes keep a model's ids. Others add or renumber tokens, as T5's and XLM-R's do.
_PLAIN_CLASSES = ("Llama", "Gemma", "PreTrained", "TokenizersBackend")


def read(reading: Reading) -> tuple[PipelineTokenizer, Counterpart]:
    proto = _parse(content := within_limit(reading.file).read_bytes())
    rows = [Row(entry.piece, entry.score, _Kind.Name(entry.type)) for entry in proto.pieces]
    special = {id_: row.piece for id_, row in enumerate(rows) if row.kind in CONTROL_KINDS}
    named = {f"{role}_token": getattr(proto.trainer_spec, f"{role}_piece") for role in _ROLES}
    roles = {role: piece if piece in special.values() else None for role, piece in named.items()}
    spec, folder = proto.normalizer_spec, reading.folder
    if reading.as_plamo:
        pipeline, caveats = _plamo_pipeline(rows, proto)
        tokenizer = folder.construct(AhoCorasickTokenizer, roles, model=pipeline, **reading.settings)
        return tokenizer, Counterpart("sentencepiece", lambda: _open(content), caveats)

    stated = folder.saved | reading.settings
    first_only = stated.get("legacy") is False
    if first_only and proto.trainer_spec.treat_whitespace_as_suffix:
        raise ValueError("legacy=False is not supported with sentencepiece's treat_whitespace_as_suffix")
    pipeline, caveats = pipeline_of(rows, proto, first_only, shows_unk_piece=bool(folder.saved))
    tokenizer = reading.construct_unframed(PipelineTokenizer, pipeline, special, roles)
    if folder.class_name and not folder.class_name.startswith(_PLAIN_CLASSES):
        caveats.append(f"{folder.class_name} has rules of its own")
    if stated.get("add_prefix_space") not in (None, spec.add_dummy_prefix):
        caveats.append("only transformers' own class applies add_prefix_space to a sentencepiece model")
    shares_space = first_only and spec.add_dummy_prefix and not spec.remove_extra_whitespaces
    opener = _open_sharing_a_space if shares_space else _open
    return tokenizer, Counterpart(
        "sentencepiece", lambda: opener(content), caveats, reads_special_tokens=False, doubts=_DOUBTS
    )


def _plamo_pipeline(rows: list[Row], proto: Any) -> tuple[Pipeline, list[str]]:
    """A unigram model with byte fallback under PLaMo's rule, and the reasons why its ids can change."""
    if proto.trainer_spec.model_type != schema.TrainerSpec.UNIGRAM or not proto.trainer_spec.byte_fallback:
        raise ValueError("only a unigram model with byte fallback can be converted to PLaMo's rule")
    spec = proto.normalizer_spec
    pieces, scores, kinds = zip(*(_plamo_row(row, spec.escape_whitespaces) for row in rows), strict=True)
    dropped = {
        f"sentencepiece applies its {spec.name} normalizer": spec.precompiled_charsmap,
        "sentencepiece adds a space to each text": spec.add_dummy_prefix,
        "sentencepiece removes extra white space": spec.remove_extra_whitespaces,
    }
    caveats = [*filter(dropped.get, dropped), *_PLAMO_CAVEATS]
    return Pipeline((), (), PlamoUnigram(pieces, scores, kinds)), caveats


def _plamo_row(row: Row, is_escaped: bool) -> Row:
    """Under PLaMo's rule only a score can stop a match, while sentencepiece goes by the kind of a piece."""
    piece = row.piece.replace(SPACE_MARK, " ") if is_escaped and row.kind not in CONTROL_KINDS else row.piece
    if row.kind == "UNUSED":
        return Row(piece, unmatchable_score(piece), row.kind)
    return Row(piece, row.score if row.kind == "NORMAL" else 0.0, row.kind)


def write(tokenizer: PipelineTokenizer, out: Path) -> tuple[dict[Path, bytes], Counterpart]:
    pipeline, model = tokenizer.pipeline, tokenizer.pipeline.model
    if pipeline.is_byte_level or not isinstance(model, CharacterBpe | Unigram | PlamoUnigram):
        raise ValueError(
            "only a Unigram tokenizer or BPE on characters can fit sentencepiece's format, "
            f"not {'byte-level ' * pipeline.is_byte_level}{model.name}"
        )
    rows, caveats = _rows_of(model)
    # Escaping is what other readers of the format expect, but it cannot keep "▁" apart from a space.
    escape = space_mark(pipeline) == SPACE_MARK or not any(SPACE_MARK in token for token in model.vocab)
    respells = escape and not isinstance(model, SentencePieceBpe | SentencePieceUnigram)
    spec, lost = spec_of(pipeline)
    proto = schema.ModelProto(normalizer_spec=schema.NormalizerSpec(**spec, escape_whitespaces=escape))
    for piece, score, kind in _rows_to_write(tokenizer, rows):
        proto.pieces.add(piece=piece.replace(" ", SPACE_MARK) if respells else piece, score=score, type=kind)
    trainer = proto.trainer_spec
    trainer.model_type = trainer.BPE if isinstance(model, CharacterBpe) else trainer.UNIGRAM
    trainer.byte_fallback, trainer.vocab_size = bool(model.byte_rows), len(proto.pieces)
    if any(getattr(step, "treat_whitespace_as_suffix", False) for step in pipeline.normalizers):
        trainer.treat_whitespace_as_suffix = True
    for step in pipeline.decoders:
        if isinstance(step, Denormalizer):
            switches = {name: getattr(step, name) for name in _SPACE_SWITCHES}
            proto.denormalizer_spec.MergeFrom(
                schema.NormalizerSpec(precompiled_charsmap=b64decode(step.charsmap), **switches)
            )
    for role in _ROLES:
        token_id = getattr(tokenizer, f"{role}_token_id")
        setattr(trainer, f"{role}_id", -1 if token_id is None else token_id)
        if token_id is not None:
            setattr(trainer, f"{role}_piece", proto.pieces[token_id].piece)
    content = proto.SerializeToString()
    reader = Counterpart("sentencepiece", lambda: _open(content), caveats + lost, reads_special_tokens=False)
    return {out: content}, reader


def _parse(content: bytes) -> Any:
    try:
        proto = schema.ModelProto.FromString(content)
    except DecodeError:
        raise ValueError("not a sentencepiece model, or one that is cut or damaged") from None
    # The settings follow the pieces, so a file cut between two pieces still parses.
    if not (proto.pieces and proto.HasField("trainer_spec") and proto.HasField("normalizer_spec")):
        raise ValueError("the sentencepiece model is cut short: its settings are missing")
    for number, entry in enumerate(proto.pieces):
        if not isinstance(entry.piece, str):  # protobuf hands over bytes when it cannot decode them.
            raise ValueError(f"piece {number} is not UTF-8")
    return proto


def _rows_of(model: CharacterBpe | Unigram | PlamoUnigram) -> tuple[dict[int, Row], list[str]]:
    """The model's rows by id, and the reasons why sentencepiece could use them another way."""
    if isinstance(model, PlamoUnigram):
        known = set(_Kind.keys()) - {"UNKNOWN"}
        kinds = [kind if kind in known else "CONTROL" for kind in model.kinds]
        return dict(enumerate(map(Row, model.pieces, model.scores, kinds))), list(_PLAMO_CAVEATS)
    if isinstance(model, Unigram):
        scores = dict(enumerate(model.scores))
    else:  # A token scores by the rank of its first merge.
        ranks = model.ranks() if isinstance(model, SentencePieceBpe) else range(len(model.merges))
        merges = zip(model.merge_ids[::-1, 2].tolist(), ranks[::-1], strict=True)
        scores = {id_: -float(rank) for id_, rank in merges}
    rows = {id_: Row(token, scores.get(id_, _NEVER_MERGED), "NORMAL") for id_, token in model.tokens.items()}
    unscored = {model.tokens[id_]: "BYTE" for id_ in model.byte_rows} | getattr(model, "piece_kinds", {})
    rows |= {i: Row(token, 0.0, unscored[token]) for i, token in model.tokens.items() if token in unscored}
    return rows, [_STOCK_TIES] if type(model) is Unigram else []


def _rows_to_write(tokenizer: PipelineTokenizer, table: dict[int, Row]) -> list[Row]:
    """One row for each id. sentencepiece wants distinct pieces without NUL, and exactly one unknown piece."""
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
