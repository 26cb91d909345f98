import codecs
import gzip
import itertools
import os
import re
import shutil
from collections import Counter
from types import MappingProxyType

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_tokenizers_ext import TrainingConfig, train
from hf_tokenizers_ext.corpus import Source, Tally, read_batches
from hf_tokenizers_ext.corpus.reading import data_sets, read_counted, read_part
from hf_tokenizers_ext.corpus.reading.parts import plan_parts
from hf_tokenizers_ext.corpus.reading.rows import Batch
from hf_tokenizers_ext.corpus.reading.sampling import sample
from tests.corpus.samples import DOCUMENTS, hftok, json_lines, read, texts_by_part, texts_of


@pytest.fixture(autouse=True)
def private_datasets_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path_factory.getbasetemp() / "datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_folders_and_globs_are_read_in_name_order(tmp_path):
    files = {
        "b.txt": b"b",
        "a/z.jsonl": json_lines("a"),
        "c[1].txt": b"c",
        ".git/x.txt": b"no",
        "README.md": b"no",
    }
    write(tmp_path, files | {"test_code.py": b"code"})
    assert texts_of(Source(tmp_path, exclude="*.py")) == ["a", "b", "c"]
    assert texts_of(f"{tmp_path}/**/*.txt") == ["b", "c"]
    assert texts_of([tmp_path / "c[1].txt", Source(f"{tmp_path}/*.py")]) == ["c", "code"]


@pytest.mark.parametrize("path", ["missing.txt", "data/missing.jsonl.gz", "nothing/*.txt", "/no/such"])
def test_a_missing_source_is_named(path):
    with pytest.raises(FileNotFoundError, match=f"{re.escape(path)}: no such file"):
        texts_of(path)


def test_links(tmp_path):
    write(tmp_path, {"store/blob": b"a", "store/b.txt": b"b", "corpus/c.txt": b"c"})
    (tmp_path / "corpus/a.txt").symlink_to(tmp_path / "store/blob")
    (tmp_path / "corpus/more").symlink_to(tmp_path / "store")
    (tmp_path / "link").symlink_to(tmp_path / "corpus")
    for path in ("link", "link/**", "link/**/*.txt", "link/*/*.txt"):
        with pytest.raises(ValueError, match=r"more is a link to a folder.*--data.*--exclude more$"):
            texts_of(f"{tmp_path}/{path}")
    assert texts_of(f"{tmp_path}/link/*") == ["a", "c"]
    both = [Source(tmp_path / path, exclude="more", format="text") for path in ("link", "link/more")]
    assert texts_of(both) == ["a", "c", "b", "a"]


def test_a_url_that_says_more_than_a_path(tmp_path):
    """fsspec strips the archive, like an SFTP or HDFS host, from the names that it lists."""
    write(tmp_path, {"in/a.jsonl": json_lines(DOCUMENTS)})
    url = f"zip://*.jsonl::{shutil.make_archive(tmp_path / 'a', 'zip', tmp_path / 'in')}"
    assert texts_of(url) == list(itertools.chain(*texts_by_part(Source(url), 5000))) == DOCUMENTS
    (tmp_path / "a.zip").write_text("cut")
    with pytest.raises(ValueError, match=r"a\.zip: File is not a zip file"):
        texts_of(url)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_called_missing(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="is a pipe"):
        texts_of(tmp_path / "pipe")


@pytest.mark.parametrize("layout", ["{}.txt", "wiki.{}.txt", "{}/a.txt", "data/{}-00000-of-00001.txt"])
def test_a_folder_of_splits_gives_only_the_split_asked_for(tmp_path, layout):
    splits = ("train", "validation", "test")
    write(tmp_path, {layout.format(name): codecs.BOM_UTF8 + f" {name}\r\n\r\n".encode() for name in splits})
    assert texts_of(tmp_path) == [" train"]
    assert texts_of(Source(tmp_path, split="test"), line_ends=True) == [" test\n"]


def test_held_out_files_are_never_taken_for_training(tmp_path):
    write(tmp_path, {"corpus.txt": b"a", "test.txt": b"b"})
    with pytest.raises(ValueError, match=r"no split 'train'.*--split"):
        texts_of(tmp_path)
    write(tmp_path, {"train.txt": b"c"})
    assert texts_of(Source(tmp_path, split="train")) == ["c"]


@pytest.mark.parametrize(
    ("train", "other"),
    [
        ("the-night-train.txt", "emma.txt"),
        ("the-night-train.txt", "the-acid-test.txt"),
        ("train-to-busan.txt", "test-of-time.txt"),
        ("train/a.txt", "bus/a.txt"),
        ("train.txt", "corpus.txt"),
    ],
)
def test_no_file_is_left_out_because_another_is_named_like_a_split(tmp_path, train, other):
    write(tmp_path, {train: b"one", other: b"other"})
    with pytest.raises(ValueError, match=f"leave out {other}.*--split train") as refusal:
        texts_of(tmp_path)
    assert sorted(texts_of(re.search("glob '(.*)'", str(refusal.value))[1])) == ["one", "other"]
    assert texts_of(Source(tmp_path, split="train")) == ["one"]


@pytest.mark.parametrize(("train", "other"), [("Train.txt", "Test.txt"), ("TRAIN/a.txt", "Dev/b.txt")])
@pytest.mark.parametrize("split", [None, "train"])
def test_held_out_text_is_not_trained_on_because_its_name_has_capitals(tmp_path, train, other, split):
    write(tmp_path, {train: b"one", other: b"other"})
    with pytest.raises(ValueError, match=f"{other} would be read with {train}"):
        texts_of(Source(tmp_path, split=split))


@pytest.mark.parametrize("other", ["train/c.jsonl", "train/c.xyz", "train/__old/c.txt", "train.txt"])
def test_a_split_is_read_whole_or_not_at_all(tmp_path, other):
    write(tmp_path, {"train/a.txt": b"a", "train/b.txt": b"b", other: json_lines("c")})
    with pytest.raises(ValueError, match=f"{other} is named after the split.*--exclude"):
        texts_of(Source(tmp_path, split="train"))
    assert texts_of(Source(tmp_path, exclude=[other, "b.txt"])) == ["a"]


@pytest.mark.parametrize(
    "files",
    [
        {"train_data.txt": b"a", "test_data.txt": b"b"},
        {"train/one.txt": b"a", "dev/other.txt": b"b", "LICENSE": b"b"},
        {"data/train-00000-of-00001-5f.txt": b"a", "data/unsupervised-00000-of-00001-a0.txt": b"b"},
        {
            "README.md": b"---\nconfigs: [{config_name: default, data_files: train.txt}]\n---\n",
            "train.txt": b"a",
            "emma.txt": b"b",
            "logo.png": b"b",
        },
    ],
)
def test_a_clear_layout_of_splits_needs_no_flag(tmp_path, files):
    (tmp_path / "link").symlink_to(write(tmp_path / "real", files))
    assert texts_of(tmp_path / "link") == ["a"]


@pytest.mark.parametrize("known", ["a.txt", "train.txt"])
def test_files_of_an_unknown_kind_are_never_passed_over(tmp_path, monkeypatch, known):
    write(tmp_path, {known: b"a", "b.rst": b"b", "c/Notes": b"c", "d.xml.gz": gzip.compress(b"d")})
    with pytest.raises(ValueError, match=r"3 file.*b\.rst.*--data-format text") as refusal:
        texts_of(tmp_path)
    patterns = re.findall(r"--exclude '?([^ ',]+)", str(refusal.value))
    assert patterns == ["*.rst", "*.xml.gz", "Notes"]
    assert texts_of(Source(tmp_path, exclude=patterns)) == ["a"]
    assert sorted(texts_of(f"{tmp_path}/**")) == ["a", "b", "c", "d"]
    flags = [f"--exclude={pattern}" for pattern in patterns]
    assert hftok(monkeypatch, "check", "--data", tmp_path, "--no-recommend") == 2
    with pytest.warns(UserWarning, match="small"):
        assert hftok(monkeypatch, "check", "--data", tmp_path, "--no-recommend", *flags) == 0


def test_a_table_is_not_taken_for_a_note_about_the_data(tmp_path):
    write(tmp_path, {"city.json": json_lines("a"), "state.json": json_lines("b")})
    with pytest.raises(ValueError, match=r"--exclude state\.json, or .* glob"):
        texts_of(tmp_path)
    assert texts_of(Source(tmp_path, exclude="state.json")) == ["a"]


def test_a_folder_that_cannot_be_opened_is_named(tmp_path, monkeypatch):
    write(tmp_path, {"a.txt": b"a", "closed/b.txt": b"b"})
    # Permissions cannot close a folder to root, who runs the tests in a container.
    monkeypatch.setattr(os, "access", lambda path, _: not str(path).endswith("closed"))
    for path in (tmp_path, f"{tmp_path}/**/*.txt"):
        with pytest.raises(ValueError, match=r"no permission.*--exclude closed"):
            texts_of(path)
        assert texts_of(Source(path, exclude="closed")) == ["a"]


def test_a_split_that_the_source_lacks_is_refused(tmp_path):
    write(tmp_path, {"a.txt": b"a"})
    for path in (tmp_path, tmp_path / "a.txt"):
        with pytest.raises(ValueError, match="no split 'test'"):
            texts_of(Source(path, split="test"))


def test_csv_in_splits_keeps_its_text(tmp_path):
    assert texts_of(write(tmp_path, {"train.csv": b"Text\n007\nNA\n", "test.csv": b"Text\nx\n"})) == [
        "007",
        "NA",
    ]


def test_the_shards_of_a_split_are_parts(tmp_path):
    for name in ("train-0", "train-1", "test-0"):
        pq.write_table(pa.table({"text": [name]}), tmp_path / f"{name}.parquet")
    assert texts_by_part(Source(tmp_path), 1000) == [["train-0"], ["train-1"]]


def test_saved_datasets(tmp_path):
    first, second = (datasets.Dataset.from_dict({"text": texts}) for texts in (["a", "b"], ["c"]))
    datasets.DatasetDict(train=first, test=second).save_to_disk(tmp_path)
    assert texts_of(tmp_path) == texts_of(tmp_path / "train") == ["a", "b"]
    assert texts_of(Source(tmp_path, split="test")) == ["c"]


def test_wikitext(data):
    for split in ("train", "test"):
        lines = (data / "wikitext-2-raw" / f"{split}.txt").read_text("utf-8").split("\n")
        source = Source(data / "wikitext-2-raw", split=None if split == "train" else split)
        assert texts_of(source) == [line for line in lines if line.strip()]


def test_python_text_is_taken_as_it_is():
    texts = ["a.txt", "", " \r\n"]
    dataset = datasets.Dataset.from_dict({"id": [1, 2, 3], "text": texts})
    for corpus in (texts, iter(texts), [texts[:2], texts[2:]], pa.array(texts), dataset, dataset["text"]):
        assert texts_of(corpus, line_ends=True) == texts
    assert texts_of(dataset.to_iterable_dataset()) == texts
    assert texts_of(dataset.select([2, 0])) == [" \r\n", "a.txt"]
    assert len(next(read_batches(itertools.repeat("endless")))) > 0


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        (["a", None], "row 1 is NoneType"),
        (["a", "bc\ud800"], "row 1 .* position 2"),
        ({"train": []}, "one split"),
        (MappingProxyType({"title": "text"}), "the values"),
        (pa.table({"text": ["a"]}), "not the whole Table"),
        (pa.table({"text": ["a"]}).to_pandas(), "not the whole DataFrame"),
    ],
)
def test_bad_python_text(corpus, message):
    with pytest.raises(ValueError, match=message):
        texts_of(corpus)


def test_weights(tmp_path):
    assert read(tmp_path, "a.txt", b"a\nb\n", weight=2) == ["a", "a", "b", "b"]
    thinned = read(tmp_path, "a.jsonl", json_lines(DOCUMENTS), weight=0.25)
    assert thinned == texts_of(Source(tmp_path / "a.jsonl", weight=0.25))
    assert 110 < len(set(thinned)) == len(thinned) < 190


@given(st.text("ab é\n\r", max_size=40), st.integers(1, 20))
def test_parts_share_out_a_file_exactly(tmp_path, text, part_bytes):
    (tmp_path / "a.txt").write_bytes(codecs.BOM_UTF8 + text.encode())
    parts = texts_by_part(Source(tmp_path / "a.txt"), part_bytes)
    assert list(itertools.chain(*parts)) == [line for line in text.splitlines() if line.strip()]


def test_large_files_are_cut_and_small_ones_grouped(tmp_path):
    pq.write_table(pa.table({"text": DOCUMENTS}), tmp_path / "a.parquet", row_group_size=50)
    parts = texts_by_part(Source(tmp_path / "a.parquet"), 5000)
    assert len(parts) > 2 and list(itertools.chain(*parts)) == DOCUMENTS
    write(tmp_path, {f"small/{name}.txt": name.encode() for name in "abcde"})
    assert texts_by_part(Source(tmp_path / "small"), 2) == [["a", "b"], ["c", "d"], ["e"]]


def test_a_late_part_names_the_row_in_the_whole_file(tmp_path):
    write(tmp_path, {"a.jsonl": json_lines([*DOCUMENTS, None])})
    pq.write_table(pa.table({"text": [*DOCUMENTS, None]}), tmp_path / "a.parquet", row_group_size=50)
    for name in ("a.jsonl", "a.parquet"):
        with pytest.raises(ValueError, match=r"(line|row) 601"):
            list(read_part(plan_parts([Source(tmp_path / name)], 5000)[-1]))


def test_a_sample_is_seeded_bounded_and_even():
    def draw(seed, step=600, budget=5000):
        batches = (
            Batch(pa.array(DOCUMENTS[at : at + step], pa.large_string())) for at in range(0, 600, step)
        )
        return sample(batches, budget, seed).texts.to_pylist()

    assert draw(0) == draw(0, step=7) != draw(1)
    assert 4996 < len("".join(draw(0)).encode()) <= 5000
    assert draw(0, budget=10**6) == DOCUMENTS
    halves = Counter(int(text.split()[0]) // 300 for seed in range(20) for text in draw(seed, step=50))
    assert 0.85 < halves[0] / halves[1] < 1.15
    assert sample(read_counted(["é" * 100]), 9).texts.to_pylist() == ["éééé"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("unit", "token"), [("line", b":\n"), ("line", b"   "), ("file", b"\n\n")])
def test_a_bpe_learns_line_ends_and_indentation_whatever_system_saved_the_file(tmp_path, unit, token):
    def learned(line_end):
        (tmp_path / "a.txt").write_bytes(b"if a:\n    return b\n\n".replace(b"\n", line_end) * 5)
        source = Source(tmp_path / "a.txt", unit=unit)
        config = TrainingConfig(vocab_size=300, pattern="cl100k", data=[source], show_progress=False)
        return train(config).model.token_bytes()

    tokens = learned(b"\n")
    assert token in tokens and learned(b"\r\n") == tokens


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_refused_even_when_bad_rows_are_skipped(tmp_path, kind):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.txt").write_text("one\n" * 2000)
    with pytest.raises(ValueError, match="archive; unpack it"):
        texts_of(Source(shutil.make_archive(tmp_path / "a", kind, tmp_path / "in"), skip_bad_rows=True))


def test_a_file_that_its_name_misdescribes(tmp_path):
    (tmp_path / "a.txt").write_bytes(gzip.compress(b"one\n"))
    with pytest.raises(ValueError, match=r"end its name with \.gz"):
        texts_of(tmp_path / "a.txt")


@pytest.mark.parametrize("unit", ["line", "file"])
@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("a.txt", json_lines(["one"]), "jsonl"),
        ("a.txt.gz", gzip.compress(codecs.BOM_UTF8 + b"\r\n" + json_lines(["one"])), "jsonl"),
        ("part-0", b'{"more": "%s", "text": "one"}' % (b"long " * 9000), "jsonl"),
        ("a.txt", b'[\n {\n  "text": "one"}]', "jsonl"),
        ("a.txt", b"id\tText\r\n1\tone\r\n", "csv"),
    ],
    ids=range(5),
)
def test_records_are_not_learned_as_plain_text(tmp_path, name, content, format, unit):
    with pytest.raises(ValueError, match=f"{name} looks like .*--data-format {format}, or .* text"):
        read(tmp_path, name, content, unit=unit)
    assert read(tmp_path, name, content, format=format) == ["one"]
    assert read(tmp_path, name, content, format="text") != ["one"]


@pytest.mark.parametrize(
    "text", ["Hello, text\nHello, world", "{a: 1}", '{"a", "b"}', "[1] text,a\nb,c", "text"]
)
def test_prose_and_code_are_not_taken_for_records(tmp_path, text):
    assert read(tmp_path, "a.txt", text.encode()) == text.splitlines()


def test_a_recipe_is_not_a_corpus(tmp_path):
    with pytest.raises(ValueError, match=r"a\.yaml looks like a recipe.*without --data.*--data-format text"):
        read(tmp_path, "a.yaml", b"vocab_size: 300\n")
    assert texts_of(Source(tmp_path / "a.yaml", format="text")) == ["vocab_size: 300"]


def test_text_in_splits_gets_the_care_that_other_text_gets(tmp_path, monkeypatch):
    (tmp_path / "train.txt").write_bytes("one\ntwo\n".encode("utf-16-le"))
    with pytest.raises(ValueError, match="--encoding"):
        texts_of(tmp_path)

    (tmp_path / "train.txt").write_bytes(b"one\n\xff\ntwo\n")
    tally = Tally()
    assert (texts_of(Source(tmp_path, skip_bad_rows=True), tally=tally), tally.bad_rows) == (
        ["one", "two"],
        1,
    )

    monkeypatch.setattr(data_sets, "PART_BYTES", 5)
    assert len(plan_parts([Source(tmp_path)], 5)) == 2
