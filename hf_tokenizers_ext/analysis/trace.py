"""Why a text got its tokens: the model's steps, replayed in plain Python."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, groupby, pairwise
from typing import Any

from transformers import BatchEncoding

from ..formats.contents import space_mark
from ..runtime.engine.pipeline import Pipeline
from ..runtime.models.bpe import Bpe
from ..runtime.models.character_bpe import CharacterBpe
from ..runtime.models.model import Model
from ..runtime.models.plamo import PlamoUnigram
from ..runtime.models.sentencepiece import SentencePieceBpe, SentencePieceUnigram
from ..runtime.models.unigram import Unigram
from ..runtime.models.word_level import WordLevel
from ..runtime.models.wordpiece import WordPiece
from ..runtime.text.byte_alphabet import unspell
from .tables import Table, quoted
from .vocabulary import Tokenizer, Vocabulary

Ranks = dict[tuple[str, str], int]

_RIVALS_SHOWN = 4
# A step shows this many parts on each side of its merge, because a whole long word would fill megabytes.
_NEIGHBORS_SHOWN = 8


def trace_table(tokenizer: Tokenizer, vocabulary: Vocabulary, encoding: BatchEncoding) -> Table:
    if vocabulary.own is None:
        raise ValueError(
            f"a trace needs a tokenizer that the kernels can run, not a {type(tokenizer).__name__}"
        )
    by_word = groupby(zip(encoding.word_ids(), encoding["input_ids"], strict=True), key=lambda pair: pair[0])
    pipeline, words = vocabulary.own.pipeline, [[id for _, id in pairs] for _, pairs in by_word]
    return _TRACERS[type(pipeline.model)](pipeline, pipeline.model, vocabulary, words)


def replay_merges(model: Bpe, ranks: Ranks, parts: list[str]) -> Iterator[tuple[int, int]]:
    """Merge `parts` in place, the textbook way. Yields the rank and the place of each merge made."""
    while candidates := [(ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in ranks]:
        rank, at = min(candidates)
        parts[at : at + 2] = [model.merged(parts[at], parts[at + 1])]
        yield rank, at


def ranks_of(model: Bpe) -> Ranks:
    return {(left, right): rank for rank, (left, right) in enumerate(model.merges)}


def _merge_table(pipeline: Pipeline, model: Bpe, vocabulary: Vocabulary, words: list[list[int]]) -> Table:
    ranks, mark, is_byte_level = ranks_of(model), space_mark(pipeline), pipeline.is_byte_level
    not_spelled = {*model.byte_rows, model.unknown_id}

    def joined(parts: Sequence[str]) -> str:
        return " ".join(quoted(unspell(part) if is_byte_level else part.encode()) for part in parts)

    rows = []
    for ids in chain.from_iterable(_cut_before(mark, ids, vocabulary) for ids in words):
        piece, tokens = (
            quoted(b"".join(vocabulary.contents[id] for id in ids)),
            [vocabulary.pieces[id] for id in ids],
        )
        if len(ids) == 1 and ids[0] in vocabulary.added_ids - not_spelled:
            rows.append([piece, "", "added token", piece])
        elif len(ids) == 1 and model.ignore_merges:
            rows.append([piece, "", "whole piece", piece])
        else:
            parts = []
            for id, token in zip(ids, tokens, strict=True):
                parts += [token] if id in not_spelled else model.symbols_of(token)
            rows.append([piece, "", "bytes" if is_byte_level else "characters", joined(parts)])
            for rank, at in replay_merges(model, ranks, parts):
                start, end = max(at - _NEIGHBORS_SHOWN, 0), at + _NEIGHBORS_SHOWN + 1
                around = (
                    f"{'… ' if start else ''}{joined(parts[start:end])}{' …' if end < len(parts) else ''}"
                )
                rows.append(
                    ["", str(rank), " + ".join(joined([part]) for part in model.merges[rank]), around]
                )
            rows[-1][-1] = joined(parts)
    return Table(
        "Merges, lowest rank first", ["Piece", "Rank", "Step", "Result"], rows, text_columns=(0, 2, 3)
    )


def _cut_before(mark: str, ids: list[int], vocabulary: Vocabulary) -> list[list[int]]:
    """Cut before each token that starts with `mark`, since without pre-tokens a whole text is one word."""
    starts = [at for at in range(1, len(ids)) if vocabulary.pieces[ids[at]].startswith(mark)]
    return [ids[start:end] for start, end in pairwise([0, *starts, len(ids)])]


def _score_table(
    pipeline: Pipeline, model: PlamoUnigram | Unigram, vocabulary: Vocabulary, words: list[list[int]]
) -> Table:
    """Each chosen piece, beside the longest other pieces that start at the same place."""
    ids = list(chain.from_iterable(words))
    unscored = dict.fromkeys(vocabulary.fallback_ids, "byte") | {model.unknown_id: "unknown"}
    scored = {vocabulary.contents[id]: score for id, score in enumerate(model.scores) if id not in unscored}
    longest = max(map(len, scored), default=0)
    contents = [vocabulary.contents[id] for id in ids]
    text = b"".join(contents)
    rows = []
    for id, content, start in zip(ids, contents, accumulate(map(len, contents), initial=0), strict=False):
        if id in unscored or id >= len(model.scores):
            rows.append([quoted(content), unscored.get(id, "added"), ""])
            continue
        prefixes = (text[start:end] for end in range(min(start + longest, len(text)), start, -1))
        rivals = [
            f"{quoted(other)} {scored[other]:.4f}"
            for other in prefixes
            if other in scored and other != content
        ]
        rows.append([quoted(content), f"{model.scores[id]:.4f}", ", ".join(rivals[:_RIVALS_SHOWN])])
    total = sum(model.scores[id] for id in ids if id < len(model.scores) and id not in unscored)
    title = f"The best segmentation; its pieces score {total:.4f} in all"
    return Table(title, ["Piece", "Score", "Also starting here"], rows, text_columns=(0, 2))


def _match_table(pipeline: Pipeline, model: Model, vocabulary: Vocabulary, words: list[list[int]]) -> Table:
    rows = [
        [quoted(b"".join(vocabulary.contents[id] for id in ids[taken:])), vocabulary.pieces[ids[taken]]]
        for ids in words
        for taken in range(len(ids))
    ]
    return Table("Longest match first", ["Rest of the word", "Match"], rows, text_columns=(0, 1))


def _word_table(pipeline: Pipeline, model: Model, vocabulary: Vocabulary, words: list[list[int]]) -> Table:
    rows = [[vocabulary.pieces[id], "no" if id == model.unknown_id else "yes"] for (id,) in words]
    return Table("Each word is one token", ["Token", "Known"], rows, text_columns=(0, 1))


_TRACERS: dict[type[Model], Callable[[Pipeline, Any, Vocabulary, list[list[int]]], Table]] = {
    Bpe: _merge_table,
    CharacterBpe: _merge_table,
    PlamoUnigram: _score_table,
    SentencePieceBpe: _merge_table,
    SentencePieceUnigram: _score_table,
    Unigram: _score_table,
    WordLevel: _word_table,
    WordPiece: _match_table,
}
