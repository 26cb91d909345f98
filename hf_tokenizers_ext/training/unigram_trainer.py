"""A lossless unigram model, learned by sentencepiece: no normalisation, plain spaces, byte fallback."""

import io
from collections import Counter
from itertools import accumulate

import sentencepiece

from ..runtime.bpe_model import BpeModel
from ..runtime.unigram_model import UnigramModel
from .alphabet import rank_characters
from .counting import MAX_PIECE_BYTES, WHOLE_TEXT
from .piece_table import PieceTable
from .progress import stage
from .training_config import TrainingConfig

# What is counted: a word with the space before it, or a run of white space.
WORDS = r" ?[^ \t\r\n]+|[ \t\r\n]+(?![^ \t\r\n])|[ \t\r\n]+"

COVERAGE = 0.9999  # the characters that make up the rest of the text are left to the byte fallback
DEFAULT_PIECE_LENGTH = 16
THREADS = 8  # fixed, because the order in which threads' sums are added changes the scores

# sentencepiece writes a space as ▁, and gives a meaning of its own to a tab, NUL and ▅. So a tab goes in
# disguise, and the characters that would be misread are left to the byte fallback.
SPACE, TAB = "▁", "\x1f"
RESERVED = frozenset((SPACE, TAB, "\0", "▅"))


def unigram_splitter(span_words: bool) -> BpeModel:
    return BpeModel({}, [], pattern=WHOLE_TEXT if span_words else WORDS)


def learn_unigram(config: TrainingConfig, pieces: PieceTable) -> UnigramModel:
    """Ids go to the special tokens, then the 256 bytes, then the pieces from the highest score down."""
    rows = [
        (token, 0.0, "UNKNOWN" if token == config.unk_token else "CONTROL") for token in config.special_tokens
    ]
    rows += [(f"<0x{byte:02X}>", 0.0, "BYTE") for byte in range(256)]
    room = config.vocab_size - len(rows)
    words = [(piece.decode(), count) for piece, count in pieces] + [
        (char, 1) for char in config.initial_alphabet
    ]
    if runs := _runs_within_alphabet(config, words, room):
        with stage("Learning pieces", config.show_progress):
            scores = _run_sentencepiece(runs, room, config.max_token_length or DEFAULT_PIECE_LENGTH)
        rows += [
            (piece, score, "NORMAL") for piece, score in scores.items() if piece not in config.special_tokens
        ]
    return UnigramModel(*map(list, zip(*rows, strict=True)))


def _runs_within_alphabet(config: TrainingConfig, words: list[tuple[str, int]], room: int) -> Counter[str]:
    """Choose the characters that get a piece, and cut the words at all the others."""
    if refused := RESERVED.intersection(config.initial_alphabet):
        raise ValueError(f"initial_alphabet: sentencepiece cannot learn {min(refused)!r}")
    every = rank_characters(words, config.initial_alphabet)
    counts = {char: count for char, count in every.items() if char not in RESERVED}
    enough = COVERAGE * sum(counts.values())
    covering = 1 + sum(covered < enough for covered in accumulate(counts.values()))
    size = min(
        config.limit_alphabet or max(min(covering, room // 2), len(set(config.initial_alphabet))), len(counts)
    )
    if size > room:
        raise ValueError(f"an alphabet of {size:,} needs a vocab_size of {config.vocab_size - room + size:,}")

    # The right side wins: a tab outside the alphabet is cut like any other character.
    cut_at = str.maketrans({"\t": TAB} | dict.fromkeys(every.keys() - list(counts)[:size], "\0"))
    runs: Counter[str] = Counter()
    for word, count in words:
        for run in filter(None, word.translate(cut_at).split("\0")):
            runs[run] += count
    return runs


def _run_sentencepiece(runs: Counter[str], size: int, max_length: int) -> dict[str, float]:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{run}\t{count}" for run, count in sorted(runs.items())),
        input_format="tsv",
        model_writer=model,
        vocab_size=size + 1,  # it insists on an unknown piece
        hard_vocab_limit=False,
        bos_id=-1,
        eos_id=-1,
        character_coverage=1.0,
        max_sentence_length=MAX_PIECE_BYTES,
        max_sentencepiece_length=max_length,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        split_by_whitespace=False,  # counting has done that, where it is wanted
        num_threads=THREADS,
        minloglevel=2,
    )
    learned = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return {
        learned.id_to_piece(row).replace(SPACE, " ").replace(TAB, "\t"): learned.get_score(row)
        for row in range(1, len(learned))
    }
