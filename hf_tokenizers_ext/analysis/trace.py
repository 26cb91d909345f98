"""Why a text got its tokens: the model's steps, replayed in plain Python."""

from collections.abc import Callable
from itertools import accumulate, chain, groupby, pairwise
from typing import Any

from transformers import BatchEncoding

from ..runtime.models.bpe import Bpe
from ..runtime.models.model import Model
from ..runtime.models.plamo import PlamoUnigram
from ..runtime.models.wordpiece import WordPiece
from ..runtime.text.byte_alphabet import spell, unspell
from .tables import Table, quoted
from .vocabulary import Tokenizer, Vocabulary

_RIVALS_SHOWN = 4
_NEIGHBOURS_SHOWN = 8  # on each side of a merge; all of a long piece at every step would fill megabytes


def trace_table(tokenizer: Tokenizer, vocabulary: Vocabulary, encoding: BatchEncoding) -> Table:
    if vocabulary.own is None:
        raise ValueError(
            f"a trace needs a tokenizer that hf_tokenizers_ext.load accepts, not a {type(tokenizer).__name__}"
        )
    by_word = groupby(zip(encoding.word_ids(), encoding["input_ids"], strict=True), key=lambda pair: pair[0])
    model = vocabulary.own.pipeline.model
    return _TRACERS[type(model)](model, vocabulary, [[id for _, id in pairs] for _, pairs in by_word])


def _merge_table(model: Bpe, vocabulary: Vocabulary, words: list[list[int]]) -> Table:
    ranks = {(left, right): rank for rank, (left, right) in enumerate(model.merges)}
    rows = []
    for ids in words:
        content = b"".join(vocabulary.contents[id] for id in ids)
        piece = quoted(content)
        if len(ids) == 1 and ids[0] in vocabulary.added_ids:
            rows.append([piece, "", "added token", piece])
        elif model.ignore_merges and spell(content) in model.vocab:
            rows.append([piece, "", "whole piece", piece])
        else:
            rows += _merge_rows(content, ranks)
    return Table(
        "Merges, lowest rank first", ["Piece", "Rank", "Step", "Result"], rows, text_columns=(0, 2, 3)
    )


def _merge_rows(content: bytes, ranks: dict[tuple[str, str], int]) -> list[list[str]]:
    parts = list(spell(content))
    rows = [[quoted(content), "", "bytes", _joined(parts)]]
    while candidates := [(ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in ranks]:
        rank, at = min(candidates)
        left, right = parts[at : at + 2]
        parts[at : at + 2] = [left + right]
        rows.append(["", str(rank), f"{_joined([left])} + {_joined([right])}", _around(parts, at)])
    rows[-1][-1] = _joined(parts)
    return rows


def _around(parts: list[str], at: int) -> str:
    start, end = max(at - _NEIGHBOURS_SHOWN, 0), at + _NEIGHBOURS_SHOWN + 1
    return f"{'… ' if start else ''}{_joined(parts[start:end])}{' …' if end < len(parts) else ''}"


def _joined(parts: list[str]) -> str:
    return " ".join(quoted(unspell(part)) for part in parts)


def _score_table(model: PlamoUnigram, vocabulary: Vocabulary, words: list[list[int]]) -> Table:
    """Each chosen piece, beside the longest other pieces that start at the same place."""
    ids = list(chain.from_iterable(words))
    scored = {
        vocabulary.contents[id]: score for id, score in enumerate(model.scores) if model.kinds[id] != "BYTE"
    }
    longest = max(map(len, scored), default=0)
    contents = [vocabulary.contents[id] for id in ids]
    text = b"".join(contents)
    rows = []
    for id, content, start in zip(ids, contents, accumulate(map(len, contents), initial=0), strict=False):
        if id in vocabulary.fallback_ids or id >= len(model.scores):
            rows.append([quoted(content), "byte" if id in vocabulary.fallback_ids else "added", ""])
            continue
        prefixes = (text[start:end] for end in range(min(start + longest, len(text)), start, -1))
        rivals = [
            f"{quoted(other)} {scored[other]:.4f}"
            for other in prefixes
            if other in scored and other != content
        ]
        rows.append([quoted(content), f"{model.scores[id]:.4f}", ", ".join(rivals[:_RIVALS_SHOWN])])
    total = sum(
        model.scores[id] for id in ids if id < len(model.scores) and id not in vocabulary.fallback_ids
    )
    title = f"The best segmentation; its pieces score {total:.4f} in all"
    return Table(title, ["Piece", "Score", "Also starting here"], rows, text_columns=(0, 2))


def _match_table(model: WordPiece, vocabulary: Vocabulary, words: list[list[int]]) -> Table:
    rows = [
        [quoted(b"".join(vocabulary.contents[id] for id in ids[taken:])), vocabulary.pieces[ids[taken]]]
        for ids in words
        for taken in range(len(ids))
    ]
    return Table("Longest match first", ["Rest of the word", "Match"], rows, text_columns=(0, 1))


_TRACERS: dict[type[Model], Callable[[Any, Vocabulary, list[list[int]]], Table]] = {
    Bpe: _merge_table,
    PlamoUnigram: _score_table,
    WordPiece: _match_table,
}
