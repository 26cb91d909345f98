"""Extending, pruning, renaming and retraining, and fitting a model to the result."""

import json
from dataclasses import replace

import pytest
from transformers import AutoTokenizer

from hf_tokenizers_ext import load
from hf_tokenizers_ext.maze import MazeTokenizer
from hf_tokenizers_ext.training import cut_bpe, extend, prune, rename_tokens, resize_embeddings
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
        (lambda: rename_tokens(MazeTokenizer(), {"<UNK>": "<x>"}), "not MazeTokenizer"),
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


def test_renaming_warns_about_the_chat_template(bpe):
    with pytest.warns(UserWarning, match="chat template"):
        assert rename_tokens(bpe, {"<|end|>": "<|eot|>"}).eos_token_id == 600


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


def small_model(tokenizer, family):
    """GPT-2 ties its output embeddings to the input; Phi has its own, with a bias."""
    torch = pytest.importorskip("torch")
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(family, vocab_size=640, **sizes, **ids)
    ).eval()
    if family == "phi":
        torch.nn.init.normal_(model.lm_head.bias)
    return model.requires_grad_(False)


def logits(model, tokenizer, text):
    return model(tokenizer(text, return_tensors="pt")["input_ids"]).logits[0].detach().numpy()


@pytest.mark.parametrize("family", ["gpt2", "phi"])
def test_after_extending_old_logits_stay_and_new_rows_are_means(bpe, family):
    model, text = small_model(bpe, family), "The assert statement."
    before = logits(model, bpe, text)
    extended = extend(bpe, JAPANESE, 60)
    resize_embeddings(model, extended, pad_to_multiple_of=64)
    after = logits(model, extended, text)
    assert after.shape[1] == model.config.vocab_size == 704
    assert after[:, :601] == pytest.approx(before[:, :601], abs=1e-6)
    rows, parts = model.get_input_embeddings().weight.detach().numpy(), old_ids(extended)[660]
    assert len(parts) > 2 and rows[660] == pytest.approx(rows[parts].mean(0), abs=1e-6)
    assert after[:, 660] == pytest.approx(before[:, parts].mean(1), abs=1e-5)


@pytest.mark.parametrize("family", ["gpt2", "phi"])
def test_after_pruning_logits_and_special_ids_follow_their_tokens(bpe, family):
    model, text = small_model(bpe, family), "The assert statement."
    before = logits(model, bpe, text)
    pruned = prune(bpe, [text], 300)
    resize_embeddings(model, pruned)
    assert logits(model, pruned, text) == pytest.approx(
        before[:, [old for (old,) in old_ids(pruned)]], abs=1e-6
    )
    assert model.config.eos_token_id == model.generation_config.eos_token_id == pruned.eos_token_id == 299
    with pytest.raises(ValueError, match="300 embeddings"):
        resize_embeddings(model, pruned)


def tiny_model(family, task, tokenizer, **settings):
    """Every weight and bias is random, so that a misplaced one shows."""
    torch = pytest.importorskip("torch")
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    if family == "bart":
        sizes |= {
            "decoder_layers": 1,
            "decoder_attention_heads": 2,
            "encoder_ffn_dim": 8,
            "decoder_ffn_dim": 8,
        }
    config = transformers.AutoConfig.for_model(family, **{"vocab_size": len(tokenizer)} | sizes | settings)
    torch.manual_seed(0)
    model = getattr(transformers, f"AutoModelFor{task}").from_config(config).eval().requires_grad_(False)
    for tensor in model.state_dict().values():
        tensor.normal_(std=0.3)
    return model


@pytest.mark.parametrize(("family", "task"), [("bart", "Seq2SeqLM"), ("bert", "MaskedLM")])
@pytest.mark.parametrize("multiple", [None, 640], ids=["fewer rows", "as many rows"])
def test_every_bias_follows_its_token(bpe, family, task, multiple, tmp_path):
    text, end = "The assert statement.", bpe.eos_token_id
    model = tiny_model(family, task, bpe, vocab_size=640, pad_token_id=end)
    before, pruned = logits(model, bpe, text), prune(bpe, [text], 300)
    resize_embeddings(model, pruned, multiple)
    model.save_pretrained(tmp_path)
    for each in model, type(model).from_pretrained(tmp_path):
        after = logits(each, pruned, text)[:, :300]
        assert after == pytest.approx(before[:, [old for (old,) in old_ids(pruned)]], abs=1e-5)
        assert each.get_input_embeddings().padding_idx == each.config.pad_token_id == pruned.eos_token_id


def test_every_held_id_follows_its_token_or_is_reported(bpe):
    pruned = prune(bpe, ["The assert statement."], 300)
    kept = [old for (old,) in old_ids(pruned)]
    a, b, gone = kept[298], kept[299], max(set(range(600)) - set(kept))
    assert a != 298
    changes = {
        "eos_token_id": ([a, b], [298, 299]),
        "forced_bos_token_id": (gone, None),
        "suppress_tokens": ([a, gone], [298]),
        "begin_suppress_tokens": ([], []),
        "bad_words_ids": ([[a, b], [a, gone]], [[298, 299]]),
        "force_words_ids": ([[[a], [b]]], [[[298], [299]]]),
        "sequence_bias": ({(a, b): 2.0, (gone,): 1.0}, {(298, 299): 2.0}),
        "forced_decoder_ids": ([[1, None], [a, b]], [[1, None], [a, 299]]),
        "lang_to_id": ({"<|en|>": a}, {"<|en|>": 298}),
        "max_new_tokens": (a, a),
    }
    model = tiny_model("gpt2", "CausalLM", bpe, bos_token_id=1, eos_token_id=b, image_token_index=a)
    vars(model.generation_config).update({name: old for name, (old, _) in changes.items()})
    lost = "bad_words_ids, forced_bos_token_id, sequence_bias, suppress_tokens"
    with pytest.warns(UserWarning, match=f"gone from {lost}$"):
        resize_embeddings(model, pruned)
    for name, (_, new) in changes.items():
        assert getattr(model.generation_config, name) == new, name
    assert (model.config.image_token_index, model.config.eos_token_id) == (298, 299)


def test_a_table_that_transformers_does_not_resize_is_named(bpe, torch):
    model = tiny_model("gpt2", "CausalLM", bpe, bos_token_id=1, eos_token_id=2)
    model.register_buffer("expert_of_token", torch.zeros(len(bpe)))
    with pytest.warns(UserWarning, match="does not resize expert_of_token,"):
        resize_embeddings(model, prune(bpe, ENGLISH, 300))


@pytest.mark.parametrize(
    ("id_map", "message"),
    [
        (None, "has no id_map"),
        ('{"version": 2}', "newer version"),
        ('{"old_size": 601, "old_ids": [[-1]]}', "damaged"),
        ('{"old_size": 601, "old_ids": [[601]]}', "damaged"),
    ],
)
def test_a_missing_or_damaged_id_map_is_refused(bpe, id_map, message):
    tokenizer = bpe.with_model(bpe.model)
    tokenizer.attachments = {"id_map.json": id_map} if id_map else {}
    with pytest.raises(ValueError, match=message):
        resize_embeddings(small_model(bpe, "gpt2"), tokenizer)


def test_extend_counts_under_a_pattern_of_ones_own():
    base = trained(pattern=r"\p{L}{1,3}|\s+|\S")
    extended = extend(base, ["zyxwvu zyxwvu"] * 9, 4)
    assert extended.tokenize("zyxwvu") == ["zyx", "wvu"]
