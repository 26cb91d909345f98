"""`hftok gguf`: tiny Llamas through llama.cpp's own converter, and then through its programs."""

import json
import os
from pathlib import Path

import pytest

from hf_tokenizers_ext import load
from hf_tokenizers_ext.formats import convert_to_gguf
from hf_tokenizers_ext.training import TrainingConfig, extend, train
from tests.formats.llama_cpp import entries_of, llama_ids, run
from tests.formats.samples import read_json, write_json

CHAT = "{% for message in messages %}{{ message.content + eos_token }}{% endfor %}"
PADDING = 24


@pytest.fixture
def llama_cpp(torch):
    if not (folder := os.environ.get("HFTOK_LLAMA_CPP")):
        pytest.skip("set HFTOK_LLAMA_CPP to a folder with llama.cpp's source")
    return Path(folder)


@pytest.fixture(scope="module")
def news(data):
    """English and Japanese lines in turn."""
    files = [(data / f"ntrex/{name}.txt").read_text(encoding="utf-8").splitlines() for name in ("eng", "jpn")]
    return [line for pair in zip(*files, strict=True) for line in pair]


def save_llama(tokenizer, folder, **settings):
    from transformers import LlamaConfig, LlamaForCausalLM, set_seed

    set_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    settings = {"vocab_size": len(tokenizer) + PADDING, "eos_token_id": tokenizer.eos_token_id} | settings
    LlamaForCausalLM(LlamaConfig(**sizes, **settings)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def trained(texts, **settings):
    tokenizer = train(TrainingConfig(vocab_size=3000, show_progress=False, **settings), texts)
    tokenizer.chat_template = CHAT
    return tokenizer


MAKERS = {
    "default": trained,
    "bpe": lambda texts: trained(texts, pattern="o200k", add_bos_token=True),
    "extended": lambda texts: extend(load("HuggingFaceTB/SmolLM2-135M-Instruct"), texts, 500),
    "unigram": lambda texts: trained(texts, algorithm="unigram"),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_llama_cpp_gives_our_ids_and_runs_the_model(hftok, llama_cpp, news, data, tmp_path, kind):
    tokenizer = MAKERS[kind](news[:1000])
    model = tmp_path / "my-phi3-tiny"  # llama.cpp would look for Phi-3's tokens in a model of this name.
    save_llama(tokenizer, model, eos_token_id=[tokenizer.eos_token_id, 0])
    out = tmp_path / "new folder/{ftype} 模型.gguf"
    options = "--llama-cpp", llama_cpp, "--out", out, "--data", data / "ntrex/jpn.txt"
    status, result, error = hftok("gguf", model, *options)
    assert (status, "ids equal" in result) == (0, True), error
    assert list(out.parent.iterdir()) == [out]

    for separator in "\n", tokenizer.eos_token:
        text = separator.join(news)
        assert llama_ids(out, text) == tokenizer.encode(text)
    assert "Hello 日本" in run("llama-simple", "-m", out, "-n", 2, "Hello 日本")
    if kind != "extended":  # the reader takes seconds for a large vocabulary
        entries = entries_of(out)
        assert len(entries["tokens"]) == len(tokenizer) + PADDING
        assert (entries["eos_token_id"], entries["eot_token_id"]) == (tokenizer.eos_token_id, 0)
        assert entries["chat_template"] == CHAT


def test_llama_cpp_runs_a_roberta(llama_cpp, pristine, tmp_path):
    from transformers import RobertaConfig, RobertaModel

    tokenizer, out = load(pristine / "bpe"), tmp_path / "roberta.gguf"
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    RobertaModel(RobertaConfig(**sizes, vocab_size=len(tokenizer), type_vocab_size=1)).save_pretrained(
        tmp_path
    )
    tokenizer.save_pretrained(tmp_path)
    convert_to_gguf(tmp_path, out, llama_cpp=llama_cpp)
    options = "--pooling", "mean", "--embd-output-format", "array"
    assert len(json.loads(run("llama-embedding", "-m", out, "-p", "The value", *options))[0]) == 32


def test_embeddings_that_the_config_miscounts_are_refused(llama_cpp, pristine, tmp_path):
    save_llama(load(pristine / "bpe"), tmp_path)
    write_json(tmp_path / "config.json", read_json(tmp_path / "config.json") | {"vocab_size": 340})
    with pytest.raises(ValueError, match=r"354 embeddings, but .* 340 ids"):
        convert_to_gguf(tmp_path, tmp_path / "model.gguf", llama_cpp=llama_cpp)


def test_a_failure_of_the_converter_is_one_line_and_keeps_the_old_file(hftok, llama_cpp, samples, tmp_path):
    save_llama(load(samples / "bpe"), tmp_path / "model")
    (tmp_path / "model/model.safetensors").unlink()
    out = tmp_path / "out/old.gguf"
    out.parent.mkdir()
    out.write_bytes(b"old")
    command = "gguf", tmp_path / "model", "--llama-cpp", llama_cpp, "--out", out
    assert "--overwrite" in hftok(*command)[2]
    status, _, error = hftok(*command, "--overwrite")
    assert status == 2
    assert "converter failed" in error.splitlines()[-1] and "safetensors" in error.splitlines()[-1]
    assert [file.read_bytes() for file in out.parent.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("name", "config", "options", "cause"),
    [
        ("bpe", None, [], "has no config.json"),
        ("bpe", {"vocab_size": 300, "text_config": "none"}, [], "330 ids, but the model's vocab_size is 300"),
        ("bpe", {"text_config": {"vocab_size": 300}}, [], "vocab_size is 300"),
        ("bpe", {"vocab_size": "many"}, [], "config.json: vocab_size cannot be 'many'"),
        ("bpe", {}, ["--llama-cpp", "."], "has no convert_hf_to_gguf.py"),
        ("bpe", {}, ["--outtype", "q4"], "unknown outtype 'q4'"),
        ("bpe", {}, ["--out", "."], "is not a file"),
        ("plamo", {}, [], "adds no BOS"),
    ],
)
def test_a_mistake_is_one_line_before_the_converter_runs(
    hftok, torch, samples, monkeypatch, name, config, options, cause
):
    monkeypatch.chdir(samples)
    Path("source").mkdir()
    Path("source/convert_hf_to_gguf.py").touch()
    if config is not None:
        write_json(samples / name / "config.json", config)
    status, result, error = hftok("gguf", name, "--llama-cpp", "source", "--out", "a.gguf", *options)
    assert (status, result, error.count("\n")) == (2, "", 1)
    assert cause in error
    assert not Path("a.gguf").exists()
