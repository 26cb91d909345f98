import json
import sys
from copy import deepcopy
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import transformers
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from hf_tokenizers_ext import cli, load, training
from hf_tokenizers_ext.analysis import bits_per_byte
from hf_tokenizers_ext.training import extend, resize_embeddings
from hf_tokenizers_ext.training.adapting import adapting, texts
from tests.corpus.samples import files_of
from tests.training.samples import ENGLISH, JAPANESE, trained
from tests.versions import needs_transformers_5

SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
GEMMA = {"head_dim": 8, "num_key_value_heads": 2}
MODELS = {
    "tied": ("llama", {"tie_word_embeddings": True}),
    "untied": ("llama", {"tie_word_embeddings": False}),
    "output bias": ("phi", {}),
    "scaled embeddings": ("gemma3_text", GEMMA),
    "capped logits": ("gemma2", GEMMA | {"final_logit_softcapping": 5.0}),
    "scaled logits": ("granite", {"logits_scaling": 8.0}),
    "short context": ("gpt2", {"max_position_embeddings": 48}),
}
OLD_SIZE, ADDED = 300, 40


@pytest.fixture(scope="module")
def old():
    return trained(vocab_size=OLD_SIZE)


@pytest.fixture(scope="module")
def new(old):
    return extend(old, JAPANESE, ADDED)


@pytest.fixture
def build(torch, monkeypatch):
    monkeypatch.setattr("hf_tokenizers_ext.training.adapting.models.CONTINUED_TOKENS", 3)

    def build(name="tied"):
        torch.manual_seed(0)
        kind, settings = MODELS[name]
        ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 3}
        config = transformers.AutoConfig.for_model(
            kind, vocab_size=OLD_SIZE, initializer_range=0.2, **SIZES, **ids, **settings
        )
        return transformers.AutoModelForCausalLM.from_config(config)

    return build


@pytest.fixture
def adapt(old, new):
    def adapt(model, tokenizer=new, corpus=JAPANESE, **options):
        usual = {"old": old, "train_tokens": 1280, "show_progress": False}
        return training.adapt(model, deepcopy(tokenizer), corpus, **usual | options)

    return adapt


@pytest.fixture
def hftok(build, old, new, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    build().save_pretrained("model")
    old.save_pretrained("model")
    new.save_pretrained("new")
    Path("ja.txt").write_text("".join(JAPANESE), encoding="utf-8")

    def run(*more, status=0):
        line = "hftok adapt model --tokenizer new --data ja.txt --train-tokens 512 --out out"
        monkeypatch.setattr(sys, "argv", [*line.split(), *more])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            cli.main()
        printed = capsys.readouterr()
        assert exit.value.code == status, printed.err
        return printed

    return run


def bits_of(weights, rows=None):
    """The type and the bytes of each weight. `rows` cuts the tables of an extended model short."""
    import torch

    cut = {name: each[:rows] if len(each) == OLD_SIZE + ADDED else each for name, each in weights.items()}
    return {name: (each.dtype, each.contiguous().view(torch.uint8).tolist()) for name, each in cut.items()}


@pytest.mark.parametrize("name", MODELS)
def test_only_the_new_rows_are_trained_and_the_figures_are_the_models_own(build, adapt, old, new, name):
    model, resized, held_out = build(name).bfloat16(), build(name).bfloat16().float(), JAPANESE[:3]
    before, bits_before = bits_of(model.state_dict()), bits_per_byte(resized, old, held_out)
    resize_embeddings(resized, new)

    result = adapt(model, held_out=held_out)
    assert result.model is model
    assert result.new_ids == list(range(OLD_SIZE, OLD_SIZE + ADDED))
    assert bits_of(model.state_dict(), OLD_SIZE) == before
    assert model.training
    assert all(weight.requires_grad and weight.grad is None for weight in model.parameters())
    assert len([*model.parameters()]) == len([*resized.parameters()])  # Tied tables are still one.
    for key, table in resized.named_parameters():
        if len(table) == len(new):
            assert not model.get_parameter(key)[OLD_SIZE:].float().allclose(table[OLD_SIZE:], atol=0.01), key

    (figures,) = result.figures.values()
    assert figures.bytes == len("".join(held_out).encode())
    assert figures.tokens_before == sum(len(old.encode(text)) for text in held_out)
    assert figures.tokens_after == sum(len(new.encode(text)) for text in held_out)
    assert figures.bits_before == pytest.approx(bits_before)
    assert figures.bits_resized == pytest.approx(bits_per_byte(resized, new, held_out))
    assert figures.bits_trained == pytest.approx(bits_per_byte(model.float(), new, held_out))
    assert figures.bits_trained < figures.bits_resized


@pytest.mark.parametrize("name", [*MODELS, "a product in place of the head"])
def test_replaced_rows_give_the_logits_and_gradients_of_whole_tables(torch, build, name):
    from hf_tokenizers_ext.training.adapting.new_rows import ReplacedRows

    whole, ids, tokens = (
        build(name if name in MODELS else "tied").eval(),
        [5, 9, 200],
        [[9, 7, 5, 299, 9, 200]],
    )
    frozen, ids, tokens = deepcopy(whole).requires_grad_(False), torch.tensor(ids), torch.tensor(tokens)
    if name not in MODELS:
        frozen.lm_head.forward = lambda states: states @ frozen.lm_head.weight.T
    tables = {key: table for key, table in frozen.named_parameters() if len(table) == OLD_SIZE}
    rows = {key: torch.randn_like(table[ids]).requires_grad_() for key, table in tables.items()}
    for key, values in rows.items():
        whole.get_parameter(key).data[ids] = values.data

    with ReplacedRows(ids, {tables[key]: values for key, values in rows.items()}):
        found = frozen(tokens, labels=tokens)
    wanted = whole(tokens, labels=tokens)
    (found.loss + wanted.loss).backward()
    torch.testing.assert_close(found.logits, wanted.logits)
    for key, values in rows.items():
        torch.testing.assert_close(values.grad, whole.get_parameter(key).grad[ids])


@pytest.mark.parametrize("logits_scaling", [1.0, 8.0])
def test_new_tokens_start_as_likely_as_the_text_makes_them(torch, build, adapt, new, logits_scaling):
    model = build("scaled logits")
    model.config.logits_scaling = logits_scaling
    model.model.embed_tokens.weight.data += 2  # As in a trained model, the hidden states share a direction.
    adapt(model, learning_rate=1e-9)
    ids = torch.tensor([new.encode("".join(JAPANESE[::4]))])
    predicted = model(ids).logits[0].softmax(1).mean(0)[OLD_SIZE:].sum().item()
    assert predicted == pytest.approx((ids >= OLD_SIZE).float().mean().item(), abs=0.05)


def test_new_tokens_are_kept_out_of_the_models_own_text(torch, build, adapt, old, monkeypatch):
    few = extend(old, JAPANESE, 4)
    text = torch.randint(4, OLD_SIZE, (16, 20), generator=torch.Generator().manual_seed(0))
    text[:, 0] = old.bos_token_id

    def chance_of_new_tokens():
        model = adapt(build("untied"), few).model
        return model(text).logits.softmax(-1)[..., OLD_SIZE:].sum(-1).mean().item()

    kept_out = chance_of_new_tokens()
    monkeypatch.setattr("hf_tokenizers_ext.training.adapting.own_text.OwnText.loss", lambda *_: 0)
    assert kept_out < chance_of_new_tokens()


def test_a_whole_new_vocabulary_keeps_the_rows_of_shared_tokens(build, adapt, old, tmp_path):
    other = trained(JAPANESE + ENGLISH[:50], vocab_size=400, superwords_after=350)
    model = build("untied")
    kept = resize_embeddings(resized := deepcopy(model), deepcopy(other), old=old).kept
    result = adapt(model, other, out=tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=False)
    assert sorted([*kept, *result.new_ids]) == list(range(len(tokenizer)))
    assert tokenizer.encode(JAPANESE[0]) == other.encode(JAPANESE[0])
    for key, table in resized.named_parameters():
        rows = list(kept) if len(table) == len(tokenizer) else ...
        assert loaded.get_parameter(key)[rows].equal(table[rows])
    assert result.figures["held out"].bits_trained < result.figures["held out"].bits_resized


@pytest.mark.parametrize("stored", ["float16", "bfloat16", "mixed", "sharded"])
def test_weights_keep_their_type_on_disk_whatever_the_config_says(build, adapt, old, tmp_path, stored):
    from safetensors.torch import load_file

    def weights_in(folder):
        return {key: each for file in folder.glob("*.safetensors") for key, each in load_file(file).items()}

    model = build("untied").half() if stored == "float16" else build("untied").bfloat16()
    if stored == "mixed":
        model.model.norm.float().weight.data += 1e-4
    model.save_pretrained(tmp_path / "model", max_shard_size="10KB" if stored == "sharded" else "1GB")
    model.config.dtype = "bfloat16" if stored == "float16" else "float16"
    model.config.save_pretrained(tmp_path / "model")
    old.save_pretrained(tmp_path / "model")
    adapt(tmp_path / "model", old=None, train_tokens=128, out=tmp_path / "out")
    assert bits_of(weights_in(tmp_path / "out"), OLD_SIZE) == bits_of(weights_in(tmp_path / "model"))


def test_an_interrupted_run_goes_on_to_the_result_of_a_whole_one(torch, build, adapt, tmp_path, monkeypatch):
    from safetensors.torch import load_file

    adapt(build("output bias"), out=tmp_path / "whole")
    assert bits_of(adapt(build("output bias"), seed=1).model.state_dict()) != bits_of(
        load_file(tmp_path / "whole/model.safetensors")
    )
    steps, step = [], torch.optim.Adam.step

    def counted(optimizer):
        steps.append(None)
        if len(steps) == 5:
            raise KeyboardInterrupt
        step(optimizer)

    monkeypatch.setattr("hf_tokenizers_ext.training.adapting.checkpoint.SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(torch.optim.Adam, "step", counted)
    model, out, checkpoint = build("output bias"), tmp_path / "out", tmp_path / "out.checkpoint"
    with pytest.raises(KeyboardInterrupt):
        adapt(model, out=out)
    assert not out.exists()
    # The optimizer has the new rows and the row that they share, and nothing else.
    assert {len(each) for each in load_file(checkpoint).values() if each.dim()} == {ADDED + 1}

    for changed in {"seed": 1}, {"learning_rate": 0.01}, {"corpus": JAPANESE[1:]}, {"model": build("untied")}:
        with pytest.raises(ValueError, match="is from an interrupted run with another"):
            adapt(**{"model": model, "out": out} | changed)
    adapt(model, out=out)
    assert len(steps) == 10 + 1
    assert files_of(out) == files_of(tmp_path / "whole")
    assert not checkpoint.exists()

    checkpoint.write_bytes(b"cut short")
    with pytest.raises(ValueError, match="is damaged"):
        adapt(build(), out=out, overwrite=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corpus": JAPANESE[:1] * 500}, "too little text: it takes two different documents"),
        ({"corpus": JAPANESE[:5]}, r"too little text: .* 4 passes over it make \d+, not 1,280"),
        ({"held_out": JAPANESE}, "too little text: apart from what is held out it has 0 tokens"),
        ({"others": {"English": []}}, "English has no text"),
        ({"learning_rate": 100}, "the loss diverged"),
        ({"learning_rate": float("nan")}, "the learning rate must be"),
        ({"train_tokens": 0}, "must be from 128"),
        ({"old": None}, "pass the tokenizer that it has now as `old`"),
    ],
)
def test_an_error_leaves_the_model_and_the_folder_as_they_were(build, adapt, tmp_path, options, message):
    model = build()
    model.save_pretrained(tmp_path / "out")
    weights, files = bits_of(model.state_dict()), files_of(tmp_path)
    with pytest.raises(ValueError, match=message):
        adapt(model, out=tmp_path / "out", overwrite=True, **options)
    assert (bits_of(model.state_dict()), files_of(tmp_path)) == (weights, files)
    assert model.config.vocab_size == OLD_SIZE


def test_a_loss_that_is_not_a_number_stops_the_run_and_leaves_no_checkpoint(
    build, adapt, tmp_path, monkeypatch
):
    monkeypatch.setattr("hf_tokenizers_ext.training.adapting.checkpoint.SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(adapting, "MAX_LEARNING_RATE", float("inf"))
    monkeypatch.setattr(adapting, "bits_per_byte", None)
    with pytest.raises(ValueError, match="the loss diverged"):
        adapt(build(), out=tmp_path / "out", learning_rate=3e37)
    assert list(tmp_path.iterdir()) == []


def test_other_kinds_of_model_and_a_tokenizer_without_new_tokens_are_refused(torch, build, adapt, old):
    t5 = transformers.T5Config(vocab_size=OLD_SIZE, d_model=8, d_ff=8, d_kv=4, num_layers=1, num_heads=2)
    for model in transformers.T5ForConditionalGeneration(t5), build().model:
        with pytest.raises(ValueError, match="is not a causal language model"):
            adapt(model)
    with pytest.raises(ValueError, match="is wrapped"):
        adapt(torch.nn.Sequential(build()))
    with pytest.raises(ValueError, match="nothing to train"):
        adapt(build(), old)


@needs_transformers_5
def test_a_tokenizer_that_the_models_type_would_change_needs_its_code(torch, adapt, tmp_path):
    config = transformers.Qwen2Config(vocab_size=OLD_SIZE, num_key_value_heads=2, **SIZES)
    model, other = transformers.Qwen2ForCausalLM(config), trained(vocab_size=400, superwords_after=300)
    other.save_pretrained(tmp_path / "plain", remote_code=False)
    with pytest.raises(ValueError, match="as Qwen2Tokenizer, with other ids"):
        adapt(
            model,
            transformers.AutoTokenizer.from_pretrained(tmp_path / "plain"),
            ENGLISH,
            out=tmp_path / "out",
        )
    load(tmp_path / "plain").save_pretrained(tmp_path / "imported")
    adapt(model, tmp_path / "imported", ENGLISH, held_out=ENGLISH[:1], train_tokens=128, out=tmp_path / "out")
    loaded = transformers.AutoTokenizer.from_pretrained(tmp_path / "out", trust_remote_code=False)
    assert loaded.encode("".join(ENGLISH)) == other.encode("".join(ENGLISH))


def test_without_torch_the_error_says_what_to_install(new, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match="pip install torch"):
        training.adapt("model", new, JAPANESE)


@pytest.mark.parametrize(
    "corpus", [JAPANESE * 3, ["".join(ENGLISH)], ["".join(JAPANESE).replace("\n", "") * 2]]
)
def test_held_out_text_is_never_trained_on(corpus):
    passages, held_out = texts.split(corpus, None, 100_000, seed=0)
    assert 0 < len("".join(held_out)) < len("".join(passages))
    assert not set(held_out) & set(passages)
    assert all(any(passage in text for text in corpus) for passage in passages + held_out)


@pytest.mark.parametrize("is_document", ["corpus", "held_out"])
def test_held_out_text_is_left_out_however_it_is_cut_into_documents(is_document):
    lines = [f"This is the line with the number {number}, and no other is.\n" for number in range(200)]
    given = {"corpus": lines, "held_out": lines[:10]}
    given[is_document] = ["".join(given[is_document])]
    passages, _ = texts.split(**given, train_tokens=1000, seed=0)
    assert [line for line in lines[:10] if line in "".join(passages)] == []
    assert lines[-1] in "".join(passages)


def test_other_measured_text_is_not_trained_on(build, adapt):
    with pytest.raises(ValueError, match="apart from what is held out it has 0 tokens"):
        adapt(build(), others={"all of it": JAPANESE})


def test_windows_hold_no_more_than_was_asked_and_no_special_token_from_text(old):
    windows = texts.training_windows(old, ["a </s> b <pad>"] * 20, train_tokens=100, width=16, seed=0)
    assert windows.shape == (6, 17)
    assert (windows[:, 0] == old.bos_token_id).all()
    assert not np.isin(windows, [old.eos_token_id, old.pad_token_id]).any()


def test_the_command_prints_what_the_card_holds_and_text_stays_text(hftok, tmp_path):
    marked = "<b>|[red]*x* \x1b[2J `a`\u202e"
    Path("[i]_notes_.txt").write_text(f"{marked} end\n", encoding="utf-8")
    printed = hftok("--also", str(tmp_path / "[i]_notes_.txt"))
    assert "Training on" in printed.err
    assert f"with {ADDED} new rows" in printed.out

    card = ModelCard.load("out/README.md")
    assert card.data.library_name == "transformers"
    assert tmp_path.name not in card.content
    parsed = MarkdownIt().enable("table").parse(card.text)
    cells = [token.children for before, token in pairwise(parsed) if before.type == "td_open"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    shown = ["".join(part.content for part in cell) for cell in cells]
    assert {"held out", "[i]_notes_.txt", r"<b>|[red]*x* \x1b[2J `a`\u202e", "before", "after"} <= set(shown)
    assert [cell for cell in shown if cell not in printed.out] == []
    assert "\x1b" not in printed.out + card.content


@pytest.mark.parametrize("interrupted_at", ["model.safetensors", "tokenizer.json", "config.json"])
def test_an_interrupted_save_over_the_original_brings_it_back(hftok, monkeypatch, interrupted_at):
    before, replace, pending = (
        files_of(Path("model")),
        Path.replace,
        [Path("model", interrupted_at).absolute()],
    )

    def interrupted(source, target):
        if target in pending:
            pending.clear()
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    hftok("--out", "model", "--overwrite", status=130)
    assert files_of(Path("model")) == before


def test_a_folder_as_it_is_published_is_saved_whole_and_loads(hftok):
    def update(name, **settings):
        path = Path("model", name)
        path.write_text(json.dumps(json.loads(path.read_text()) | settings))

    update("config.json", auto_map={"AutoModelForCausalLM": "modeling_own.Own"})
    update("generation_config.json", do_sample=False, temperature=0.6, bad_words_ids=[[OLD_SIZE]])
    for name in "LICENSE", "preprocessor_config.json":
        Path("model", name).write_text("{}")
    hftok()
    assert {"LICENSE", "preprocessor_config.json"} <= files_of(Path("out")).keys()
    settings = transformers.AutoModelForCausalLM.from_pretrained(
        "out", trust_remote_code=True
    ).generation_config
    assert (settings.temperature, settings.bad_words_ids) == (0.6, [[OLD_SIZE + ADDED]])


def test_overwriting_replaces_a_model_and_its_tokenizer_and_keeps_other_files(hftok, build, new):
    build("untied").save_pretrained("out", max_shard_size="10KB")
    for name in "notes.txt", "chat_template.jinja":
        Path("out", name).write_text("mine")
    assert "--overwrite" in hftok(status=2).err
    hftok("--overwrite")
    hftok("--out", "fresh")
    assert files_of(Path("out")) == files_of(Path("fresh")) | {"notes.txt": b"mine"}
    assert transformers.AutoModelForCausalLM.from_pretrained("out").config.vocab_size == len(new)
