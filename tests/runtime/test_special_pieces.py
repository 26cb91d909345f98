"""Our own ways to ask for plain text hold even where the table has a special token as a piece."""

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from hf_tokenizers_ext import load, speed_up

VOCAB = {"<unk>": 0, "<s>": 1, "</s>": 2, "a": 3}


@pytest.mark.parametrize(
    "model",
    [
        models.WordLevel(VOCAB, "<unk>"),
        models.WordPiece(VOCAB, unk_token="<unk>"),
        models.BPE(VOCAB, [], unk_token="<unk>", fuse_unk=True, ignore_merges=True),
        models.Unigram([(token, -1.0) for token in VOCAB], 0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_only_the_stock_option_lets_the_table_find_a_special_token(model):
    backend = Tokenizer(model)
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    stock = PreTrainedTokenizerFast(
        tokenizer_object=backend, unk_token="<unk>", bos_token="<s>", eos_token="</s>"
    )
    ours, text = load(stock), "<s> a </s>"
    assert ours.encode_ordinary(text) == speed_up(stock).encode_ordinary(text) == [0, 3, 0]
    assert ours([text, text], allowed_special="none").input_ids == [[0, 3, 0]] * 2
    assert ours(text, allowed_special={"<s>"}).tokens() == ["<s>", "a", "<unk>"]
    assert ours.encode(text, allowed_special="all") == stock.encode(text) == [1, 3, 2]
    options = {"split_special_tokens": True}
    assert ours.encode(text, **options) == stock.encode(text, **options) == [1, 3, 2]


def test_t5_spells_out_its_special_tokens(data):
    tokenizer, text = speed_up(AutoTokenizer.from_pretrained("google-t5/t5-small")), "a </s> <extra_id_0>"
    assert not {*tokenizer.encode_ordinary(text)} & {tokenizer.eos_token_id, 32099}
