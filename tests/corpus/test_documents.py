"""A text file is one document, and a document of any length has the ids that it would have in one call."""

import gzip
import json
import lzma
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, normalizers

from hf_tokenizers_ext import TokenShards, load
from hf_tokenizers_ext.corpus import Source, encode_corpus
from hf_tokenizers_ext.corpus.reading import line_blocks
from hf_tokenizers_ext.corpus.shards import cutting, documents, long_documents, long_strings
from hf_tokenizers_ext.corpus.shards.encoding import DocumentEncoder
from hf_tokenizers_ext.corpus.shards.formats import megatron, parquet
from hf_tokenizers_ext.runtime.engine import long_texts
from hf_tokenizers_ext.runtime.jit.machine_code import KernelsUnavailable
from tests.corpus.samples import DOCUMENTS, hftok, json_lines

CODE = "def f():\r\n    return 1\n\n\nThe\rend\n"
LONG = ["\r\n\n".join(DOCUMENTS[start : start + 60]) for start in range(0, 600, 60)]


@pytest.fixture
def texts_in(stock):
    return lambda folder: stock.decode_batch([row.tolist() for row in TokenShards(folder)])


@pytest.fixture
def long_at_2000_bytes(monkeypatch):
    """A piece ends at a space between two letters, where GPT-2's pattern splits anyway."""
    for module in documents, long_documents:
        monkeypatch.setattr(module, "LONG_BYTES", 2000)
    for module in line_blocks, long_documents, long_strings:
        monkeypatch.setattr(module, "BATCH_BYTES", 500)
    cutter = SimpleNamespace(last_cut=lambda text: text.rfind(b"t s") + 1, after_a_cut=lambda piece: piece)
    monkeypatch.setattr(DocumentEncoder, "_cutter", cutter)


def test_the_command_keeps_a_text_file_byte_for_byte(tokenizer, texts_in, tmp_path, monkeypatch):
    tokenizer.save_pretrained(tmp_path / "tok")
    (tmp_path / "a.txt").write_bytes(CODE.encode())
    normalized = "def f():\n    return 1\n\n\nThe\nend\n"
    for flags, texts in {
        "": [CODE],
        "--unit file": [CODE],
        "--no-keep-line-ends": [normalized],
        "--unit paragraph": ["def f():\n    return 1", "The\nend"],
        "--unit line --keep-line-ends": ["def f():\n", "    return 1\n", "The\n", "end\n"],
    }.items():
        where = ["--data", tmp_path / "a.txt", "--out", tmp_path / f"out{flags}"]
        assert hftok(monkeypatch, "encode", tmp_path / "tok", *where, *flags.split()) == 0
        assert texts_in(tmp_path / f"out{flags}") == texts


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a.txt.gz", gzip.compress(CODE.encode()), {}),
        ("a.txt", CODE.encode("utf-8-sig"), {}),
        ("a.txt", CODE.encode("utf-16"), {"encoding": "utf-16"}),
        ("train.txt", CODE.encode(), {}),
        ("a.txt", b"\xff is bad\n" + CODE.encode() + b"\xff", {"skip_bad_rows": True}),
    ],
)
def test_however_the_file_is_stored(tokenizer, texts_in, tmp_path, name, content, settings):
    (tmp_path / name).write_bytes(content)
    encode_corpus(tokenizer, Source(tmp_path, **settings), tmp_path / "out")
    assert texts_in(tmp_path / "out") == [CODE]


@given(st.text("a\r\né東🙂", max_size=40), st.integers(1, 9), st.sampled_from([None, False]))
@settings(max_examples=40)
def test_no_stretch_ends_within_a_character_or_a_crlf(tokenizer, tmp_path_factory, text, size, keeps):
    folder, text = tmp_path_factory.mktemp("stretches"), f"text {text}"
    (folder / "a.txt").write_bytes(text.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(line_blocks, "BATCH_BYTES", size)
        encode_corpus(tokenizer, folder / "a.txt", folder / "out", keep_line_ends=keeps, eos=False)
    wanted = text if keeps is None else text.replace("\r\n", "\n").replace("\r", "\n")
    assert tokenizer.decode(TokenShards(folder / "out")[0]) == wanted


@pytest.mark.usefixtures("long_at_2000_bytes")
@pytest.mark.parametrize("format", ["npy", "parquet", "megatron", "datatrove", "llmc"])
def test_long_documents_are_whole_rows_in_every_format(tokenizer, stock, tmp_path, monkeypatch, format):
    monkeypatch.setattr(line_blocks, "MAX_DOCUMENT_BYTES", 10_000)
    monkeypatch.setattr("hf_tokenizers_ext.corpus.reading.rows.BATCH_BYTES", 500)
    texts = [" ".join(DOCUMENTS), "short", LONG[0], LONG[1], "end"]
    (tmp_path / "a.txt").write_bytes(texts[0].encode())
    (tmp_path / "b.jsonl").write_bytes(json_lines(texts[1:]))
    rows = [[0, *row.ids] if format == "llmc" else [*row.ids, 0] for row in stock.encode_batch(texts)]
    for name, corpus in {"files": [tmp_path / "a.txt", tmp_path / "b.jsonl"], "python": texts}.items():
        counts = encode_corpus(tokenizer, corpus, tmp_path / name, format=format, shard_bytes=3000).counts
        assert [row.tolist() for row in TokenShards(tmp_path / name)] == rows
        assert (counts.documents, counts.text_bytes) == (5, len("".join(texts).encode()))


@pytest.mark.usefixtures("long_at_2000_bytes")
def test_long_documents_are_weighted_held_out_and_shuffled(tokenizer, texts_in, tmp_path):
    for number, text in enumerate(LONG):
        (tmp_path / f"{number}.txt").write_bytes(text.encode())
    (tmp_path / "a.jsonl").write_bytes(json_lines(LONG + DOCUMENTS[:20]))
    sources = [Source(tmp_path / "*.txt", weight=2), Source(tmp_path / "a.jsonl")]
    encode_corpus(tokenizer, sources, tmp_path / "out", shuffle=1, validation=0.4)
    kept, held = (Counter(texts_in(tmp_path / "out" / side)) for side in ("train", "validation"))
    assert kept + held == Counter(LONG * 3 + DOCUMENTS[:20]) and not kept & held
    assert kept.keys() & LONG and held.keys() & LONG


STRINGS = st.text('au"\\\n é🙂', max_size=60)


@given(st.lists(st.tuples(STRINGS, STRINGS), max_size=4), st.booleans(), st.integers(13, 40))
@settings(max_examples=40)
def test_long_lines_of_json_give_what_the_parser_gives(tokenizer, tmp_path_factory, rows, escapes, size):
    folder = tmp_path_factory.mktemp("lines")
    records = [{"a": [other], "text": f"a{text}", "z": other} for text, other in [*rows, ("", "")]]
    lines = (json.dumps(record, ensure_ascii=escapes) for record in records)
    (folder / "a.jsonl").write_bytes("\r\n".join(lines).encode())
    with pytest.MonkeyPatch.context() as patch:
        for module in line_blocks, long_strings:
            patch.setattr(module, "BATCH_BYTES", size)
        encode_corpus(tokenizer, folder / "a.jsonl", folder / "out", eos=False, shard_bytes=300)
    assert [*map(tokenizer.decode, TokenShards(folder / "out"))] == [record["text"] for record in records]


@pytest.mark.usefixtures("long_at_2000_bytes")
@pytest.mark.parametrize("fault", [rb"\q", rb"\ud83d ", b"\xff", b"\t", b'" ', b"\n"])
def test_a_long_line_of_broken_json_is_one_bad_row(tokenizer, texts_in, tmp_path, fault):
    broken = b'{"text": "' + b"a" * 5000 + fault + b"a" * 5000 + b'"}\n'
    (source := tmp_path / "a.jsonl").write_bytes(json_lines(["one"]) + broken + json_lines(["two"]))
    with pytest.raises(ValueError, match=r"a\.jsonl, line 2: "):
        encode_corpus(tokenizer, source, tmp_path / "out")
    counts = encode_corpus(tokenizer, Source(source, skip_bad_rows=True), tmp_path / "out").counts
    assert texts_in(tmp_path / "out") == ["one", "two"] and counts.bad_rows == 1 + (fault == b"\n")


@pytest.mark.usefixtures("long_at_2000_bytes")
@pytest.mark.parametrize("module", [megatron, parquet])
def test_a_document_that_a_format_cannot_hold_is_refused(tokenizer, tmp_path, monkeypatch, module):
    monkeypatch.setattr(module, "MAX_ROW_TOKENS", 100)
    with pytest.raises(ValueError, match=r"more than the 100 tokens.*--unit"):
        encode_corpus(tokenizer, LONG, tmp_path, format=module.__name__.rpartition(".")[2])


def test_a_long_document_is_encoded_whole_without_the_kernels(tokenizer, stock, tmp_path, monkeypatch):
    monkeypatch.setattr(long_documents, "LONG_BYTES", 2000)
    monkeypatch.setattr(cutting, "Plan", Mock(side_effect=KernelsUnavailable))
    encode_corpus(tokenizer, LONG[:1], tmp_path, eos=False)
    assert [row.tolist() for row in TokenShards(tmp_path)] == [stock.encode(LONG[0]).ids]


@pytest.mark.usefixtures("long_at_2000_bytes")
def test_too_long_a_stretch_without_a_cut_is_refused(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(long_documents, "MAX_DOCUMENT_BYTES", 3000)
    with pytest.raises(ValueError, match=r"no place to cut.*--unit"):
        encode_corpus(tokenizer, ["a" * 5000], tmp_path)


def published(name, data):
    if name not in ("mistral", "llama 2"):
        return load(data / name if (data / name).exists() else name)
    stock = Tokenizer.from_buffer(lzma.decompress((data / "families/mistral-v0.3.json.xz").read_bytes()))
    if name == "llama 2":
        stock.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        stock.pre_tokenizer = None
        stock.add_tokens([AddedToken(word, normalized=False) for word in ("the", "of")])
    return load(stock)


@pytest.mark.slow
@pytest.mark.kernels_only
@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "google-t5/t5-small",
        "mistral",
        "llama 2",
        "plamo-format",
    ],
)
def test_the_pieces_of_a_long_file_give_the_ids_of_the_whole(data, tmp_path, monkeypatch, name):
    tokenizer = published(name, data)
    corpora = ((data / "corpora" / file).read_text("utf-8") for file in ("enwiki.txt", "aozora.txt"))
    text = "".join(corpus[:300_000] for corpus in corpora)
    (tmp_path / "a.txt").write_bytes(text.encode())
    monkeypatch.setattr(documents, "LONG_BYTES", 2000)
    monkeypatch.setattr(line_blocks, "BATCH_BYTES", 10_000)
    monkeypatch.setattr(cutting, "LONG_TEXT", 8000)
    monkeypatch.setattr(long_texts, "LONG_TEXT", 8000)
    monkeypatch.setattr(long_texts, "_PART_LENGTH", 4000)
    pieces, encode = [], DocumentEncoder.encode
    monkeypatch.setattr(DocumentEncoder, "encode", lambda *call: pieces.append(call) or encode(*call))
    encode_corpus(tokenizer, tmp_path / "a.txt", tmp_path / "out", bos=False, eos=False)
    [ids] = TokenShards(tmp_path / "out")
    monkeypatch.undo()
    assert len(pieces) > 20 and ids.tolist() == tokenizer.encode_ordinary(text)


MEASURE = """
import os, pathlib, re, resource, shutil, sys
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
os.environ["HFTOK_THREADS"] = "2"
sys.modules["torch"] = None
from hf_tokenizers_ext import load
from hf_tokenizers_ext.corpus import encode_corpus
tokenizer = load("tok")
for name in sys.argv[1:]:
    encode_corpus(tokenizer, name, "out", shuffle=1)
    shutil.rmtree("out")
    os.remove(name)
    print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.slow
@pytest.mark.kernels_only
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory in /proc")
def test_memory_does_not_grow_with_a_shuffled_document(tokenizer, tmp_path):
    tokenizer.save_pretrained(tmp_path / "tok")
    megabyte = b"the cat sat on a mat" * 50_000
    # The small documents are long enough for each thread's cache to have grown, which it does once.
    for name, size in {"small": 120, "large": 480}.items():
        (tmp_path / f"{name}.txt").write_bytes(megabyte * size)
        (tmp_path / f"{name}.jsonl").write_bytes(b'{"text": "%b"}' % (megabyte * size))
    command = [sys.executable, "-c", MEASURE, "small.txt", "small.jsonl", "large.txt", "large.jsonl"]
    printed = subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, timeout=900).stdout
    _, small, _, large = map(int, printed.split())
    assert large - small < 150_000  # kB, for 360 MB more text
