import dataclasses
import hashlib
import itertools
import json
import os
import pickle
import re
import sys

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest

from hf_tokenizers_ext import RegexBPETokenizer, TokenShards, TrainingConfig, load, train
from hf_tokenizers_ext.corpus import Source, encode_corpus
from hf_tokenizers_ext.corpus.reading import line_blocks
from hf_tokenizers_ext.runtime.api.presets import BpeModel
from hf_tokenizers_ext.runtime.text.byte_alphabet import ALPHABET
from tests.corpus.samples import DOCUMENTS, files_of, hftok, json_lines, rows_of

SMALL = {"shard_bytes": 10_000}


@pytest.fixture(autouse=True)
def several_batches_a_shard(monkeypatch):
    monkeypatch.setattr(line_blocks, "BATCH_BYTES", 3000)


@pytest.fixture(scope="module")
def expected(stock):
    return [[*encoding.ids, 0] for encoding in stock.encode_batch(DOCUMENTS)]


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
        encode_corpus(tokenizer, corpus, tmp_path / name, format="parquet", shard_bytes=size)
        loaded = datasets.load_dataset(str(tmp_path / name), split="train", cache_dir=str(tmp_path / "cache"))
        assert loaded.to_dict() == {"input_ids": expected}
        TokenShards(tmp_path / name).verify()


def test_parquet_shards_refuse_flat_ids(tokenizer, tmp_path):
    encode_corpus(tokenizer, ["a"], tmp_path, format="parquet")
    with pytest.raises(ValueError, match="holds Parquet shards"):
        next(TokenShards(tmp_path).flat_ids())


def test_parquet_shards_are_indexed_in_any_order(tokenizer, corpus, expected, tmp_path):
    encode_corpus(tokenizer, corpus, tmp_path / "out", format="parquet", **SMALL)
    assert pq.read_metadata(tmp_path / "out/shard-000001.parquet").num_row_groups > 1
    shards, order = TokenShards(tmp_path / "out"), np.random.default_rng(0).permutation(600)
    assert [shards[row].tolist() for row in order] == [expected[row] for row in order]
    assert rows_of(tmp_path / "out") == expected and not shards[0].flags.writeable
    with pytest.raises(ValueError, match="--format npy"):
        shards.windows(8)
    encode_corpus(
        tokenizer,
        ["", "</s>", ""],
        tmp_path / "empty",
        format="parquet",
        eos=False,
        split_special_tokens=False,
    )
    assert rows_of(tmp_path / "empty") == [[], [0], []]


@pytest.mark.parametrize("format", ["npy", "parquet", "megatron", "datatrove", "llmc"])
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
    encode_corpus(RegexBPETokenizer(model=BpeModel(vocab, [])), ["ab"], tmp_path, eos=False)
    assert rows_of(tmp_path) == [[highest, ord("b")]] and TokenShards(tmp_path)[0].dtype == dtype


def test_packing_drops_only_what_it_counts(tokenizer, corpus, expected, tmp_path):
    manifest = encode_corpus(tokenizer, corpus, tmp_path, pack=64, **SMALL)
    documents, rows, dropped = iter(expected), [], 0
    for shard in manifest.shards:
        ids = [token for ids in itertools.islice(documents, shard.counts.documents) for token in ids]
        rows += [ids[start : start + 64] for start in range(0, len(ids) - 63, 64)]
        dropped += len(ids) % 64
    assert next(documents, None) is None
    assert rows_of(tmp_path) == rows and manifest.counts.dropped_tokens == dropped


def test_shards_without_rows_are_passed_over(tokenizer, stock, tmp_path):
    (tmp_path / "a.txt").write_text("a" * 99 + "\n" * 99 + "b\n")
    manifest = encode_corpus(
        tokenizer, Source(tmp_path / "a.txt", unit="line"), tmp_path / "out", shard_bytes=20
    )
    assert rows_of(tmp_path / "out") == [[*stock.encode(text).ids, 0] for text in ("a" * 99, "b")]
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
    for option, flags in (
        ({"eos": False}, "--eos"),
        ({"pack": 1}, r"\(no --pack\)"),
        ({"format": "parquet"}, "--format npy"),
        ({"split_special_tokens": False, "shuffle": 0}, r"--split-special-tokens \(no --shuffle\)"),
        (SMALL, "--shard-mb 64.0"),
    ):
        with pytest.raises(FileExistsError, match=f"other options; to go on with them, run with {flags},"):
            encode_corpus(tokenizer, source, out, **option)
    with pytest.raises(FileExistsError, match="another source"):
        encode_corpus(tokenizer, Source(source, weight=2), out)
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
    end = [] if algorithm == "wordpiece" else [trained.eos_token_id]
    assert rows_of(tmp_path / "out") == [ids + end for ids in trained(DOCUMENTS)["input_ids"]]


@pytest.mark.parametrize(
    ("algorithm", "digest"),
    [("bpe", "fdc86207bad0"), ("unigram", "b229e8bfc5be"), ("wordpiece", "d9287790b420")],
)
@pytest.mark.filterwarnings("ignore:the corpus fills only")
def test_the_digest_of_a_tokenizer_is_pinned_so_that_stored_jobs_resume(tmp_path, algorithm, digest):
    pattern = {"pattern": "gpt2"} if algorithm == "bpe" else {}
    trained = train(
        TrainingConfig(algorithm=algorithm, vocab_size=260, show_progress=False, **pattern), ["a"]
    )
    assert encode_corpus(trained, ["a"], tmp_path).tokenizer.sha256.startswith(digest)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf8(tokenizer, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.txt")).write_text("a")
    first, second = (encode_corpus(tokenizer, tmp_path / "*.txt", tmp_path / "out") for _ in range(2))
    assert first == second == TokenShards(tmp_path / "out").manifest


@pytest.mark.parametrize("format", ["npy", "megatron", "datatrove"])
@pytest.mark.parametrize("source", ["notes/*.jsonl", "notes", "splits"])
def test_no_file_among_the_shards_names_a_local_folder(tokenizer, tmp_path, format, source):
    private = tmp_path / "acme"
    tokenizer.save_pretrained(private / "tok")
    loaded = load(private / "tok")
    loaded.attachments = {"README.md": f"Trained on {private}"}
    for name in "notes/a.jsonl", "splits/train.parquet", "splits/test.parquet":
        (private / name).parent.mkdir(exist_ok=True)
        rows = datasets.Dataset.from_dict({"text": DOCUMENTS[:9]})
        (rows.to_json if name.endswith("l") else rows.to_parquet)(private / name)
    stored = {}

    def look(*_):
        stored.update(unfinished=(private / "out/manifest.json").read_bytes())

    source = Source(private / source, exclude="acme-drafts")
    encode_corpus(loaded, source, private / "out", format=format, on_progress=look)
    for name, content in (stored | files_of(private / "out")).items():
        assert not re.search(rb"acme|\bnotes\b(?! )|\bsplits\b(?! )", content), name
    assert loaded.attachments


def test_a_file_of_the_same_name_size_and_age_in_another_folder_is_another_source(tokenizer, tmp_path):
    for word in "one", "two":
        (tmp_path / word).mkdir()
        (tmp_path / word / "a.txt").write_text(word)
        os.utime(tmp_path / word / "a.txt", (1, 1))
    encode_corpus(tokenizer, tmp_path / "one", tmp_path / "out")
    with pytest.raises(FileExistsError, match=r"another source \(a\.txt was"):
        encode_corpus(tokenizer, tmp_path / "two", tmp_path / "out")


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
        (json.dumps({"format_version": 5}), "upgrade"),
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
