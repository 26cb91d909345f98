import json
from pydoc_data.topics import topics

import pytest

from hf_tokenizers_ext.corpus import Source, check, check_corpus
from hf_tokenizers_ext.training import recommend
from tests.corpus.samples import hftok, json_lines

ENGLISH = [line for topic in sorted(topics) for line in topics[topic].splitlines() if line.strip()][:3000]


def test_figures_for_each_file(tmp_path):
    (tmp_path / "a.txt").write_text("one two\n\none two\nДа\n", "utf-8")
    (tmp_path / "b.jsonl").write_bytes(json_lines(["Да", "ひらがな漢字", None]))
    report = check_corpus(Source(tmp_path, skip_bad_rows=True))
    a, b = report.files
    assert (a.size, a.rows, a.blank_rows, a.duplicates, a.longest_row_bytes) == (22, 3, 1, 1, 7)
    assert a.scripts == {"Latin": 12 / 14, "Cyrillic": 2 / 14}
    assert (b.rows, b.bad_rows, b.duplicates, list(b.scripts)) == (2, 1, 0, ["Hiragana", "Cyrillic", "Han"])
    assert (report.rows, report.duplicates, report.distinct_words, report.distinct_characters) == (
        5,
        2,
        4,
        14,
    )
    assert "small" in report.warnings[0] and "40%" in report.warnings[1]


def test_many_rows_get_an_estimate_of_duplicates(monkeypatch):
    monkeypatch.setattr(check, "EXACT_DISTINCT_ROWS", 2000)
    report = check_corpus(str(row % 30_000) for row in range(50_000))
    assert report.duplicates == pytest.approx(20_000, rel=0.1) and report.duplicates != 20_000


def test_every_unreadable_file_is_reported(tmp_path, monkeypatch, capsys):
    (tmp_path / "bad.txt").write_bytes(b"a\ncaf\xe9\n")
    (tmp_path / "good\x1b[2J.txt").write_text("a\n")
    with pytest.warns(UserWarning, match="small"):
        assert hftok(monkeypatch, "check", "--data", tmp_path, "--data", tmp_path / "gone.txt") == 2
    out, err = capsys.readouterr()
    assert "good\\x1b[2J.txt" in out and "\x1b[2J" not in out
    assert "bad.txt, line 2" in err and "gone.txt: no such file" in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--data"),
        (["--data", "a", "--unit", "page"], "--unit"),
        (["--data", "a", "--encoding", "x"], "--encoding"),
    ],
)
def test_a_bad_flag_is_named(monkeypatch, capsys, flags, message):
    assert hftok(monkeypatch, "check", *flags) == 2
    assert message in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:the corpus is small")
def test_the_curve_justifies_each_size(tmp_path, monkeypatch, capsys):
    (tmp_path / "a.jsonl").write_bytes(json_lines(ENGLISH))
    assert hftok(monkeypatch, "check", "--data", tmp_path / "a.jsonl", "--json") == 0
    recommendations = json.loads(capsys.readouterr().out)["recommendations"]
    assert [(each["algorithm"], each["pattern"]) for each in recommendations] == [
        ("bpe", "cl100k"),
        ("unigram", None),
        ("wordpiece", None),
    ]
    for each in recommendations:
        sizes, values = list(map(int, each["curve"])), list(each["curve"].values())
        chosen = sizes.index(each["vocab_size"])
        assert 2 < values[chosen] < 8
        assert all(values[step + 1] >= 1.05 * values[step] for step in range(chosen))
        assert each["limited_by_sample"] or values[chosen + 1] < 1.05 * values[chosen]
    assert hftok(monkeypatch, "check", "--data", tmp_path / "a.jsonl", "--sample-mb", 0.03) == 0
    assert "--pattern cl100k" in capsys.readouterr().out


@pytest.mark.parametrize("sentence", ["हिन्दी में लिखी किताबें पढ़िए", "วันนี้ฉันกินข้าวที่บ้าน"])
def test_combining_marks_get_a_pattern_that_keeps_words_whole(sentence):
    [recommendation] = recommend(check_corpus(f"{sentence} {row}" for row in range(500)), ["bpe"])
    assert recommendation.pattern == "qwen35"


def test_no_recommendation_without_enough_running_text(tmp_path):
    with pytest.raises(ValueError, match="at least"):
        recommend(check_corpus(["too little"]))
    (tmp_path / "a.counts").write_text("word\t5000000\n")
    report = check_corpus(tmp_path / "a.counts")
    assert report.warnings == []
    with pytest.raises(ValueError, match="word counts"):
        recommend(report)
