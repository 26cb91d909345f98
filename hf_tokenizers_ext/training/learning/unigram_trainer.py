"""A lossless unigram vocabulary from word counts: no normalization, plain spaces, and byte fallback."""

from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.models.model import BYTE_TOKENS
from ...runtime.models.plamo import PlamoUnigram
from ...runtime.steps.pre_tokenizers import Split
from ..pre_token_table import PreTokenTable
from ..progress import stage
from ..training_config import TrainingConfig
from .characters import characters_of, rank_characters
from .template import bos_eos_template_of
from .unigram_alphabet import choose_alphabet
from .unigram_learner import learn_pieces
from .unigram_sentencepiece import learn_with_sentencepiece

# No piece reaches out of a word (or of a run of words), a run of digits and symbols, or one of white space.
_WORD, _SPACES = r" ?[\p{L}\p{M}]+", r"\s+(?!\S)|\s+"
# Stored recipes name the backend "sentencepiece", and were trained with digits and symbols kept apart.
_NOT_LETTERS = {"native": r" ?[^\s\p{L}\p{M}]+", "sentencepiece": r" ?\p{N}+| ?[^\s\p{L}\p{M}\p{N}]+"}

DEFAULT_PIECE_LENGTH = 16


def unigram_steps(config: TrainingConfig) -> Preparation:
    """How the corpus is split for counting."""
    words = f"(?:{_WORD}){{1,64}}" if config.span_words else _WORD
    return Preparation(
        pre_tokenizers=(Split(f"{words}|{_NOT_LETTERS[config.backend or 'native']}|{_SPACES}"),)
    )


def unigram_pipeline(config: TrainingConfig, words: PreTokenTable) -> tuple[Pipeline, TrainingConfig]:
    """The learned pipeline, and a recipe that repeats it at the size that was reached.

    The pipeline has no pre-tokenizer: text is split only for learning, and is encoded as a whole.
    """
    model = learn_unigram(config, words)
    lengths = [len(piece) for piece, kind in zip(model.pieces, model.kinds, strict=True) if kind == "NORMAL"]
    # At the size that was reached, the default alphabet would get only half of the learned pieces.
    default_room = max(len(lengths) // 2, len(set(config.initial_alphabet)))
    if not config.limit_alphabet and lengths.count(1) > default_room:
        config = config.replace(limit_alphabet=lengths.count(1))
    return Pipeline((), (), model, bos_eos_template_of(config)), config


def learn_unigram(config: TrainingConfig, words: PreTokenTable) -> PlamoUnigram:
    """The rows of `learn_rows`, as a model that follows PLaMo's rule."""
    pieces, scores, kinds = zip(*learn_rows(config, words), strict=True)
    return PlamoUnigram(pieces, scores, kinds)


def learn_rows(
    config: TrainingConfig, words: PreTokenTable, mark: str = " ", with_bytes: bool = True
) -> list[tuple[str, float, str]]:
    """Piece, score and kind: the special tokens, the 256 bytes, then the pieces from the highest score down.

    `mark` is how the words spell a space, and so how the pieces do.
    """
    kinds = dict.fromkeys(config.added_tokens, "USER_DEFINED") | {config.unk_token: "UNKNOWN"}
    rows = [(token, 0.0, kinds.get(token, "CONTROL")) for token in config.first_tokens]
    rows += [(piece, 0.0, "BYTE") for piece in BYTE_TOKENS if with_bytes]
    learn = learn_with_sentencepiece if config.backend == "sentencepiece" else _learn_natively
    room, max_length = config.vocab_size - len(rows), config.max_token_length or DEFAULT_PIECE_LENGTH
    scores, taken = learn(config, words, room, max_length, mark), {piece for piece, _, _ in rows}
    return rows + [(piece, score, "NORMAL") for piece, score in scores.items() if piece not in taken]


def _learn_natively(
    config: TrainingConfig, table: PreTokenTable, room: int, max_length: int, mark: str
) -> dict[str, float]:
    words, initial = characters_of(table), [char.replace(" ", mark) for char in config.initial_alphabet]
    if not (alphabet := choose_alphabet(config, rank_characters(words, initial), room)):
        return {}
    with stage("Learning pieces", config.show_progress) as advance:
        return learn_pieces(words, alphabet, room, max_length, mark, advance)
