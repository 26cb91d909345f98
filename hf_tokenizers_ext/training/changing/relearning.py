"""A new table of each kind of model, to fit between the steps that surround an old one."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from ...formats.contents import Contents, space_mark
from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.models.bpe import Bpe
from ...runtime.models.character_bpe import CharacterBpe
from ...runtime.models.model import BYTE_TOKENS, Model
from ...runtime.models.plamo import PlamoUnigram, unmatchable_score
from ...runtime.models.sentencepiece import SentencePieceBpe, SentencePieceUnigram
from ...runtime.models.unigram import Unigram
from ...runtime.models.word_level import WordLevel
from ...runtime.models.wordpiece import WordPiece
from ..counting import PreTokenCounts
from ..learning.bpe_trainer import learn_table
from ..learning.pair_index import Limits
from ..learning.unigram_trainer import learn_rows, learn_unigram, unigram_steps
from ..learning.wordpiece_trainer import learn_wordpiece
from ..training_config import TrainingConfig
from .growing_bpe import grow_bpe
from .word_steps import spans_words, word_steps


class Relearner(NamedTuple):
    """How one kind of model is learned anew."""

    # The function gives the recipe's settings that follow from the old model.
    settings_of: Callable[[Any], dict[str, Any]]
    learn: Callable[[Pipeline, Any, TrainingConfig, PreTokenCounts], Model]
    steps: Callable[[Pipeline, TrainingConfig], Preparation] = lambda pipeline, _: pipeline.preparation
    refused: tuple[str, ...] = ()  # Retraining has no use for these settings of the algorithm.
    # The function tells whether the table needs room for all 256 bytes.
    has_bytes: Callable[[Any], bool] = lambda _: True


def _bytes_bpe(pipeline: Pipeline, old: Bpe, config: TrainingConfig, counts: PreTokenCounts) -> Model:
    vocab, merges = learn_table(config, counts)[:2]
    return replace(old, vocab=vocab, merges=merges)


def _character_bpe(
    pipeline: Pipeline, old: CharacterBpe, config: TrainingConfig, counts: PreTokenCounts
) -> Model:
    """A table that is grown from the old one's byte rows and its tokens of a single byte."""
    contents = Contents(pipeline)
    alphabet = [token for token in old.vocab if len(contents.bare(token)) == len(contents.of(token)) == 1]
    first = dict.fromkeys(
        [*config.first_tokens, *map(old.tokens.__getitem__, old.byte_rows), *sorted(alphabet)]
    )
    if config.vocab_size < len(first):
        raise ValueError(f"vocab_size must be at least {len(first)}, for the alphabet and the special tokens")
    vocab = {token: id_ for id_, token in enumerate(first)}
    seed = replace(old, vocab=vocab, merges=[], unk_token=old.unk_token and config.unk_token)
    add = config.vocab_size - len(first)
    limits = Limits(config.min_frequency, config.max_token_length)
    return grow_bpe(pipeline, seed, counts.pieces, add, limits, config.show_progress)[0]


def _wordpiece(pipeline: Pipeline, old: WordPiece, config: TrainingConfig, counts: PreTokenCounts) -> Model:
    new = learn_wordpiece(config, counts.pieces)
    return replace(old, vocab=new.vocab, unk_token=new.unk_token)


def _word_level(pipeline: Pipeline, old: WordLevel, config: TrainingConfig, counts: PreTokenCounts) -> Model:
    ranked = sorted((-count, word.decode()) for word, count in counts.pieces if count >= config.min_frequency)
    tokens = list(dict.fromkeys([*config.first_tokens, *(word for _, word in ranked)]))
    kept = tokens[: max(config.vocab_size, len(config.first_tokens))]
    return WordLevel({token: id_ for id_, token in enumerate(kept)}, str(config.unk_token))


def _plamo(pipeline: Pipeline, old: PlamoUnigram, config: TrainingConfig, counts: PreTokenCounts) -> Model:
    new = learn_unigram(config, counts.pieces)
    return replace(old, pieces=new.pieces, scores=new.scores, kinds=new.kinds)


def _unigram(pipeline: Pipeline, old: Unigram, config: TrainingConfig, counts: PreTokenCounts) -> Model:
    if old.byte_fallback:  # Without pieces for its characters, the text "<0x41>" would give that byte's row.
        config = config.replace(initial_alphabet=sorted({*config.initial_alphabet, *"".join(BYTE_TOKENS)}))
    rows = [
        (piece, unmatchable_score(piece) if kind == "BYTE" else score)
        for piece, score, kind in learn_rows(config, counts.pieces, space_mark(pipeline), old.byte_fallback)
    ]
    pieces, scores = zip(*rows, strict=True)
    unknown = pieces.index(config.unk_token) if config.unk_token else None
    return Unigram(pieces, scores, unknown, old.byte_fallback)


def _words(pipeline: Pipeline, config: TrainingConfig) -> Preparation:
    return word_steps(pipeline)


def _merging(algorithm: str, **settings: Any) -> dict[str, Any]:
    """As in transformers, even a pair that occurs once may be merged."""
    return {"algorithm": algorithm, "min_frequency": 0, **settings}


RELEARNERS: dict[type[Model], Relearner] = {
    Bpe: Relearner(lambda _: _merging("bpe"), _bytes_bpe),
    CharacterBpe: Relearner(
        lambda _: _merging("bpe"),
        _character_bpe,
        _words,
        refused=("backend", "log_merges"),
        has_bytes=lambda _: False,
    ),
    WordPiece: Relearner(
        lambda old: _merging("wordpiece", continuing_subword_prefix=old.continuing_subword_prefix), _wordpiece
    ),
    WordLevel: Relearner(
        lambda _: _merging("wordpiece"),
        _word_level,
        refused=("backend", "max_token_length", "limit_alphabet", "initial_alphabet"),
    ),
    Unigram: Relearner(
        lambda _: {"algorithm": "unigram"},
        _unigram,
        _words,
        refused=("span_words",),
        has_bytes=attrgetter("byte_fallback"),
    ),
    PlamoUnigram: Relearner(
        lambda old: {"algorithm": "unigram", "span_words": spans_words(old)},
        _plamo,
        lambda _, config: unigram_steps(config),
    ),
}
RELEARNERS |= {SentencePieceBpe: RELEARNERS[CharacterBpe], SentencePieceUnigram: RELEARNERS[Unigram]}
