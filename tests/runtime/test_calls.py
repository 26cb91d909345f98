"""Calls of our classes: their options, their errors, and the ways that they take."""

import pickle
from itertools import pairwise
from unittest.mock import create_autospec

import pyarrow as pa
import pytest
from transformers import PreTrainedTokenizer

from hf_tokenizers_ext.runtime.engine.engine import Engine
from tests.runtime.tiny_tokenizers import KINDS, LINES, LOSSLESS_KINDS, bare, tiny


@pytest.fixture(params=KINDS)
def tokenizer(request):
    return tiny(request.param)


@pytest.fixture(params=LOSSLESS_KINDS, scope="module")
def lossless(request):
    return tiny(request.param)


def test_every_road_gives_the_same_ids(tokenizer):
    assert isinstance(tokenizer, PreTrainedTokenizer)
    expected = [tokenizer.encode(line) for line in LINES]
    assert [tokenizer(line).input_ids for line in LINES] == expected
    assert (
        tokenizer(LINES).input_ids
        == tokenizer(tuple(LINES), return_offsets_mapping=True).input_ids
        == expected
    )
    assert [tokenizer.build_inputs_with_special_tokens(bare(tokenizer, line)) for line in LINES] == expected
    for texts in (LINES, [line.encode() for line in LINES], pa.array(LINES)):
        ids, offsets = tokenizer.encode_flat(texts, add_special_tokens=True)
        assert [ids[start:end].tolist() for start, end in pairwise(offsets)] == expected
    assert tokenizer.encode_flat(LINES[:1])[0].tolist() == bare(tokenizer, LINES[0])


def test_prepare_for_model_agrees_with_the_call(tokenizer):
    options = {"return_token_type_ids": True, "return_special_tokens_mask": True}
    prepared = tokenizer.prepare_for_model(bare(tokenizer, "the dog"), bare(tokenizer, "a fox"), **options)
    assert dict(prepared) == dict(tokenizer("the dog", "a fox", **options))


def test_a_call_aligns_nothing_until_it_is_asked(tokenizer, monkeypatch):
    spy = create_autospec(Engine.encode_aligned, side_effect=Engine.encode_aligned)
    monkeypatch.setattr(Engine, "encode_aligned", spy)
    batch = list(LINES)
    results = [tokenizer(batch), tokenizer(batch, truncation=True, max_length=99, padding=True)]
    spy.assert_not_called()
    expected = tokenizer(LINES[0], return_offsets_mapping=True).offset_mapping
    batch[0] = "changed"
    tokenizer.add_tokens("quick brown")
    for result in results:
        assert result[0].offsets[: len(expected)] == expected
        assert pickle.loads(pickle.dumps(result)).word_ids(1) == result.word_ids(1)


def test_an_empty_batch_gives_empty_columns(tokenizer):
    assert tokenizer([]).input_ids == []
    assert (
        tokenizer([], padding=True, truncation=True, max_length=8, return_overflowing_tokens=True).input_ids
        == []
    )
    assert tokenizer.batch_decode([]) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"text": 7}, "not int|must be of type"),  # transformers 4 checks these two first
        ({"text": ["a", "b"], "text_pair": ["c"]}, "batch of 2|batch length"),
        ({"text": [("a", "b"), "c"]}, "row 1 is not a pair"),
        ({"text": ["a", "b"], "text_pair": ["c", "d\udc00"]}, "second text of row 1 .* position 1"),
        ({"text": [["a", "b"], ["c", None]], "is_split_into_words": True}, "row 1 is not made of str"),
        ({"text": "a b", "is_split_into_words": True}, "list of words"),
        ({"text": "a b", "truncation": True, "max_length": 0}, "no room"),
        ({"text": LINES[0], "max_length": 6, "stride": 5, "return_overflowing_tokens": True}, "stride=5"),
        ({"text": "a", "padding": True, "padding_side": "top"}, "padding_side"),
        ({"text": LINES, "return_tensors": "pt"}, "padding"),
    ],
)
def test_a_call_that_cannot_be_met_says_why(tokenizer, call, message):
    if call.get("return_tensors") == "pt":
        pytest.importorskip("torch")
    with pytest.raises(ValueError, match=message):
        tokenizer(**call)


def test_pad_fills_offsets_too(tokenizer):
    for side in ("left", "right"):
        rows = [tokenizer(line, return_offsets_mapping=True) for line in LINES]
        expected = tokenizer(LINES, return_offsets_mapping=True, padding=True, padding_side=side)
        assert dict(tokenizer.pad(rows, padding_side=side)) == dict(expected)


@pytest.mark.parametrize(
    "entry",
    [
        lambda tokenizer, text: tokenizer(text),
        lambda tokenizer, text: tokenizer(["fine", text]),
        lambda tokenizer, text: tokenizer("fine", text, return_offsets_mapping=True),
        lambda tokenizer, text: tokenizer([text], is_split_into_words=True),
        lambda tokenizer, text: tokenizer.encode(text),
        lambda tokenizer, text: tokenizer.encode_ordinary(text),
        lambda tokenizer, text: tokenizer.tokenize(text),
        lambda tokenizer, text: tokenizer.encode_flat([text]),
    ],
)
def test_a_lone_surrogate_is_refused_with_its_place(tokenizer, entry):
    with pytest.raises(ValueError, match=r"(?s)(?=.*surrogate)(?=.*\b[01]\b)(?=.*\b5\b)"):
        entry(tokenizer, "abcde\ud800")


def test_allowed_special_chooses_which_markers_count(lossless):
    text, markers = "a<s>b</s>", {lossless.bos_token_id, lossless.eos_token_id}
    assert markers <= set(bare(lossless, text)) and bare(lossless, text, allowed_special="all") == bare(
        lossless, text
    )
    plain = lossless.encode_ordinary(text)
    assert not markers & set(plain) and lossless.decode(plain) == text
    assert (
        bare(lossless, text, allowed_special="none")
        == bare(lossless, text, split_special_tokens=True)
        == plain
    )
    assert markers & set(bare(lossless, text, allowed_special={"</s>"})) == {lossless.eos_token_id}
    assert bare(lossless, "a b", allowed_special="none_raise") == bare(lossless, "a b")
    for allowed, message in (
        ("none_raise", "holds the special token '<s>'"),
        ("some", "must be"),
        ({"<x>"}, "<x>"),
    ):
        with pytest.raises(ValueError, match=message):
            lossless.encode(text, allowed_special=allowed)


def test_a_batch_may_be_truncated_to_no_limit(tokenizer):
    options = {"truncation": True, "max_length": tokenizer.model_max_length}
    assert tokenizer(LINES, LINES, **options).input_ids == tokenizer(LINES, LINES).input_ids


def test_a_misspelled_truncation_side_is_refused(tokenizer):
    tokenizer.truncation_side = "Left"
    with pytest.raises(ValueError, match="truncation_side must be"):
        tokenizer("the dog", truncation=True, max_length=3)


def test_tokenize_refuses_a_batch(tokenizer):
    with pytest.raises(ValueError, match="one text"):
        tokenizer.tokenize(["the", "dog"])


@pytest.mark.parametrize(
    "change",
    [
        lambda tokenizer: setattr(tokenizer, "model_max_length", 4),
        lambda tokenizer: setattr(tokenizer, "truncation_side", "left"),
        lambda tokenizer: setattr(tokenizer, "padding_side", "left"),
        lambda tokenizer: setattr(tokenizer, "split_special_tokens", True),
        lambda tokenizer: setattr(tokenizer, "pad_token", "<unk>"),
        lambda tokenizer: tokenizer.model_input_names.append("token_type_ids"),
    ],
)
def test_a_repeated_call_obeys_a_setting_that_has_changed(change):
    used, new = (tiny("bpe", model_max_length=6, model_input_names=["input_ids"]) for _ in range(2))
    texts, options = ["</s>" + LINES[0], "a"], {"padding": True, "truncation": True}
    before = used(texts, **options)
    change(used)
    change(new)
    assert used(texts, **options) == new(texts, **options) != before
