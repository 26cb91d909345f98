"""Published vocabularies give their own library's ids."""

import base64
import functools
import json

import numpy as np
import pytest
import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download
from tiktoken_ext import openai_public
from transformers import AutoTokenizer

from hf_tokenizers_ext import load
from hf_tokenizers_ext.formats import export_tokenizer, import_tokenizer
from tests.formats.samples import TEXTS, ids_of, tiktoken_encoding

GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT = "google-bert/bert-base-uncased"
MAIN_MODELS = [GPT2, "FacebookAI/roberta-base", SMOL, BERT, "google-bert/bert-base-cased"]
OTHER_MODELS = [
    "answerdotai/ModernBERT-base",
    "distilbert/distilgpt2",
    "facebook/bart-large-mnli",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/all-mpnet-base-v2",
    "dslim/bert-base-NER",  # has only vocab.txt
]
DOCUMENT_CHARS = 2000

pytestmark = pytest.mark.filterwarnings("ignore:.*byte:UserWarning")


@functools.lru_cache(maxsize=1)
def loaded(name):
    return load(name)


def documents(data):
    """All the corpora, in batches of runs of whole lines, so that line ends are tested too."""
    for file in [data / "corpora/enwiki.txt", data / "corpora/aozora.txt", *sorted(data.glob("ntrex/*.txt"))]:
        with file.open(encoding="utf-8", newline="") as lines:
            texts = ["".join(run) for run in iter(lambda: lines.readlines(DOCUMENT_CHARS), [])]
        for start in range(0, len(texts), 500):
            yield texts[start : start + 500]


def assert_same_ids(tokenizer, texts, expected):
    for text, ours, theirs in zip(texts, ids_of(tokenizer, texts), expected, strict=True):
        if ours != theirs:
            at = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), len(ours))
            near = tokenizer.decode(theirs[max(at - 3, 0) : at + 5])
            pytest.fail(f"{ours[at : at + 5]} should be {theirs[at : at + 5]} near {near!r} in {text[:60]!r}")


@pytest.mark.parametrize("name", MAIN_MODELS)
def test_ids_equal_the_stock_backends_on_whole_corpora(data, name):
    backend = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    for texts in documents(data):
        expected = [encoding.ids for encoding in backend.encode_batch_fast(texts, add_special_tokens=False)]
        assert_same_ids(loaded(name), texts, expected)


@pytest.mark.parametrize("name", ["cl100k", "o200k"])
def test_ids_equal_tiktokens_on_whole_corpora(data, name, monkeypatch):
    file = data / f"vocab/{name}_base.tiktoken"
    ranks = {base64.b64decode(token): int(i) for token, i in map(bytes.split, file.read_bytes().splitlines())}
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: ranks)
    published = getattr(openai_public, f"{name}_base")()
    encoding = tiktoken_encoding(ranks, published["pat_str"], published["special_tokens"])

    tokenizer = load(file)
    assert tokenizer.model.pattern == name
    assert tokenizer.get_added_vocab() == published["special_tokens"]
    white_space = ["".join(run) for run in np.random.default_rng(0).choice(list("  \n\r\ta."), (3000, 7))]
    for texts in [white_space, *documents(data)]:
        assert_same_ids(tokenizer, texts, map(encoding.encode_ordinary, texts))


@pytest.mark.parametrize("name", MAIN_MODELS + OTHER_MODELS)
def test_templates_roles_and_ids_equal_auto_tokenizers(data, name):
    tokenizer, stock = loaded(name), AutoTokenizer.from_pretrained(name)
    assert tokenizer.special_tokens_map == stock.special_tokens_map
    assert set(tokenizer.all_special_ids) == set(stock.all_special_ids)
    assert (len(tokenizer), tokenizer.model_max_length) == (len(stock), stock.model_max_length)
    assert tokenizer.chat_template == stock.chat_template
    texts = [*TEXTS, *(f"left {token} right{token}" for token in stock.get_added_vocab())]
    for file in sorted(data.glob("ntrex/*.txt")):
        texts += file.read_text(encoding="utf-8").splitlines()[:40]
    assert tokenizer(texts).data == stock(texts).data
    assert tokenizer(texts[5:25], texts[6:26]).data == stock(texts[5:25], texts[6:26]).data


@pytest.mark.parametrize(("name", "cases"), [(GPT2, "gpt-2"), (BERT, "bert-bge")])
def test_the_llama_cpp_cases(data, name, cases):
    stem = f"llamacpp/ggml-vocab-{cases}.gguf"
    texts = (data / f"{stem}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    expected = [list(map(int, line.split())) for line in (data / f"{stem}.out").read_text().splitlines()]
    assert len(texts) == 46
    assert ids_of(loaded(name), texts) == expected


def test_the_plamo_cases(data, tmp_path):
    with (data / "plamo-format/expected.jsonl").open(encoding="utf-8") as lines:
        cases = [json.loads(line) for line in lines]
    texts = [case["text"] for case in cases]
    tokenizer = load(data / "plamo-format")
    assert len(cases) == 793
    assert ids_of(tokenizer, texts) == [case["ids"] for case in cases]
    assert export_tokenizer(tokenizer, "plamo", tmp_path, data=texts).differing == 0
    assert (tmp_path / "tokenizer.jsonl").read_bytes() == (data / "plamo-format/tokenizer.jsonl").read_bytes()


def test_a_sentencepiece_model_differs_only_in_its_prefix_and_in_ties(data):
    file = data / "vocab/llm-jp-100k.model"
    with pytest.warns(UserWarning, match="adds a space"):
        tokenizer = load(file, as_plamo=True, allow_different_ids=True)
    processor = sentencepiece.SentencePieceProcessor(str(file))
    texts = [
        line
        for code in ("eng", "jpn")
        for line in (data / f"ntrex/{code}.txt").read_text("utf-8").splitlines()
    ]
    ours, theirs = ids_of(tokenizer, [f" {text}" for text in texts]), processor.encode(texts)
    assert processor.decode(ours) == texts
    for a, b in zip(ours, theirs, strict=True):
        if a != b:
            assert sum(map(processor.get_score, a)) == pytest.approx(
                sum(map(processor.get_score, b)), abs=0.01
            )


def test_a_vocabulary_without_some_bytes_warns_and_gives_the_stock_ids():
    backend = tokenizers.Tokenizer.from_file(hf_hub_download(SMOL, "tokenizer.json"))
    with pytest.warns(UserWarning, match="byte"):
        assert load(SMOL).encode("left\x04right") == backend.encode("left\x04right").ids


def test_one_file_of_a_hub_repository_can_be_named(tmp_path):
    assert import_tokenizer(f"hf://{GPT2}/vocab.json", tmp_path).differing == 0
    assert load(tmp_path).encode("Hello world<|endoftext|>") == [15496, 995, 50256]
    with pytest.raises(FileNotFoundError, match=r"has no absent\.tiktoken"):
        load(f"hf://{GPT2}/absent.tiktoken")
