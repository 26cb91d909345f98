import pickle
import threading
from collections import Counter

import numpy as np
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from hf_tokenizers_ext import TrainingConfig, train
from hf_tokenizers_ext.corpus import Source
from hf_tokenizers_ext.corpus.reading import line_blocks, parts
from hf_tokenizers_ext.runtime.steps.patterns.named import PATTERNS
from hf_tokenizers_ext.training import count_pieces, counting
from hf_tokenizers_ext.training.pre_token_table import WORD, PreTokenTable
from tests.training.samples import ENGLISH, JAPANESE, LINES, saved_files


def counted(texts, scheduler=None, **settings):
    config = TrainingConfig(show_progress=False, **settings)
    return {piece.decode(): count for piece, count in count_pieces(config, texts, scheduler=scheduler).pieces}


@given(st.lists(st.text("a\0", min_size=1, max_size=20).map(str.encode) | st.binary(min_size=1), max_size=60))
def test_the_table_is_a_counter(pieces):
    table = PreTokenTable(1, 1)
    offsets = np.cumsum([0, *map(len, pieces)])
    table.add(
        np.frombuffer(bytearray(b"".join(pieces) + b"\xff" * WORD), np.uint8),
        offsets[:-1],
        offsets[1:],
        np.full(len(pieces), 3),
    )
    table.update(pickle.loads(pickle.dumps(table)))
    assert list(table) == [(piece, 6 * count) for piece, count in Counter(pieces).items()]


def test_running_text_is_counted_in_order_of_first_appearance_while_the_table_grows():
    chance = np.random.default_rng(0)
    letters = [chance.integers(0, 3, length, np.uint8).tobytes() for length in chance.integers(1, 20, 5000)]
    pieces = [letters[rank % len(letters)] for rank in chance.zipf(1.2, 30_000)]
    text = np.frombuffer(bytearray(b"".join(pieces) + b"\xff" * WORD), np.uint8)
    offsets, table = np.cumsum([0, *map(len, pieces)]), PreTokenTable(1, 1)
    for weight in 2**40, 1:
        table.count(text, offsets[:-1], offsets[1:], weight)
        table.free_slots()
    assert list(table) == [(piece, (2**40 + 1) * count) for piece, count in Counter(pieces).items()]


def test_the_table_makes_room_for_spans_in_any_order():
    """A normalizer writes the texts that it changes after all the others, so their spans come out of turn."""
    text, table = np.frombuffer(bytearray(b"ab" + b"c" * 30 + b"\xff" * WORD), np.uint8), PreTokenTable(1, 20)
    table.count(text, [1, 2, 0], [2, 32, 1], 1)
    assert list(table) == [(b"b", 1), (b"c" * 30, 1), (b"a", 1)]


@given(st.lists(st.text("aAÉ字 .", min_size=1).map("{}b".format), min_size=1, max_size=8))
def test_normalized_and_unchanged_texts_are_counted_together(texts):
    words = regex.findall(r"[aéb]+|字|\.", " ".join(texts).lower())
    assert counted(texts, algorithm="wordpiece", lowercase=True) == Counter(words)


@pytest.fixture
def many_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "plan_parts", lambda sources: parts.plan_parts(sources, 10_000))
    monkeypatch.setattr(line_blocks, "BATCH_BYTES", 2000)
    (path := tmp_path / "text.txt").write_text("".join(LINES), encoding="utf-8")
    return path


@pytest.mark.parametrize("max_pieces", [None, 300])
def test_64_threads_count_what_one_does(max_pieces, many_parts, monkeypatch):
    results = []
    for threads in "1", "64":
        monkeypatch.setenv("HFTOK_THREADS", threads)
        counts = count_pieces(TrainingConfig(show_progress=False, max_pieces=max_pieces), many_parts)
        results.append((list(counts.pieces), counts.read))
    assert results[0] == results[1]


def test_many_readers_name_the_first_bad_row_and_then_stop(many_parts, monkeypatch):
    monkeypatch.setenv("HFTOK_THREADS", "64")
    many_parts.write_bytes((b"a line\n" * 3000 + b"\xff\n") * 20)
    with pytest.raises(ValueError, match="line 3001: byte 0xFF"):
        counted(many_parts)
    assert not [each for each in threading.enumerate() if each.name.startswith(("hftok-count", "hftok-read"))]


@pytest.mark.parametrize("pattern", ["gpt2", "cl100k"])
def test_counts_what_the_pattern_finds(pattern):
    texts = ENGLISH + JAPANESE
    expected = Counter(piece for text in texts for piece in regex.findall(PATTERNS[pattern], text))
    assert counted(texts, pattern=pattern) == expected


def test_special_tokens_are_not_text():
    assert counted(["one</s>two<s>one"]) == {"one": 2, "two": 1}


def test_word_counts_and_weights_multiply(tmp_path):
    (tmp_path / "words.counts").write_text(" cat\t5000000000\n dog's\t7\n cat\t1\n")
    (tmp_path / "text.txt").write_text("a dog\n")
    sources = [Source(tmp_path / "words.counts"), Source(tmp_path / "text.txt", weight=3)]
    assert counted(sources) == {" cat": 5_000_000_001, " dog": 10, "'s": 7, "a": 3, "\n": 3}


def test_a_long_piece_is_cut_between_characters():
    assert counted(["字" * 10_000]) == {"字" * 1365: 7, "字" * 445: 1}


def test_a_long_piece_is_cut_in_a_text_that_the_normalizer_changed():
    assert max(map(len, counted(["a", "e\u0301" + "x" * 5000, "b"], normalizer="nfc"))) < 4096


def test_counts_whose_sums_would_overflow_are_refused(tmp_path):
    (path := tmp_path / "words.counts").write_text(f"{'a' * 99}\t{10**17}\n", encoding="utf-8")
    with pytest.raises(ValueError, match="counts are too large"):
        counted(path, algorithm="unigram")


def test_text_without_spaces_takes_bounded_memory(monkeypatch):
    monkeypatch.setattr(counting, "MAX_DISTINCT_BYTES", 100_000)
    sizes = []
    update = PreTokenTable.update
    monkeypatch.setattr(
        PreTokenTable, "update", lambda self, other: (update(self, other), sizes.append(len(self.text)))
    )

    def letters():
        chance = np.random.default_rng(0)
        return (chance.integers(97, 123, 1 << 20, np.uint8).tobytes().decode() for _ in range(12))

    with pytest.warns(UserWarning, match="rarest are left out"):
        first, again, other = (counted(letters(), seed=seed) for seed in (0, 0, 1))
    assert 90_000 < sum(map(len, first)) <= 100_000
    assert max(sizes) < 5 << 20  # two batches, of 12 MiB in all
    assert first == again != other


def test_max_pieces_keeps_the_most_frequent():
    every, some = counted(ENGLISH), counted(ENGLISH, max_pieces=50)
    assert some.items() <= every.items()
    assert sorted(some.values()) == sorted(every.values())[-50:]


def test_sample_bytes_draws_from_the_whole_corpus_by_the_seed():
    texts = ["early "] * 5000 + ["later "] * 5000
    first, again, other = (counted(texts, sample_bytes=6000, seed=seed) for seed in (0, 0, 1))
    assert first["early"] + first["later"] == 1000
    assert 400 < first["early"] < 600
    assert first == again != other


def test_a_cluster_counts_and_trains_the_same(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(counting, "plan_parts", lambda sources: parts.plan_parts(sources, 50_000))
    path = tmp_path / "text.txt"
    path.write_text("".join(LINES), encoding="utf-8")
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        for cap in (None, 300):
            there = counted(path, cluster.scheduler_address, max_pieces=cap)
            assert list(there.items()) == list(counted(path, max_pieces=cap).items())
        unigram = TrainingConfig(algorithm="unigram", vocab_size=600, data=path, show_progress=False)
        there = train(unigram, scheduler=cluster.scheduler_address)
        assert saved_files(there, tmp_path / "there") == saved_files(train(unigram), tmp_path / "here")
        with pytest.raises(ValueError, match="no texts from Python"):
            counted(ENGLISH, cluster.scheduler_address)
