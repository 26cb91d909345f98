import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.corpus.samples import DOCUMENTS, json_lines
from tests.corpus.servers import keep_to_loopback


@pytest.fixture
def only_loopback(monkeypatch):
    attempts = keep_to_loopback(monkeypatch)
    yield
    assert attempts == []


@pytest.fixture(scope="session")
def stock():
    """A small BPE on the stock backend: the oracle for the ids in shards."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=["</s>"], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(DOCUMENTS, trainer)
    return tokenizer


@pytest.fixture(scope="session")
def tokenizer(stock):
    from hf_tokenizers_ext import RegexBPETokenizer

    return RegexBPETokenizer(tokenizer_object=stock, eos_token="</s>")


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.jsonl"
    path.write_bytes(json_lines(DOCUMENTS))
    return path
