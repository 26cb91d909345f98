import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken

from tests.kernels.vocabularies import (
    assert_same_as_stock,
    engine_for,
    sample_bpe,
    sample_wordpiece,
    stock_bpe,
    stock_wordpiece,
    texts_of,
)

CONTENTS = ["<s>", "<s>x", "s>", "The", "é", "猫は", "[x y]", "\n\n", "|", "0"]
flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], st.booleans())
token_lists = st.lists(
    st.builds(AddedToken, st.sampled_from(CONTENTS[:7] + CONTENTS[8:]), **flags)
    | st.just(AddedToken("\n\n")),
    unique_by=lambda token: token.content,
)
PIPELINES = {
    "bpe": (lambda: sample_bpe(normalizer="nfc", add_prefix_space=True), stock_bpe),
    "wordpiece": (lambda: sample_wordpiece(lowercase=True, strip_accents=True), stock_wordpiece),
}


@pytest.mark.parametrize("name", PIPELINES)
@settings(max_examples=200)
@given(
    tokens=token_lists,
    text=texts_of(*CONTENTS[:7], "|", "0", *" \u3000_<xa.", "the", "e\u0301", "a\n\nb", "y" * 70),
    as_text=st.booleans(),
)
def test_matching_equals_the_stock_backend(name, tokens, text, as_text):
    make_model, make_stock = PIPELINES[name]
    stock = make_stock(make_model())
    stock.add_tokens(tokens)
    stock.encode_special_tokens = as_text
    engine = engine_for(make_model(), stock.get_added_tokens_decoder())
    assert_same_as_stock(engine, stock, [text], plain=engine.special_ids if as_text else frozenset())


@pytest.mark.parametrize(("lstrip", "rstrip"), [(False, False), (False, True), (True, False), (True, True)])
@given(text=texts_of("a", " ", "  ", "\n", max_size=12))
def test_a_token_of_white_space_may_strip_its_own_kind(lstrip, rstrip, text):
    stock = stock_bpe(sample_bpe())
    stock.add_tokens([AddedToken("  ", lstrip=lstrip, rstrip=rstrip)])
    assert_same_as_stock(engine_for(sample_bpe(), stock.get_added_tokens_decoder()), stock, [text])


@pytest.mark.parametrize("special", ["", "\t", "\u3000"])
def test_of_tokens_that_normalize_alike_a_special_one_wins_and_then_the_first(special):
    blanks = ["\n", "\t", "\r", "\u3000", "\xa0"]  # Every one of these becomes a space.
    added = {
        900 + i: AddedToken(each, special=each == special, normalized=True) for i, each in enumerate(blanks)
    }
    winner = 900 + (blanks.index(special) if special else 0)
    for _ in range(10):  # The stock backend would choose anew each time.
        assert engine_for(sample_wordpiece(), added).encode_one("the\rdog\n") == [1, winner, 4, winner]


def test_a_token_that_normalizes_to_nothing_is_never_found():
    engine = engine_for(sample_wordpiece(strip_accents=True), {900: AddedToken("\ufe0f")})
    assert engine.encode_one("the\ufe0f dog") == [1, 4]


@pytest.mark.parametrize("name", PIPELINES)
@settings(max_examples=40)
@given(
    tokens=token_lists,
    counts=st.lists(st.integers(0, 6), min_size=2, max_size=5),
    text=texts_of(*CONTENTS[:7], "|", "0", *" x.", "the", "e\u0301"),
)
def test_an_engine_is_not_misled_by_the_tokens_of_the_one_before(name, tokens, counts, text):
    make_model, make_stock = PIPELINES[name]
    for turn, count in enumerate(counts):
        stock = make_stock(make_model())
        stock.add_tokens(tokens[turn // 3 : count])
        assert_same_as_stock(engine_for(make_model(), stock.get_added_tokens_decoder()), stock, [text])


def test_an_id_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="'<s>' has id"):
        engine_for(sample_bpe(), {10**9: AddedToken("<s>")})
