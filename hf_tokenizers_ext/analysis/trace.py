"""Why a text got its tokens: the model's steps, replayed in plain Python."""

from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise
from typing import Any

from ..runtime.byte_alphabet import spell, unspell
from .tables import Table, quoted
from .vocabulary import Tokenizer, Vocabulary, is_ours

_RIVALS_SHOWN = 4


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
            rows.append([piece, "", "bytes", _joined(list(spell(content)))])
            for pair, parts in _merge_steps(spell(content), ranks):
                merge = " + ".join(quoted(unspell(part)) for part in pair)
                rows.append(["", str(ranks[pair]), merge, _joined(parts)])
    return Table(
        "Merges, lowest rank first", ["Piece", "Rank", "Step", "Result"], rows, text_columns=(0, 2, 3)
    )


def _merge_steps(
    piece: str, ranks: dict[tuple[str, str], int]
) -> Iterator[tuple[tuple[str, str], list[str]]]:
    parts = list(piece)
    while candidates := [(ranks[pair], at, pair) for at, pair in enumerate(pairwise(parts)) if pair in ranks]:
        _, at, pair = min(candidates)
        parts = [*parts[:at], "".join(pair), *parts[at + 2 :]]
        yield pair, parts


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
