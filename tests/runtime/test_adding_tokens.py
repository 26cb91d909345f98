"""Tokens that are added to our classes."""

import pytest
from tokenizers import AddedToken

from hf_tokenizers_ext.runtime.engine.codec import Codec
from tests.runtime.tiny_tokenizers import KINDS, LOSSLESS_KINDS, bare, tiny


@pytest.fixture(params=KINDS)
def tokenizer(request):
    return tiny(request.param)


def test_len_does_not_look_at_the_vocabulary(tokenizer, monkeypatch):
    size = len(tokenizer.get_vocab())
    monkeypatch.setattr(tokenizer._codec(), "model", None)
    assert len(tokenizer) == size


@pytest.mark.parametrize("kind", LOSSLESS_KINDS)
def test_added_tokens_and_look_alikes_of_bytes_stay_text(kind):
    tokenizer = tiny(kind)
    text = "left</s>right <0x41> <0x déjà-vu A"
    assert tokenizer.decode(bare(tokenizer, text)) == text
    assert tokenizer.add_tokens(["<0x41>", "<0x", "déjà-vu"]) == 3
    assert {"<0x41>", "<0x", "déjà-vu"} <= set(tokenizer.tokenize(text))
    assert tokenizer.decode(bare(tokenizer, text)) == text


def test_a_token_that_spells_another_byte_is_not_added():
    tokenizer = tiny("bpe")
    with pytest.warns(UserWarning, match="did not add 'é'"):
        assert tokenizer.add_tokens(["é"]) == 0
    assert tokenizer.decode(bare(tokenizer, "é 語")) == "é 語"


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


def test_a_normalized_added_token_keeps_its_spelling():
    tokenizer = tiny("wordpiece")
    tokenizer.add_tokens(["Foo"])
    assert tokenizer.do_lower_case
    assert tokenizer.tokenize("foo Foo") == ["Foo", "Foo"]


@pytest.mark.filterwarnings("ignore:.*the vocabulary uses that spelling")
@pytest.mark.parametrize("special", [False, True])
def test_adding_one_token_does_not_read_the_earlier_ones(special, monkeypatch):
    """Otherwise many single calls would take quadratic time."""
    tokenizer = tiny("bpe")
    monkeypatch.delattr(Codec, "added")
    for token, is_new in ("<new>", True), ("日本", True), ("é", special), ("Ġthe", special):
        assert tokenizer.add_tokens([token], special_tokens=special) == is_new
