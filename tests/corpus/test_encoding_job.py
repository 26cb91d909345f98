import dataclasses
import hashlib
import itertools
import json
import os
import pickle
import sys

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest

from hf_tokenizers_ext import RegexBPETokenizer, TokenShards, TrainingConfig, load, train
from hf_tokenizers_ext.corpus import Source, encode_corpus
from hf_tokenizers_ext.corpus.reading import line_blocks
from hf_tokenizers_ext.runtime.engine.presets import BpeModel
from hf_tokenizers_ext.runtime.text.byte_alphabet import ALPHABET
from tests.corpus.samples import DOCUMENTS, files_of, hftok, json_lines

pytestmark = pytest.mark.filterwarnings("ignore:plain text is read by line")
SMALL = {"shard_bytes": 10_000}


@pytest.fixture(autouse=True)
def several_batches_a_shard(monkeypatch):
    monkeypatch.setattr(line_blocks, "BATCH_BYTES", 3000)


@pytest.fixture(scope="module")
def expected(stock):
    return [encoding.ids for encoding in stock.encode_batch(DOCUMENTS)]


def rows_of(folder):
    return [row.tolist() for row in TokenShards(folder)]


def test_documents_and_manifest(tokenizer, corpus, expected, tmp_path):
    progress = []
    manifest = encode_corpus(
        tokenizer, corpus, tmp_path, **SMALL, on_progress=lambda *done: progress.append(done)
    )
    shards = TokenShards(tmp_path)
    assert rows_of(tmp_path) == expected
    assert len(shards) == 600 and shards[-1].tolist() == expected[-1] and not shards[0].flags.writeable
    assert pickle.loads(pickle.dumps(shards))[np.int64(7)].tolist() == expected[7]
    assert shards.manifest == manifest and len(manifest.shards) > 3
    assert manifest.counts.tokens == sum(map(len, expected))
    assert manifest.counts.text_bytes == len("".join(DOCUMENTS).encode())
    files = files_of(tmp_path)
    del files["manifest.json"]
    assert {file.name: file.sha256 for shard in manifest.shards for file in shard.files} == {
        name: hashlib.sha256(content).hexdigest() for name, content in files.items()
    }
    assert progress == sorted(progress) and progress[-1] == (corpus.stat().st_size,) * 2


def test_parquet_loads_in_datasets(tokenizer, corpus, expected, tmp_path):
    for name, size in (("one", 10**6), ("many", 10_000)):
        encode_corpus(tokenizer, corpus, tmp_path / name, format="parquet", eos=True, shard_bytes=size)
        loaded = datasets.load_dataset(str(tmp_path / name), split="train", cache_dir=str(tmp_path / "cache"))
        assert loaded.to_dict() == {"input_ids": [[*ids, 0] for ids in expected]}
        TokenShards(tmp_path / name).verify()


def test_parquet_shards_are_indexed_in_any_order(tokenizer, corpus, expected, tmp_path):
    encode_corpus(tokenizer, corpus, tmp_path / "out", format="parquet", **SMALL)
    assert pq.read_metadata(tmp_path / "out/shard-000001.parquet").num_row_groups > 1
    shards, order = TokenShards(tmp_path / "out"), np.random.default_rng(0).permutation(600)
    assert [shards[row].tolist() for row in order] == [expected[row] for row in order]
    assert rows_of(tmp_path / "out") == expected and not shards[0].flags.writeable
    with pytest.raises(ValueError, match="--format npy"):
        shards.windows(8)
    encode_corpus(tokenizer, ["", "</s>", ""], tmp_path / "empty", format="parquet")
    assert rows_of(tmp_path / "empty") == [[], [0], []]


@pytest.mark.parametrize("format", ["npy", "parquet", "megatron", "datatrove", "llmc"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_reading_names_a_missing_cut_or_swapped_file(tokenizer, corpus, tmp_path, format):
    manifest = encode_corpus(tokenizer, corpus, tmp_path, format=format, **SMALL)
    first, second = (tmp_path / shard.files[0].name for shard in manifest.shards[:2])
    for content in (b"", first.read_bytes()[:-9], second.read_bytes(), None):
        first.unlink()
        if content is not None:
            first.write_bytes(content)
        with pytest.raises(ValueError, match=f"missing or damaged: {first.name}"):
            TokenShards(tmp_path)[0]


@pytest.mark.parametrize(("highest", "dtype"), [(255, "uint8"), (65_535, "uint16"), (65_536, "uint32")])
def test_the_type_follows_the_highest_id(tmp_path, highest, dtype):
    vocab = {char: byte for byte, char in enumerate(ALPHABET)}
    vocab["a"], vocab[ALPHABET[255]] = highest, ord("a")
    encode_corpus(RegexBPETokenizer(model=BpeModel(vocab, [])), ["ab"], tmp_path)
    assert rows_of(tmp_path) == [[highest, ord("b")]] and TokenShards(tmp_path)[0].dtype == dtype


def test_special_token_text(tokenizer, stock, tmp_path):
    encode_corpus(tokenizer, ["a</s>", ""], tmp_path / "special", eos=True)
    assert rows_of(tmp_path / "special") == [[stock.token_to_id("a"), 0, 0], [0]]
    encode_corpus(tokenizer, ["a</s>"], tmp_path / "plain", eos=True, split_special_tokens=True)
    [[*ids, eos]] = rows_of(tmp_path / "plain")
    assert eos == 0 and 0 not in ids and stock.decode(ids) == "a</s>"


def test_packing_drops_only_what_it_counts(tokenizer, corpus, expected, tmp_path):
    manifest = encode_corpus(tokenizer, corpus, tmp_path, eos=True, pack=64, **SMALL)
    documents, rows, dropped = iter(expected), [], 0
    for shard in manifest.shards:
        ids = [token for ids in itertools.islice(documents, shard.counts.documents) for token in [*ids, 0]]
        rows += [ids[start : start + 64] for start in range(0, len(ids) - 63, 64)]
        dropped += len(ids) % 64
    assert next(documents, None) is None
    assert rows_of(tmp_path) == rows and manifest.counts.dropped_tokens == dropped


@pytest.mark.parametrize("length", [1, 100, 7000])
def test_windows_cross_shards(tokenizer, corpus, expected, tmp_path, length):
    encode_corpus(tokenizer, corpus, tmp_path, **SMALL)
    ids = list(itertools.chain(*expected))
    windows = TokenShards(tmp_path).windows(length)
    assert [window["input_ids"].tolist() for window in windows] == [
        ids[start : start + length] for start in range(0, len(ids) - length + 1, length)
    ]


def test_trainer_takes_the_windows(tokenizer, corpus, tmp_path):
    pytest.importorskip("torch")
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    encode_corpus(tokenizer, corpus, tmp_path / "shards")
    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=len(tokenizer), n_positions=16, n_embd=8, n_layer=1, n_head=1)
    )
    arguments = TrainingArguments(str(tmp_path), max_steps=2, use_cpu=True, save_strategy="no", report_to=[])
    trainer = Trainer(model, arguments, train_dataset=TokenShards(tmp_path / "shards").windows(16))
    assert trainer.train().training_loss == pytest.approx(np.log(len(tokenizer)), rel=0.1)  # As by chance.


def test_shards_without_rows_are_passed_over(tokenizer, stock, tmp_path):
    (tmp_path / "a.txt").write_text("a" * 99 + "\n" * 99 + "b\n")
    manifest = encode_corpus(tokenizer, tmp_path / "a.txt", tmp_path / "out", shard_bytes=20)
    assert rows_of(tmp_path / "out") == [stock.encode(text).ids for text in ("a" * 99, "b")]
    assert manifest.counts.blank_rows == 98


def test_python_text_fills_several_shards(tokenizer, expected, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_tokenizers_ext.corpus.reading.rows.BATCH_BYTES", 3000)
    assert len(encode_corpus(tokenizer, iter(DOCUMENTS), tmp_path, **SMALL).shards) > 3
    assert rows_of(tmp_path) == expected
    with pytest.raises(FileExistsError, match="given in Python"):
        encode_corpus(tokenizer, ["other"], tmp_path, **SMALL)


def test_a_second_job_is_refused_and_the_first_goes_on(tokenizer, corpus, expected, tmp_path):
    seconds = [True]

    def start_a_second(done, total):
        if seconds and seconds.pop():
            with pytest.raises(FileExistsError, match="another job is writing"):
                encode_corpus(tokenizer, corpus, tmp_path, **SMALL)

    encode_corpus(tokenizer, corpus, tmp_path, **SMALL, on_progress=start_a_second)
    assert not seconds and rows_of(tmp_path) == expected


@pytest.mark.parametrize("shard_bytes", [10_000, 10**6])
@pytest.mark.parametrize("change", ["cut at a line end", "cut within a line", "replaced", "extended"])
def test_a_source_that_changes_during_the_job(tokenizer, tmp_path, monkeypatch, change, shard_bytes):
    monkeypatch.setenv("HFTOK_THREADS", "1")
    source, half = tmp_path / "a.jsonl", json_lines(DOCUMENTS[:300])
    source.write_bytes(json_lines(DOCUMENTS))
    os.utime(source, (1, 1))
    content = {
        "cut at a line end": half,
        "cut within a line": half[:-5],
        "replaced": json_lines(reversed(DOCUMENTS)),
        "extended": json_lines([*DOCUMENTS, "more"]),
    }[change]
    with pytest.raises(ValueError, match=r"a\.jsonl changed while it was being read"):
        encode_corpus(
            tokenizer,
            source,
            tmp_path / "out",
            shard_bytes=shard_bytes,
            on_progress=lambda *_: source.write_bytes(content),
        )
    with pytest.raises((ValueError, FileNotFoundError), match=r"not finished|no token shards"):
        TokenShards(tmp_path / "out")


def test_running_out_of_memory_is_one_line(corpus, monkeypatch, capsys):
    monkeypatch.setattr("hf_tokenizers_ext.corpus.check_corpus", lambda *_, **__: np.empty(1 << 60, np.uint8))
    assert hftok(monkeypatch, "check", "--data", corpus) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("error: out of memory (Unable to allocate 1.00 EiB")


def test_another_job_is_refused_and_changes_nothing(tokenizer, tmp_path):
    source, out = tmp_path / "a.jsonl", tmp_path / "out"
    source.write_bytes(json_lines(["one"]))
    encode_corpus(tokenizer, source, out)
    before = files_of(out)
    other = tokenizer.with_model(dataclasses.replace(tokenizer.model, merges=tokenizer.model.merges[:-1]))
    with pytest.raises(FileExistsError, match="another tokenizer"):
        encode_corpus(other, source, out)
    for option in ({"eos": True}, {"pack": 1}, {"format": "parquet"}, {"split_special_tokens": True}, SMALL):
        with pytest.raises(FileExistsError, match="other options"):
            encode_corpus(tokenizer, source, out, **option)
    with pytest.raises(FileExistsError, match="another source"):
        encode_corpus(tokenizer, Source(source, format="text"), out)
    source.write_bytes(json_lines(["two"]))
    with pytest.raises(FileExistsError, match=r"a\.jsonl was added, removed or modified"):
        encode_corpus(tokenizer, source, out)
    with pytest.raises(FileExistsError, match="not empty"):
        encode_corpus(tokenizer, source, tmp_path)
    assert files_of(out) == before


@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "wordpiece"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_saved_tokenizer_continues_the_job(corpus, tmp_path, algorithm):
    trained = train(TrainingConfig(algorithm=algorithm, vocab_size=300, show_progress=False), DOCUMENTS)
    trained.save_pretrained(tmp_path / "tok")
    manifest = encode_corpus(trained, corpus, tmp_path / "out", **SMALL)
    assert encode_corpus(load(tmp_path / "tok"), corpus, tmp_path / "out", **SMALL) == manifest
    assert rows_of(tmp_path / "out") == trained(DOCUMENTS, add_special_tokens=False)["input_ids"]


@pytest.mark.parametrize(
    ("algorithm", "digest"),
    [("bpe", "fdc86207bad0"), ("unigram", "b229e8bfc5be"), ("wordpiece", "d9287790b420")],
)
@pytest.mark.filterwarnings("ignore:the corpus fills only")
def test_the_digest_of_a_tokenizer_is_pinned_so_that_stored_jobs_resume(tmp_path, algorithm, digest):
    trained = train(TrainingConfig(algorithm=algorithm, vocab_size=260, show_progress=False), ["a"])
    assert encode_corpus(trained, ["a"], tmp_path).tokenizer.sha256.startswith(digest)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf8(tokenizer, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.txt")).write_text("a")
    first, second = (encode_corpus(tokenizer, tmp_path / "*.txt", tmp_path / "out") for _ in range(2))
    assert first == second == TokenShards(tmp_path / "out").manifest


def test_the_output_may_lie_inside_the_source_folder(tokenizer, tmp_path):
    (tmp_path / "a.txt").write_text("a")
    first, second = (encode_corpus(tokenizer, tmp_path, tmp_path / "out", format="parquet") for _ in range(2))
    assert first == second


def test_a_job_that_wrote_nothing_leaves_the_folder_free(tokenizer, corpus, tmp_path):
    with pytest.raises(ValueError, match="no column 'body'"):
        encode_corpus(tokenizer, Source(corpus, column="body"), tmp_path)
    with pytest.raises(ValueError, match="600 bad rows"):
        encode_corpus(tokenizer, Source(corpus, column="body", skip_bad_rows=True), tmp_path)
    with pytest.raises(ValueError, match="lower --pack"):
        encode_corpus(tokenizer, corpus, tmp_path, pack=10**6)
    assert files_of(tmp_path) == {}


def test_requests_that_cannot_be_met(tokenizer, corpus, tmp_path):
    with pytest.raises(ValueError, match="samples its segmentation"):
        encode_corpus(
            tokenizer.with_model(dataclasses.replace(tokenizer.model, dropout=0.1)), corpus, tmp_path
        )
    with pytest.raises(ValueError, match="no EOS"):
        encode_corpus(RegexBPETokenizer(model=tokenizer.model), corpus, tmp_path, eos=True)
    with pytest.raises(ValueError, match="packed row"):
        encode_corpus(tokenizer, corpus, tmp_path, pack=0)


def test_a_newer_or_damaged_manifest_is_refused(tmp_path):
    for content, message in (
        (json.dumps({"format_version": 3}), "upgrade"),
        ("{", "damaged"),
        ("[]", "damaged"),
    ):
        (tmp_path / "manifest.json").write_text(content)
        with pytest.raises(ValueError, match=message):
            TokenShards(tmp_path)


def test_the_command_stops_at_a_bad_row_and_resumes_skipping(
    tokenizer, expected, tmp_path, monkeypatch, capsys
):
    tokenizer.save_pretrained(tmp_path / "tok")
    (tmp_path / "a.jsonl").write_bytes(json_lines([*DOCUMENTS, 7]))
    out = tmp_path / "out"
    command = ["encode", tmp_path / "tok", "--data", tmp_path / "a.jsonl", "--out", out, "--shard-mb", 0.01]
    assert hftok(monkeypatch, *command) == 2
    assert "a.jsonl, line 601" in capsys.readouterr().err
    with pytest.raises(ValueError, match="has not finished"):
        TokenShards(out)
    first = (out / "shard-000000.ids.npy").stat()
    assert hftok(monkeypatch, *command, "--skip-bad-rows") == 0
    assert "0 blank and 1 bad rows" in capsys.readouterr().out
    assert rows_of(out) == expected and (out / "shard-000000.ids.npy").stat().st_ino == first.st_ino
    assert hftok(monkeypatch, *command) == 2
