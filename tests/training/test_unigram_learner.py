"""The kernels of unigram training, against the algorithm stated in plain Python."""

import math
import re
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tokenizers_ext.training.learning import unigram_lattice, unigram_learner
from hf_tokenizers_ext.training.learning.pair_index import Words
from hf_tokenizers_ext.training.learning.unigram_lattice import expected_counts
from hf_tokenizers_ext.training.learning.unigram_learner import learn_pieces, log, prune_and_refit
from hf_tokenizers_ext.training.learning.unigram_seeds import seed_lattice
from tests.training.samples import ENGLISH

ALPHABET = " abc"
CORPORA = st.dictionaries(
    st.text("aab c", min_size=1, max_size=9), st.integers(1, 50), min_size=1, max_size=12
)


def segmentations(word, pieces):
    if not word:
        return [[]]
    heads = [word[:end] for end in range(1, len(word) + 1) if word[:end] in pieces]
    return [[head, *rest] for head in heads for rest in segmentations(word[len(head) :], pieces)]


def expectation(words, probabilities):
    counts = dict.fromkeys(probabilities, 0)
    for word, count in words.items():
        ways = segmentations(word, probabilities)
        likelihoods = [math.prod(map(probabilities.get, way)) for way in ways]
        for way, likelihood in zip(ways, likelihoods, strict=True):
            for piece in way:
                counts[piece] += count * likelihood / sum(likelihoods)
    return counts


def maximization(counts):
    return {piece: count / sum(counts.values()) for piece, count in counts.items()}


def one_round(words, counts, size):
    probabilities = maximization(counts)

    def tokens_saved(piece):
        if len(piece) == 1:
            return math.inf
        others = [way for way in segmentations(piece, counts) if len(way) > 1]
        next_best = max(others, key=lambda way: math.prod(map(probabilities.get, way)))
        return counts[piece] * (len(next_best) - 1)

    survivors = sorted(counts, key=tokens_saved, reverse=True)[:size]
    return expectation(words, maximization({piece: counts[piece] for piece in survivors}))


def seeds(words, max_length):
    """Every substring that may be a seed, with its count."""
    counts, befores, afters = Counter(), defaultdict(set), defaultdict(set)
    for word, count in words.items():
        for start in range(len(word)):
            for end in range(start + 2, min(start + max_length, len(word)) + 1):
                counts[word[start:end]] += count
                befores[word[start:end]].add(word[:start])
                afters[word[start:end]].add(word[end:][:1])

    def is_seed(text):
        starts_word, ends_word = text[0] == " " or "" in befores[text], afters[text] & {"", " "}
        if " " in text[1:]:
            return starts_word and ends_word
        one = min(befores[text], key=len)
        endings = (one[start:] for start in range(len(one) + 1))
        context = next(end for end in endings if all(before.endswith(end) for before in befores[text]))
        always_within = re.search(" ?[^ ]*$", context + text).group()
        is_free_before = always_within == text or len(always_within) > max_length
        return len(text) == max_length or (is_free_before and (ends_word or len(afters[text]) > 1))

    return {text: count for text, count in counts.items() if count >= 2 and is_seed(text)}


def as_words(words):
    code_points = np.array([ord(char) for word in words for char in word], np.int32)
    return Words(code_points, np.cumsum([0, *map(len, words)]), np.array(list(words.values())))


def seeded(words, wanted=999, max_length=6):
    code_points = np.array([0, *map(ord, ALPHABET)], np.int32)
    text = unigram_learner._as_text(as_words(words), code_points)
    return seed_lattice(text, len(code_points), 1 + ALPHABET.index(" "), wanted, max_length)


def pieces_of(lattice):
    spans = zip(lattice.places, lattice.lengths, strict=True)
    spelled = ["".join(ALPHABET[s - 1] for s in lattice.text.symbols[at:][:size]) for at, size in spans]
    return [*ALPHABET, *spelled[1 + len(ALPHABET) :]]


@settings(max_examples=60)
@given(CORPORA, st.integers(1, 40), st.integers(2, 7))
def test_the_seeds_are_the_most_frequent_substrings_and_then_the_shortest(words, wanted, max_length):
    lattice, counts = seeded(words, wanted, max_length)
    found = dict(zip(pieces_of(lattice)[len(ALPHABET) :], counts.tolist(), strict=True))
    expected = seeds(words, max_length)
    assert found.items() <= expected.items()
    ranks = sorted((-count, len(text)) for text, count in expected.items())
    assert [(-count, len(text)) for text, count in found.items()] == ranks[:wanted]


@settings(max_examples=60)
@given(CORPORA, st.integers(0, 2**32))
def test_a_round_is_the_textbook_round(words, seed):
    lattice, _ = seeded(words)
    random = np.random.default_rng(seed)
    for _ in range(2):  # The second round runs on a lattice that has been pruned.
        pieces = pieces_of(lattice)
        counts, size = random.uniform(1, 30, 1 + len(pieces)), max(len(pieces) * 2 // 3, len(ALPHABET))
        ours = prune_and_refit(lattice, counts, size)
        expected = one_round(words, dict(zip(pieces, counts[1:], strict=True)), size)
        assert dict(zip(pieces_of(lattice), ours[1:], strict=True)) == pytest.approx(expected, abs=1e-9)


def test_a_word_too_long_for_floating_point_is_counted_exactly():
    lattice, _ = seeded({"ab" * 2000: 3, "ab": 1}, max_length=2)
    assert pieces_of(lattice)[len(ALPHABET) :] == ["ab", "ba"]
    unigram_lattice.keep_pieces(lattice, np.arange(7) < 6)
    counts = expected_counts(lattice, np.array([1, 1, 1e-9, 1e-9, 1, 3e-18]))
    whole = 0.75 * 6001
    assert counts[2:].tolist() == pytest.approx([6001 - whole, 6001 - whole, 0, whole])


def test_the_longest_pieces_overflow_nothing():
    word = "".join(map(chr, range(0x4E00, 0x4E00 + 1024)))
    words = {word: 2, "x": 2**50}
    scores = learn_pieces(as_words(words), dict.fromkeys(word, 2) | {"x": 2**50}, 1030, 512)
    assert len(scores) == 1030 and all(-50 < score <= 0 for score in scores.values())


def test_a_word_longer_than_a_piece_has_a_piece_for_each_part():
    scores = learn_pieces(as_words({"abcdefghijk": 9}), dict.fromkeys("abcdefghijk", 9), 14, 4)
    assert [piece for piece in sorted(scores) if len(piece) > 1] == ["abcd", "efgh", "ijk"]


def test_no_piece_holds_a_character_outside_the_alphabet():
    scores = learn_pieces(as_words({"ab\0ab": 5, "abcab": 5}), {"a": 20, "b": 20}, 99, 16)
    assert scores.keys() == {"ab", "a", "b"}
    assert scores["ab"] > -0.5


def test_the_result_does_not_depend_on_how_the_work_is_shared(monkeypatch):
    words = Counter(" " + word for line in ENGLISH for word in line.split())
    alphabet, results = Counter("".join(words.elements())), []
    for threads, task_size in (1, 1 << 20), (2, 300), (7, 41):
        monkeypatch.setenv("HFTOK_THREADS", str(threads))
        monkeypatch.setattr(unigram_lattice, "TASK_SIZE", task_size)
        results.append(list(learn_pieces(as_words(words), alphabet, 500, 16).items()))
    assert len(results[0]) == 500 and results[0] == results[1] == results[2]


def test_log_is_the_natural_logarithm():
    values = np.geomspace(1e-25, 1, 999)
    assert log(values) == pytest.approx(np.log(values), abs=1e-11)
