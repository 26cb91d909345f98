"""`hftok speed`. What it measures is a matter for the benchmark."""

import re
from importlib.util import find_spec

import pytest
from typer.testing import CliRunner

from hf_tokenizers_ext import cli
from hf_tokenizers_ext.analysis.speed_curve import Pass, Point, curve_table, measure_curve, thread_counts
from tests.analysis import small_tokenizers as small


@pytest.mark.parametrize(("most", "counts"), [(1, [1]), (2, [1, 2]), (6, [1, 2, 4, 6]), (8, [1, 2, 4, 8])])
def test_the_threads_double_up_to_the_most(most, counts):
    assert thread_counts(most) == counts


@pytest.mark.kernels_only
def test_the_command_prints_a_row_for_each_number_of_threads(tmp_path):
    small.our_bpe().save_pretrained(tmp_path / "bpe")
    (tmp_path / "a.txt").write_text("abc ab, and some more\n" * 9000)
    arguments = ["speed", str(tmp_path / "bpe"), "--data", str(tmp_path / "a.txt"), "--threads", "2"]
    printed = CliRunner().invoke(cli.app, arguments, catch_exceptions=False).stdout
    assert re.findall(r"^ *(\d+) +[\d,]+ +[\d,]+ +[\d.]+×", printed, re.MULTILINE) == ["1", "2"]
    assert ("gigatoken" in printed) == bool(find_spec("gigatoken"))
    assert "other ids" not in printed


def test_a_peer_with_other_ids_is_marked():
    points = [Point(1, Pass(100, 200, 7), Pass(50, 60, 8)), Point(2, Pass(180, 390, 7), Pass(90, 1200, 8))]
    table = curve_table(points)
    assert table.title.endswith("(gigatoken gives other ids)")
    assert table.rows == [
        ["1", "100", "200", "1.00×", "50", "60"],
        ["2", "180", "390", "1.95×", "90", "1,200"],
    ]


def test_a_corpus_without_text_is_refused():
    with pytest.raises(ValueError, match="no text"):
        list(measure_curve(small.our_bpe(), [], 1, 1000))
