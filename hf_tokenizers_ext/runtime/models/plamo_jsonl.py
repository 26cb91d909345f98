"""PLaMo's tokenizer.jsonl in and out: `[piece, score]` or `[piece, score, type]` a line, ids from 0."""

import json
import os
from pathlib import Path
from typing import Any

from ..jit.collector import paused_collector
from .plamo import PlamoUnigram


@paused_collector()
def read_tokenizer_jsonl(path: str | os.PathLike[str]) -> PlamoUnigram:
    try:
        # Pieces may hold the rarer characters that `splitlines` cuts at.
        lines = Path(path).read_text("utf-8-sig").rstrip().split("\n")
        rows = _parse(lines)
        kinds = [row[2] if len(row) == 3 else "NORMAL" for row in rows]
        return PlamoUnigram([row[0] for row in rows], [row[1] for row in rows], kinds)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: not UTF-8 at byte {error.start}; save it as UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(lines: list[str]) -> list[list[Any]]:
    rows = _loads(f"[{','.join(lines)}]")  # One call is several times faster than a call for each line.
    if rows is None or len(rows) != len(lines):
        rows = map(_loads, lines)
    checked = []
    for number, row in enumerate(rows, start=1):
        if not _is_row(row):
            raise ValueError(f"line {number} is not [piece, score] or [piece, score, type]")
        checked.append(row)
    return checked


def _loads(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _is_row(row: Any) -> bool:
    return (
        type(row) is list
        and (len(row) == 2 or (len(row) == 3 and type(row[2]) is str))
        and type(row[0]) is str
        and type(row[1]) in (float, int)
    )


def write_tokenizer_jsonl(model: PlamoUnigram) -> str:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    rows = zip(model.pieces, map(float, model.scores), model.kinds, strict=True)
    return "".join(f"{encode(row)}\n" for row in rows)
