"""Learn a unigram model (Kudo, 2018): start from many pieces, and by turns fit their probabilities and prune.

All arithmetic is of integers, or is rounded as IEEE 754 prescribes and done in a fixed order. The result is
therefore the same on every CPU, and with any number of threads.
"""

from collections.abc import Callable, Mapping

import numpy as np

from ...runtime.jit.structs import Floats
from .pair_index import Words
from .unigram_lattice import GAP, Lattice, Text, expected_counts, keep_pieces, replacement_sizes
from .unigram_seeds import seed_lattice

# With fewer seeds, common word endings are missed. With more, rare strings crowd out the parts they share.
SEEDS_PER_PIECE, EXTRA_SEEDS = 3, 80_000
SURVIVING = 0.75  # A round of pruning leaves this share of the pieces.
LEAST_COUNT = 0.01  # A piece that is hardly used still needs a probability.
LOG_2 = 0.6931471805599453


def learn_pieces(
    words: Words,
    alphabet: Mapping[str, int],
    size: int,
    max_length: int,
    space: str = " ",
    advance: Callable[[float], None] = lambda _: None,
) -> dict[str, float]:
    """Up to `size` pieces with their log probabilities, from the highest down.

    The ids of `words` are code points, and `space` is how they spell a space. A piece stays within one word,
    and has at most `max_length` characters. `alphabet` has the characters that become pieces, with their
    counts; no piece holds any other. `advance` is told after each round how many pieces are left.

    Beside the arguments, this takes at most 120 bytes for each character and each word, 1 kB for each piece,
    and 20 MB. Each thread adds 8 bytes for each seed, and 82 kB for each character of `max_length`.
    """
    code_points = np.array([0, *map(ord, alphabet)], "<i4")  # A symbol is an index into this array.
    space_symbol = 1 + list(alphabet).index(space) if space in alphabet else GAP
    wanted = SEEDS_PER_PIECE * size + EXTRA_SEEDS
    lattice, seed_counts = seed_lattice(
        _as_text(words, code_points), len(code_points), space_symbol, wanted, max_length
    )
    counts = np.concatenate([[0.0], list(alphabet.values()), seed_counts]) * lattice.lengths
    counts = expected_counts(lattice, probabilities_of(counts))
    while (left := len(counts) - 1) > size:  # The gap is no piece of the vocabulary.
        counts = prune_and_refit(lattice, counts, max(int(SURVIVING * left), size))
        advance(len(counts) - 1)
    pieces = [*alphabet, *_spellings(lattice, code_points)]
    # sentencepiece and GGUF files hold scores in 32 bits, so an export rounds nothing.
    scores = log(probabilities_of(counts))[1:].astype(np.float32)
    return dict(sorted(zip(pieces, scores.tolist(), strict=True), key=lambda row: (-row[1], row[0])))


def prune_and_refit(lattice: Lattice, counts: Floats, size: int) -> Floats:
    """One round: keep the `size` pieces that save the most tokens, and give their new expected counts.

    Without a piece, each of its uses would take the tokens of its next best segmentation. Kudo ranks pieces
    by the likelihood that would be lost instead, which leaves held-out text 1 to 3% longer.
    """
    savings = counts * (replacement_sizes(lattice, log(probabilities_of(counts))) - 1)
    savings[lattice.lengths == 1] = np.inf
    keep = np.zeros(len(counts), bool)
    keep[np.argsort(-savings, kind="stable")[: size + 1]] = True
    keep_pieces(lattice, keep)
    return expected_counts(lattice, probabilities_of(counts[keep]))


def probabilities_of(counts: Floats) -> Floats:
    """The maximization step. Every segmentation passes through each gap, so a gap is certain."""
    counts = np.maximum(counts, LEAST_COUNT)
    probabilities = counts / counts[1:].cumsum()[-1]  # `sum` would leave the order of adding to numpy.
    probabilities[GAP] = 1
    return probabilities


def log(values: Floats) -> Floats:
    """The natural logarithm, by the series of artanh. The last bits of `np.log` differ between CPUs."""
    fractions, exponents = np.frexp(values)
    ratios = (fractions - 1) / (fractions + 1)
    squares, series = ratios * ratios, np.zeros(len(values))
    for power in range(21, 0, -2):
        series = series * squares + 1 / power
    return 2 * ratios * series + exponents * LOG_2


def _as_text(words: Words, code_points: np.ndarray) -> Text:
    symbol_of = np.full(max(words.ids.max(), code_points.max()) + 1, GAP, np.int32)
    symbol_of[code_points[1:]] = np.arange(1, len(code_points))
    return Text(
        symbols=np.insert(symbol_of[words.ids], words.offsets, GAP),
        offsets=words.offsets + np.arange(1, len(words.offsets) + 1),
        counts=words.counts,
    )


def _spellings(lattice: Lattice, code_points: np.ndarray) -> list[str]:
    """The text of each piece that is longer than a character."""
    places, lengths = lattice.places[len(code_points) :], lattice.lengths[len(code_points) :].astype(np.int64)
    ends = lengths.cumsum()
    positions = np.arange(lengths.sum()) + np.repeat(places - (ends - lengths), lengths)
    joined = code_points[lattice.text.symbols[positions]].tobytes().decode("utf-32-le")
    return [joined[end - length : end] for end, length in zip(ends.tolist(), lengths.tolist(), strict=True)]
