"""A lossless unigram model, learned by sentencepiece: no normalisation, plain spaces, byte fallback."""

import io
import re
import tempfile
from array import array
from collections import Counter
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

import numpy as np
import sentencepiece

from ...runtime.engine.pipeline import Pipeline, Preparation
from ...runtime.models.model import BYTE_TOKENS
from ...runtime.models.plamo import PlamoUnigram
from ...runtime.steps.pre_tokenizers import Split
from ..counting import MAX_PIECE_BYTES
from ..pre_token_table import PreTokenTable
from ..progress import stage
from ..training_config import TrainingConfig
from .alphabet import rank_characters
from .merge_learner import learn_merges
from .pair_index import Limits, Words, symbols
from .template import bos_eos_template_of

# No piece reaches out of a word (or of a run of words), a number, a run of symbols or one of white space.
_NOT_WORDS = r" ?\p{N}+| ?[^\s\p{L}\p{M}\p{N}]+|\s+(?!\S)|\s+"
WORDS = r" ?[\p{L}\p{M}]+|" + _NOT_WORDS
PHRASES = r"(?: ?[\p{L}\p{M}]+){1,64}|" + _NOT_WORDS

COVERAGE = 0.9999  # the characters that make up the rest of the text are left to the byte fallback
ROUNDED_AWAY = 5_000_000  # sentencepiece's 32-bit sums can lose a character rarer than one in so many
DEFAULT_PIECE_LENGTH = 16
CANDIDATES_PER_PIECE = 3
THREADS = 8  # fixed, because the order in which threads' sums are added changes the scores

# sentencepiece reads lines of tab-separated fields, so white space goes in disguise. The characters that
# would then be misread are left to the byte fallback, like the three that it keeps for itself.
DISGUISES = {" ": "▁", "\t": "␉", "\n": "␊", "\r": "␍"}
RESERVED = frozenset((*DISGUISES.values(), "\0", "\x1f", "▅"))
_WORD_OF_RUN = re.compile("▁?[^▁]+|▁")


def unigram_steps(config: TrainingConfig) -> Preparation:
    return Preparation(pre_tokenizers=(Split(PHRASES if config.span_words else WORDS),))


def unigram_pipeline(config: TrainingConfig, pieces: PreTokenTable) -> Pipeline:
    """The text is split only for learning. Encoding searches all of it at once."""
    return Pipeline((), (), learn_unigram(config, pieces), bos_eos_template_of(config))


def learn_unigram(config: TrainingConfig, pieces: PreTokenTable) -> PlamoUnigram:
    texts, scores, kinds = zip(*learn_rows(config, pieces), strict=True)
    return PlamoUnigram(texts, scores, kinds)


def learn_rows(
    config: TrainingConfig, pieces: PreTokenTable, mark: str = " ", with_bytes: bool = True
) -> list[tuple[str, float, str]]:
    """Piece, score and kind: the special tokens, the 256 bytes, then the pieces from the highest score down.

    `mark` is how the words spell a space, and so how the pieces do.
    """
    first = config.first_tokens
    kinds_of_first = dict.fromkeys(config.added_tokens, "USER_DEFINED") | {config.unk_token: "UNKNOWN"}
    rows = [(token, 0.0, kinds_of_first.get(token, "CONTROL")) for token in first]
    rows += [(piece, 0.0, "BYTE") for piece in BYTE_TOKENS if with_bytes]
    room = config.vocab_size - len(rows)
    words = [(piece.decode().replace(mark, " "), count) for piece, count in pieces] + [
        (char, 1) for char in config.initial_alphabet
    ]
    if runs := _runs_within_alphabet(config, words, room):
        with stage("Learning pieces", config.show_progress):
            scores = _run_sentencepiece(runs, room, config.max_token_length or DEFAULT_PIECE_LENGTH)
        rows += [
            (piece.replace(" ", mark), score, "NORMAL")
            for piece, score in scores.items()
            if piece not in first
        ]
    return rows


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

    # The right side wins: white space outside the alphabet is cut like any other character.
    cut_at = str.maketrans(DISGUISES | dict.fromkeys(every.keys() - list(counts)[:size], "\0"))
    least = sum(counts.values()) // ROUNDED_AWAY
    words = words + [(char, least) for char, count in counts.items() if count < least]
    runs: Counter[str] = Counter()
    for word, count in words:
        for run in filter(None, word.translate(cut_at).split("\0")):
            runs[run] += count
    return runs


def _candidates(runs: Counter[str], wanted: int, max_length: int) -> dict[str, int]:
    """The pieces to choose from, with their counts: what BPE makes of characters, and of whole words.

    sentencepiece can find candidates itself, but only by writing each run out as often as it was counted,
    and it then misses the words that are not also the start of a longer one.
    """
    words: Counter[str] = Counter()
    for run, count in runs.items():
        for word in _WORD_OF_RUN.findall(run):
            words[word] += count
    return _merged(runs, _WORD_OF_RUN.findall, wanted, max_length) | _merged(words, list, wanted, max_length)


def _merged(
    counts: Counter[str], split: Callable[[str], list[str]], wanted: int, max_length: int
) -> dict[str, int]:
    numbers: dict[str, int] = {}
    ids, offsets = array("i"), [0]
    for text in counts:
        ids.extend(numbers.setdefault(symbol, len(numbers)) for symbol in split(text))
        offsets.append(len(ids))
    tokens, found = list(numbers), {}
    words = Words(
        np.asarray(ids, np.int32), np.array(offsets, np.int64), np.fromiter(counts.values(), np.int64)
    )
    for left, right, count in learn_merges(words, symbols(len(tokens)), wanted, Limits(2, max_length)):
        tokens.append(tokens[left] + tokens[right])
        found[tokens[-1]] = count
    return found


def _run_sentencepiece(runs: Counter[str], size: int, max_length: int) -> dict[str, float]:
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        seeds = Path(folder, "candidates.tsv")
        candidates = _candidates(runs, CANDIDATES_PER_PIECE * size, max_length)
        seeds.write_bytes("".join(f"{piece}\t{count}\n" for piece, count in candidates.items()).encode())
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{run}\t{count}" for run, count in sorted(runs.items())),
            input_format="tsv",
            seed_sentencepieces_file=str(seeds),
            seed_sentencepiece_size=len(candidates) + size,  # room for the characters too
            model_writer=model,
            vocab_size=size + 1,  # it insists on an unknown piece
            hard_vocab_limit=False,
            bos_id=-1,
            eos_id=-1,
            max_sentence_length=3 * MAX_PIECE_BYTES,  # a disguised space takes three bytes
            max_sentencepiece_length=max_length,
            num_threads=THREADS,
            minloglevel=2,
            # The text is already split, and stays exactly as it is.
            character_coverage=1.0,
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            split_by_whitespace=False,
            split_by_unicode_script=False,
            split_by_number=False,
        )
    learned = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    unmask = str.maketrans({disguise: char for char, disguise in DISGUISES.items()})
    return {
        learned.id_to_piece(row).translate(unmask): learned.get_score(row) for row in range(1, len(learned))
    }
