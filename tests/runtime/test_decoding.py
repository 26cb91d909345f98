"""Ids back to text in our classes: a row, a batch and a stream."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_tokenizers_ext.runtime.api.methods import ROWS_WORTH_A_KERNEL as MANY_ROWS
from tests.runtime.tiny_tokenizers import KINDS, LOSSLESS_KINDS, bare, tiny

shared = cache(tiny)


@pytest.fixture(params=KINDS)
def tokenizer(request):
    return tiny(request.param)


@pytest.fixture(params=LOSSLESS_KINDS, scope="module")
def lossless(request):
    return tiny(request.param)


@cache
def with_pattern(pattern):
    return shared("bpe").with_model(replace(shared("bpe").model, pattern=pattern))


@given(text=st.text())
def test_any_text_round_trips(lossless, text):
    assert lossless.decode(bare(lossless, text)) == text


@pytest.mark.kernels_only
@given(data=st.binary())
def test_any_bytes_round_trip(lossless, data):
    assert lossless.decode_bytes(lossless.encode_bytes(data)) == data


@pytest.mark.parametrize("pattern", [r"(\w)(\w*)|( )", r"\d+", r"x*"])
@given(text=st.text())
def test_a_pattern_with_groups_or_gaps_drops_nothing(pattern, text):
    tokenizer = with_pattern(pattern)
    assert tokenizer.decode(bare(tokenizer, text)) == text


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data(), skip=st.booleans())
def test_a_stream_adds_up_to_the_decoded_text(kind, data, skip):
    tokenizer = shared(kind)
    ids = data.draw(st.lists(st.integers(0, len(tokenizer) + 2)))
    stream = tokenizer.incremental_decoder(skip)
    for _ in range(2):
        assert "".join(map(stream.step, ids)) + stream.flush() == tokenizer.decode(ids, skip)


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data(), skip=st.booleans(), clean_up=st.booleans())
def test_a_batch_decodes_as_its_rows_do(kind, data, skip, clean_up):
    tokenizer = shared(kind)
    ids = st.integers(0, len(tokenizer) + 2) | st.sampled_from([*tokenizer.all_special_ids, 2**62])
    rows = data.draw(st.lists(st.lists(ids), min_size=MANY_ROWS))
    expected = [tokenizer.decode(row, skip, clean_up) for row in rows]
    assert tokenizer.batch_decode(rows, skip, clean_up) == expected


def test_a_batch_drops_an_id_too_large_for_a_kernel(tokenizer):
    assert (
        tokenizer.batch_decode([[2**70, *bare(tokenizer, "the dog")]] * MANY_ROWS) == ["the dog"] * MANY_ROWS
    )


def test_a_batch_refuses_what_a_row_does(tokenizer):
    with pytest.raises(ValueError, match="-100"):
        tokenizer.batch_decode(np.array([[7, 7], [7, -100]] * MANY_ROWS))
    with pytest.raises(ValueError, match="-100"):
        tokenizer.batch_decode([*[[7]] * MANY_ROWS, iter([7, -100])])
    with pytest.raises(TypeError, match="float"):
        tokenizer.batch_decode([[7], [7.5]] * MANY_ROWS)


def test_a_batch_goes_through_the_decode_of_a_subclass():
    class Shouting(type(shared("bpe"))):
        def decode(self, *arguments):
            return super().decode(*arguments).upper()

    tokenizer = Shouting(model=shared("bpe").model)
    assert tokenizer.batch_decode(tokenizer(["the dog"] * MANY_ROWS).input_ids) == ["THE DOG"] * MANY_ROWS


def test_a_stream_can_be_pickled_after_a_batch(lossless):
    ids = bare(lossless, "the dog")
    lossless.batch_decode([ids] * MANY_ROWS)
    assert "".join(map(pickle.loads(pickle.dumps(lossless.incremental_decoder())).step, ids)) == "the dog"


def test_a_stream_holds_back_an_unfinished_character(lossless):
    ids = bare(lossless, "🙂")
    stream = lossless.incremental_decoder()
    assert [stream.step(id_) for id_ in ids] == ["", "", "", "🙂"]
    assert [stream.step(id_) for id_ in ids[:2]] + [stream.flush()] == ["", "", "\ufffd"]


def test_an_id_past_the_vocabulary_decodes_to_nothing(tokenizer):
    ids = bare(tokenizer, "the dog")
    assert tokenizer.decode([len(tokenizer), *ids, 10**12]) == "the dog"


def test_a_negative_id_is_refused_by_name(tokenizer):
    stream = tokenizer.incremental_decoder()
    for decode in (tokenizer.decode, tokenizer.decode_bytes, tokenizer.convert_ids_to_tokens):
        for ids in ([-100], [7, -100], np.array([7, -100])):
            with pytest.raises(ValueError, match="-100"):
                decode(ids)
    with pytest.raises(ValueError, match="-100"):
        stream.step(-100)


def test_decode_takes_ids_in_any_container(tokenizer, torch):
    encoded = tokenizer(["the dog", "a fox"], padding=True, return_tensors="pt")
    ids = encoded.input_ids
    for rows in (encoded, ids, ids.numpy(), ids.tolist(), list(ids), [list(row) for row in ids]):
        assert tokenizer.decode(rows, True) == tokenizer.batch_decode(rows, True) == ["the dog", "a fox"]
    assert tokenizer.decode(ids[0, 0]) == tokenizer.convert_ids_to_tokens(ids[0, 0])
