"""Windows are an ordinary `datasets.Dataset`, whose columns are the mapped ids."""

import itertools
import os
import pickle
import sys

import datasets
import numpy as np
import pyarrow as pa
import pytest

from hf_tokenizers_ext import TokenShards
from hf_tokenizers_ext.corpus import encode_corpus
from tests.corpus.samples import DOCUMENTS, files_of


@pytest.fixture(autouse=True)
def own_cache_and_several_batches_a_shard(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("hf_tokenizers_ext.corpus.shards.windows.BATCH_TOKENS", 1000)


@pytest.fixture(scope="module")
def folder(tokenizer, corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("shards")
    encode_corpus(tokenizer, corpus, out, shard_bytes=10_000)
    return out


@pytest.fixture(scope="module")
def rows(stock):
    ids = list(itertools.chain(*([*encoding.ids, 0] for encoding in stock.encode_batch(DOCUMENTS))))
    return lambda length: [ids[start : start + length] for start in range(0, len(ids) - length + 1, length)]


def ids_of(dataset, column="input_ids"):
    return [list(map(int, row)) for row in dataset[:][column]]


@pytest.mark.parametrize("length", [1, 100, 7000, 10**9])
def test_windows_cross_documents_and_shards(folder, rows, length):
    windows = TokenShards(folder).windows(length)
    assert type(windows) is datasets.Dataset
    assert windows.to_dict() == {"input_ids": rows(length), "labels": rows(length)}


def test_whatever_datasets_does_with_them_keeps_the_ids(folder, rows, tmp_path):
    before = files_of(folder)
    windows, wanted, shorter = TokenShards(folder).windows(100), rows(100), TokenShards(folder).windows(64)
    assert windows[-1]["labels"].dtype == np.int64 and windows[-1]["labels"].tolist() == wanted[-1]
    assert ids_of(datasets.concatenate_datasets([windows, shorter])) == wanted + rows(64)
    mixed = datasets.interleave_datasets([windows, shorter])
    assert ids_of(mixed) == list(itertools.chain(*zip(wanted, rows(64), strict=False)))
    assert [row["labels"] for row in windows.to_list()] == wanted
    assert ids_of(windows.rename_column("labels", "targets"), "targets") == wanted
    assert ids_of(windows.with_format(None)) == ids_of(windows.with_format("pandas")) == wanted
    assert sorted(ids_of(windows.shuffle(0))) == sorted(wanted)
    assert [
        row["input_ids"].tolist() for row in windows.to_iterable_dataset(2).with_format("numpy")
    ] == wanted
    assert ids_of(windows.filter(lambda row: 0 in row["labels"])) == [row for row in wanted if 0 in row]
    masked = windows.map(lambda row: {"labels": np.append(-100, row["labels"][1:])})
    assert ids_of(masked, "labels") == [[-100, *row[1:]] for row in wanted]
    for kind in "parquet", "json":
        getattr(windows, f"to_{kind}")(tmp_path / f"a.{kind}")
        read = getattr(datasets.Dataset, f"from_{kind}")
        assert ids_of(read(str(tmp_path / f"a.{kind}"), cache_dir=str(tmp_path))) == wanted
    windows.save_to_disk(tmp_path / "saved")
    assert ids_of(datasets.load_from_disk(tmp_path / "saved")) == wanted
    assert files_of(folder) == before


def test_windows_are_neither_copied_nor_sent_to_a_worker(folder, rows):
    windows = TokenShards(folder).windows(10)
    changed = datasets.concatenate_datasets([windows, windows.select(range(5, 9))]).remove_columns("labels")
    sent = pickle.dumps(changed)
    assert len(sent) < len(windows) * 10 / 2
    assert ids_of(pickle.loads(sent)) == rows(10) + rows(10)[5:9]
    shards, allocated = TokenShards(folder), pa.total_allocated_bytes()
    first = shards.windows(100).data["labels"].chunk(0).values
    assert first.buffers()[1].address == shards[0].ctypes.data
    assert pa.total_allocated_bytes() - allocated < 5000


@pytest.mark.skipif(sys.platform != "linux", reason="counts the open files in /proc")
def test_windows_hold_no_file_open_for_a_shard(tokenizer, corpus, tmp_path):
    assert len(encode_corpus(tokenizer, corpus, tmp_path / "out", shard_bytes=1000).shards) > 50
    before = len(os.listdir("/proc/self/fd"))
    windows = TokenShards(tmp_path / "out").windows(10)
    assert len(windows) and len(os.listdir("/proc/self/fd")) < before + 5


def test_trainer_takes_the_windows(torch, tokenizer, folder, rows, tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    windows = TokenShards(folder).windows(16)
    assert torch.equal(windows.with_format("torch")[2]["input_ids"], torch.tensor(rows(16)[2]))
    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=len(tokenizer), n_positions=16, n_embd=8, n_layer=1, n_head=1)
    )
    arguments = TrainingArguments(str(tmp_path), max_steps=2, use_cpu=True, save_strategy="no", report_to=[])
    trainer = Trainer(model, arguments, train_dataset=windows)
    assert trainer.train().training_loss == pytest.approx(np.log(len(tokenizer)), rel=0.1)  # As by chance.
