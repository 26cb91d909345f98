"""Fitting a model to an extended or pruned tokenizer."""

import json
import re
from copy import deepcopy

import pytest
import transformers

from hf_tokenizers_ext import load
from hf_tokenizers_ext.training import extend, prune, rename_tokens, resize_embeddings
from tests.training.samples import ENGLISH, JAPANESE, trained

TEXT = "The assert statement."


@pytest.fixture(scope="module")
def bpe():
    """With an added token after the table, as in Llama 3 and Qwen."""
    tokenizer = trained(add_bos_token=True)
    tokenizer.add_special_tokens({"eos_token": "<|end|>"})
    return tokenizer


@pytest.fixture(scope="module")
def pruned(bpe):
    return prune(bpe, [TEXT], 300)


@pytest.fixture(scope="module")
def regrown(pruned):
    return extend(pruned, JAPANESE, 60)


def old_ids(tokenizer):
    return json.loads(tokenizer.attachments["id_map.json"])["old_ids"]


def small_model(tokenizer, family):
    """GPT-2 ties its output embeddings to the input; Phi has its own, with a bias."""
    torch = pytest.importorskip("torch")

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(family, vocab_size=640, **sizes, **ids)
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


def tiny_model(family, task, tokenizer, **settings):
    """Every weight and bias is random, so that a misplaced one shows."""
    torch = pytest.importorskip("torch")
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
    model = (
        getattr(transformers, f"AutoModel{task and 'For'}{task}")
        .from_config(config)
        .eval()
        .requires_grad_(False)
    )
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


def test_every_held_id_follows_its_token(bpe):
    pruned = prune(bpe, ["The assert statement."], 300)
    kept = [old for (old,) in old_ids(pruned)]
    a, b, gone = kept[298], kept[299], max(set(range(600)) - set(kept))
    assert a != 298
    changes = {
        "eos_token_id": ([a, b], [298, 299]),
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
    resize_embeddings(model, pruned)
    for name, (_, new) in changes.items():
        assert getattr(model.generation_config, name) == new, name
    assert (model.config.image_token_index, model.config.eos_token_id) == (298, 299)


def gpt2(tokenizer, **settings):
    return tiny_model("gpt2", "CausalLM", tokenizer, bos_token_id=1, eos_token_id=2, **settings)


def table(model):
    return model.get_input_embeddings().weight.detach().clone()


def state(model):
    tensors = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
    return tensors, model.config.to_dict()


def assert_shared_tokens_keep_their_rows(old, before, new, after):
    old_vocab, new_vocab = old.get_vocab(), new.get_vocab()
    shared = [token for token in new_vocab if token in old_vocab and token.isascii()]
    assert len(shared) > 90
    assert after[[new_vocab[token] for token in shared]].equal(before[[old_vocab[token] for token in shared]])


def test_one_resize_follows_several_changes_as_one_for_each_does(bpe, pruned, regrown, tmp_path):
    once, stepwise = gpt2(bpe), gpt2(bpe)
    before = table(once)
    regrown.save_pretrained(tmp_path)
    resize_embeddings(once, load(tmp_path))
    assert_shared_tokens_keep_their_rows(bpe, before, regrown, table(once))
    resize_embeddings(stepwise, pruned)
    stepwise.save_pretrained(tmp_path)
    stepwise = type(stepwise).from_pretrained(tmp_path)
    resize_embeddings(stepwise, regrown)
    assert table(once).equal(table(stepwise))


def test_a_vocabulary_that_regains_its_size_is_still_rearranged(bpe):
    same_size = extend(prune(bpe, [TEXT], 541), JAPANESE, 60)
    model = gpt2(bpe)
    before = table(model)
    resize_embeddings(model, same_size)
    assert not table(model).equal(before)
    assert table(model)[same_size.eos_token_id].equal(before[bpe.eos_token_id])


def test_a_second_resize_changes_nothing(bpe, regrown, tmp_path):
    model = gpt2(bpe)
    resize_embeddings(model, regrown, 64)
    model.get_input_embeddings().weight.normal_()  # as training would
    model.save_pretrained(tmp_path)
    model = type(model).from_pretrained(tmp_path)
    learned = state(model)
    for tokenizer in regrown, rename_tokens(regrown, {"<|end|>": "<eot>"}):
        resize_embeddings(model, tokenizer)
        assert state(model) == learned


def test_tokens_that_were_added_by_hand_get_rows(bpe, pruned):
    more = deepcopy(pruned)
    more.add_tokens(["<a>"])
    last = extend(more, JAPANESE, 9)
    last.add_tokens(["<b>"])
    model = gpt2(bpe)
    before = table(model)
    resize_embeddings(model, last)
    after = table(model)
    assert len(after) == len(last) == 311
    assert after[300].equal(before.mean(0)) and after[310].equal(before.mean(0))
    last.add_tokens(["<c>"])
    resize_embeddings(model, last)
    assert len(table(model)) == 312 and table(model)[:311].equal(after)


@pytest.mark.parametrize("spare", [1069, 39, -1], ids=["gpt-oss", "Qwen", "Gemma 3"])
def test_a_model_may_have_more_or_fewer_rows_than_its_tokenizer(bpe, regrown, spare):
    model = gpt2(bpe, vocab_size=len(bpe) + spare)
    before = logits(model, bpe, TEXT)[:, bpe.encode(TEXT)]
    resize_embeddings(model, regrown)
    assert logits(model, regrown, TEXT)[:, regrown.encode(TEXT)] == pytest.approx(before, abs=1e-5)
    assert len(table(model)) == len(regrown)


def test_a_model_that_was_trained_on_a_changed_vocabulary_follows_from_there(pruned, regrown):
    for rows in 300, 320:
        model = gpt2(pruned, vocab_size=rows)
        before = table(model)
        resize_embeddings(model, regrown)
        assert table(model)[:300].equal(before[:300])


def test_where_the_size_leaves_a_doubt_the_config_settles_it(bpe):
    first = extend(bpe, JAPANESE, 20)
    second, model = extend(first, JAPANESE, 10), gpt2(bpe, vocab_size=640)
    with pytest.raises(ValueError, match="640 embeddings do not tell") as error:
        resize_embeddings(model, second)
    before = table(model)
    model.config.hftok_vocabulary = re.search(r"'(\w+)' for the one of 621 ids", str(error.value))[1]
    resize_embeddings(model, second)
    assert table(model)[:621].equal(before[:621])


def test_a_model_with_another_vocabulary_is_refused(bpe, pruned):
    model = gpt2(bpe)
    resize_embeddings(model, extend(bpe, JAPANESE, 9))
    with pytest.raises(ValueError, match="was not made from"):
        resize_embeddings(model, pruned)
    for rows in 299, 300, 50_257:
        with pytest.raises(ValueError, match="do not tell"):
            resize_embeddings(gpt2(bpe, vocab_size=rows), pruned)


def test_a_model_that_lost_rows_since_its_record_is_refused(bpe, pruned, regrown):
    model = gpt2(bpe)
    resize_embeddings(model, pruned)
    model.resize_token_embeddings(290)
    with pytest.raises(ValueError, match="290 embeddings for a vocabulary of 300"):
        resize_embeddings(model, regrown)


def test_the_map_of_an_earlier_release_is_followed_and_continued(release):
    extended = load(release / "tokenizers/bpe-extended")
    stored = json.loads(extended.attachments["id_map.json"])
    smaller = prune(extended, ENGLISH, 400)
    once, stepwise = (gpt2(extended, vocab_size=stored["old_size"]) for _ in range(2))
    before = table(once)
    for _ in range(2):
        resize_embeddings(stepwise, extended)
        assert table(stepwise)[-1].allclose(before[stored["old_ids"][-1]].mean(0))
    for model in once, stepwise:
        resize_embeddings(model, smaller)
    assert table(once).equal(table(stepwise)) and len(table(once)) == 400


SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
IDS = {"bos_token_id": 1, "eos_token_id": 600, "pad_token_id": 3}
TEXT_PART = SMALL | IDS | {"vocab_size": 601, "num_key_value_heads": 2, "head_dim": 8}
FAMILIES = {
    "t5gemma": ("Seq2SeqLM", {"encoder": TEXT_PART, "decoder": TEXT_PART, "vocab_size": 601, **IDS}),
    "mllama": (
        "ImageTextToText",
        {
            "text_config": TEXT_PART
            | {"vocab_size": 600, "cross_attention_layers": [1], "rope_scaling": {"rope_type": "default"}},
            "vision_config": SMALL | {"num_global_layers": 1, "image_size": 28, "vision_output_dim": 16},
            "image_token_index": 600,
        },
    ),
    "deepseek_v4": (
        "CausalLM",
        TEXT_PART
        | {"num_key_value_heads": 1, "head_dim": 16, "q_lora_rank": 8, "o_lora_rank": 8, "o_groups": 2}
        | {"n_routed_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
        | {"index_n_heads": 2, "index_head_dim": 16},
    ),
    "gemma4_text": (
        "CausalLM",
        TEXT_PART | {"vocab_size_per_layer_input": 601, "hidden_size_per_layer_input": 4},
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_further_tables_and_nested_ids_follow_and_reload(bpe, regrown, family, torch, tmp_path):
    if family not in transformers.CONFIG_MAPPING:
        pytest.skip(f"this transformers has no {family}")
    task, settings = FAMILIES[family]
    config = transformers.AutoConfig.for_model(family, **deepcopy(settings))
    torch.manual_seed(0)
    model = getattr(transformers, f"AutoModelFor{task}").from_config(config).eval().requires_grad_(False)
    for name, tensor in model.state_dict().items():
        if name.endswith("tid2eid"):
            tensor.random_(8)
        elif "expert" in name:
            tensor.normal_()

    def scores(model, tokenizer):
        ids = torch.tensor([tokenizer.encode(TEXT + "<|end|>")])
        more = {"decoder_input_ids": ids} if config.is_encoder_decoder else {}
        return model(input_ids=ids, use_cache=False, **more).logits[0][:, tokenizer.encode(TEXT)].detach()

    before = scores(model, bpe)
    resize_embeddings(model, regrown)
    model.save_pretrained(tmp_path)
    for each in model, type(model).from_pretrained(tmp_path):
        assert scores(each, regrown).allclose(before, atol=1e-5)
        held = re.findall(r'(?:eos_token_id|image_token_index)": (\d+)', each.config.to_json_string(False))
        assert set(held) == {str(regrown.eos_token_id)}
        assert each.generation_config.eos_token_id == regrown.eos_token_id


def test_a_resized_model_stays_tied_and_can_be_trained(bpe, regrown, torch):
    model = gpt2(bpe).requires_grad_()
    ids = torch.tensor([[5, 6, 7]])
    (earlier := model(ids, labels=ids).loss).backward()
    resize_embeddings(torch.nn.Sequential(model), regrown)
    model(ids + 350, labels=ids + 350).loss.backward()
    assert earlier.requires_grad and model.lm_head.weight is model.transformer.wte.weight
    assert model.lm_head.weight.grad.shape == (model.lm_head.out_features, 16) == (360, 16)


def with_a_table_of_its_own(bpe):
    model = gpt2(bpe)
    model.register_buffer("expert_of_token", table(model)[:, 0])
    return model


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (with_a_table_of_its_own, "expert_of_token has the size"),
        (lambda bpe: gpt2(bpe, decoder_start_token_id=599), "decoder_start_token_id holds the id 599"),
        (lambda bpe: gpt2(bpe, vocab_offset=590), "computes with token ids"),
        (lambda bpe: gpt2(bpe, unpadded_vocab_size=590), "unpadded_vocab_size differs"),
        (
            lambda bpe: tiny_model("roberta", "MaskedLM", bpe, pad_token_id=600, max_position_embeddings=640),
            "counts positions",
        ),
        (lambda bpe: tiny_model("clip_text_model", "", bpe), "highest ids"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_cannot_follow_is_left_as_it_was(bpe, regrown, build, reason):
    model = build(bpe)
    before = state(model)
    with pytest.raises(ValueError, match=reason):
        resize_embeddings(model, regrown)
    assert state(model) == before


@pytest.mark.parametrize(
    ("id_map", "message"),
    [
        (None, "has no id_map"),
        ('{"version": 3}', "newer version"),
        ("[]", "damaged"),
        ("{", "damaged"),
        ('{"old_size": 601, "old_ids": [[-1]]}', "damaged"),
        ('{"old_size": 601, "old_ids": [[601]]}', "damaged"),
    ],
)
def test_a_missing_or_damaged_id_map_is_refused(bpe, id_map, message):
    tokenizer = bpe.with_model(bpe.pipeline.model)
    tokenizer.attachments = {"id_map.json": id_map} if id_map else {}
    with pytest.raises(ValueError, match=message):
        resize_embeddings(small_model(bpe, "gpt2"), tokenizer)
