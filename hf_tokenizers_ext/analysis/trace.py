"""Why a text got its tokens: the model's steps, replayed in plain Python."""

from itertools import accumulate, groupby, pairwise
from typing import Any

from ..runtime.byte_alphabet import spell, unspell
from .tables import Table, quoted
from .vocabulary import Tokenizer, Vocabulary, is_ours

_RIVALS_SHOWN = 4
_NEIGHBOURS_SHOWN = 8  # on each side of a merge; all of a long piece at every step would fill megabytes


def trace_table(tokenizer: Tokenizer, vocabulary: Vocabulary, encoding: Any) -> Table:
    if not is_ours(tokenizer):
        raise ValueError(
            f"a trace needs a tokenizer that hf_tokenizers_ext.load accepts, not a {type(tokenizer).__name__}"
        )
    ids = encoding["input_ids"]
    if vocabulary.algorithm == "Unigram":
        return _score_table(tokenizer.model, vocabulary, ids)
    by_word = groupby(zip(encoding.word_ids(), ids, strict=True), key=lambda pair: pair[0])
    words = [[id for _, id in pairs] for _, pairs in by_word]
    if vocabulary.algorithm == "BPE":
        return _merge_table(tokenizer.model, vocabulary, words)
    return _match_table(vocabulary, words)


def _merge_table(model: Any, vocabulary: Vocabulary, words: list[list[int]]) -> Table:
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


def _score_table(model: Any, vocabulary: Vocabulary, ids: list[int]) -> Table:
    """Each chosen piece, beside the longest other pieces that start at the same place."""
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


def _match_table(vocabulary: Vocabulary, words: list[list[int]]) -> Table:
    rows = [
        [quoted(b"".join(vocabulary.contents[id] for id in ids[taken:])), vocabulary.pieces[ids[taken]]]
        for ids in words
        for taken in range(len(ids))
    ]
    return Table("Longest match first", ["Rest of the word", "Match"], rows, text_columns=(0, 1))
