from collections import Counter
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tokenizers_ext.training.learning import merge_learner
from hf_tokenizers_ext.training.learning.pair_index import Limits, Words, symbols
from tests.training.textbook import merged


def textbook_merges(pieces, first_new_id, max_merges, min_frequency=1, max_length=None):
    """What the learner computes: count every pair afresh, merge the best one from the left, and repeat."""
    lengths = [1] * first_new_id
    merges = []
    while len(merges) < max_merges:
        counts = Counter()
        for ids, weight in pieces:
            for left, right in pairwise(ids):
                if max_length is None or lengths[left] + lengths[right] <= max_length:
                    counts[left, right] += weight
        best = min(counts, key=lambda pair: (-counts[pair], pair), default=None)
        if best is None or counts[best] < min_frequency:
            break
        merges.append((*best, counts[best]))
        pieces = [(merged(ids, best, len(lengths)), weight) for ids, weight in pieces]
        lengths.append(lengths[best[0]] + lengths[best[1]])
    return merges


def learned(pieces, first_new_id, max_merges, min_frequency=1, max_length=None):
    words = Words(
        np.array([id_ for ids, _ in pieces for id_ in ids], np.int32),
        np.cumsum([0, *(len(ids) for ids, _ in pieces)]),
        np.array([weight for _, weight in pieces], np.int64),
    )
    limits = Limits(min_frequency, max_length)
    return list(merge_learner.learn_merges(words, symbols(first_new_id), max_merges, limits))


def test_a_worked_example():
    a, b, aa, ab = 0, 1, 2, 3
    assert learned([([a, a, a, b], 2), ([a, b], 1)], 2, 10) == [(a, a, 4), (a, b, 3), (aa, ab, 2)]


@settings(max_examples=300)
@given(
    pieces=st.lists(st.tuples(st.lists(st.integers(0, 2), max_size=24), st.integers(1, 4)), max_size=10),
    first_new_id=st.sampled_from([3, 300]),
    max_merges=st.integers(0, 60),
    min_frequency=st.integers(0, 4),
    max_length=st.none() | st.integers(2, 6),
)
def test_equals_the_textbook(pieces, first_new_id, max_merges, min_frequency, max_length):
    arguments = pieces, first_new_id, max_merges, min_frequency, max_length
    assert learned(*arguments) == textbook_merges(*arguments)


def test_goes_on_where_the_last_call_stopped(monkeypatch):
    monkeypatch.setattr(merge_learner, "MERGES_PER_CALL", 7)
    chance = np.random.default_rng(0)
    pieces = [(chance.integers(0, 9, 30).tolist(), int(chance.integers(1, 9))) for _ in range(40)]
    assert learned(pieces, 9, 100) == textbook_merges(pieces, 9, 100)


def test_counts_in_64_bits():
    pieces = [([0, 1], 2**32 + 1), ([2, 2, 2], 2**40), ([1, 0], 5)]
    assert learned(pieces, 3, 9) == [(2, 2, 2**41), (3, 2, 2**40), (0, 1, 2**32 + 1), (1, 0, 5)]
