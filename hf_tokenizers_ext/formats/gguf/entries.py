"""The tokenizer entries of GGUF, llama.cpp's file, and what llama.cpp cannot follow of a tokenizer."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.pipeline import Pipeline
from ...runtime.models.bpe import Bpe
from ...runtime.models.character_bpe import CharacterBpe
from ...runtime.models.plamo import PlamoUnigram, unmatchable_score
from ...runtime.models.plamo_search import FALLBACK_SCORE, SCORE_SCALE
from ..comparison import Counterpart
from .driver import add_entries
from .rule import BYTE_ORDER_MARK, CONTROL_LOOKING, ENDING_BY_NAME, Entries, TokenType, llama_cpp_encoder
from .splits import approximations_of, choose_split

_ROLES = ("bos", "eos", "unk", "sep", "pad", "mask")
_STOPS = ("eos_token_id", "eot_token_id", "eom_token_id")

_Doubts = dict[str, list[str]]  # Each reason why rare texts can differ has the lines that would show it.


class _Row(NamedTuple):
    text: str
    type: TokenType


def write(tokenizer: PipelineTokenizer, out: Path) -> tuple[dict[Path, bytes], Counterpart]:
    try:
        from gguf import GGUFWriter
    except ImportError:
        raise ValueError("writing this format needs gguf: pip install 'hf-tokenizers-ext[gguf]'") from None
    entries, reader = describe(tokenizer)
    with TemporaryDirectory() as folder:
        file = Path(folder, "vocabulary.gguf")
        writer = GGUFWriter(file, arch="llama")  # A file must name an architecture, even without weights.
        add_entries(writer, entries)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        return {out: file.read_bytes()}, reader


def describe(
    tokenizer: PipelineTokenizer, vocab_size: int | None = None, stop_ids: Sequence[int] | None = None
) -> tuple[Entries, Counterpart]:
    """The entries, and llama.cpp's reading of them. A whole model has a `vocab_size` and `stop_ids`."""
    pipeline, model = tokenizer.pipeline, tokenizer.pipeline.model
    if not isinstance(model, Bpe | PlamoUnigram) or isinstance(model, CharacterBpe):
        raise ValueError(
            "only byte-level BPE or a PLaMo-style unigram tokenizer can be written as GGUF, "
            f"not one with the model {type(model).__name__}"
        )
    rows, lost = _rows(tokenizer, vocab_size)
    if isinstance(model, Bpe):
        entries, caveats, doubts = _bpe(tokenizer, model)
    else:
        entries, caveats, doubts = _unigram(pipeline, model, rows)
    entries |= {"token_list": [row.text for row in rows], "token_types": [int(row.type) for row in rows]}
    entries |= _special_ids(tokenizer, stop_ids, rows) | _chat_template(tokenizer)
    added = tokenizer.added_tokens_decoder.values()
    caveats += [f"llama.cpp has no {type(step).__name__} normalizer" for step in pipeline.normalizers]
    for option in "lstrip", "rstrip", "single_word":
        if having := [token.content for token in added if getattr(token, option)]:
            caveats.append(f"llama.cpp ignores the {option} of the added token {having[0]!r}")
    if lost:
        caveats.append(f"llama.cpp cannot hold the token {lost[0]!r}, which has a NUL or a namesake")
    doubts |= _control_looking(rows) | _overlapping([token.content for token in added])
    return entries, Counterpart(
        "the llama.cpp rule",
        lambda: llama_cpp_encoder(entries),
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
    """A doubt if the end of one added token is the start of a longer one."""
    by_start = {token[:cut]: token for token in sorted(added, key=len) for cut in range(1, len(token))}
    lines = [
        token[:cut] + longer
        for token in added
        for cut in range(1, len(token))
        if len(longer := by_start.get(token[cut:], "")) > len(token) and not longer.startswith(token)
    ]
    return {"llama.cpp cuts out the longest added token first, not the leftmost": lines} if lines else {}


def _rows(tokenizer: PipelineTokenizer, size: int | None) -> tuple[list[_Row], list[str]]:
    """A row for each id, and the tokens left out. llama.cpp aborts unless all are distinct C strings."""
    model = tokenizer.pipeline.model
    bytes_ = {i: _Row(model.tokens[i], TokenType.BYTE) for i in model.byte_rows}
    rows = {i: _Row(token, TokenType.NORMAL) for token, i in model.vocab.items()}
    if isinstance(model, PlamoUnigram):
        rows |= {i: _Row(rows[i].text, TokenType[model.kinds[i]]) for i in model.control_ids if i in rows}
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


def _bpe(tokenizer: PipelineTokenizer, model: Bpe) -> tuple[Entries, list[str], _Doubts]:
    split, caveats = choose_split(tokenizer.pipeline, model.ignore_merges)
    # Of a merge that is listed twice, we use the last rank, and llama.cpp would use the first.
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
    return entries, caveats, dict.fromkeys(doubts, probes)


def _unigram(pipeline: Pipeline, model: PlamoUnigram, rows: list[_Row]) -> tuple[Entries, list[str], _Doubts]:
    if rows[0].type == TokenType.BYTE:
        raise ValueError(
            "llama.cpp cannot load a unigram vocabulary whose id 0 is a byte; train it with a special token"
        )
    # In llama.cpp every row can match text. Rounding first keeps 32 bits from changing a score.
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
        # llama.cpp would not add BOS or EOS, but would still take them off a rendered chat.
        "add_bos_token": False,
        "add_eos_token": False,
    }
    caveats = [f"llama.cpp has no {type(step).__name__} for unigram" for step in pipeline.pre_tokenizers]
    if pipeline.template.before or pipeline.template.after:
        caveats.append("llama.cpp adds no BOS or EOS to a text under a unigram vocabulary")
    if any(
        unmatchable_score(row.text) < score <= FALLBACK_SCORE / SCORE_SCALE
        for row, score in zip(rows, scores, strict=True)
    ):
        caveats.append("llama.cpp reads scores of -1000 or less as markers")
    marked = [piece for piece in model.pieces if piece.startswith(BYTE_ORDER_MARK)]
    return entries, caveats, {"llama.cpp drops a byte-order mark that opens a text": marked} if marked else {}
