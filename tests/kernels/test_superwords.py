"""BPE whose merges span words, against the stock backend."""

import json
from functools import cache
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from hf_tokenizers_ext import RegexBPETokenizer
from hf_tokenizers_ext.runtime.api.presets import BpeModel
from hf_tokenizers_ext.runtime.models.bpe import SuperwordEncoder
from hf_tokenizers_ext.runtime.text.byte_alphabet import ALPHABET, spell

PHRASES = r"\p{N}{1,3}|[^\p{N}\r\n]+[\r\n]*|[\r\n]+"
SYMBOLS = "aab  ,é1\n漢"
texts = st.lists(
    st.text(SYMBOLS, max_size=90) | st.sampled_from(["a " * 70, "ab<s>a b", "x" * 200]), max_size=4
)


@cache
def pair_of_tokenizers(seed, lost=""):
    """Random merges, which no training would give: the early ones stay inside words."""
    chance, merges = Random(seed), []
    vocab = {token: id_ for id_, token in enumerate(token for token in ALPHABET if token not in lost)}
    tokens = [token for token in spell(SYMBOLS.encode()) if token not in lost]
    while len(merges) < 80:
        left, right = (tokens[int(len(tokens) * chance.random() ** 3)] for _ in "lr")
        if left + right not in vocab and (len(merges) > 20 or not right.startswith("Ġ")):
            merges.append((left, right))
            tokens.append(left + right)
            vocab[left + right] = len(vocab)
    ours = RegexBPETokenizer(model=BpeModel(vocab, merges, pattern=PHRASES), bos_token="<s>")
    if ours.engine == "kernels":
        assert isinstance(ours.pipeline.model.encoder(None, frozenset()), SuperwordEncoder)
    return ours, Tokenizer.from_str(json.dumps(ours.to_tokenizer_json()))


@pytest.mark.filterwarnings("ignore:some bytes")
@pytest.mark.parametrize("lost", ["", ","])
@settings(max_examples=200)
@given(seed=st.integers(0, 20), texts=texts.filter(bool))
def test_ids_offsets_and_words_are_the_stock_ones(lost, seed, texts):
    ours, stock = pair_of_tokenizers(seed, lost)
    expected, batch = stock.encode_batch(texts), ours(texts, return_offsets_mapping=True)
    assert ours(texts)["input_ids"] == batch["input_ids"] == [row.ids for row in expected]
    if not lost:  # After a dropped byte, the stock backend's offsets count other bytes than ours.
        assert batch["offset_mapping"] == [row.offsets for row in expected]
    assert list(map(batch.word_ids, range(len(texts)))) == [row.word_ids for row in expected]


def test_a_long_text_is_not_cut_inside_a_phrase():
    ours, stock = pair_of_tokenizers(0)
    text = "".join(Random(0).choices("aab \n", [9, 9, 9, 9, 0.1], k=600_000))
    assert ours.encode_flat([text])[0].tolist() == stock.encode(text).ids
