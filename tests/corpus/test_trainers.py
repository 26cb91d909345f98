"""The trainers' own readers find the oracle's ids in our shards."""

import copy
import glob
import itertools
import os
import re
import shlex
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import yaml
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from hf_tokenizers_ext import RegexBPETokenizer, TokenShards, TrainingConfig, load, train
from hf_tokenizers_ext.corpus import encode_corpus
from hf_tokenizers_ext.corpus.reading import line_blocks
from hf_tokenizers_ext.corpus.shards.formats import datatrove, llmc, megatron
from tests.corpus.samples import DOCUMENTS, files_of, hftok, json_lines

pytestmark = pytest.mark.usefixtures("only_loopback")
SMALL = {"shard_bytes": 10_000}


@pytest.fixture(autouse=True)
def several_batches_a_shard(monkeypatch):
    monkeypatch.setattr(line_blocks, "BATCH_BYTES", 3000)
    monkeypatch.setattr(megatron, "BATCH_ROWS", 7)


@pytest.fixture
def trainers(monkeypatch):
    """Imports a module of megatron-core, datatrove or TRL."""
    pytest.importorskip("torch")
    if not (folder := os.environ.get("HFTOK_TRAINERS")):
        pytest.skip("set HFTOK_TRAINERS to a folder that holds the trainers, as scripts/test.sh does")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    return import_module


@pytest.fixture(scope="module", params=[65_535, 65_536])
def saved(request, stock, tmp_path_factory):
    """A saved tokenizer whose highest id is that of a common token, and the oracle's ids of the documents."""
    common = stock.encode(DOCUMENTS[0]).tokens[-1]
    entry = f'"{common}":{stock.token_to_id(common)}'
    oracle = Tokenizer.from_str(re.sub(rf"{entry}\b", f'"{common}":{request.param}', stock.to_str()))
    documents = [encoding.ids for encoding in oracle.encode_batch(DOCUMENTS)]
    assert max(map(max, documents)) == request.param
    folder = tmp_path_factory.mktemp("a tokenizer")
    RegexBPETokenizer(tokenizer_object=oracle, eos_token="</s>").save_pretrained(folder)
    return folder, documents, 2 if request.param < 65_536 else 4


@pytest.fixture
def encode(saved, corpus, tmp_path, monkeypatch, capsys):
    """Runs the command, and returns what it prints for the trainer."""
    monkeypatch.chdir(tmp_path)

    def run(format, *flags):
        where = ["--data", corpus, "--out", "the shards", "--shard-mb", 0.01]
        assert (
            hftok(monkeypatch, "encode", os.path.relpath(saved[0]), *where, "--format", format, *flags) == 0
        )
        printed = capsys.readouterr().out
        return printed[printed.index("# ") :]

    return run


def flags_of(printed):
    flags = {}
    for word in shlex.split(printed, comments=True):
        if word.startswith("-"):
            values = flags[word] = []
        else:
            values.append(word)
    return flags


def megatron_documents(trainers, blend):
    prefixes, weights = trainers("megatron.core.datasets.utils").get_blend_from_list(blend)
    for prefix, weight in zip(prefixes, weights, strict=True):
        dataset = trainers("megatron.core.datasets.indexed_dataset").IndexedDataset(prefix)
        assert dataset.sequence_lengths.sum() == weight
        yield from (dataset[row].tolist() for row in range(len(dataset)))


def test_megatron_reads_the_shards_and_would_write_the_same_bytes(trainers, saved, encode, tmp_path):
    _, documents, id_bytes = saved
    flags = flags_of(encode("megatron"))
    named = AutoTokenizer.from_pretrained(*flags["--tokenizer-model"])
    assert named(DOCUMENTS).input_ids == documents and named.eos_token_id == 0
    assert list(megatron_documents(trainers, flags["--data-path"])) == [[*ids, 0] for ids in documents]

    shards, builders = TokenShards("the shards"), trainers("megatron.core.datasets.indexed_dataset")
    builder = builders.IndexedDatasetBuilder("theirs.bin", np.uint16 if id_bytes == 2 else np.int32)
    for ids in documents[: shards.manifest.shards[0].counts.documents]:
        builder.add_document([*ids, 0], [len(ids) + 1])
    builder.finalize("theirs.idx")
    for suffix in "bin", "idx":
        assert Path(f"theirs.{suffix}").read_bytes() == Path(f"the shards/shard-000000.{suffix}").read_bytes()


def test_megatron_is_given_both_sides(trainers, saved, encode):
    flags = flags_of(encode("megatron", "--eos", "--validation", 0.1, "--shuffle", 1))
    kept, held = (
        list(megatron_documents(trainers, flags[f"--{side}-data-path"])) for side in ("train", "valid")
    )
    assert "--split" not in flags and 30 < len(held) < 90
    assert sorted(kept + held) == sorted([*ids, 0] for ids in saved[1])


def test_datatrove_reads_ids_and_positions(trainers, saved, encode):
    _, documents, id_bytes = saved
    config = yaml.safe_load(printed := encode("datatrove"))
    out = config["data_stages"][0]["data"]["dataset"]["dataset_folder"]
    name = config["tokenizer"]["tokenizer_name_or_path"]
    [target] = shlex.split(re.search("ln -s (.*)", printed)[1])
    os.symlink(target, Path(target).name)
    assert AutoTokenizer.from_pretrained(name)(DOCUMENTS).input_ids == documents
    dataset = trainers("datatrove.utils.dataset").DatatroveFolderDataset(
        out, seq_len=99, token_size=id_bytes, return_positions=True
    )
    remaining, samples = iter(documents), []
    for shard in TokenShards(out).manifest.shards:
        rows = [[*ids, 0] for ids in itertools.islice(remaining, shard.counts.documents)]
        ids, places = list(itertools.chain(*rows)), [place for row in rows for place in range(len(row))]
        for start in range(0, len(ids) - 99, 100):
            positions = [min(place, index) for index, place in enumerate(places[start : start + 100])]
            samples.append({"input_ids": ids[start : start + 100], "positions": positions})
        metric = trainers("humanize").metric(len(ids), unit="T")
        assert (
            Path(out, f"{shard.stem}.ds.metadata").read_text() == f"{name}|{id_bytes}\n{len(ids)}\n{metric}"
        )
    assert len(dataset) == len(samples) > 100
    assert [
        {key: value.tolist() for key, value in dataset[i].items()} for i in range(len(dataset))
    ] == samples


def test_datatrove_finds_no_held_out_shard_below_the_training_folder(trainers, saved, encode):
    config = yaml.safe_load(encode("datatrove", "--eos", "--validation", 0.1))
    out = config["data_stages"][0]["data"]["dataset"]["dataset_folder"]
    dataset = trainers("datatrove.utils.dataset").DatatroveFolderDataset(out, seq_len=0, token_size=saved[2])
    assert len(dataset) == TokenShards("the shards/train").manifest.counts.tokens


def test_the_metric_form():
    forms = {
        0: "0.00 T",
        12: "12.0 T",
        999: "999 T",
        44_549: "44.5 kT",
        999_999: "1.00 MT",
        2 * 10**9: "2.00 GT",
    }
    assert {count: datatrove.in_metric_form(count) for count in forms} == forms


def load_as_llmc_does(pattern, id_bytes, batch):
    """What llm.c demands of every shard. `batch` is the tokens of one step on all processes."""
    for path in sorted(glob.glob(pattern)):
        header = np.fromfile(path, "<i4", 256).tolist()
        ids = np.fromfile(path, f"<u{id_bytes}", offset=1024).tolist()
        assert header == [*{2: (20240520, 1), 4: (20240801, 7)}[id_bytes], len(ids), *[0] * 253]
        if len(ids) < batch + 1:
            raise EOFError(path)
        yield from ids


def test_llmc_reads_the_shards_at_the_batch_that_is_printed(saved, encode):
    _, documents, id_bytes = saved
    printed = encode("llmc")
    [pattern] = flags_of(printed)["-i" if id_bytes == 2 else "--input_bin"]
    batch = int(re.search(r"a batch of ([\d,]+)", printed)[1].replace(",", ""))
    assert list(load_as_llmc_does(pattern, id_bytes, batch)) == [id for ids in documents for id in [0, *ids]]
    with pytest.raises(EOFError):
        list(load_as_llmc_does(pattern, id_bytes, batch + 1))


def test_llmc_is_given_both_sides(saved, encode):
    patterns = [pattern for [pattern] in flags_of(encode("llmc", "--validation", 0.05)).values()]
    kept, held = (list(load_as_llmc_does(pattern, saved[2], 200)).count(0) for pattern in patterns)
    assert kept + held == len(DOCUMENTS) and 10 < held < 50


def test_small_files_make_no_small_shard_for_llmc(tokenizer, tmp_path):
    for name, texts in {"a": ["first"], "b": DOCUMENTS, "c": ["last"]}.items():
        (tmp_path / f"{name}.jsonl").write_bytes(json_lines(texts))
    size = (tmp_path / "b.jsonl").stat().st_size // 4 + 1
    sizes = {
        format: [shard.counts.documents for shard in manifest.shards]
        for format in ("npy", "llmc")
        for manifest in [
            encode_corpus(tokenizer, tmp_path / "*.jsonl", tmp_path / format, format=format, shard_bytes=size)
        ]
    }
    assert min(sizes["npy"]) == 1 and min(sizes["llmc"]) > 100 and sum(sizes["llmc"]) == 602


def test_python_text_ends_in_no_small_shard_for_llmc(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_tokenizers_ext.corpus.reading.rows.BATCH_ROWS", 1)
    for format, sizes in {"npy": [10, 10, 1], "llmc": [10, 11]}.items():
        manifest = encode_corpus(tokenizer, ["a" * 992] * 21, tmp_path / format, format=format, **SMALL)
        assert [shard.counts.documents for shard in manifest.shards] == sizes


def test_a_count_that_llmc_cannot_hold_is_refused(tokenizer, tmp_path, monkeypatch):
    assert np.iinfo(np.int32).max == llmc.MAX_TOKENS
    monkeypatch.setattr(llmc, "MAX_TOKENS", 4)
    with pytest.raises(ValueError, match=r"exceed the 4 tokens.*--shard-mb"):
        encode_corpus(tokenizer, ["a", "b", ""], tmp_path, format="llmc")
    assert files_of(tmp_path) == {}
    assert encode_corpus(tokenizer, ["a", "b"], tmp_path, format="llmc").counts.tokens == 4


@pytest.mark.parametrize("format", ["megatron", "datatrove", "llmc"])
def test_token_shards_opens_them(saved, corpus, tmp_path, format):
    folder, documents, id_bytes = saved
    encode_corpus(load(folder), corpus, tmp_path, format=format, **SMALL)
    rows = [[0, *ids] if format == "llmc" else [*ids, 0] for ids in documents]
    shards = TokenShards(tmp_path)
    shards.verify()
    assert [row.tolist() for row in shards] == rows and len(shards.manifest.shards) > 3
    assert shards[0].itemsize == id_bytes and not shards[0].flags.writeable
    ids = np.concatenate([window["input_ids"] for window in shards.windows(1000)]).tolist()
    assert ids == list(itertools.chain(*rows))[: shards.manifest.counts.tokens // 1000 * 1000]


@pytest.mark.parametrize("format", ["megatron", "datatrove"])
def test_documents_without_a_separator_or_a_token(tokenizer, tmp_path, format):
    encode_corpus(tokenizer, ["", ""], tmp_path, format=format, eos=False)
    assert [row.tolist() for row in TokenShards(tmp_path)] == [[], []]


def test_what_a_trainer_could_not_use(tokenizer, tmp_path):
    with pytest.raises(ValueError, match="leave out --pack"):
        encode_corpus(tokenizer, ["a"], tmp_path, format="megatron", pack=8)
    with pytest.raises(ValueError, match="--no-eos"):
        encode_corpus(RegexBPETokenizer(model=tokenizer.model), ["a"], tmp_path, format="llmc")


def test_a_tokenizer_that_needs_its_code_is_saved_with_it(corpus, tmp_path, monkeypatch, capsys):
    unigram = train(TrainingConfig(algorithm="unigram", vocab_size=300, show_progress=False), DOCUMENTS)
    unigram.save_pretrained(tmp_path / "tok")
    where = ["--data", corpus, "--out", tmp_path / "out"]
    assert hftok(monkeypatch, "encode", tmp_path / "tok", *where, "--format", "megatron") == 0
    flags = flags_of(capsys.readouterr().out.partition("\n")[2])
    assert flags["--trust-remote-code"] == []
    named = AutoTokenizer.from_pretrained(*flags["--tokenizer-model"], trust_remote_code=True)
    assert named(DOCUMENTS).input_ids == unigram(DOCUMENTS).input_ids


def test_sft_trainer_trains_on_whole_windows(trainers, tokenizer, corpus, tmp_path):
    trl = trainers("trl")
    from transformers import GPT2Config, GPT2LMHeadModel

    encode_corpus(tokenizer, corpus, tmp_path / "shards")
    windows = TokenShards(tmp_path / "shards").windows(128)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_embd=16, n_layer=1, n_head=1))
    settings = {"max_steps": 2, "use_cpu": True, "report_to": [], "save_strategy": "no"}
    config = trl.SFTConfig(str(tmp_path), dataset_kwargs={"skip_prepare_dataset": True}, **settings)
    trainer = trl.SFTTrainer(model, config, train_dataset=windows, processing_class=copy.deepcopy(tokenizer))
    assert trainer.train().global_step == 2
    batch = next(iter(trainer.get_train_dataloader()))
    assert batch["labels"].tolist() == batch["input_ids"].tolist()
    assert batch["input_ids"][0].tolist() in [window["input_ids"].tolist() for window in windows]
