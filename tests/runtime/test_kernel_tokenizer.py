"""What all three classes have in common."""

import pickle
import sys
from dataclasses import replace
from functools import cache
from itertools import pairwise
from unittest.mock import create_autospec

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken
from transformers import PreTrainedTokenizer

from hf_tokenizers_ext import load
from hf_tokenizers_ext.runtime.api.methods import ROWS_WORTH_A_KERNEL as MANY_ROWS
from hf_tokenizers_ext.runtime.engine.engine import Engine
from tests.runtime.tiny_tokenizers import KINDS, LINES, LOSSLESS_KINDS, tiny
from tests.versions import UNNAMED_TOKENS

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


def bare(tokenizer, text, **options):
    return tokenizer.encode(text, add_special_tokens=False, **options)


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


def test_len_does_not_look_at_the_vocabulary(tokenizer, monkeypatch):
    size = len(tokenizer.get_vocab())
    monkeypatch.setattr(tokenizer._codec(), "model", None)
    assert len(tokenizer) == size


@given(text=st.text())
def test_any_text_round_trips(lossless, text):
    assert lossless.decode(bare(lossless, text)) == text


@pytest.mark.kernels_only
@given(data=st.binary())
def test_any_bytes_round_trip(lossless, data):
    assert lossless.decode_bytes(lossless.encode_bytes(data)) == data


@pytest.mark.parametrize("kind", LOSSLESS_KINDS)
def test_added_tokens_and_look_alikes_of_bytes_stay_text(kind):
    tokenizer = tiny(kind)
    text = "left</s>right <0x41> <0x déjà-vu A"
    assert tokenizer.decode(bare(tokenizer, text)) == text
    assert tokenizer.add_tokens(["<0x41>", "<0x", "déjà-vu"]) == 3
    assert {"<0x41>", "<0x", "déjà-vu"} <= set(tokenizer.tokenize(text))
    assert tokenizer.decode(bare(tokenizer, text)) == text


@pytest.mark.parametrize("pattern", [r"(\w)(\w*)|( )", r"\d+", r"x*"])
@given(text=st.text())
def test_a_pattern_with_groups_or_gaps_drops_nothing(pattern, text):
    tokenizer = with_pattern(pattern)
    assert tokenizer.decode(bare(tokenizer, text)) == text


def test_a_token_that_spells_another_byte_is_not_added():
    tokenizer = tiny("bpe")
    with pytest.warns(UserWarning, match="did not add 'é'"):
        assert tokenizer.add_tokens(["é"]) == 0
    assert tokenizer.decode(bare(tokenizer, "é 語")) == "é 語"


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


def test_the_longest_special_token_wins(tokenizer):
    tokenizer.add_tokens(["<z>", "<z>x"], special_tokens=True)
    assert tokenizer.tokenize("<z>x<z>") == ["<z>x", "<z>"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_added_token_must_have_text_and_an_id_of_its_own(kind):
    with pytest.raises(ValueError, match="empty"):
        tiny(kind).add_tokens([""])
    with pytest.raises(ValueError, match="already in use"):
        tiny(kind, added_tokens_decoder={40: AddedToken("<new>")})
    with pytest.raises(ValueError, match="listed again"):
        tiny(kind, added_tokens_decoder={900: AddedToken("<new>"), 901: AddedToken("<new>")})
    with pytest.raises(ValueError, match="needs an id between"):
        tiny(kind, added_tokens_decoder={2**40: AddedToken("<new>")})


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


def test_with_model_keeps_the_settings_and_looks_ids_up_again(tokenizer):
    tokenizer.add_tokens(["<extra>"])
    tokenizer.chat_template, tokenizer.padding_side, tokenizer.model_max_length = "{{ 1 }}", "left", 77
    model = tokenizer.model
    if hasattr(model, "pieces"):
        mirrored = replace(
            model, pieces=model.pieces[::-1], scores=model.scores[::-1], kinds=model.kinds[::-1]
        )
    else:
        mirrored = replace(
            model, vocab={token: len(model.vocab) - 1 - id_ for token, id_ in model.vocab.items()}
        )
    other = tokenizer.with_model(mirrored)
    arguments = (LINES[0] + "<extra>", "a pair", True)
    assert other.tokenize(*arguments) == tokenizer.tokenize(*arguments)
    assert other.pad_token_id == tokenizer.vocab_size - 1 - tokenizer.pad_token_id
    assert (other.chat_template, other.padding_side, other.model_max_length) == ("{{ 1 }}", "left", 77)


def test_with_model_follows_renamed_tokens():
    tokenizer, names = tiny("bpe", extra_special_tokens=["<mask>"]), {"<s>": "<go>", "<mask>": "<hole>"}
    vocab = {names.get(token, token): id_ for token, id_ in tokenizer.model.vocab.items()}
    other = tokenizer.with_model(replace(tokenizer.model, vocab=vocab), {}, renamed=names)
    assert (other.bos_token, getattr(other, UNNAMED_TOKENS), len(other)) == (
        "<go>",
        ["<hole>"],
        len(tokenizer),
    )
    assert other.encode("a<hole>") == tokenizer.encode("a<mask>")


@pytest.mark.kernels_only
@pytest.mark.parametrize(("kind", "option"), [("bpe", {"dropout": 0.5}), ("unigram", {"alpha": 0.1})])
def test_a_random_tokenizer_aligns_the_tokens_it_gave_and_saves_its_seed(kind, option, tmp_path):
    exact = tiny(kind)
    tokenizer = exact.with_model(replace(exact.model, seed=5, **option))
    tokenizer.save_pretrained(tmp_path)
    result = tokenizer(LINES)
    assert result.input_ids != exact(LINES).input_ids
    assert [row.ids for row in result.encodings] == result.input_ids
    assert type(tokenizer).from_pretrained(tmp_path)(LINES).input_ids == result.input_ids


@pytest.mark.parametrize("spelling", ["Ċ", "§", "Ġthe"])
def test_a_special_token_that_spells_other_bytes_leaves_ordinary_text_whole(spelling, tmp_path):
    tokenizer, text = tiny("bpe"), "ça, the\ndog"
    with pytest.warns(UserWarning, match="will not decode to itself"):
        tokenizer.add_special_tokens({"sep_token": spelling})
    tokenizer.save_pretrained(tmp_path)
    for each in (tokenizer, type(tokenizer).from_pretrained(tmp_path)):
        assert each.sep_token_id in bare(each, text)
        assert each.decode(bare(each, text)) == text


@pytest.mark.parametrize("kind", ["bpe", "wordpiece"])
def test_a_token_of_the_table_cannot_be_added_under_a_second_id(kind):
    with pytest.raises(ValueError, match="'a' has id 900, but the vocabulary gives it"):
        tiny(kind, added_tokens_decoder={900: AddedToken("a")})


def test_a_normalised_added_token_keeps_its_spelling():
    tokenizer = tiny("wordpiece")
    tokenizer.add_tokens(["Foo"])
    assert tokenizer.do_lower_case
    assert tokenizer.tokenize("foo Foo") == ["Foo", "Foo"]


def test_the_prefix_space_can_be_set_later():
    tokenizer = tiny("bpe")
    tokenizer.add_prefix_space = True
    assert tokenizer.tokenize("dog") == tiny("bpe", add_prefix_space=True).tokenize("dog") == ["Ġdog"]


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


def test_training_without_the_package_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "hf_tokenizers_ext.training", None)
    with pytest.raises(ImportError, match=r"`pip install \.` in a checkout"):
        tiny("bpe").train_new_from_iterator([LINES], 400)


def test_a_prefix_space_is_refused_where_it_would_surround_every_number():
    digits = shared("bpe").with_model(replace(shared("bpe").model, split_digits="individual"))
    with pytest.raises(ValueError, match="around every number"):
        load(digits, add_prefix_space=True)
    with pytest.raises(ValueError, match="around every number"):
        digits.add_prefix_space = True
    with pytest.raises(ValueError, match="around every number"):
        replace(digits.model, add_prefix_space=True)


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
