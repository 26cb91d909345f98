"""PLaMo 2's folder: `tokenizer.jsonl` and its settings. The runtime parses the table.

PLaMo's own encoder is remote code, which is never run here. A conversion is checked against a plain
reading of its rule instead, which shares nothing with the kernel.
"""

import functools
import re
from pathlib import Path
from typing import Any

from ..runtime.kernel_tokenizer import KernelTokenizer
from ..runtime.saved_folder import CONFIG_FILE
from ..runtime.tokenization_aho_corasick import AhoCorasickTokenizer
from ..runtime.tokenizer_jsonl import write_tokenizer_jsonl
from ..runtime.unigram_model import UnigramModel
from .comparison import Counterpart, Encode
from .files import json_bytes
from .settings import ROLES, construct

TIES_CAVEAT = "the libraries settle ties between segmentations differently"

_SCORE_SCALE = 10_000
_FALLBACK_SCORE = -1000  # for one character written as bytes
_KEPT_SETTINGS = (
    *ROLES,
    "add_bos_token",
    "add_eos_token",
    "chat_template",
    "clean_up_tokenization_spaces",
    "model_max_length",
    "padding_side",
    "truncation_side",
)


def read(file: Path, folder: Path | None, settings: dict[str, Any]) -> tuple[KernelTokenizer, Counterpart]:
    tokenizer = construct(AhoCorasickTokenizer, folder, {}, vocab_file=str(file), **settings)
    return tokenizer, _counterpart(tokenizer)


def write(tokenizer: KernelTokenizer, out: Path) -> tuple[dict[Path, bytes], Counterpart]:
    model = unigram_model_of(tokenizer, "PLaMo")
    config = {
        "tokenizer_class": "Plamo2Tokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_plamo.Plamo2Tokenizer", None]},
        "added_tokens_decoder": {i: t.__getstate__() for i, t in tokenizer.added_tokens_decoder.items()},
        **{name: getattr(tokenizer, name) for name in _KEPT_SETTINGS},
    }
    files = {
        out / "tokenizer.jsonl": write_tokenizer_jsonl(model).encode(),
        out / CONFIG_FILE: json_bytes(config),
    }
    if out.exists() and (not out.is_dir() or any(path not in files for path in out.iterdir())):
        raise FileExistsError(f"{out} holds something other than a PLaMo export; name a new folder")
    return files, _counterpart(tokenizer)


def unigram_model_of(tokenizer: KernelTokenizer, format_name: str) -> UnigramModel:
    if not isinstance(tokenizer.model, UnigramModel):
        raise ValueError(
            f"only a unigram tokenizer fits {format_name}'s format, not a {type(tokenizer).__name__}"
        )
    return tokenizer.model


def unmatchable_score(piece: str) -> float:
    """A score at which the piece loses even to writing each of its characters as bytes."""
    return float(_FALLBACK_SCORE * len(piece) - 1)


def _counterpart(tokenizer: KernelTokenizer) -> Counterpart:
    return Counterpart("the PLaMo rule", functools.partial(_open_plain_encoder, tokenizer))


def _open_plain_encoder(tokenizer: KernelTokenizer) -> Encode:
    model = tokenizer.model
    rows = list(enumerate(zip(model.pieces, model.scores, model.kinds, strict=True)))
    byte_ids = {int(piece[3:5], 16): i for i, (piece, _, kind) in rows if kind == "BYTE"}
    pieces = {piece: (i, round(score * _SCORE_SCALE)) for i, (piece, score, kind) in rows if kind != "BYTE"}
    prefixes = {piece[:end] for piece in pieces for end in range(1, len(piece) + 1)}
    added = {token.content: i for i, token in tokenizer.added_tokens_decoder.items() if i >= len(rows)}
    around_added = re.compile(f"({'|'.join(map(re.escape, sorted(added, key=len, reverse=True))) or '(?!)'})")

    def segment(text: str) -> list[int]:
        totals = [0] * (len(text) + 1)
        steps: dict[int, tuple[int, list[int]]] = {}
        for start in reversed(range(len(text))):
            totals[start] = totals[start + 1] + _FALLBACK_SCORE * _SCORE_SCALE
            steps[start] = start + 1, [byte_ids[byte] for byte in text[start].encode()]
            end = start + 1
            while end <= len(text) and (piece := text[start:end]) in prefixes:
                if piece in pieces and (total := pieces[piece][1] + totals[end]) >= totals[start]:
                    totals[start], steps[start] = total, (end, [pieces[piece][0]])
                end += 1
        ids, position = [], 0
        while position < len(text):
            position, found = steps[position]
            ids += found
        return ids

    def encode(text: str) -> list[int]:
        return [
            i
            for part in around_added.split(text)
            for i in ([added[part]] if part in added else segment(part))
        ]

    return lambda texts: [encode(text) for text in texts]
