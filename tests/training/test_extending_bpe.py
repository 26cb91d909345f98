"""Adding tokens to a byte-level BPE."""

from dataclasses import replace

import pytest
from transformers import AutoTokenizer

from hf_tokenizers_ext import load
from hf_tokenizers_ext.training import extend
from tests.training.samples import (
    ENGLISH,
    JAPANESE,
    merges_of,
    old_ids,
    token_count,
    trained,
)


def test_extending_on_the_same_text_is_training_on(chat_bpe):
    extended = extend(trained(vocab_size=400), ENGLISH, 200)
    assert (extended.model.vocab, merges_of(extended)) == (chat_bpe.model.vocab, merges_of(chat_bpe))


def test_extending_keeps_every_id_under_both_loaders(chat_bpe, tmp_path):
    extend(chat_bpe, JAPANESE, 60).save_pretrained(tmp_path)
    extended, stock = load(tmp_path), AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=False)
    assert chat_bpe.get_vocab().items() < extended.get_vocab().items()
    assert extended.get_vocab() == stock.get_vocab() and len(extended) == len(chat_bpe) + 60
    texts = [*JAPANESE[:9], "left<|end|>right"]
    assert extended(texts)["input_ids"] == stock(texts)["input_ids"]
    assert (extended.chat_template, extended.encode("")) == (chat_bpe.chat_template, [1])
    assert token_count(extended, JAPANESE) < token_count(chat_bpe, JAPANESE) / 2
    # A new token stands for the very tokens that it replaces.
    parts = old_ids(extended)
    for text in texts:
        assert [old for new in extended.encode(text) for old in parts[new]] == chat_bpe.encode(text)


@pytest.mark.parametrize("joins_digits", [False, True])
def test_digits_stay_apart_unless_an_old_token_has_two(joins_digits):
    """SmolLM2's class splits by GPT-2's pattern, although its vocabulary has only single digits."""
    old = trained(["2019" if joins_digits else "fizz"] * 9, pattern="gpt2", vocab_size=263)
    extended = extend(old, ["quokka 4455", "quokka 4455", " 4455"] * 9, 4)
    assert (extended.encode(" 4455") != old.encode(" 4455")) == joins_digits


def test_extending_reuses_a_token_that_no_merge_reached():
    plain = trained(vocab_size=260)
    tokenizer = plain.with_model(replace(plain.model, vocab=plain.model.vocab | {"ab": 260}))
    with pytest.warns(UserWarning, match="only 1 of the 5"):
        extended = extend(tokenizer, ["abc", "abc", "ab"], 5)
    assert (extended.encode("ab"), extended.encode("abc"), len(extended)) == ([260], [261], 262)


def test_gpt2_extended_on_japanese(data):
    lines = (data / "corpora/aozora.txt").read_text(encoding="utf-8").splitlines()
    english = (data / "wikitext-2-raw/test.txt").read_text(encoding="utf-8").splitlines()
    gpt2 = load("openai-community/gpt2")
    seen, unseen = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    extended = extend(gpt2, seen, 4000)
    assert token_count(extended, unseen) <= 0.55 * token_count(gpt2, unseen)
    assert token_count(extended, english) <= token_count(gpt2, english)


def test_extend_counts_under_a_pattern_of_ones_own():
    base = trained(pattern=r"\p{L}{1,3}|\s+|\S")
    extended = extend(base, ["zyxwvu zyxwvu"] * 9, 4)
    assert extended.tokenize("zyxwvu") == ["zyx", "wvu"]


def test_what_cannot_be_extended_is_refused(chat_bpe):
    for call, message in [
        (lambda: extend(trained(algorithm="wordpiece"), ENGLISH, 9), "only a BPE or unigram"),
        (lambda: extend(chat_bpe, ENGLISH, 0), "from 1 to"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
