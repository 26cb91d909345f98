import gzip
import math
from zipfile import ZipFile

import datasets
import pytest
from transformers import ByT5Tokenizer

from hf_tokenizers_ext.analysis import evaluate, metrics
from hf_tokenizers_ext.analysis.corpora import short_names
from hf_tokenizers_ext.corpus import Source
from tests.analysis import small_tokenizers as small


def measure(tokenizer, data):
    return evaluate({"it": tokenizer}, data)[0]


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


@pytest.mark.parametrize("make", [small.our_bpe, small.stock_bpe])
def test_bpe_figures(make):
    # abc| ab| ab     é|␣|E3 81|82|<end>
    evaluation = measure(make(), ["abc ab ab", "é あ<end>"])
    total = evaluation.total
    assert evaluation.counts == {257: 1, 258: 2, 262: 1, 0x20: 1, 263: 1, 0x82: 1, small.END_ID: 1}
    assert (total.texts, total.bytes, total.words, total.tokens) == (2, 20, 5, 8)
    assert (total.bytes_per_token, total.tokens_per_word) == (2.5, 1.6)
    assert (total.byte_fallback_rate, total.unknown_rate, total.round_trip_failures) == (0.25, 0, 0)
    assert total.vocabulary_used == 7 / 265
    # 6 * (1/8)^2.5 + (1/4)^2.5 = 0.064396, whose log2 over -1.5 is 2.63793 bits; log2(265) is 8.04985.
    assert total.renyi_efficiency == pytest.approx(0.32770, abs=1e-5)


@pytest.mark.parametrize("make", [small.our_wordpiece, small.stock_wordpiece])
def test_wordpiece_figures(make):
    # ab|##c|b comes back; a|[UNK] loses the z; ab loses its capitals.
    total = measure(make(), ["abc b", "a z", "AB"]).total
    assert (total.tokens, total.unknown_rate, total.byte_fallback_rate) == (6, 1 / 6, 0)
    assert (total.round_trip_failures, total.vocabulary_used) == (2, 5 / 12)


@pytest.mark.parametrize("make", [small.our_unigram, small.stock_unigram])
def test_byte_rows_are_fallback_even_for_ascii(make):
    total = measure(make(), ["ab zü"]).total  # ab|␣|7A|C3|BC
    assert (total.tokens, total.byte_fallback_rate, total.unknown_rate) == (5, 3 / 5, 0)
    assert total.round_trip_failures == 0


@pytest.mark.parametrize("make", [small.our_wordpiece, small.stock_wordpiece])
def test_unknown_tokens_count_even_if_no_role_names_them(make):
    tokenizer = make()
    tokenizer.unk_token = None
    assert measure(tokenizer, ["a z"]).total.unknown_rate == 0.5


def test_a_tokenizer_without_a_backend():
    total = measure(ByT5Tokenizer(), ["aé"]).total
    assert (total.bytes_per_token, total.round_trip_failures) == (1, 0)


def test_renyi_efficiency_at_its_ends():
    assert measure(small.stock_bpe(), ["xxxx"]).total.renyi_efficiency == 0
    uniform = measure(small.stock_bpe(), ["wxyz"]).total.renyi_efficiency
    assert uniform == pytest.approx(math.log(4) / math.log(265))


def test_speed_counts_only_the_encoding_call(monkeypatch):
    monkeypatch.setattr(metrics, "perf_counter", iter([10.0, 10.25, 50.0, 50.25]).__next__)
    assert measure(small.stock_bpe(), ["abcde"] * 2000).total.megabytes_per_second == 0.02


def test_the_total_pools_the_corpora_instead_of_averaging_them():
    evaluation = measure(small.our_bpe(), {"good": ["abc"], "bad": ["xyzxyzxyz"]})
    assert [corpus.bytes_per_token for corpus in evaluation.corpora.values()] == [3, 1]
    assert evaluation.to_dict()["bytes_per_token"] == 12 / 10


def test_an_iterator_serves_every_tokenizer():
    evaluations = evaluate({"ours": small.our_bpe(), "stock": small.stock_bpe()}, iter(["abc ab"] * 2500))
    assert [(each.name, each.total.tokens) for each in evaluations] == [("ours", 5000), ("stock", 5000)]


def test_a_dataset_dict_gives_a_corpus_for_each_split():
    splits = {
        name: datasets.Dataset.from_dict({"text": [text]}) for name, text in [("a", "abc"), ("b", "xy")]
    }
    corpora = measure(small.our_bpe(), datasets.DatasetDict(splits)).corpora
    assert {name: corpus.tokens for name, corpus in corpora.items()} == {"a": 1, "b": 2}


def test_text_that_the_normalizer_drops_divides_by_nothing():
    total = measure(small.our_wordpiece(), ["\x01"]).total
    assert (total.tokens, total.bytes_per_token, total.round_trip_failures) == (0, 0, 1)


def test_an_empty_corpus_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match=r"empty\.txt holds no text"):
        measure(small.our_bpe(), write(tmp_path, {"empty.txt": "\n\n"}) / "empty.txt")


def test_language_costs_from_an_archive(tmp_path):
    with ZipFile(tmp_path / "news.zip", "w") as archive:
        archive.writestr("eng.txt", "a")
        archive.writestr("deu.txt", "xyz")
    (costs,) = measure(small.our_bpe(), f"zip://*.txt::{tmp_path / 'news.zip'}").language_costs.values()
    assert costs == {"eng": 1, "deu": 3}


def test_language_costs(tmp_path):
    folder = write(tmp_path / "news", {"deu.txt": "xyz\nab\n", "eng.txt": "abc\nab\n", "README.md": "About"})
    (folder / "jpn.TXT.gz").write_bytes(gzip.compress("あ\r\nあ!\r\n".encode()))
    evaluation = measure(small.our_bpe(), folder)
    assert evaluation.language_costs == {"news": {"eng": 1, "deu": 2, "jpn": 2.5}}
    assert evaluation.total.tokens == 11
    assert evaluation.samples == {("news", "eng"): "abc", ("news", "deu"): "xyz", ("news", "jpn"): "あ"}


def test_translations_by_glob_and_suffix(tmp_path):
    write(tmp_path, {"news.en": "ab\n", "news.fr": "xyz\n"})
    (costs,) = measure(small.our_bpe(), str(tmp_path / "news.*")).language_costs.values()
    assert costs == {"news.en": 1, "news.fr": 3}


def test_files_of_unequal_length_get_no_costs(tmp_path):
    write(tmp_path, {"en.txt": "a\nb\n", "de.txt": "a\n"})
    with pytest.warns(UserWarning, match="en has 2 texts and de has 1"):
        evaluation = measure(small.our_bpe(), tmp_path)
    assert (evaluation.language_costs, evaluation.total.texts) == ({}, 3)


def test_a_folder_without_english_is_one_corpus(tmp_path):
    write(tmp_path, {"engine.txt": "a\n", "green.txt": "b\n"})
    assert measure(small.our_bpe(), tmp_path).language_costs == {}


def test_sources_of_the_same_name_stay_apart(tmp_path):
    files = [write(tmp_path / name, {"x.txt": text}) / "x.txt" for name, text in [("a", "abc"), ("b", "xy")]]
    corpora = measure(small.our_bpe(), [Source(file) for file in [*files, files[0]]]).corpora
    assert {name: corpus.tokens for name, corpus in corpora.items()} == {
        "a/x.txt": 1,
        "b/x.txt": 2,
        "a/x.txt (2)": 1,
    }


def test_names_leave_out_folders_and_queries():
    paths = ["/home/me/bpe/", "org/gpt2", ".", "https://example.org/a.txt?key=secret", "news/*.txt"]
    assert short_names(paths) == ["bpe", "gpt2", ".", "a.txt", "news/*.txt"]
    assert short_names(["ftp://me:secret@example.org/*.txt"]) == ["example.org/*.txt"]
