import ctypes
import mmap
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken

from hf_tokenizers_ext.runtime.engine import long_texts
from hf_tokenizers_ext.runtime.engine.kernel_engine import split_texts
from hf_tokenizers_ext.runtime.jit.structs import address_of
from hf_tokenizers_ext.runtime.text.batch import TextBatch, measure
from tests.kernels.vocabularies import (
    SAMPLE,
    bpe_from,
    engine_for,
    rows_of,
    sample_bpe,
    sample_unigram,
    sample_wordpiece,
    stock_bpe,
)

BYTES_ONLY = bpe_from([])
MODELS = {
    "gpt2": sample_bpe,
    "gpt2 with a prefix": lambda: sample_bpe(add_prefix_space=True, normalizer="nfkc"),
    "cl100k": lambda: sample_bpe(pattern="cl100k"),
    "o200k": lambda: sample_bpe(pattern="o200k"),
    "wordpiece": lambda: sample_wordpiece(lowercase=True, strip_accents=True),
    "unigram": sample_unigram,
}
RANDOM_MODELS = {
    "dropout": lambda seed: sample_bpe(dropout=0.2, seed=seed),
    "sampling": lambda seed: sample_unigram(alpha=0.5, seed=seed),
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]()


def shuffled_text(fragments, count, seed=0):
    return "".join(np.random.default_rng(seed).choice(fragments, count))


def many_texts(count):
    return [SAMPLE[row % 50 :] + str(row) for row in range(count)]


@given(texts=st.lists(st.text(max_size=80) | st.text("aé", max_size=80), max_size=5))
def test_every_kind_of_input_gives_the_utf8_of_the_text(texts):
    engine, expected = engine_for(BYTES_ONLY, {}), [list(text.encode()) for text in texts]
    encoded = [text.encode() for text in texts]
    for form in (
        iter(texts),
        encoded,
        list(map(bytearray, encoded)),
        list(map(np.str_, texts)),
        pa.array(["skipped", *texts], pa.string())[1:],
        pa.array(texts, pa.string_view()),
        pa.chunked_array([encoded[:2], [], encoded[2:]], pa.large_binary()),
    ):
        assert rows_of(*engine.encode_flat(form)) == expected
    assert [engine.encode_one(text) for text in texts] == expected


def test_encoding_leaves_no_copy_on_the_string():
    text = "é" * 100 + str(id(BYTES_ONLY))
    size = sys.getsizeof(text)
    engine_for(BYTES_ONLY, {}).encode_flat([text])
    assert sys.getsizeof(text) == size


@pytest.mark.parametrize(
    ("texts", "error", "message"),
    [
        (["a", "bc\udc80"], ValueError, "row 1 .*U\\+DC80, at position 2"),
        (["\ud83d\ude42"], ValueError, "row 0 .*position 0"),
        (["a", "word " * 200_000 + "\ud800"], ValueError, "row 1 .*position 1000000"),
        (["a", None], TypeError, "row 1 is NoneType"),
        ("text", TypeError, "put it in a list"),
        (pa.array(["a", None]), ValueError, "row 1 is null"),
        (pa.array([1]), TypeError, "int64"),
    ],
    ids=range(7),
)
def test_bad_input_is_named(texts, error, message):
    with pytest.raises(error, match=message):
        engine_for(BYTES_ONLY, {}).encode_flat(texts)


@pytest.mark.parametrize("threads", ["1", "2", "64"])
def test_ids_do_not_depend_on_threads_or_chunks(model, threads, monkeypatch):
    monkeypatch.setenv("HFTOK_THREADS", threads)
    engine, texts = engine_for(model, {}), ["", *many_texts(3000), ""]
    expected = [[1, *engine.encode_one(text), 2, 3] for text in texts]
    assert engine.encode_lists(texts, before=[1], after=[2, 3]) == expected
    assert rows_of(*engine.encode_flat(texts, before=[1], after=[2, 3])) == expected


@settings(max_examples=25)
@given(texts=st.lists(st.text("The dog's 1猫\n", max_size=20), min_size=1, max_size=4))
@pytest.mark.parametrize("name", MODELS)
def test_a_few_short_texts_give_what_any_batch_does(name, texts):
    engine, frame = engine_for(MODELS[name](), {900: AddedToken("dog")}), {"before": [1], "after": [2, 3]}
    as_bytes = [text.encode() for text in texts]  # which are always dealt out
    few = engine.encode_flat(texts, **frame), engine.encode_aligned(texts)
    dealt = engine.encode_flat(as_bytes, **frame), engine.encode_aligned(as_bytes)
    assert engine.encode_lists(texts, **frame) == engine.encode_lists(as_bytes, **frame)
    for found, expected in zip(chain(*few), chain(*dealt), strict=True):
        assert found.dtype == expected.dtype and np.array_equal(found, expected)


def test_threads_may_share_an_engine_and_its_helpers(model, monkeypatch):
    monkeypatch.setenv("HFTOK_THREADS", "2")
    engine, texts = engine_for(model, {}), many_texts(1000)
    (idle := engine._kernels._plan(frozenset()).workspaces.idle).clear()  # Earlier tests share the model's.
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(engine.encode_lists, [texts] * 12))
    assert results == [[engine.encode_one(text) for text in texts]] * 12
    assert 1 <= len(idle) <= 6 + 1


def test_a_lone_text_of_100_kb_is_shared_among_the_threads(monkeypatch):
    monkeypatch.setenv("HFTOK_THREADS", "2")
    model, text = bpe_from([(b"t", b"o"), (b" ", b"to")]), "to and fro, " * 9000
    engine = engine_for(model, {})
    assert engine.encode_lists([text], after=[5]) == [[*stock_bpe(model).encode(text).ids, 5]]
    assert len(engine._kernels._plan(frozenset()).workspaces.idle) == 2


@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_long_text_is_shared_out_without_changing_its_ids(model, as_bytes, monkeypatch):
    added = {
        900: AddedToken("dog fox"),
        901: AddedToken("cat", rstrip=True),
        902: AddedToken(" !", single_word=True),
    }
    text = shuffled_text(
        ["dog", "fox", "cat", "The", " ", " ", "\n", "!", "猫", "は", "。", "'s", "1"], 400_000
    )
    engine, texts = engine_for(model, added), ["short", text.encode() if as_bytes else text, ""]
    with monkeypatch.context() as patch:
        patch.setattr(long_texts, "LONG_TEXT", 1 << 30)
        whole = engine.encode_aligned(texts)
    assert all(map(np.array_equal, engine.encode_aligned(texts), whole))
    assert engine.encode_lists(texts, after=[5]) == [[*row, 5] for row in rows_of(whole.ids, whole.offsets)]
    assert sum(1 for _ in split_texts(engine._kernels._plan(frozenset()), texts)) > 1


@pytest.mark.parametrize(
    "fragments", ["a", " ", "0123456789", "abcdefghijklmnopqrstuvwxyz", "吾輩猫名前無言漢字"]
)
@pytest.mark.parametrize("length", [10**6, pytest.param(10**7, marks=pytest.mark.slow)])
def test_long_monotonous_input_round_trips(fragments, length):
    unit = shuffled_text(list(fragments), 10**5)
    text = unit * (length // len(unit.encode()))
    for model in sample_bpe(), sample_bpe(pattern="o200k"), sample_unigram():
        ids, _ = engine_for(model, {}).encode_flat([text])
        assert b"".join(np.array(model.token_bytes(), object)[ids]) == text.encode()
    assert len(engine_for(sample_wordpiece(handle_chinese_chars=False), {}).encode_one(text)) == (
        fragments != " "
    )


def test_millions_of_distinct_words_stay_within_the_cache(monkeypatch):
    monkeypatch.setenv("HFTOK_THREADS", "1")
    model = bpe_from([(b"a", b"b"), (b" ", b"a")])
    letters = np.random.default_rng(0).integers(ord("a"), ord("z"), (2_000_000, 9), np.uint8)
    letters[:, 0], letters[::7, 0] = ord(" "), ord("b")
    engine, text = engine_for(model, {}), letters.tobytes()
    ids, _ = engine.encode_flat([text])
    for _ in range(2):  # by the end, the cache has grown
        assert np.array_equal(ids, engine.encode_flat([text])[0])
    last = text[-90_000:].decode().partition(" ")
    expected = stock_bpe(model).encode(last[1] + last[2]).ids
    assert ids[-len(expected) :].tolist() == expected
    (workspace,) = engine._kernels._plan(frozenset()).workspaces.idle
    assert workspace.cache.entries.nbytes + workspace.cache.spill.nbytes == 40 << 20


@pytest.mark.parametrize("name", RANDOM_MODELS)
def test_random_encodings_repeat_under_a_seed_however_they_are_batched(name, monkeypatch):
    texts, make = [SAMPLE] * 1000, RANDOM_MODELS[name]
    monkeypatch.setenv("HFTOK_THREADS", "3")
    together, one_by_one = engine_for(make(1), {}).encode_lists(texts), engine_for(make(1), {})
    assert together == [one_by_one.encode_one(text) for text in texts]
    assert together != engine_for(make(2), {}).encode_lists(texts)
    assert len(set(map(tuple, together))) > 900
    tokens = make(1).token_bytes()
    assert {b"".join(tokens[i] for i in row) for row in together} == {SAMPLE.encode()}


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_input_may_lie_between_unreadable_pages(model):
    memory = mmap.mmap(-1, 3 * mmap.PAGESIZE)
    pages = np.frombuffer(memory, np.uint8).reshape(3, -1)
    for guard in pages[0], pages[2]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address_of(guard)), mmap.PAGESIZE, 0) == 0
    engine = engine_for(model, {900: AddedToken("<s>")})
    ascii_text = SAMPLE[:60]
    for unit, codec, sample in (
        (0, "utf-8", SAMPLE),
        (1, "latin-1", SAMPLE[:70]),
        (2, "utf-16-le", ascii_text),
        (4, "utf-32-le", SAMPLE),
    ):
        for length in range(1, len(sample)):
            data = np.frombuffer(sample[:length].encode(codec), np.uint8)
            for place in pages[1, : len(data)], pages[1, -len(data) :]:
                place[:] = data
                batch = TextBatch(np.array([[address_of(place), len(data) // max(unit, 1), unit, 0]]), memory)
                measure(batch)
                assert engine.encode_lists(batch) == [engine.encode_one(sample[:length])]


def test_ids_that_outnumber_the_bytes_all_arrive(monkeypatch):
    monkeypatch.setenv("HFTOK_THREADS", "3")
    engine, texts = (
        engine_for(bpe_from([], normalizer="nfkc"), {}),
        [f"{row}" + "ﷺ" * 50 for row in range(2000)],
    )
    expected = [list(unicodedata.normalize("NFKC", text).encode()) for text in texts]
    assert rows_of(*engine.encode_flat(texts)) == expected
