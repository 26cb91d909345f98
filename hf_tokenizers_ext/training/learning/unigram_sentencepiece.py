"""Learn unigram pieces with the sentencepiece library, from counted words."""

import io
import re
import tempfile
from array import array
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..counting import MAX_PIECE_BYTES
from ..pre_token_table import PreTokenTable
from ..progress import stage
from ..training_config import TrainingConfig
from .characters import rank_characters
from .merge_learner import learn_merges
from .pair_index import Limits, Words, symbols
from .unigram_alphabet import choose_alphabet

# sentencepiece's 32-bit sums can lose a character that is rarer than one in this many.
ROUNDED_AWAY = 5_000_000
CANDIDATES_PER_PIECE = 3
THREADS = 8  # The number is fixed, because the order in which threads' sums are added changes the scores.

# sentencepiece reads lines of tab-separated fields, so white space goes in disguise. The characters that
# would then be misread are left to the byte fallback, like the three that sentencepiece keeps for itself.
DISGUISES = {" ": "▁", "\t": "␉", "\n": "␊", "\r": "␍"}
RESERVED = frozenset((*DISGUISES.values(), "\0", "\x1f", "▅"))
_WORD_OF_RUN = re.compile("▁?[^▁]+|▁")


def learn_with_sentencepiece(
    config: TrainingConfig, table: PreTokenTable, room: int, max_length: int, mark: str
) -> dict[str, float]:
    """Up to `room` pieces with their scores, from the highest down. `mark` is how the words spell a space."""
    words = [(word.decode().replace(mark, " "), count) for word, count in table]
    words += [(char, 1) for char in config.initial_alphabet]
    if not (runs := _runs_within_alphabet(config, words, room)):
        return {}
    with stage("Learning pieces", config.show_progress):
        scores = _run_sentencepiece(runs, room, max_length)
    return {piece.replace(" ", mark): score for piece, score in scores.items()}


def _runs_within_alphabet(config: TrainingConfig, words: list[tuple[str, int]], room: int) -> Counter[str]:
    """Choose the characters that get a piece, and cut the words at all the others."""
    if refused := RESERVED.intersection(config.initial_alphabet):
        raise ValueError(f"initial_alphabet: sentencepiece cannot learn {min(refused)!r}")
    texts, weights = zip(*words, strict=True)
    code_points = np.frombuffer("".join(texts).encode("utf-32-le"), "<i4")
    characters = Words(code_points, np.cumsum([0, *map(len, texts)]), np.array(weights))
    every = rank_characters(characters, config.initial_alphabet)
    counts = {char: count for char, count in every.items() if char not in RESERVED}
    left_out = every.keys() - choose_alphabet(config, counts, room).keys()
    # White space that is outside the alphabet gets no disguise, and cuts a word as any other character does.
    cut_at = str.maketrans(DISGUISES | dict.fromkeys(left_out, "\0"))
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
    import sentencepiece  # The native backend works without it.

    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        seeds = Path(folder, "candidates.tsv")
        candidates = _candidates(runs, CANDIDATES_PER_PIECE * size, max_length)
        seeds.write_bytes("".join(f"{piece}\t{count}\n" for piece, count in candidates.items()).encode())
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{run}\t{count}" for run, count in sorted(runs.items())),
            input_format="tsv",
            seed_sentencepieces_file=str(seeds),
            seed_sentencepiece_size=len(candidates) + size,  # The characters need room too.
            model_writer=model,
            vocab_size=size + 1,  # sentencepiece insists on an unknown piece.
            hard_vocab_limit=False,
            bos_id=-1,
            eos_id=-1,
            max_sentence_length=3 * MAX_PIECE_BYTES,  # A disguised space takes three bytes.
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
