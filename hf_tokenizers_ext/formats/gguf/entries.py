"""The tokenizer entries of GGUF, llama.cpp's file, and what llama.cpp cannot follow of a tokenizer."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.models.bpe import Bpe
from ...runtime.models.model import Model
from ...runtime.models.plamo import PlamoUnigram, unmatchable_score
from ...runtime.models.plamo_search import FALLBACK_SCORE, SCORE_SCALE
from ..comparison import Counterpart
from .driver import add_entries
from .rule import BYTE_ORDER_MARK, CONTROL_LOOKING, ENDING_BY_NAME, Entries, TokenType, llama_cpp_encoder
from .splits import approximations_of, choose_split

_ROLES = ("bos", "eos", "unk", "sep", "pad", "mask")
_STOPS = ("eos_token_id", "eot_token_id", "eom_token_id")

_Doubts = dict[str, list[str]]  # each with the lines that would show it


class _Row(NamedTuple):
    text: str
    type: TokenType


class _Algorithm(NamedTuple):
    entries: Entries
    caveats: Sequence[str]
    doubts: _Doubts


class _Writer(NamedTuple):
    describe: Callable[[PipelineTokenizer, Any, list[_Row]], _Algorithm]
    control_rows: Callable[[Any], dict[int, _Row]] = lambda _: {}


def write(tokenizer: PipelineTokenizer, out: Path) -> tuple[dict[Path, bytes], Counterpart]:
    try:
        from gguf import GGUFWriter
    except ImportError:
        raise ValueError("writing this format needs gguf: pip install 'hf-tokenizers-ext[gguf]'") from None
    entries, reader = describe(tokenizer)
    with TemporaryDirectory() as folder:
        file = Path(folder, "vocabulary.gguf")
        writer = GGUFWriter(file, arch="llama")  # a file must name one, even without weights
        add_entries(writer, entries)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        return {out: file.read_bytes()}, reader


def describe(
    tokenizer: PipelineTokenizer, vocab_size: int | None = None, stop_ids: Sequence[int] | None = None
) -> tuple[Entries, Counterpart]:
    """For a whole model, give its `vocab_size` and the `stop_ids` at which its output ends."""
    pipeline, model = tokenizer.pipeline, tokenizer.pipeline.model
    if (writer := _WRITERS.get(type(model))) is None:
        raise ValueError(
            "only byte-level BPE or a PLaMo-style unigram tokenizer can be written as GGUF, "
            f"not one with the model {type(model).__name__}"
        )
    rows, lost = _rows(tokenizer, writer.control_rows(model), vocab_size)
    algorithm = writer.describe(tokenizer, model, rows)
    entries = {
        "token_list": [row.text for row in rows],
        "token_types": [int(row.type) for row in rows],
        **_special_ids(tokenizer, stop_ids, rows),
        **_chat_template(tokenizer),
        **algorithm.entries,
    }
    added = tokenizer.added_tokens_decoder.values()
    caveats = [
        *(f"llama.cpp has no {type(step).__name__} normaliser" for step in pipeline.normalizers),
        *algorithm.caveats,
        *(
            f"llama.cpp ignores the {option} of the added token {token.content!r}"
            for option in ("lstrip", "rstrip", "single_word")
            for token in [token for token in added if getattr(token, option)][:1]
        ),
        *(f"llama.cpp cannot hold the token {text!r}, which has a NUL or a namesake" for text in lost[:1]),
    ]
    doubts = _control_looking(rows) | _overlapping([token.content for token in added]) | algorithm.doubts
    return entries, Counterpart(
        "the llama.cpp rule",
        functools.partial(llama_cpp_encoder, entries),
        caveats,
        applies_template=True,
        doubts=list(doubts),
        probes=list(dict.fromkeys(line for lines in doubts.values() for line in lines)),
    )


def _control_looking(rows: list[_Row]) -> _Doubts:
    return {
        f"llama.cpp takes {text!r} for a control token": [f"left {text} right{text}"]
        for text, kind in rows
        if kind == TokenType.NORMAL and text in CONTROL_LOOKING
    }


def _overlapping(added: list[str]) -> _Doubts:
    """Where the end of one added token is the start of a longer one, we take the first."""
    by_start = {token[:cut]: token for token in sorted(added, key=len) for cut in range(1, len(token))}
    lines = [
        token[:cut] + longer
        for token in added
        for cut in range(1, len(token))
        if len(longer := by_start.get(token[cut:], "")) > len(token) and not longer.startswith(token)
    ]
    return {"llama.cpp cuts out the longest added token first, not the leftmost": lines} if lines else {}


def _rows(
    tokenizer: PipelineTokenizer, controls: dict[int, _Row], size: int | None
) -> tuple[list[_Row], list[str]]:
    """One row an id, and the tokens left out: llama.cpp wants distinct C strings, and aborts otherwise."""
    model = tokenizer.pipeline.model
    bytes_ = {i: _Row(model.tokens[i], TokenType.BYTE) for i in model.byte_rows}
    rows = {i: controls.get(i) or _Row(token, TokenType.NORMAL) for token, i in model.vocab.items()}
    for i, token in tokenizer.added_tokens_decoder.items():
        if i not in model.control_ids:
            rows[i] = _Row(token.content, TokenType.CONTROL if token.special else TokenType.USER_DEFINED)
    rows |= bytes_

    needed = max(model.id_count, max(rows) + 1)
    if size is not None and size < needed:
        raise ValueError(
            f"the tokenizer has {needed:,} ids, but the model's vocab_size is {size:,}; resize its embeddings"
        )
    owners: dict[str, int] = {}
    for i in (*bytes_, *rows):
        if rows[i].text and "\0" not in rows[i].text:
            owners.setdefault(rows[i].text, i)
    kept = {i: rows[i] for i in owners.values()}
    lost = [row.text for i, row in rows.items() if row.text and i not in kept]
    return [kept.get(i) or _Row(f"<|unused id {i}|>", TokenType.UNUSED) for i in range(size or needed)], lost


def _special_ids(tokenizer: PipelineTokenizer, stop_ids: Sequence[int] | None, rows: list[_Row]) -> Entries:
    names = [f"{role}_token_id" for role in _ROLES]
    entries = {name: id_ for name in names if (id_ := getattr(tokenizer, name)) is not None}
    if stop_ids is None:
        return entries
    candidates = dict.fromkeys([tokenizer.eos_token_id, *stop_ids])
    stops = [id_ for id_ in candidates if id_ is not None and 0 <= id_ < len(rows)]
    if not stops:
        raise ValueError(
            "llama.cpp would end the model's output at an ordinary token; give the tokenizer an eos_token"
        )
    if len(stops) > len(_STOPS):
        stops[1:] = [id_ for id_ in stops[1:] if rows[id_].text not in ENDING_BY_NAME]
    if lost := stops[len(_STOPS) :]:
        raise ValueError(
            f"GGUF holds {len(_STOPS)} ids that end the output, so llama.cpp would not stop at {lost}; "
            "shorten eos_token_id in the model's generation_config.json"
        )
    return entries | dict(zip(_STOPS, stops, strict=False))


def _chat_template(tokenizer: PipelineTokenizer) -> Entries:
    if isinstance(template := tokenizer.chat_template, dict):
        template = [{"name": name, "template": text} for name, text in template.items()]
    return {"chat_template": template} if template else {}


def _bpe(tokenizer: PipelineTokenizer, model: Bpe, rows: list[_Row]) -> _Algorithm:
    split, caveats = choose_split(tokenizer.pipeline, model.ignore_merges)
    # Of a merge that is listed twice, the last rank counts here and the first there.
    merges = dict.fromkeys(f"{left} {right}" for left, right in reversed(model.merges))
    template = tokenizer.pipeline.template
    adds_bos = template.before == (tokenizer.bos_token_id,)
    adds_eos = template.after == (tokenizer.eos_token_id,)
    entries = {
        "tokenizer_model": "gpt2",
        "tokenizer_pre": split.name,
        # A token with a plain space is never merged. The format has no empty list.
        "token_merges": [merge for merge in reversed(merges) if merge.count(" ") == 1] or [""],
        "add_bos_token": adds_bos,
        "add_eos_token": adds_eos,
    }
    if len(template.before) + len(template.after) > adds_bos + adds_eos:
        caveats.append("llama.cpp adds nothing to a text but one bos_token and one eos_token")
    doubts = approximations_of(split)
    if split.ignore_merges != model.ignore_merges:
        doubts.append(f"llama.cpp's {split.name} pattern comes with ignore_merges={split.ignore_merges}")
    probes = [model.bytes_of(token).decode(errors="ignore") for token in model.vocab] if doubts else []
    return _Algorithm(entries, caveats, dict.fromkeys(doubts, probes))


def _unigram(tokenizer: PipelineTokenizer, model: PlamoUnigram, rows: list[_Row]) -> _Algorithm:
    if rows[0].type == TokenType.BYTE:
        raise ValueError(
            "llama.cpp cannot load a unigram vocabulary whose id 0 is a byte; train it with a special token"
        )
    # Every row can match text there. Rounding first keeps 32 bits from changing a score.
    scores = [
        round(model.scores[i] * SCORE_SCALE) / SCORE_SCALE
        if i < model.id_count and row.type != TokenType.UNUSED
        else unmatchable_score(row.text)
        for i, row in enumerate(rows)
    ]
    entries = {
        "tokenizer_model": "plamo2",
        "tokenizer_pre": "default",
        "token_scores": scores,
        # It would not add them, but would still take them off a rendered chat.
        "add_bos_token": False,
        "add_eos_token": False,
    }
    pipeline = tokenizer.pipeline
    caveats = [f"llama.cpp has no {type(step).__name__} for unigram" for step in pipeline.pre_tokenizers]
    if pipeline.template.before or pipeline.template.after:
        caveats.append("llama.cpp adds no BOS or EOS to a text under a unigram vocabulary")
    if any(
        unmatchable_score(row.text) < score <= FALLBACK_SCORE / SCORE_SCALE
        for row, score in zip(rows, scores, strict=True)
    ):
        caveats.append("llama.cpp reads scores of -1000 or less as markers")
    marked = [piece for piece in model.pieces if piece.startswith(BYTE_ORDER_MARK)]
    doubts = {"llama.cpp drops a byte-order mark that opens a text": marked} if marked else {}
    return _Algorithm(entries, caveats, doubts)


def _unigram_controls(model: PlamoUnigram) -> dict[int, _Row]:
    return {i: _Row(model.pieces[i], TokenType[model.kinds[i]]) for i in model.control_ids}


_WRITERS: dict[type[Model], _Writer] = {
    Bpe: _Writer(_bpe),
    PlamoUnigram: _Writer(_unigram, _unigram_controls),
}
