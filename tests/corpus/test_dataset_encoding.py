"""`encode_dataset` against a call of the stock tokenizer."""

import datasets
import pytest
from tokenizers import Tokenizer, processors
from transformers import PreTrainedTokenizerFast

from hf_tokenizers_ext import speed_up
from hf_tokenizers_ext.corpus import dataset_encoding, encode_dataset
from tests.corpus.samples import DOCUMENTS

TEXTS = ["", " ", "a </s> b", *DOCUMENTS[:60]]


@pytest.fixture(autouse=True)
def small_batches_and_a_new_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(dataset_encoding, "BATCH_BYTES", 2000)


@pytest.fixture
def dataset():
    return datasets.Dataset.from_dict({"text": TEXTS, "number": range(len(TEXTS))})


def framing(stock, single="</s> $A </s>", **settings):
    backend = Tokenizer.from_str(stock.to_str())
    backend.post_processor = processors.TemplateProcessing(single=single, special_tokens=[("</s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="</s>", model_max_length=20, **settings
    )


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_special_tokens": False, "split_special_tokens": True},
        {"return_attention_mask": False, "return_token_type_ids": True, "return_length": True},
        {"truncation": True},
        {"truncation": True, "max_length": 2},
        {"padding": "max_length", "max_length": 13, "pad_to_multiple_of": 8, "return_length": True},
        {"padding": "max_length", "truncation": True, "padding_side": "left"},
        {"return_offsets_mapping": True, "return_special_tokens_mask": True},
        {"truncation": True, "stride": 3, "return_overflowing_tokens": True},
    ],
    ids=str,
)
def test_the_columns_are_those_of_a_call(stock, dataset, side, options):
    tokenizer = framing(stock, truncation_side=side, padding_side=side)
    expected = dict(tokenizer(TEXTS, **options))
    if spans := expected.get("offset_mapping"):
        expected["offset_mapping"] = [list(map(list, row)) for row in spans]
    assert encode_dataset(tokenizer, dataset, **options).to_dict() == expected


def test_every_kind_of_tokenizer(stock, tokenizer, dataset, tmp_path):
    class Shouting(PreTrainedTokenizerFast):
        def __call__(self, texts, **options):
            return super().__call__([text.upper() for text in texts], **options)

    tokenizer.save_pretrained(tmp_path / "ours")
    typed = framing(stock, "$A:1 </s>", model_input_names=["input_ids", "token_type_ids"])
    for each in tokenizer, speed_up(framing(stock)), typed, Shouting(tokenizer_object=stock):
        assert encode_dataset(each, dataset).to_dict() == dict(each(TEXTS))
    assert encode_dataset(tmp_path / "ours", dataset).to_dict() == dict(tokenizer(TEXTS))


def test_rows_follow_a_shuffle_and_there_may_be_none(tokenizer, dataset):
    shuffled = dataset.shuffle(1).rename_column("text", "body").with_format("numpy")
    expected = tokenizer([str(text) for text in shuffled["body"]])
    assert encode_dataset(tokenizer, shuffled, "body")[:] == dict(expected)
    assert encode_dataset(tokenizer, dataset.select([])).to_dict() == {name: [] for name in expected}


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_only_the_same_call_is_taken_from_the_cache(stock, dataset, is_on_disk, tmp_path, monkeypatch):
    if is_on_disk:
        dataset.save_to_disk(tmp_path / "saved")
        dataset = datasets.load_from_disk(tmp_path / "saved")
    tokenizer, grown = framing(stock), framing(stock)
    grown.add_tokens("cat sat")
    results = [
        encode_dataset(tokenizer, dataset),
        encode_dataset(tokenizer, dataset, truncation=True),
        encode_dataset(framing(stock, truncation_side="left"), dataset, truncation=True),
        encode_dataset(grown, dataset),
        encode_dataset(tokenizer, dataset.select(range(5))),
    ]
    assert len({result.cache_files[0]["filename"] for result in results}) == len(results)
    monkeypatch.setattr(dataset_encoding._Encoder, "columns", None)
    for same in tokenizer, framing(stock):
        assert encode_dataset(same, dataset).cache_files == results[0].cache_files


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"return_tensors": "np"}, "does not take return_tensors"),
        ({"trunction": True}, "does not take trunction"),
        ({"padding": True}, "padding=True"),
        ({"column": "body"}, "no column 'body'"),
        ({"column": "number"}, "holds int64"),
    ],
)
def test_what_is_refused(stock, dataset, options, reason):
    with pytest.raises(ValueError, match=reason):
        encode_dataset(framing(stock), dataset, **options)


def test_a_null_is_named(tokenizer):
    with pytest.raises(ValueError, match=f"row {len(TEXTS)} is null"):
        encode_dataset(tokenizer, datasets.Dataset.from_dict({"text": [*TEXTS, None]}))


def test_a_transform_is_not_passed_over_in_silence(stock, dataset):
    shouting = dataset.with_transform(lambda batch: {"text": [text.upper() for text in batch["text"]]})
    with pytest.raises(ValueError, match="has a transform"):
        encode_dataset(framing(stock), shouting)
    assert len(encode_dataset(framing(stock), shouting.with_format(None))) == len(TEXTS)
