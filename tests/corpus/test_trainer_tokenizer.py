"""The tokenizer that shards name for a trainer is the one that wrote them."""

import pytest
from transformers import AutoTokenizer

from hf_tokenizers_ext import RegexBPETokenizer, load
from hf_tokenizers_ext.corpus import encode_corpus
from tests.corpus.samples import rows_of

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
pytestmark = pytest.mark.filterwarnings("ignore:some .* have no token")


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
