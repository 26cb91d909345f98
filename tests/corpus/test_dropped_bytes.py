"""A job counts the text for which a vocabulary has no token."""

import json

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from hf_tokenizers_ext import PipelineTokenizer, TokenShards
from hf_tokenizers_ext.corpus import encode_corpus
from tests.corpus.samples import hftok

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
pytestmark = pytest.mark.filterwarnings("ignore:some .* have no token")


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
