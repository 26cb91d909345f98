"""In which order the documents come, and which are held out."""

from collections import Counter
from itertools import pairwise
from unittest import mock

import datasets
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tokenizers_ext import RegexBPETokenizer, TokenShards
from hf_tokenizers_ext.corpus import Source, encode_corpus
from hf_tokenizers_ext.corpus.reading.rows import text_array
from hf_tokenizers_ext.corpus.shards import holding_out, shuffling
from hf_tokenizers_ext.corpus.shards.holding_out import lots_of
from hf_tokenizers_ext.corpus.shards.long_documents import LongDocument, ShortDocuments
from hf_tokenizers_ext.corpus.shards.origins import of_source
from hf_tokenizers_ext.runtime.jit.machine_code import KernelsUnavailable
from tests.corpus.samples import DOCUMENTS, files_of, hftok

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SMALL = {"shard_bytes": 10_000}


@pytest.fixture
def texts_in(stock):
    return lambda folder: stock.decode_batch([row.tolist() for row in TokenShards(folder)])


def number_of(text):
    return int(text.split()[0])


@pytest.fixture(scope="module")
def with_bos(stock):
    return RegexBPETokenizer(tokenizer_object=stock, bos_token="<s>", eos_token="</s>", add_bos_token=True)


def test_the_command_passes_on_every_setting(with_bos, tmp_path, monkeypatch):
    with_bos.save_pretrained(tmp_path / "tok")
    (source := tmp_path / "a.txt").write_text("\n".join(DOCUMENTS), encoding="utf-8")
    flags = ["--no-bos", "--no-eos", "--no-split-special-tokens", "--unit", "line", "--keep-line-ends"]
    flags += ["--shuffle", 0, "--validation", 0.2, "--validation-seed", 3]
    assert (
        hftok(monkeypatch, "encode", tmp_path / "tok", "--data", source, "--out", tmp_path / "a", *flags) == 0
    )
    options = {"bos": False, "eos": False, "split_special_tokens": False, "keep_line_ends": True}
    options |= {"shuffle": 0, "validation": 0.2, "validation_seed": 3}
    manifest = encode_corpus(with_bos, Source(source, unit="line"), tmp_path / "b", **options)
    assert manifest == TokenShards(tmp_path / "a/train").manifest and manifest.options.shuffle == 0
    assert files_of(tmp_path / "a/validation") == files_of(tmp_path / "b/validation")


def test_a_shuffled_shard_draws_on_the_whole_corpus(tokenizer, corpus, texts_in, tmp_path):
    for seed in 0, 1:
        manifest = encode_corpus(tokenizer, corpus, tmp_path / str(seed), shuffle=seed, **SMALL)
        texts = texts_in(tmp_path / str(seed))
        assert sorted(texts, key=number_of) == DOCUMENTS
        order = list(map(number_of, texts))
        assert {number // 200 for number in order[: manifest.shards[0].counts.documents]} == {0, 1, 2}
        assert sum(b == a + 1 for a, b in pairwise(order)) < 20
    assert texts_in(tmp_path / "0") != texts


def test_copies_from_a_weight_are_parted(tokenizer, corpus, texts_in, tmp_path):
    encode_corpus(tokenizer, Source(corpus, weight=3), tmp_path, shuffle=0, **SMALL)
    texts = texts_in(tmp_path)
    assert Counter(texts) == dict.fromkeys(DOCUMENTS, 3)
    assert sum(a == b for a, b in pairwise(texts)) < 40  # 1,200 without the shuffle, and 14 by chance.


def short(texts):
    return ShortDocuments(text_array([text.encode() for text in texts]), of_source(0, len(texts)))


def shuffle(batches, seed, folder):
    return (
        each.texts
        for each in shuffling.shuffled(map(short, batches), np.random.PCG64(seed), folder / "piles")
    )


@given(st.lists(st.lists(st.text(max_size=80), max_size=20), max_size=8))
@settings(derandomize=True, deadline=None, max_examples=15)
def test_a_shuffle_loses_nothing_and_leaves_no_file(tmp_path_factory, batches):
    folder = tmp_path_factory.mktemp("spill")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shuffling, "HELD_BYTES", 50)
        texts = [text for batch in shuffle(batches, 0, folder) for text in batch.to_pylist()]
    assert sorted(texts) == sorted(text for batch in batches for text in batch) and files_of(folder) == {}


def test_a_spilled_shuffle_mixes_fully_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffling, "HELD_BYTES", 100_000)
    batches = ([f"{row:<200}" for row in range(first, first + 100)] for first in range(0, 20_000, 100))
    before, held, order = pa.total_allocated_bytes(), [], []
    for texts in shuffle(batches, 0, tmp_path):
        held.append(pa.total_allocated_bytes() - before)
        order += map(int, texts.to_pylist())
    assert sorted(order) == list(range(20_000)) and max(held) < 500_000  # of 4 MB
    assert abs(np.corrcoef(order, range(20_000))[0, 1]) < 0.03
    assert np.abs(np.diff(order)).mean() == pytest.approx(20_000 / 3, rel=0.03)


def test_no_copy_of_a_held_out_document_is_trained_on(tokenizer, corpus, texts_in, tmp_path):
    (tmp_path / "again.txt").write_text("\n".join(reversed(DOCUMENTS)), encoding="utf-8")
    sources, progress = [Source(corpus, weight=2), Source(tmp_path / "again.txt", unit="line")], []
    options = {"validation": 0.1, "keep_line_ends": True, "on_progress": lambda *done: progress.append(done)}
    encode_corpus(tokenizer, sources, tmp_path / "out", **options, **SMALL)
    train, held = (
        Counter(map(str.strip, texts_in(tmp_path / "out" / side))) for side in ("train", "validation")
    )
    assert not train & held and train + held == dict.fromkeys(DOCUMENTS, 3) and 40 < len(held) < 80
    assert progress == sorted(progress) and progress[-1][0] == progress[-1][1]


def test_texts_that_are_nearly_equal_draw_unrelated_lots():
    texts = text_array([b"", *(b"row %d" % row for row in range(50_000))])
    lots, others = lots_of(texts, 0), lots_of(texts, 1)
    assert np.histogram(lots, 10, (0, 1))[0] == pytest.approx([5000] * 10, rel=0.06)
    assert abs(np.corrcoef(lots[1:], lots[:-1])[0, 1]) < 0.02
    assert abs(np.corrcoef(lots, others)[0, 1]) < 0.02
    assert [*lots_of(text_array([b""]), 0), *lots_of(texts[1:3], 0)] == lots[:3].tolist()


def test_a_second_job_leaves_a_divided_one_alone(tokenizer, corpus, tmp_path):
    seconds = [True]

    def start_a_second(done, total):
        if done > 0.6 * total and seconds and seconds.pop():
            with pytest.raises(FileExistsError, match="another job is writing"):
                encode_corpus(tokenizer, corpus, tmp_path, validation=0.1)

    encode_corpus(tokenizer, corpus, tmp_path, validation=0.1, on_progress=start_a_second)
    assert not seconds and not list(tmp_path.rglob(".unfinished"))


def test_only_the_share_and_its_seed_choose_what_is_held_out(tokenizer, corpus, texts_in, tmp_path):
    def held_out(name, corpus, **options):
        encode_corpus(tokenizer, corpus, tmp_path / name, validation=0.1, **options)
        return set(texts_in(tmp_path / name / "validation"))

    first = held_out("first", corpus)
    assert first == held_out("shuffled", corpus, shuffle=5, **SMALL) == held_out("list", DOCUMENTS, shuffle=1)
    assert len(first & held_out("seeded", corpus, validation_seed=1)) < len(first) / 2
    assert sorted(texts_in(tmp_path / "list/train")) == sorted(set(DOCUMENTS) - first)


def test_the_order_and_the_sides_are_pinned_so_that_stored_jobs_resume(tokenizer, corpus, texts_in, tmp_path):
    encode_corpus(tokenizer, corpus, tmp_path, shuffle=7, validation=0.1, **SMALL)
    starts = [list(map(number_of, texts_in(tmp_path / side)[:4])) for side in ("train", "validation")]
    assert starts == [[566, 307, 168, 308], [284, 383, 173, 48]]


def test_datasets_finds_both_splits(tokenizer, corpus, tmp_path):
    manifest = encode_corpus(tokenizer, corpus, tmp_path / "out", format="parquet", validation=0.1, **SMALL)
    loaded = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == {"train": manifest.counts.rows, "validation": 600 - manifest.counts.rows}


def test_the_two_folders_never_disagree(tokenizer, corpus, tmp_path):
    encode_corpus(tokenizer, corpus, tmp_path, validation=0.1)
    with pytest.raises(FileNotFoundError, match="open its folder train or validation"):
        TokenShards(tmp_path)
    with pytest.raises(FileExistsError, match="give --validation"):
        encode_corpus(tokenizer, corpus, tmp_path)
    with pytest.raises(FileExistsError, match="holds more than"):
        encode_corpus(tokenizer, corpus, tmp_path / "train", validation=0.1)
    for path in (tmp_path / "validation").iterdir():
        path.unlink()
    with pytest.raises(FileExistsError, match=r"run with --validation 0\.1 --validation-seed 0,"):
        encode_corpus(tokenizer, corpus, tmp_path, validation=0.2)
    assert [path.name for path in tmp_path.iterdir()] == ["train"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"validation": share}, "between 0 and 1") for share in (0, 1, 5, float("nan"))),
        *(({"shuffle": seed}, "takes a seed") for seed in (-1, True, False, 2**64)),
        ({"validation": 1e-9}, "no document to hold out"),
        ({"validation_seed": 1}, "not given"),
    ],
)
def test_a_refused_request_leaves_nothing(tokenizer, corpus, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        encode_corpus(tokenizer, corpus, tmp_path, **options)
    assert files_of(tmp_path) == {}


def test_an_iterator_cannot_be_divided(tokenizer, tmp_path):
    with pytest.raises(ValueError, match="pass a list"):
        encode_corpus(tokenizer, iter(DOCUMENTS), tmp_path, validation=0.1)


@given(st.lists(st.text("ab \n\t").map(str.encode)), st.integers(0, 2**64 - 1))
def test_a_long_document_draws_the_lot_of_a_short_one_with_its_text(stretches, seed):
    [whole] = lots_of(text_array([b"".join(stretches).strip()]), seed)
    assert holding_out.lot_of(LongDocument(stretches), seed) == whole


def test_a_long_document_is_shuffled_to_any_place(tmp_path):
    long = [LongDocument([text], of_source(0, 1)) for text in (b"x", b"y")]
    orders = Counter(
        "".join(
            each.stretches[0].decode() if isinstance(each, LongDocument) else "".join(each.texts.to_pylist())
            for each in shuffling.shuffled([*long, short("a")], np.random.PCG64(seed), tmp_path)
        )
        for seed in range(600)
    )
    assert len(orders) == 6 and min(orders.values()) > 70


@given(st.lists(st.text().map(str.encode), min_size=1), st.integers(0, 2**64 - 1))
def test_the_same_documents_are_held_out_without_kernels(texts, seed):
    expected = lots_of(text_array(texts), seed).tolist()
    with mock.patch.object(holding_out, "_hash_texts", side_effect=KernelsUnavailable):
        assert lots_of(text_array(texts), seed).tolist() == expected
