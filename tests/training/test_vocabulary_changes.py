"""Extending, pruning, renaming and retraining."""

import json
from dataclasses import replace

import pytest
from transformers import AutoTokenizer, PreTrainedTokenizerBase

from hf_tokenizers_ext import load
from hf_tokenizers_ext.maze import MazeTokenizer
from hf_tokenizers_ext.training import cut_bpe, extend, prune, rename_tokens
from tests.training.samples import (
    ALGORITHMS,
    ENGLISH,
    JAPANESE,
    OTHER_ENGLISH,
    merges_of,
    token_count,
    trained,
)


@pytest.fixture(scope="module")
def bpe():
    """With an added token after the table, as in Llama 3 and Qwen."""
    tokenizer = trained(add_bos_token=True)
    tokenizer.add_special_tokens({"eos_token": "<|end|>"})
    tokenizer.chat_template = "{{ messages[0].content }}<|end|>"
    return tokenizer


def old_ids(tokenizer):
    return json.loads(tokenizer.attachments["id_map.json"])["old_ids"]


def test_extending_on_the_same_text_is_training_on(bpe):
    extended = extend(trained(vocab_size=400), ENGLISH, 200)
    assert (extended.model.vocab, merges_of(extended)) == (bpe.model.vocab, merges_of(bpe))


def test_extending_keeps_every_id_under_both_loaders(bpe, tmp_path):
    extend(bpe, JAPANESE, 60).save_pretrained(tmp_path)
    extended, stock = load(tmp_path), AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=False)
    assert bpe.get_vocab().items() < extended.get_vocab().items()
    assert extended.get_vocab() == stock.get_vocab() and len(extended) == len(bpe) + 60
    texts = [*JAPANESE[:9], "left<|end|>right"]
    assert extended(texts)["input_ids"] == stock(texts)["input_ids"]
    assert (extended.chat_template, extended.encode("")) == (bpe.chat_template, [1])
    assert token_count(extended, JAPANESE) < token_count(bpe, JAPANESE) / 2
    # A new token stands for the very tokens that it replaces.
    parts = old_ids(extended)
    for text in texts:
        assert [old for new in extended.encode(text) for old in parts[new]] == bpe.encode(text)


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


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_pruning_keeps_the_useful_tokens_and_loses_no_text(algorithm, tmp_path):
    both = trained(ENGLISH + JAPANESE * 3, algorithm=algorithm, vocab_size=700)
    both.add_special_tokens({"eos_token": "<|end|>"})
    texts = JAPANESE[:9]
    prune(both, texts, 450).save_pretrained(tmp_path)
    pruned = load(tmp_path)
    assert sorted(pruned.get_vocab().values()) == list(range(450))
    assert [pruned.tokenize(text) for text in texts] == [both.tokenize(text) for text in texts]
    assert pruned.batch_decode(pruned(OTHER_ENGLISH)["input_ids"]) == OTHER_ENGLISH
    assert pruned.eos_token_id == len(pruned) - 1
    assert both.convert_ids_to_tokens([old for (old,) in old_ids(pruned)]) == pruned.convert_ids_to_tokens(
        range(len(pruned))
    )
    assert len(prune(both, texts, 261).encode(texts[0])) == len(texts[0].encode())


def test_pruned_bpe_has_no_token_out_of_reach_and_beats_cutting():
    both = trained(ENGLISH + JAPANESE * 3, vocab_size=700)
    pruned = prune(both, ENGLISH, 450)
    assert len(merges_of(pruned)) == 450 - 260
    assert token_count(pruned, OTHER_ENGLISH) < 0.95 * token_count(cut_bpe(both, 450), OTHER_ENGLISH)


def test_what_cannot_be_changed_is_refused(bpe):
    wordpiece = trained(algorithm="wordpiece")
    for call, message in [
        (lambda: extend(wordpiece, ENGLISH, 9), "only a BPE"),
        (lambda: extend(bpe, ENGLISH, 0), "from 1 to"),
        (lambda: prune(wordpiece, ENGLISH, 300), "only a BPE or unigram"),
        (lambda: prune(bpe, ENGLISH, 260), "at least 261"),
        (lambda: prune(bpe, ENGLISH, 601), "below the present 601"),
        (lambda: cut_bpe(bpe, 300), "would lose"),
        (lambda: cut_bpe(wordpiece, 300), "only a BPE"),
        (lambda: rename_tokens(MazeTokenizer(), {"<UNK>": "<x>"}), "MazeTokenizer cannot run on the kernels"),
        (lambda: rename_tokens(bpe, {"the": "<x>"}), "not a reserved"),
        (lambda: rename_tokens(bpe, {"<s>": "</s>"}), "taken"),
        (lambda: rename_tokens(bpe, {"<s>": "<x>", "</s>": "<x>"}), "taken"),
        (lambda: bpe.train_new_from_iterator(ENGLISH, 300, end_of_word_suffix="</w>"), "end_of_word_suffix"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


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


CHAT = [{"role": "user", "content": "Hi"}]


def chatty(template):
    tokenizer = trained(special_tokens=["<|a|>", "<|b|>", "<|a|>!", "<|user|>"], added_tokens=["<think>"])
    tokenizer.chat_template = template
    return tokenizer


def chat_ids(tokenizer, **options):
    return tokenizer.apply_chat_template(CHAT, return_dict=True, **options)["input_ids"]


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


def test_train_new_from_iterator_renames_and_adds_special_tokens(bpe):
    new = bpe.train_new_from_iterator(
        ENGLISH, 400, new_special_tokens=["<new>"], special_tokens_map={"<s>": "<go>"}
    )
    assert new.convert_ids_to_tokens(new.encode("<new><|end|>")) == ["<go>", "<new>", "<|end|>"]
    assert (new.bos_token, new.eos_token_id, len(new)) == ("<go>", 4, 400)
    assert "<new>" in new.all_special_tokens and "<s>" not in new.get_vocab()


def test_extend_counts_under_a_pattern_of_ones_own():
    base = trained(pattern=r"\p{L}{1,3}|\s+|\S")
    extended = extend(base, ["zyxwvu zyxwvu"] * 9, 4)
    assert extended.tokenize("zyxwvu") == ["zyx", "wvu"]
