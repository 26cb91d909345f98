import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_tokenizers_ext.runtime.api.presets import WordPieceModel
from tests.kernels import twins
from tests.kernels.vocabularies import assert_same_as_stock, engine_for, stock_wordpiece, texts_of

stems = texts_of(*"abé", max_size=3).filter(bool)


@given(
    openings=st.lists(stems),
    continuations=st.lists(stems),
    prefix=st.sampled_from(["##", "", "b"]),
    words=st.lists(texts_of(*"abé", max_size=20), max_size=8),
)
def test_wordpiece_equals_its_twin_and_the_stock_backend(openings, continuations, prefix, words):
    tokens = dict.fromkeys(["[UNK]", *openings, *(prefix + stem for stem in continuations)])
    model = WordPieceModel({token: i for i, token in enumerate(tokens)}, continuing_subword_prefix=prefix)
    engine = engine_for(model, {})
    expected = [[model.vocab[token] for token in twins.wordpiece(word, tokens, prefix)] for word in words]
    assert engine.encode_lists(words) == expected
    assert_same_as_stock(engine, stock_wordpiece(model), [" ".join(words), ",".join(words)])


def test_the_longest_word_is_counted_in_characters():
    engine = engine_for(WordPieceModel({"[UNK]": 0, "é": 1, "##é": 2}, max_input_chars_per_word=3), {})
    assert engine.encode_lists(["ééé", "éééé"]) == [[1, 2, 2], [0]]


def test_the_unknown_token_must_be_in_the_vocabulary():
    with pytest.raises(ValueError, match="unknown token"):
        WordPieceModel({"a": 0})


def test_the_unknown_token_has_its_own_span_where_it_only_opens_a_word():
    model = WordPieceModel({"unk": 0, "##s": 1, "a": 2}, unk_token="unk", lowercase=True)
    assert_same_as_stock(engine_for(model, {}), stock_wordpiece(model), ["a UNKs unk unknown"])
