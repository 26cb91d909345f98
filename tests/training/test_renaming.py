"""Giving tokens new names, and making the templates follow."""

from dataclasses import replace

import pytest
from transformers import PreTrainedTokenizerBase

from hf_tokenizers_ext import load
from hf_tokenizers_ext.maze import MazeTokenizer
from hf_tokenizers_ext.training import rename_tokens
from tests.training.samples import (
    ALGORITHMS,
    OTHER_ENGLISH,
    trained,
)

CHAT = [{"role": "user", "content": "Hi"}]


def chatty(template):
    tokenizer = trained(special_tokens=["<|a|>", "<|b|>", "<|a|>!", "<|user|>"], added_tokens=["<think>"])
    tokenizer.chat_template = template
    return tokenizer


def chat_ids(tokenizer, **options):
    return tokenizer.apply_chat_template(CHAT, return_dict=True, **options)["input_ids"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_renaming_keeps_ids_roles_and_template(algorithm, tmp_path):
    first = (
        {"cls_token": "<a>", "sep_token": "<a>"}
        if algorithm == "wordpiece"
        else {"bos_token": "<a>", "add_bos_token": True}
    )
    tokenizer = trained(algorithm=algorithm, special_tokens=["<a>", "<r0>", "<u>"], unk_token="<u>", **first)
    rename_tokens(tokenizer, {"<a>": "<go>", "<r0>": "<tool>", "<u>": "<?>"}).save_pretrained(tmp_path)
    renamed = load(tmp_path)
    assert renamed.encode("the<tool>") == tokenizer.encode("the<r0>")
    assert renamed.convert_ids_to_tokens([0, 1, 2]) == ["<go>", "<tool>", "<?>"]
    assert (renamed.unk_token, len(renamed)) == ("<?>", len(tokenizer))
    assert "<r0>" not in renamed.get_vocab() and "<r0>" in tokenizer.get_vocab()


def test_renaming_an_unused_row_of_bert_makes_it_special():
    plain = trained(algorithm="wordpiece")
    bert = plain.with_model(replace(plain.model, vocab=plain.model.vocab | {"[unused0]": 600}))
    assert rename_tokens(bert, {"[unused0]": "[E1]"}).encode("[E1]", add_special_tokens=False) == [600]


@pytest.mark.parametrize("names", [{"<|a|>": "<go>"}, {"<|a|>": "<|b|>", "<|b|>": "<|a|>"}], ids=str)
def test_every_chat_template_follows_a_new_name(names, tmp_path):
    old = chatty({"default": "<|a|>{{ messages[0].content + '<|b|>' }}<|a|>!", "terse": '{{ "<|a|>" }}'})
    rename_tokens(old, names).save_pretrained(tmp_path)
    renamed = load(tmp_path)
    assert renamed.apply_chat_template(CHAT, tokenize=False).startswith(names["<|a|>"] + "Hi")
    assert chat_ids(renamed) == chat_ids(old)
    assert chat_ids(renamed, chat_template="terse") == [0]


def test_the_response_template_follows_a_new_name():
    old = chatty(None)
    old.response_template = {
        "start_anchor": "<|user|>",
        "fields": {
            "thinking": {"open_pattern": r"<think>\s*", "close": ["<|b|>"]},
            "content": {"close_pattern": r"\s*<\|a\|>"},
        },
    }
    if not hasattr(PreTrainedTokenizerBase, "get_response_parser"):
        pytest.skip("this transformers has no response templates")
    renamed = rename_tokens(old, {"<|a|>": "[end]", "<|b|>": "[/r]", "<think>": "[r]", "<|user|>": "[u]"})
    ids = old.encode("<think> hm<|b|>Yes <|a|>")
    assert renamed.parse_response(ids, prefix="x[u]") == {"thinking": "hm", "content": "Yes"}


def test_a_template_that_cannot_follow_is_refused():
    with pytest.raises(ValueError, match=r"puts '<\|user\|>' together"):
        rename_tokens(chatty("{{ '<|' + messages[0].role + '|>' }}"), {"<|user|>": "<u>"})
    with pytest.raises(ValueError, match="Jinja's syntax"):
        rename_tokens(chatty("{{ '<|a|>' }}"), {"<|a|>": "<it's>"})
    old = chatty(None)
    old.response_template = {"start_anchor_pattern": r"<\|(?:user|b)\|>", "fields": {"content": {}}}
    with pytest.raises(ValueError, match="response template puts"):
        rename_tokens(old, {"<|user|>": "<u>"})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_retraining_keeps_and_renames_the_markers_of_the_chat_template(algorithm):
    old = trained(algorithm=algorithm, reserved_tokens=1, added_tokens=["<think>", "<other>"])
    old.chat_template = "<|reserved_0|><think>"
    new = old.train_new_from_iterator(
        OTHER_ENGLISH, 400, special_tokens_map={"<|reserved_0|>": "<go>"}, show_progress=False
    )
    assert new.convert_ids_to_tokens(chat_ids(new)) == ["<go>", "<think>"]
    assert new.decode(chat_ids(new), skip_special_tokens=True) == "<think>"
    assert "<other>" not in new.get_vocab()


def test_a_template_that_writes_the_time_is_checked_too():
    clock = "{{ strftime_now('%S.%f') }}"
    assert rename_tokens(chatty(clock + "<|a|>"), {"<|a|>": "<go>"}).chat_template == clock + "<go>"
    with pytest.raises(ValueError, match="together"):
        rename_tokens(chatty(clock + "{{ '<|' + messages[0].role + '|>' }}"), {"<|user|>": "<u>"})


def test_what_cannot_be_renamed_is_refused(chat_bpe):
    for call, message in [
        (lambda: rename_tokens(MazeTokenizer(), {"<UNK>": "<x>"}), "MazeTokenizer cannot run on the kernels"),
        (lambda: rename_tokens(chat_bpe, {"the": "<x>"}), "not a reserved"),
        (lambda: rename_tokens(chat_bpe, {"<s>": "</s>"}), "taken"),
        (lambda: rename_tokens(chat_bpe, {"<s>": "<x>", "</s>": "<x>"}), "taken"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
