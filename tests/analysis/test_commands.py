"""The commands that measure tokenizers and print tables, run in this process."""

import io
import json
import re
import sys
import warnings

import pytest
from rich.console import Console
from sentencepiece import SentencePieceTrainer
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from hf_tokenizers_ext import cli
from hf_tokenizers_ext.analysis.tables import Table
from hf_tokenizers_ext.cli.tables import print_table
from hf_tokenizers_ext.runtime.text.byte_alphabet import ALPHABET, spell
from tests.analysis import small_tokenizers as small
from tests.formats.samples import ranks_with, write_ranks


@pytest.fixture
def hftok(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    small.our_bpe().save_pretrained("bpe")
    (tmp_path / "a.txt").write_text("abc ab\n")
    (tmp_path / "b.txt").write_text("xyzw\n")

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["hftok", *arguments])
        with pytest.raises(SystemExit) as exit:
            cli.main()
        printed = capsys.readouterr()
        assert exit.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


def test_json_is_one_object_for_each_tokenizer(hftok, tmp_path):
    small.our_unigram().save_pretrained("unigram")
    printed = hftok(
        "evaluate", "bpe", "unigram", "--data", "a.txt", "--data", "b.txt", "--json", "--html", "r.html"
    )
    bpe, unigram = json.loads(printed)
    assert (bpe["tokenizer"], bpe["bytes_per_token"], unigram["bytes_per_token"]) == ("bpe", 10 / 6, 10 / 8)
    assert (bpe["corpora"]["a.txt"]["tokens"], bpe["unreachable_tokens"], bpe["unseen_tokens"]) == (
        2,
        15,
        243,
    )
    assert "Token lengths" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_each_source_has_a_table_of_its_own(hftok):
    printed = hftok("evaluate", "bpe", "--data", "a.txt", "--data", "b.txt")
    tables = re.findall(r"^(\S.*): \d+ texts?, .*?\n(?:.*\n)+?bpe +(\d+) ", printed, re.MULTILINE)
    assert tables == [("a.txt, b.txt", "6"), ("a.txt", "2"), ("b.txt", "4")]


def test_extend_and_prune_tell_how_the_number_of_tokens_changes(hftok, tmp_path, monkeypatch):
    (tmp_path / "b.txt").write_text("xyzw\nxyzw\n")
    monkeypatch.setattr(cli.terminal.messages, "_file", advice := io.StringIO())
    printed = hftok("extend", "bpe", "--data", "a.txt", "--data", "b.txt", "--add", "3", "--out", "my own")
    rows = [line.split() for line in printed.splitlines()]
    assert ["a.txt", "1", "2", "2", "0.0%", "fewer"] in rows and [
        "b.txt",
        "2",
        "8",
        "2",
        "75.0%",
        "fewer",
    ] in rows
    assert "hftok adapt MODEL --tokenizer 'my own'" in advice.getvalue()
    printed = hftok("prune", "bpe", "--data", "a.txt", "--vocab-size", "257", "--out", "less")
    assert ["a.txt", "1", "2", "6", "200.0%", "more"] in [line.split() for line in printed.splitlines()]


def test_a_narrow_terminal_cuts_no_figure(hftok, monkeypatch):
    monkeypatch.setattr(cli.terminal.results, "_width", 30)
    rows = [line.split() for line in hftok("evaluate", "bpe", "--data", "a.txt").splitlines()]
    assert ["bpe", "2", "3.00", "1.00", "0.00%", "0.00%", "0.8%", "0.124", "0"] in [row[:9] for row in rows]


@pytest.mark.parametrize("source", ["stock", "stock/tokenizer.json"])
def test_what_our_classes_refuse_goes_to_the_stock_one(hftok, source):
    stock = small.stock_bpe()
    stock.backend_tokenizer.normalizer = normalizers.Replace("xyzw", "abc")
    stock.backend_tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(), processors.ByteLevel()]
    )
    stock.save_pretrained("stock")
    with pytest.warns(UserWarning, match="runs on transformers'.*trim"):
        (result,) = json.loads(hftok("evaluate", source, "--data", "b.txt", "--json"))
    assert (result["tokens"], result["round_trip_failures"]) == (1, 1)


def test_remote_code_is_never_run(hftok, tmp_path):
    folder = tmp_path / "custom"
    folder.mkdir()
    (folder / "tokenizer_config.json").write_text(
        '{"auto_map": {"AutoTokenizer": ["own.OwnTokenizer", null]}}'
    )
    (folder / "own.py").write_text("open('ran', 'w')")
    assert "holds no vocabulary" in hftok("inspect", "custom", status=2)
    assert not (tmp_path / "ran").exists()


def test_a_model_folder_without_a_vocabulary_is_refused(hftok, tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / "config.json").write_text('{"model_type": "bert"}')
    assert "holds no vocabulary" in hftok("inspect", "weights", status=2)


@pytest.mark.parametrize("name", ["b.txt", "notes.html"])
def test_the_page_replaces_a_file_only_when_told_to(hftok, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert "--overwrite" in hftok("evaluate", "bpe", "--data", "a.txt", "--html", name, status=2)
    assert (tmp_path / name).read_text() == "mine"
    hftok("evaluate", "bpe", "--data", "a.txt", "--html", name, "--overwrite")
    assert "Token lengths" in (tmp_path / name).read_text(encoding="utf-8")


def test_only_the_users_text_gets_a_warning_of_dropped_bytes(hftok, tmp_path):
    """Like SmolLM2, this vocabulary has no token for some control characters, which our probes hold."""
    vocab = {char: id_ for id_, char in enumerate(sorted(set(ALPHABET) - set(spell(b"\x1b\x1c\xe6"))))}
    gaps = Tokenizer(models.BPE(vocab, []))
    gaps.pre_tokenizer, gaps.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    (tmp_path / "gaps").mkdir()
    gaps.save("gaps/tokenizer.json")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        hftok("evaluate", "gaps", "--data", "a.txt", "--html", "page.html")
        assert "control characters" in hftok("inspect", "gaps")
    (tmp_path / "b.txt").write_text("a\x1bb")
    with pytest.warns(UserWarning, match="dropped"):
        hftok("evaluate", "gaps", "--data", "b.txt")


def test_inspect_traces_and_summarizes(hftok):
    assert re.search(r'1 +"ab" \+ "c" +"abc"', hftok("inspect", "bpe", "abc", "--trace"))
    assert "14 of 14 kinds of text come back unchanged" in hftok("inspect", "bpe")
    assert "0 tokens" in hftok("inspect", "bpe", "")


def test_output_in_a_code_page_escapes_what_it_lacks(hftok, monkeypatch):
    monkeypatch.setattr(sys, "stdout", output := io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    hftok("inspect", "bpe", " ab")
    assert rb"\u0120ab" in output.buffer.getvalue()


def test_a_table_aligns_wide_characters_and_wraps_headings_and_long_cells(capsys):
    print_table(Table("Title", ["Text", "In all"], [["漢字", "1"], ["x" * 73, "123"]]))
    assert capsys.readouterr().out.splitlines() == [
        "Title",
        f"{'':72}   In",
        f"{'Text':72}  all",
        "─" * 77,
        f"漢字{'':68}    1",
        f"{'x' * 72}  123",
        "x",
        "",
    ]


def test_a_card_that_is_not_utf8_is_named_before_any_upload(hftok, tmp_path):
    (tmp_path / "bpe/README.md").write_text("# Mine", encoding="utf-16")
    assert "README.md: byte 0 is not UTF-8" in hftok("push", "bpe", "not a repository id", status=2)


def test_inspect_colors_each_token(hftok, monkeypatch):
    terminal = Console(force_terminal=True, color_system="truecolor", no_color=False)
    monkeypatch.setattr(sys.modules["hf_tokenizers_ext.cli.inspect"], "results", terminal)
    colored = re.findall(
        r"\x1b\[([\d;]+)m([^\x1b]+)\x1b\[0m", hftok("inspect", "bpe", "abc ab").splitlines()[0]
    )
    assert [text for _, text in colored] == ["abc", " ab"]
    assert colored[0][0] != colored[1][0]


def test_terminal_escapes_show_as_text(hftok, tmp_path):
    small.our_bpe(end=small.ESCAPES).save_pretrained("odd")
    (tmp_path / f"{small.ESCAPES[:10]}.txt").write_text(small.ESCAPES, encoding="utf-8")
    shown = r"\x1b]0;title\x07\x1b[31m[bold]red[/bold]\u202e"
    for printed, expected in [
        (hftok("inspect", "odd", small.ESCAPES, "--trace"), shown),
        (hftok("inspect", "odd"), shown),
        (hftok("evaluate", "odd", "--data", f"{small.ESCAPES[:10]}.txt"), r"\x1b]0;title\x07.txt"),
    ]:
        assert expected in printed
        assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize("source", ["ranks/r.tiktoken", "llama/tokenizer.model", "llama"])
def test_ranks_under_any_name_take_the_pattern_and_never_a_guess(hftok, tmp_path, source):
    for file in (tmp_path / "ranks/r.tiktoken", tmp_path / "llama/tokenizer.model"):
        file.parent.mkdir()
        write_ranks(file, ranks_with(b"ab"))
    printed = hftok("evaluate", source, "bpe", "--pattern", "(?s:.)", "--data", "a.txt", "--json")
    assert [each["tokens"] for each in json.loads(printed)] == [6, 2]
    assert "--pattern" in hftok("inspect", source, status=2)


def test_a_sentencepiece_model_alone_keeps_its_rules(hftok):
    SentencePieceTrainer.train(
        input="a.txt",
        model_prefix="sp",
        vocab_size=264,
        byte_fallback=True,
        hard_vocab_limit=False,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    assert "4 tokens for 3 bytes" in hftok("inspect", "sp.model", "xyz")
