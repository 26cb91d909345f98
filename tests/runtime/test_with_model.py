"""Our classes on another model, or with other options."""

import sys
from dataclasses import replace
from functools import cache

import pytest

from hf_tokenizers_ext import load
from tests.runtime.tiny_tokenizers import KINDS, LINES, tiny
from tests.versions import UNNAMED_TOKENS

shared = cache(tiny)


@pytest.fixture(params=KINDS)
def tokenizer(request):
    return tiny(request.param)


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


def test_the_prefix_space_can_be_set_later():
    tokenizer = tiny("bpe")
    tokenizer.add_prefix_space = True
    assert tokenizer.tokenize("dog") == tiny("bpe", add_prefix_space=True).tokenize("dog") == ["Ġdog"]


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
