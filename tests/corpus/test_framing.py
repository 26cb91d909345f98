"""Which ids a job puts around a document, which it keeps out of one, and which tokenizer it names."""

import json
import lzma

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

from hf_tokenizers_ext import PipelineTokenizer, RegexBPETokenizer, TokenShards, load
from hf_tokenizers_ext.corpus import encode_corpus
from tests.corpus.samples import hftok

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
VOCAB = {token: id_ for id_, token in enumerate(["<unk>", "<s>", "</s>", "[CLS]", "[SEP]", "a"])}
ROLES = {"bos_token": "<s>", "eos_token": "</s>"}
pytestmark = pytest.mark.filterwarnings("ignore:some .* have no token")


def rows_of(folder):
    return [row.tolist() for row in TokenShards(folder)]


def words(template, **roles):
    stock = Tokenizer(models.WordLevel(VOCAB, "<unk>"))
    stock.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    stock.post_processor = processors.TemplateProcessing(template, special_tokens=list(VOCAB.items())[:5])
    return PipelineTokenizer(tokenizer_object=stock, **roles)


@pytest.mark.parametrize(
    ("template", "roles", "options", "framed"),
    [
        ("$A", ROLES, {}, "a </s>"),
        ("$A", ROLES, {"bos": True, "eos": True}, "<s> a </s>"),
        ("<s> $A", ROLES, {}, "<s> a </s>"),
        ("<s> $A", ROLES, {"bos": False}, "a </s>"),
        ("<s> $A", ROLES, {"eos": False}, "<s> a"),
        ("<s> $A", {}, {"bos": True}, "<s> a"),
        ("$A </s>", ROLES, {}, "a </s>"),
        ("$A </s>", ROLES, {"eos": True}, "a </s>"),
        ("$A </s>", ROLES, {"eos": False}, "a"),
        ("$A </s> [SEP]", ROLES, {}, "a </s> [SEP]"),
        ("[CLS] $A [SEP]", {}, {}, "[CLS] a [SEP]"),
        ("<s> [CLS] $A [SEP]", ROLES, {"format": "parquet"}, "<s> [CLS] a [SEP] </s>"),
        ("$A", {}, {"eos": False}, "a"),
        ("$A", {"eos_token": "</s>"}, {"format": "llmc"}, "</s> a"),
        ("$A", {"eos_token": "</s>"}, {"format": "llmc", "eos": True}, "</s> a"),
        ("$A </s>", {"eos_token": "</s>"}, {"format": "llmc"}, "</s> a"),
        ("$A", ROLES, {"format": "llmc"}, "<s> a </s>"),
        ("$A", ROLES, {"format": "llmc", "eos": False}, "<s> a"),
    ],
)
def test_each_document_is_framed(tmp_path, template, roles, options, framed):
    encode_corpus(words(template, **roles), ["a", "", "a a"], tmp_path, **options)
    texts = (framed.replace("a", text) for text in ("a", "", "a a"))
    assert rows_of(tmp_path) == [[VOCAB[token] for token in text.split()] for text in texts]


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "separate the documents.*--no-eos"), ({"eos": True}, "no EOS"), ({"bos": True}, "no BOS")],
)
def test_a_token_that_the_tokenizer_lacks_is_refused(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        encode_corpus(words("$A"), ["a"], tmp_path, **options)


def test_mistral_starts_with_bos_and_t5_ends_with_one_eos(data, tmp_path):
    (tmp_path / "tokenizer.json").write_bytes(
        lzma.decompress((data / "families/mistral-v0.3.json.xz").read_bytes())
    )
    texts = ["The cat sat", "Dogs bark"]
    for name, tokenizer, expected in (
        ("mistral", load(tmp_path / "tokenizer.json", **ROLES), "<s> The cat sat</s><s> Dogs bark</s>"),
        ("t5", load("google-t5/t5-small"), "The cat sat</s> Dogs bark</s>"),
    ):
        encode_corpus(tokenizer, texts, tmp_path / name)
        assert tokenizer.decode([id_ for row in rows_of(tmp_path / name) for id_ in row]) == expected


@pytest.mark.parametrize("name", [GPT2, "FacebookAI/xlm-roberta-base"])
def test_control_text_is_plain_even_where_the_model_has_it_as_a_piece(data, tmp_path, name):
    tokenizer, text = load(name), "Was <s>$20</s> <|endoftext|> <pad> <unk> now"
    encode_corpus(tokenizer, [text], tmp_path / "plain", bos=False, eos=False)
    [ids] = rows_of(tmp_path / "plain")
    assert not {*ids} & {*tokenizer.all_special_ids} and tokenizer.decode(ids) == text
    encode_corpus(tokenizer, [text], tmp_path / "control", eos=False, split_special_tokens=False)
    assert tokenizer.eos_token_id in rows_of(tmp_path / "control")[0]


def test_a_job_does_not_let_the_table_find_a_special_token_in_text(tmp_path):
    stock = Tokenizer(models.Unigram([(token, -1.0) for token in VOCAB], 0))
    stock.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PipelineTokenizer(tokenizer_object=stock, unk_token="<unk>", pad_token="a", **ROLES)
    encode_corpus(tokenizer, ["a </s> a"], tmp_path)
    assert rows_of(tmp_path) == [[VOCAB[token] for token in ("a", "<unk>", "a", "</s>")]]


def test_the_bytes_that_smollm2_lacks_are_counted(data, tmp_path, monkeypatch, capsys):
    texts = ["a\x1db", "whole", "\x1d\x1d a\x1db"] * 2
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    assert hftok(monkeypatch, "encode", SMOL, "--data", tmp_path / "a.jsonl", "--out", tmp_path / "out") == 0
    assert "dropped 8 byte(s)" in capsys.readouterr().out
    assert TokenShards(tmp_path / "out").manifest.counts.dropped_bytes == 8


@pytest.mark.parametrize(
    ("options", "lowers", "dropped"),
    [
        ({}, False, 6),
        ({}, True, 5),
        ({"byte_fallback": True}, False, 5),
        ({"end_of_word_suffix": "</w>"}, False, 3),
        ({"unk_token": "</s>"}, False, 0),
    ],
)
def test_the_characters_that_a_bpe_lacks_are_counted(tmp_path, options, lowers, dropped):
    vocab = {token: id_ for id_, token in enumerate(["</s>", "a", "a</w>", "<0x41>"])}
    stock = Tokenizer(models.BPE(vocab, [], **options))
    stock.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if lowers:
        stock.normalizer = normalizers.Lowercase()
    tokenizer = PipelineTokenizer(tokenizer_object=stock, eos_token="</s>")
    assert encode_corpus(tokenizer, ["a aa", "Aé a東a"], tmp_path).counts.dropped_bytes == dropped


def named_by(folder):
    return (folder / "shard-000000.ds.metadata").read_text().partition("|")[0]


@pytest.mark.parametrize(
    "origin", ["hub", "hf url", "bare file", "changed in memory", "rebuilt by its class"]
)
def test_the_name_in_datatroves_metadata_loads_the_very_tokenizer(data, tmp_path, monkeypatch, origin):
    if origin == "bare file":
        load(GPT2).save_vocabulary(str(tmp_path))
        tokenizer = load(tmp_path / "tokenizer.json", eos_token="<|endoftext|>")
    else:
        tokenizer = load(
            {"hf url": f"hf://{GPT2}/tokenizer.json", "rebuilt by its class": SMOL}.get(origin, GPT2)
        )
    if origin == "changed in memory":
        tokenizer.add_tokens(["x ="])
    encode_corpus(tokenizer, [text := "x =  12"], tmp_path / "out", format="datatrove")
    monkeypatch.chdir(tmp_path / "out")
    named = AutoTokenizer.from_pretrained(named_by(tmp_path / "out"), trust_remote_code=False)
    assert rows_of(".") == [[*named.encode(text), named.eos_token_id]] and len(named) == len(tokenizer)
    assert (named_by(tmp_path / "out") == GPT2) == (origin == "hub")


def test_a_name_that_is_no_repository_is_sent_nowhere(tokenizer, tmp_path, only_loopback):
    gone = RegexBPETokenizer(model=tokenizer.model, eos_token="</s>", name_or_path="clients/acme")
    encode_corpus(gone, ["a"], tmp_path, format="datatrove")
    assert named_by(tmp_path).startswith("./tokenizer-")
