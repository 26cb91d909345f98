"""Files as people save them give the clean file's text, or a message with the place and the fix."""

import bz2
import codecs
import csv
import gzip
import io
import json
import lzma
from contextlib import nullcontext, suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_tokenizers_ext.corpus import Source, Tally
from hf_tokenizers_ext.corpus.reading import json_values, line_blocks
from hf_tokenizers_ext.corpus.reading.source import with_quoting
from tests.corpus.samples import hftok, json_lines, read, texts_of

TEXTS = ["NA", "null", "007", "2024-01-02", "  café, indented ", 'say "hi"', "a\u2028b\x0cc\x85d"]
CLEAN = {
    "txt": "".join(f"{text}\n" for text in TEXTS).encode(),
    "jsonl": json_lines(TEXTS),
    "json": json.dumps([{"text": text} for text in TEXTS], indent=1, ensure_ascii=False).encode() + b"\n",
    "csv": ("id,text\n" + "".join('1,"{}"\n'.format(text.replace('"', '""')) for text in TEXTS)).encode(),
}
COMPRESSORS = {
    "gz": gzip.compress,
    "GZ": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}
HARMLESS = {
    "clean": lambda data: data,
    "byte-order mark": lambda data: codecs.BOM_UTF8 + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "blank rows": lambda data: b"\n" + data.replace(b"\n", b"\n\n \t\n"),
    "no final newline": lambda data: data[:-1],
    "capital column": lambda data: data.replace(b"text", b"Text"),
}
each_kind = pytest.mark.parametrize("kind", CLEAN)


@each_kind
@pytest.mark.parametrize("change", HARMLESS)
@pytest.mark.parametrize("block_bytes", [1 << 20, 3])
def test_harmless_changes(tmp_path, monkeypatch, kind, change, block_bytes):
    monkeypatch.setattr(line_blocks, "BATCH_BYTES", block_bytes)
    monkeypatch.setattr(json_values, "BATCH_BYTES", block_bytes)
    assert read(tmp_path, f"a.{kind.upper()}", HARMLESS[change](CLEAN[kind])) == TEXTS


@each_kind
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed(tmp_path, kind, suffix):
    compress, data = COMPRESSORS[suffix], CLEAN[kind]
    assert read(tmp_path, f"a.{kind}.{suffix}", compress(data[:9]) + compress(data[9:])) == TEXTS
    with pytest.raises(ValueError, match=f"cut.{kind}.{suffix} cannot be read"):
        read(tmp_path, f"cut.{kind}.{suffix}", compress(data)[:-9])


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "lz4"])
def test_a_compressed_file_gives_all_of_its_text_or_an_error(tmp_path, suffix):
    first, second = map(COMPRESSORS[suffix], [b"one\n", b"two\n"])
    whole = first + second
    damaged = [whole[:size] for size in range(len(whole)) if size != len(first)]
    damaged += [first + b"?" + second[1:], first + bytes(8) + second[8:], whole + b"three\n", bytes(64)]
    for content in damaged:
        with pytest.raises(ValueError, match="cannot be read"):
            read(tmp_path, f"a.txt.{suffix}", content)
    for padding in (bytes(4), bytes(200_000)):
        with nullcontext() if suffix == "xz" else suppress(ValueError):
            assert read(tmp_path, f"a.txt.{suffix}", first + padding + second + padding) == ["one", "two"]


def test_an_arrow_stream_gives_all_of_its_rows_or_an_error(tmp_path):
    whole = write_table(tmp_path / "a.arrow", pa.table({"text": TEXTS})).read_bytes()
    damaged = [whole * 2]
    for size in range(0, len(whole) - 4, 4):
        damaged += [whole[:size], whole[:size].ljust(len(whole), b"\0")]
    last_batch = whole.rindex(b"\xff" * 4, 0, -8)
    damaged.append(whole[:last_batch] + bytes(8) + whole[last_batch + 8 :])
    for content in damaged:
        with pytest.raises(ValueError, match="cannot be read"):
            read(tmp_path, "a.arrow", content)


@each_kind
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "gb18030"])
def test_other_encodings_need_the_flag(tmp_path, kind, encoding):
    data = CLEAN[kind].decode().encode(encoding)
    with pytest.raises(ValueError, match=rf"a\.{kind}\b.*--encoding"):
        read(tmp_path, f"a.{kind}", data)
    assert read(tmp_path, f"a.{kind}", data, encoding=encoding) == TEXTS


def test_a_wrong_encoding_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"a\.txt.*ascii.*--encoding"):
        read(tmp_path, "a.txt", CLEAN["txt"], encoding="ascii")


@pytest.mark.parametrize(
    ("unit", "plain", "for_training"),
    [
        ("line", ["if a:", "    b", "c"], ["if a:\n", "    b\n", "c\n"]),
        ("paragraph", ["if a:\n    b", "c"], ["if a:\n    b\n\n", "c\n\n"]),
        ("file", ["if a:\n    b\n\nc"], ["if a:\n    b\n\nc"]),
    ],
)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_units_and_line_ends(tmp_path, unit, plain, for_training, line_end):
    assert read(tmp_path, "a.txt", b"if a:\n    b\n\nc".replace(b"\n", line_end), unit=unit) == plain
    assert texts_of(Source(tmp_path / "a.txt", unit=unit), line_ends=True) == for_training


@pytest.mark.parametrize("unit", ["line", "paragraph", "file"])
def test_an_oversized_document_is_refused(tmp_path, monkeypatch, unit):
    monkeypatch.setattr(line_blocks, "BATCH_BYTES", 8)
    monkeypatch.setattr(line_blocks, "MAX_DOCUMENT_BYTES", 50)
    with pytest.raises(ValueError, match=f"a {unit} is longer"):
        read(tmp_path, "a.txt", b"word " * 40 if unit == "line" else b"word\n" * 40, unit=unit)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"text": "cut', "broken JSON"),
        (b'{"text": "a"} {"text": "b"}', "broken JSON"),
        (b'{"text": 7}', "holds 7.*--column"),
        (b'{"text": null}', "holds null"),
        (b'{"text": ["a"]}', "not text"),
        (b'{"body": "a"}', "no column 'text'.*body.*--column"),
        (b'["a"]', "one object a line"),
        (b"null", "one object a line"),
        (b'{"text": "a\\ud800"}', "lone surrogate at position 1"),
        (b'{"text": "a\\udc00"}', "lone surrogate at position 1"),
        (b'{"text": "caf\xe9"}', "0xE9.*--encoding"),
        (b"[" * 100_000, "(recursion|Stack overflow)"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_json_line_is_named_or_counted(tmp_path, line, reason):
    with pytest.raises(ValueError, match=rf"a\.jsonl, line 3: .*{reason}"):
        read(tmp_path, "a.jsonl", b'{"text": "a"}\n\n' + line + b'\n{"text": "b"}\n')
    source, tally = Source(tmp_path / "a.jsonl", skip_bad_rows=True), Tally()
    assert texts_of(source, tally=tally) == ["a", "b"]
    assert (tally.rows, tally.blank_rows, tally.bad_rows) == (2, 1, 1)
    assert str(tally) == "2 documents, 0.0 MB; skipped 1 blank and 1 bad rows"
    with pytest.warns(UserWarning, match="skipped 1 bad"):
        texts_of(source)


def test_other_json_keys_may_hold_anything(tmp_path):
    data = b'{"id": 1, "body": "a\\r\\n"}\n{"id": "x", "more": {"body": [NaN]}, "body": "b"}\n'
    assert read(tmp_path, "a.jsonl", data, column="body") == ["a\r\n", "b"]


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(),
    lambda values: st.lists(values) | st.dictionaries(st.text(), values),
    max_leaves=5,
)


@given(st.lists(st.tuples(st.text(), JSON)), st.sampled_from([None, 0, 2]), st.booleans(), st.integers(1, 99))
def test_a_json_array_gives_what_json_lines_give(tmp_path, monkeypatch, rows, indent, ascii, block):
    monkeypatch.setattr(json_values, "BATCH_BYTES", block)
    array = json.dumps(
        [{"more": more, "text": text} for text, more in rows], indent=indent, ensure_ascii=ascii
    )
    assert read(tmp_path, "a.json", array.encode()) == read(
        tmp_path, "a.jsonl", json_lines(text for text, _ in rows)
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", b'[{"text": "one"}, {"text": "two"}]'),
        ("a.jsonl", b'[\n{"text": "one"},\n{"text": "two"}\n]\n'),
        ("a.json", b'["one", "two"]'),
        ("a.json", b'[{"text": "one"}]\n[]\n[{"text": "two"}]'),
        ("a.json", b'{\n  "text": "one"\n}\n{\n  "text": "two"\n}\n'),
    ],
)
def test_json_that_is_not_one_object_a_line(tmp_path, name, content):
    assert (
        read(tmp_path, name, content) == read(tmp_path, name, content, skip_bad_rows=True) == ["one", "two"]
    )


def test_a_bad_record_of_an_array_is_named_or_counted(tmp_path):
    with pytest.raises(ValueError, match=r"a\.json, record 2: 'text' holds null"):
        read(tmp_path, "a.json", b'[{"text": "a"}, {"text": null}, 7, {"body": "x"}, {"text": "b"}]')
    tally = Tally()
    assert (texts_of(Source(tmp_path / "a.json", skip_bad_rows=True), tally=tally), tally.bad_rows) == (
        ["a", "b"],
        3,
    )


@pytest.mark.parametrize(
    "rest", [b"", b",", b', {"text": "cu', b' {"text": "b"}]', b"] x", b"," + b"[" * 100_000], ids=len
)
def test_a_broken_array_is_never_skipped(tmp_path, monkeypatch, rest):
    monkeypatch.setattr(json_values, "BATCH_BYTES", 16)
    with pytest.raises(ValueError, match=r"a\.json, line 51: broken JSON"):
        read(
            tmp_path, "a.json", b"[" + b'{"text": "a"},\n' * 50 + b'{"text": "a"}' + rest, skip_bad_rows=True
        )


def test_only_the_records_of_an_array_have_a_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(json_values, "BATCH_BYTES", 8)
    monkeypatch.setattr(line_blocks, "MAX_DOCUMENT_BYTES", 200)
    assert read(tmp_path, "a.json", json.dumps([{"text": "a"}] * 99).encode()) == ["a"] * 99
    with pytest.raises(ValueError, match="a record is longer"):
        read(tmp_path, "a.json", json.dumps([{"text": "a" * 999}]).encode())


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("header", ["id{}text", '"id"{}"text"'])
def test_the_header_tells_the_separator(tmp_path, name, delimiter, header):
    content = f'{header.format(delimiter)}\n1{delimiter}"a, b; c|""d"""\n2{delimiter}text\n'
    assert read(tmp_path, name, content.encode()) == ['a, b; c|"d"', "text"]


def test_a_separator_is_not_guessed(tmp_path):
    assert read(tmp_path, "a.csv", b"text\na;text\n") == ["a;text"]
    for content in (b"id:text\n1:a\n", b"text;id|text\n1;2|3\n"):
        with pytest.raises(ValueError, match=r"a\.csv, line 1: .*--delimiter"):
            read(tmp_path, "a.csv", content)
    assert read(tmp_path, "a.csv", b"id:text\n1:a, b\n", delimiter=":") == ["a, b"]


@pytest.mark.parametrize(
    "texts", [['"Open quote', "middle", 'size 12"'], ['"Hello," she said.'], ['"Open', "b"]]
)
@pytest.mark.parametrize("row", ["1\t{}\n", "{}\t1\n", "1\t{}\t1\n", "{}\n"])
def test_stray_quotes_in_tsv_name_the_flag(tmp_path, texts, row):
    content = "".join(map(row.format, ["text", *texts])).encode()
    with pytest.raises(ValueError, match=r"a\.tsv, line 2: .*--no-quoting"):
        read(tmp_path, "a.tsv", content, skip_bad_rows=True)
    assert read(tmp_path, "a.tsv", content, quoting=False) == texts


@pytest.mark.filterwarnings("ignore:the corpus is small")
def test_tsv_may_be_quoted_as_csv_is(tmp_path, monkeypatch, capsys):
    assert read(tmp_path, "a.tsv", b'id\ttext\n1\t"a\n""b"""\n2\t"c\td"\n') == ['a\n"b"', "c\td"]
    assert read(tmp_path, "a.tsv", b'id\ttext\n1\t"a\n2\tb"\n', quoting=True) == ["a\n2\tb"]
    for flag, rows in (("--quoting", 1), ("--no-quoting", 2)):
        assert (
            hftok(monkeypatch, "check", "--data", tmp_path / "a.tsv", flag, "--json", "--no-recommend") == 0
        )
        assert json.loads(capsys.readouterr().out)["rows"] == rows


@pytest.mark.parametrize("row", ["1\t{}\n", "{}\t1\n", "{}\n"])
def test_a_tsv_cell_keeps_quotes_that_no_writer_would_add(tmp_path, row):
    texts = ['"Hello"', 'size 12"', '"Well, yes"']
    assert read(tmp_path, "a.tsv", "".join(map(row.format, ["text", *texts])).encode()) == texts
    stored = Source.model_validate(with_quoting(str(tmp_path / "a.tsv")))
    assert texts_of(stored) == ["Hello", 'size 12"', "Well, yes"]


@pytest.mark.parametrize("cells", [['"a, b"'], ['"Hello"', '"a ""b"""'], ['"a\nb"', '"Hello"']])
def test_tsv_quotes_that_could_be_either_name_both_flags(tmp_path, cells):
    with pytest.raises(ValueError, match=r"line \d: .*--no-quoting, or else --quoting"):
        read(tmp_path, "a.tsv", "".join(f"1\t{cell}\n" for cell in ["text", *cells]).encode())


@given(
    st.lists(st.text('a" ,\t\n', max_size=5).filter(str.strip), max_size=4),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_tsv_from_a_writer_that_quotes_is_never_misread(tmp_path, texts, quoting):
    writer = csv.writer(table := io.StringIO(), delimiter="\t", quoting=quoting)
    writer.writerows([("id", "text"), *enumerate(texts)])
    try:
        assert read(tmp_path, "a.tsv", table.getvalue().encode()) == texts
    except ValueError as error:
        assert "joins lines" in str(error)


def test_the_header_says_whether_a_space_follows_each_comma(tmp_path):
    assert read(tmp_path, "a.csv", b'id, text\n1, a\n2, " b, c"\n') == ["a", " b, c"]
    assert read(tmp_path, "a.csv", b"id,text\n1, a\n") == [" a"]


def test_a_title_is_skipped_unless_it_could_be_a_document(tmp_path):
    assert read(tmp_path, "a.csv", b"My corpus,\n,\n" + CLEAN["csv"]) == TEXTS
    with pytest.raises(ValueError, match=r"line 1: a row above the header.*--skip-bad-rows"):
        read(tmp_path, "a.csv", b"word\ntext\nbook\n")
    assert texts_of(Source(tmp_path / "a.csv", skip_bad_rows=True), tally=Tally()) == ["book"]


def test_the_headers_of_joined_files_are_not_text(tmp_path):
    assert read(tmp_path, "a.csv", (codecs.BOM_UTF8 + CLEAN["csv"]) * 2 + CLEAN["csv"]) == TEXTS * 3


def test_csv_cells_may_be_long_and_hold_line_ends(tmp_path):
    assert read(tmp_path, "a.csv", b'text\r\n"a\r\n\r\nb"\r\n' + b"c" * 200_000) == ["a\n\nb", "c" * 200_000]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id,kind,body\n1,text,hello\n", "line 1: no column 'text'.*--column"),
        (b"first document\nsecond document\n", "line 1: no column 'text'"),
        (b'id,text\n1,"a\nb"\n2,c,d\n', "line 4: 3 cells"),
        (b'id,text\n1,a\n2,"never closed\n3,b\n', "line 3: .*quotes"),
        (b"text,text\na,b\n", "two columns"),
    ],
)
def test_ambiguous_csv_is_refused(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, "a.csv", content)


def write_table(path, table):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=2)
    else:
        with (pa.ipc.new_file if path.suffix == ".feather" else pa.ipc.new_stream)(
            path, table.schema
        ) as writer:
            writer.write_table(table, 2)
    return path


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.feather"])
def test_tables(tmp_path, name):
    plain = pa.array(TEXTS)
    for cells in (plain, plain.cast(pa.large_string()), plain.cast(pa.binary()), plain.dictionary_encode()):
        path = write_table(tmp_path / name, pa.table({"id": range(len(TEXTS)), "Text": cells}))
        assert texts_of(path) == TEXTS
    assert read(tmp_path, f"{name}.gz", gzip.compress(path.read_bytes())) == TEXTS
    with pytest.raises(ValueError, match="'id' holds int64"):
        texts_of(Source(path, column="id"))
    with pytest.raises(ValueError, match=r"no column 'body'.*--column"):
        texts_of(Source(path, column="body"))
    with pytest.raises(ValueError, match=f"{name} cannot be read"):
        read(tmp_path, name, path.read_bytes()[:-30])


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
@pytest.mark.parametrize("cell", [None, b"\xff"])
def test_a_bad_cell_is_named_or_counted(tmp_path, name, cell):
    path = write_table(tmp_path / name, pa.table({"text": [b"a", b"", b"b", cell, b"c"]}))
    with pytest.raises(ValueError, match=f"{name}, row 4"):
        texts_of(path)
    tally = Tally()
    assert texts_of(Source(path, skip_bad_rows=True), tally=tally) == ["a", "b", "c"]
    assert (tally.blank_rows, tally.bad_rows) == (1, 1)


def test_word_counts(tmp_path):
    assert read(tmp_path, "a.counts", b" the\t2\r\nNew York 1\n\nnever\t0\n") == [" the", " the", "New York"]
    with pytest.raises(ValueError, match="line 2: expected a word"):
        read(tmp_path, "a.tsv", b"a\t1\nb\t-1\n", format="counts")
    with pytest.raises(ValueError, match="add up"):
        read(tmp_path, "a.counts", b"a\t999999999999999999\n" * 10)


@each_kind
def test_an_empty_file_has_no_rows(tmp_path, kind):
    assert read(tmp_path, f"a.{kind}", b"") == read(tmp_path, f"a.{kind}", codecs.BOM_UTF8) == []
