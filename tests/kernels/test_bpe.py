from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tokenizers_ext.runtime.api.presets import BpeModel, byte_level_steps
from hf_tokenizers_ext.runtime.text.byte_alphabet import ALPHABET, spell, unspell
from tests.kernels import twins
from tests.kernels.vocabularies import (
    BYTE_VOCAB,
    SAMPLE,
    assert_same_as_stock,
    bpe_from,
    engine_for,
    sample_bpe,
    stock_bpe,
    texts_of,
)

LETTERS = "abéあい漢"


@st.composite
def merge_lists(draw, letters=LETTERS):
    """Merges that occur in text, inside characters and across them, and perhaps out of order."""
    tokens, merges = (
        [bytes([byte]) for byte in draw(texts_of(*letters).filter(lambda t: len(t) > 8)).encode()],
        [],
    )
    for _ in range(draw(st.integers(0, 25))):
        if len(tokens) > 1:
            at = draw(st.integers(0, len(tokens) - 2))
            merges.append((tokens[at], tokens[at + 1]))
            tokens[at : at + 2] = [tokens[at] + tokens[at + 1]]
    return draw(st.just(merges) | st.permutations(merges))


@given(merges=merge_lists(), words=st.lists(texts_of(*LETTERS, max_size=60), max_size=6))
def test_merging_equals_its_twin(merges, words):
    model = bpe_from(merges)
    expected = [
        [model.vocab[token] for token in twins.bpe(spell(word.encode()), model.merges)] for word in words
    ]
    assert engine_for(model, {}).encode_lists(words * 2) == expected * 2


@settings(max_examples=40)
@given(merges=merge_lists("ab"), seed=st.integers(0, 99), bias=st.sampled_from([0.5, 0.9, 1]))
def test_a_piece_of_many_strides_equals_the_stock_backend(merges, seed, bias):
    word = "".join(np.random.default_rng(seed).choice(["a", "b"], 9000, p=[bias, 1 - bias]))
    model = bpe_from(merges)
    assert engine_for(model, {}).encode_one(word) == stock_bpe(model).encode(word).ids


def test_a_late_byte_can_change_tokens_far_before_it():
    """Pairs further right rank higher, so the last byte decides how the whole chain pairs up."""
    chain = [
        bytes([first, second]) for first in b"ABCDEFGHIJKLMNOP" for second in b"abcdefghijklmnopqrstuvwxyz"
    ]
    merges = [(link[:1], link[1:]) for link in chain] + list(zip(chain[-2::-1], chain[:0:-1], strict=True))
    model = bpe_from(merges)
    words = [
        "x" * padding + b"".join(chain[:length]).decode() for padding in (1500, 1801) for length in (415, 416)
    ]
    assert_same_as_stock(engine_for(model, {}), stock_bpe(model), words)


@given(
    merges=merge_lists(),
    extra=st.lists(texts_of(*LETTERS, max_size=3).filter(bool), max_size=5),
    data=st.data(),
)
def test_ignore_merges_takes_whole_pieces_only(merges, extra, data):
    model = bpe_from(merges)
    vocab = {
        token: i for i, token in enumerate({**model.vocab, **{spell(word.encode()): 0 for word in extra}})
    }
    model = replace(model, vocab=vocab, ignore_merges=True)
    words = data.draw(st.lists(texts_of(*LETTERS, *extra, max_size=3), max_size=10))
    assert_same_as_stock(engine_for(model, {}), stock_bpe(model), words + extra + words)


@pytest.mark.parametrize(
    "options",
    [
        {"add_prefix_space": True},
        {"split_digits": "individual"},
        {"split_digits": "contiguous", "add_prefix_space": True},
        {"split_digits": "individual", "pattern": "cl100k", "normalizer": "nfkc"},
        {"normalizer": "nfc", "add_prefix_space": True},
    ],
    ids=str,
)
@given(texts=st.lists(texts_of(*SAMPLE, "½", "Ⅷ", "e\u0301", "ﬁ", "  "), max_size=4))
def test_preparation_equals_the_stock_backend(options, texts):
    # A file may have a prefix space behind split digits, which the options of a new model may not.
    steps = byte_level_steps(**{"pattern": "gpt2"} | options)
    model = BpeModel.of(replace(sample_bpe().pipeline, **vars(steps)))
    assert_same_as_stock(engine_for(model, {}), stock_bpe(model), texts)


@pytest.mark.kernels_only
@pytest.mark.parametrize("pattern", ["gpt2", "o200k", r"\w+"])
@given(data=st.binary(max_size=200))
def test_any_bytes_round_trip(pattern, data):
    model = sample_bpe(pattern=pattern)
    tokens = model.token_bytes()
    assert b"".join(tokens[i] for i in engine_for(model, {}).encode_one(data)) == data


def test_a_byte_without_a_token_is_dropped_with_a_warning_every_time():
    full = bpe_from([(b"a", b"b"), (b"\xe3", b"\x81"), (b"\x82", b"\xe3\x81")])
    model = replace(
        full,
        vocab={token: i for token, i in full.vocab.items() if token not in (spell(b"x"), spell(b"\xa9"))},
    )
    engine, stock = engine_for(model, {}), stock_bpe(model)
    for text in ["axb", "x", "あxあ", "ab" * 30 + "axb"] * 2:
        with pytest.warns(UserWarning, match="dropped"):
            assert engine.encode_one(text) == stock.encode(text).ids


@pytest.mark.kernels_only
def test_dropout_is_distributed_as_in_the_stock_backend():
    model = bpe_from([(b"a", b"b"), (b"b", b"c"), (b"ab", b"c"), (b"c", b"d")], dropout=0.3)
    stock, runs = stock_bpe(model), 20_000
    stock.model.dropout = model.dropout
    ours = Counter(map(tuple, engine_for(model, {}).encode_lists(["abcd"] * runs)))
    theirs = Counter(tuple(encoding.ids) for encoding in stock.encode_batch_fast(["abcd"] * runs))
    assert ours.keys() == theirs.keys()
    # The bound is six standard deviations.
    assert max(abs(ours[ids] - theirs[ids]) for ids in ours) < 0.03 * runs


@pytest.mark.kernels_only
def test_full_dropout_leaves_bytes():
    assert engine_for(bpe_from([(b"a", b"b")], dropout=1.0), {}).encode_one("ab" * 40) == list(b"ab" * 40)


def test_the_alphabet_spells_every_byte():
    assert unspell(ALPHABET) == bytes(range(256))
    assert spell(b" \n") == "ĠĊ"
    assert unspell("<日本>") == "<日本>".encode()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vocab": BYTE_VOCAB | {"ab": 7}}, "duplicate id 7"),
        ({"vocab": BYTE_VOCAB | {"ab": -1}}, "'ab' has id -1"),
        ({"vocab": BYTE_VOCAB | {"ab": 1 << 40}}, "'ab' has id"),
        ({"vocab": BYTE_VOCAB | {"\ud800": 300}}, "surrogate"),
        ({"merges": [("a", "b")]}, "merge 0.*needs 'ab'"),
        ({"merges": [("a", "b", "c")]}, "merge 0.*not a pair"),
        ({"vocab": BYTE_VOCAB | {"": 300}, "merges": [("a", "")]}, "not a pair"),
        ({"pattern": "("}, "never closed"),
        ({"pattern": "cl100"}, "no pattern is called 'cl100'; give gpt2, cl100k"),
        ({"dropout": 2}, "probability"),
        ({"normalizer": "nfd"}, "normalizer must be"),
        ({"pattern": "qwen", "add_prefix_space": True}, "needs the gpt2 pattern"),
    ],
)
def test_a_faulty_model_is_refused_by_name(change, message):
    with pytest.raises(ValueError, match=message):
        BpeModel(**{"vocab": BYTE_VOCAB, "merges": []} | change)
