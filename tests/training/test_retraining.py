"""`train_new_from_iterator`."""

import pytest

from hf_tokenizers_ext.training import extend
from tests.training.samples import (
    ENGLISH,
    JAPANESE,
    OTHER_ENGLISH,
    merges_of,
    trained,
)


def words_in(tokenizer):
    return [len(tokenizer.decode([id_]).split()) for id_ in range(len(tokenizer))]


@pytest.mark.parametrize("pattern", ["gpt2", "o200k"])
def test_retraining_with_superwords_runs_both_stages(pattern):
    settings = {"pattern": pattern, "max_token_words": 3, "min_frequency": 0}
    old = trained(OTHER_ENGLISH, vocab_size=500, superwords_after=400, **settings)
    new = old.train_new_from_iterator(ENGLISH, 1000, show_progress=False)
    direct = trained(vocab_size=1000, superwords_after=800, **settings)
    assert (new.get_vocab(), merges_of(new)) == (direct.get_vocab(), merges_of(direct))
    assert new(OTHER_ENGLISH)["input_ids"] == direct(OTHER_ENGLISH)["input_ids"]
    earlier = old.train_new_from_iterator(ENGLISH, 1000, superwords_after=600, show_progress=False)
    assert max(words_in(earlier)[:600]) == 1 < max(words_in(earlier)[600:800])


def test_without_a_recipe_the_table_tells_how_superwords_were_learned():
    old = trained(vocab_size=1000, superwords_after=800, max_token_words=3)
    old.attachments = {}
    words = words_in(old.train_new_from_iterator(ENGLISH, 750, show_progress=False))
    assert (max(words[:600]), max(words[600:])) == (1, 3)
    with pytest.warns(UserWarning, match="fills only"):
        assert max(words_in(extend(old, ["we all know that it is so"] * 9, 50))) == 3


@pytest.mark.parametrize(
    "options",
    [
        {"pattern": "cl100k", "add_bos_token": True},
        {"algorithm": "unigram"},
        {"algorithm": "wordpiece", "lowercase": True},
    ],
    ids=str,
)
def test_train_new_from_iterator_is_training_with_the_same_settings(options):
    old = trained(JAPANESE, vocab_size=280 - 180 * ("lowercase" in options), **options)
    frequency = {} if options.get("algorithm") == "unigram" else {"min_frequency": 0}
    new = old.train_new_from_iterator((ENGLISH[row : row + 99] for row in range(0, len(ENGLISH), 99)), 600)
    direct = trained(**options, **frequency)
    assert type(new) is type(old) and new.get_vocab() == direct.get_vocab()
    assert new(OTHER_ENGLISH)["input_ids"] == direct(OTHER_ENGLISH)["input_ids"]


def test_train_new_from_iterator_renames_and_adds_special_tokens(chat_bpe):
    new = chat_bpe.train_new_from_iterator(
        ENGLISH, 400, new_special_tokens=["<new>"], special_tokens_map={"<s>": "<go>"}
    )
    assert new.convert_ids_to_tokens(new.encode("<new><|end|>")) == ["<go>", "<new>", "<|end|>"]
    assert (new.bos_token, new.eos_token_id, len(new)) == ("<go>", 4, 400)
    assert "<new>" in new.all_special_tokens and "<s>" not in new.get_vocab()


def test_an_option_that_would_change_the_steps_is_refused(chat_bpe):
    with pytest.raises(ValueError, match="end_of_word_suffix"):
        chat_bpe.train_new_from_iterator(ENGLISH, 300, end_of_word_suffix="</w>")
