"""A job writes the same bytes, and stops at the same row, on any number of threads."""

import json
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hf_tokenizers_ext import TokenShards
from hf_tokenizers_ext.corpus import encode_corpus
from hf_tokenizers_ext.corpus.reading import batches, line_blocks, table_formats
from hf_tokenizers_ext.corpus.shards import flushing
from hf_tokenizers_ext.corpus.shards.encoding_threads import WAITING_PER_THREAD, EncodingThreads
from tests.corpus.samples import DOCUMENTS, files_of, json_lines


@pytest.fixture(autouse=True)
def many_blocks(monkeypatch):
    for module in batches, line_blocks, table_formats:
        monkeypatch.setattr(module, "BATCH_BYTES", 700)
    monkeypatch.setattr(flushing, "FLUSH_BYTES", 20_000)


def write(path, content):
    with pa.output_stream(path) as file:  # The name chooses the codec.
        file.write(content)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jsonl", {"format": "megatron", "shuffle": 1, "validation": 0.2}),
        ("a.jsonl", {"format": "parquet"}),
        ("a.jsonl.zst", {}),
        ("a.jsonl.gz", {"format": "parquet", "pack": 50}),
        ("a.parquet", {"format": "llmc"}),
    ],
)
def test_the_bytes_do_not_depend_on_the_threads(tokenizer, stock, tmp_path, monkeypatch, name, options):
    if name == "a.parquet":
        pq.write_table(pa.table({"text": DOCUMENTS}), tmp_path / name, row_group_size=100)
    else:
        write(tmp_path / name, json_lines(DOCUMENTS))
    written = []
    for threads in "1", "3", "64":
        monkeypatch.setenv("HFTOK_THREADS", threads)
        encode_corpus(tokenizer, tmp_path / name, tmp_path / threads, shard_bytes=10_000, **options)
        written.append(files_of(tmp_path / threads / ("train" if "validation" in options else "")))
    assert written[0] == written[1] == written[2]
    if not options:
        expected = [[*encoding.ids, 0] for encoding in stock.encode_batch(DOCUMENTS)]
        assert [row.tolist() for row in TokenShards(tmp_path / "64")] == expected


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.zst"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_late_bad_row_is_named_by_its_line(tokenizer, tmp_path, monkeypatch, name, line_end):
    monkeypatch.setenv("HFTOK_THREADS", "64")
    lines = [json.dumps({"text": text}) + line_end for text in DOCUMENTS]
    lines[500] = lines[550] = '{"text": 7}\n'
    source = write(tmp_path / name, "".join(line + " \n" for line in lines).encode())
    with pytest.raises(ValueError, match="line 1001: 'text' holds 7"):
        encode_corpus(tokenizer, source, tmp_path / "out", shard_bytes=10_000)


def test_a_cut_file_that_is_read_ahead_is_an_error_and_leaves_no_thread(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setenv("HFTOK_THREADS", "2")
    source = write(tmp_path / "a.jsonl.gz", json_lines(DOCUMENTS))
    source.write_bytes(source.read_bytes()[:-100])
    with pytest.raises(ValueError, match="cannot be read as jsonl"):
        encode_corpus(tokenizer, source, tmp_path / "out")
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("hftok-read")]


def test_one_caller_fills_every_thread_and_reads_no_further(monkeypatch):
    monkeypatch.setenv("HFTOK_THREADS", "8")
    together, items = threading.Barrier(8, timeout=60), iter(range(80))
    results = EncodingThreads().map(lambda item: (together.wait(), item)[1] if item < 8 else item, items)
    assert next(results) == 0 and next(items) == 1 + WAITING_PER_THREAD * 8
