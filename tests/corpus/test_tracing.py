"""Each document in the shards leads back to its source, its row and its other columns."""

import csv
import gzip
import io
import json

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hf_tokenizers_ext import TokenShards
from hf_tokenizers_ext.corpus import Source, encode_corpus
from hf_tokenizers_ext.corpus.reading import line_blocks
from hf_tokenizers_ext.corpus.shards import documents, long_documents, long_strings, shuffling
from hf_tokenizers_ext.corpus.shards.formats import FORMATS
from tests.corpus.chat_samples import CHATS, chat_tokenizer
from tests.corpus.samples import DOCUMENTS, files_of, hftok

# Every tenth row is blank, and every seventh is bad.
RECORDS = [
    {"id": f"doc-{row}", "text": None if row % 7 == 3 else " " if row % 10 == 5 else text, "score": row}
    for row, text in enumerate(DOCUMENTS[:200])
]
GOOD = {row: record for row, record in enumerate(RECORDS) if (record["text"] or "").strip()}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(line_blocks, "BATCH_BYTES", 700)
    monkeypatch.setattr("hf_tokenizers_ext.corpus.reading.rows.BATCH_BYTES", 700)
    monkeypatch.setattr(shuffling, "HELD_BYTES", 4000)


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def write(path, records=RECORDS):
    if path.suffix in (".parquet", ".arrow"):
        table = pa.Table.from_pylist(records)
        if path.suffix == ".parquet":
            pq.write_table(table, path, row_group_size=30)
        else:
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table)
    else:
        content = json.dumps(records, indent=1).encode() if path.suffix == ".json" else lines_of(records)
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return Source(path, skip_bad_rows=True)


def traced(stock, *folders):
    sides = list(map(TokenShards, folders))
    return [
        (stock.decode(ids.tolist()), side.origin(index)) for side in sides for index, ids in enumerate(side)
    ]


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.json", "a.parquet", "a.arrow"])
def test_rows_are_numbered_past_blank_rows_bad_rows_and_cuts(tokenizer, stock, tmp_path, name):
    encode_corpus(tokenizer, write(tmp_path / name), tmp_path / "out", keep=["score", "id"], shard_bytes=3000)
    assert traced(stock, tmp_path / "out") == [
        (record["text"], (0, 0, name, row, {"score": row, "id": record["id"]}))
        for row, record in GOOD.items()
    ]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("names", [["a.jsonl"], ["a.jsonl.gz", "b.parquet"]])
def test_columns_follow_weights_shuffling_and_holding_out(tokenizer, stock, tmp_path, format, names):
    sources = [write(tmp_path / name).model_copy(update={"weight": 2}) for name in names]
    options = {"format": format, "shuffle": 1, "validation": 0.2, "shard_bytes": 20_000}
    encode_corpus(tokenizer, sources, out := tmp_path / "out", keep="id", **options)
    expected = [
        (record["text"], (source, 0, name, row, {"id": record["id"]}))
        for source, name in enumerate(names)
        for row, record in GOOD.items()
    ]
    assert sorted(traced(stock, out / "train", out / "validation")) == sorted(expected * 2)
    TokenShards(out / "train").verify()


def test_text_files_and_csv_give_the_line(tokenizer, stock, tmp_path, monkeypatch):
    tokenizer.save_pretrained(tmp_path / "tok")
    lines = ["" if row % 4 == 1 else text for row, text in enumerate(DOCUMENTS[:100])]
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("\r\n".join(lines), encoding="utf-8", newline="")
    for unit in "line", "paragraph", "file":
        flags = ["--data", tmp_path / "*.txt", "--out", tmp_path / unit, "--unit", unit, "--shard-mb", 0.002]
        assert hftok(monkeypatch, "encode", tmp_path / "tok", *flags, "--trace") == 0
    assert traced(stock, tmp_path / "line") == [
        (text, (0, file, f"{name}.txt", row, {}))
        for file, name in enumerate("ab")
        for row, text in enumerate(lines)
        if text
    ]
    assert [origin.row for _, origin in traced(stock, tmp_path / "paragraph")] == [*range(26)] * 2
    assert [origin[1:4] for _, origin in traced(stock, tmp_path / "file")] == [
        (0, "a.txt", 0),
        (1, "b.txt", 0),
    ]

    csv.writer(rows := io.StringIO()).writerows([["id", "text"], ["007", "a\nb"], ["8", " "], ["9", "c"]])
    (tmp_path / "a.csv").write_text(rows.getvalue(), newline="")
    flags = ["--data", tmp_path / "a.csv", "--out", tmp_path / "csv", "--keep", "id"]
    assert hftok(monkeypatch, "encode", tmp_path / "tok", *flags) == 0
    assert [origin[3:] for _, origin in traced(stock, tmp_path / "csv")] == [
        (1, {"id": "007"}),
        (4, {"id": "9"}),
    ]


def test_parquet_shards_have_one_type_for_each_column(tokenizer, tmp_path):
    first = [
        {"text": "a", "id": 1, "score": 1, "meta": {"k": [1]}, "day": "2020-01-01"},
        {"text": "b", "id": 2},
    ]
    sources = [
        write(tmp_path / "a.jsonl", first),
        write(tmp_path / "b.parquet", [{"text": "c", "id": "x", "score": 0.5}]),
    ]
    keep = ["id", "score", "meta", "day", "text"]
    encode_corpus(tokenizer, sources, tmp_path / "out", format="parquet", keep=keep, shard_bytes=200)
    loaded = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))["train"]
    assert loaded.remove_columns("input_ids")[:] == {
        "origin_source": [0, 0, 1],
        "origin_file": [0, 0, 0],
        "origin_row": [0, 1, 0],
        "id": ["1", "2", "x"],
        "score": [1.0, None, 0.5],
        "meta": ['{"k": [1]}', None, None],
        "day": ["2020-01-01", None, None],
        "text": ["a", "b", "c"],
    }


@pytest.mark.parametrize("format", ["npy", "parquet"])
def test_long_documents_keep_their_own_columns(tokenizer, stock, tmp_path, monkeypatch, format):
    for module in (documents, long_documents):
        monkeypatch.setattr(module, "LONG_BYTES", 2000)
    for module in (long_strings, long_documents):
        monkeypatch.setattr(module, "BATCH_BYTES", 500)
    records = [{"id": row, "text": " ".join(DOCUMENTS[row : row + 1 + row % 2 * 60])} for row in range(8)]
    sources = [write(tmp_path / name, records) for name in ("a.jsonl", "b.parquet")]
    encode_corpus(tokenizer, sources, tmp_path / "out", keep="id", shuffle=0, shard_bytes=9000, format=format)
    found = [(origin.row, origin.columns["id"], text) for text, origin in traced(stock, tmp_path / "out")]
    assert sorted(found) == sorted([(each["id"], each["id"], each["text"]) for each in records] * 2)


@pytest.mark.parametrize(("format", "shuffle"), [("npy", 0), ("parquet", None)])
def test_long_strings_are_kept_whole(tokenizer, stock, tmp_path, monkeypatch, format, shuffle):
    monkeypatch.setattr(long_strings, "BATCH_BYTES", 500)
    long = '\\"\n'.join(DOCUMENTS[:60])
    records = [
        {"text": "a", "page": long, "meta": {"n": 1, long: [f"{long}!", "b"]}},
        {"text": "b", "page": None, "meta": None},
        {"text": long, "page": "c", "meta": [long]},
    ]
    source = Source(write(tmp_path / "a.jsonl", records).path, weight=2)
    options = {"keep": ["text", "page", "meta"], "format": format, "shuffle": shuffle}
    encode_corpus(tokenizer, source, tmp_path / "out", **options)
    found = sorted(traced(stock, tmp_path / "out"), key=lambda document: document[1].row)
    assert [(text, origin.columns) for text, origin in found] == [
        (each["text"], each | {"meta": each["meta"] and json.dumps(each["meta"], ensure_ascii=False)})
        for each in records
        for _ in range(2)
    ]
    monkeypatch.setattr(long_strings, "MAX_DOCUMENT_BYTES", 2000)
    with pytest.raises(ValueError, match="a value of --keep is longer"):
        encode_corpus(tokenizer, source, tmp_path / "other", **options)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_chats_are_traced(stock, tmp_path, name):
    records = [
        {"id": row, "messages": chat[: 1 if row == 2 else None]} for row, chat in enumerate(CHATS[:20])
    ]
    chatting = chat_tokenizer(stock)
    encode_corpus(
        chatting, write(tmp_path / name, records), tmp_path / "out", format="parquet", keep="id", shuffle=1
    )
    shards, expected = (
        TokenShards(tmp_path / "out"),
        chatting.apply_chat_template(CHATS[:20], return_dict=True),
    )
    found = {shards.origin(index).columns["id"]: ids.tolist() for index, ids in enumerate(shards)}
    assert found == {row: ids for row, ids in enumerate(expected["input_ids"]) if row != 2}


def test_tracing_changes_no_file_of_ids(tokenizer, corpus, tmp_path):
    encode_corpus(tokenizer, corpus, tmp_path / "plain", format="megatron")
    encode_corpus(tokenizer, corpus, tmp_path / "traced", format="megatron", keep=[])
    plain, with_origins = files_of(tmp_path / "plain"), files_of(tmp_path / "traced")
    differing = {name for name, content in with_origins.items() if plain.get(name) != content}
    assert differing == {"manifest.json", "shard-000000.origins.parquet"}
    with pytest.raises(ValueError, match="is not traced"):
        TokenShards(tmp_path / "plain").origin(0)
    with pytest.raises(FileExistsError, match="run with --trace,"):
        encode_corpus(tokenizer, corpus, tmp_path / "traced", format="megatron")


@pytest.mark.parametrize("row", [1, 50])
def test_a_kept_integer_is_never_rounded(tokenizer, tmp_path, row):
    scores = [0.5, None, 2**53, 1e300] * 15
    scores[row] = 2**53 + 1
    (tmp_path / "a.jsonl").write_bytes(lines_of({"score": score, "text": DOCUMENTS[0]} for score in scores))
    with pytest.raises(ValueError, match=f"line {row + 1}: 'score' holds 9007199254740993"):
        encode_corpus(tokenizer, tmp_path / "a.jsonl", tmp_path / "out", keep="score")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "ID"}, "--keep ID: the first rows of no source"),
        ({"keep": "labels"}, "a column of their own"),
        ({"keep": "id", "pack": 8}, "leave out --pack"),
        ({"keep": "id"}, "line 51: 'id' holds 'x', but its first rows hold int64"),
    ],
)
def test_what_cannot_be_kept_is_refused(tokenizer, tmp_path, options, message):
    (tmp_path / "a.jsonl").write_bytes(
        lines_of({"id": id_, "text": DOCUMENTS[0]} for id_ in [*range(50), "x"])
    )
    with pytest.raises(ValueError, match=message):
        encode_corpus(tokenizer, tmp_path / "a.jsonl", tmp_path / "out", **options)
