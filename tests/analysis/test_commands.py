"""`hftok evaluate` and `hftok inspect`, run in this process."""

import json
import re
import sys
from base64 import b64encode

import pytest
from rich.console import Console
from sentencepiece import SentencePieceTrainer
from tokenizers import normalizers

from hf_tokenizers_ext import cli
from tests.analysis import small_tokenizers as small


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


def test_a_narrow_terminal_cuts_no_figure(hftok, monkeypatch):
    monkeypatch.setattr(cli.terminal.results, "_width", 30)
    rows = [line.split() for line in hftok("evaluate", "bpe", "--data", "a.txt").splitlines()]
    assert ["bpe", "2", "3.00", "1.00", "0.00%", "0.00%", "0.8%", "0.124", "0"] in [row[:9] for row in rows]


def test_what_our_classes_refuse_goes_to_the_stock_one(hftok):
    stock = small.stock_bpe()
    stock.backend_tokenizer.normalizer = normalizers.Replace("xyzw", "abc")
    stock.save_pretrained("stock")
    (result,) = json.loads(hftok("evaluate", "stock", "--data", "b.txt", "--json"))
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


def test_the_page_replaces_no_other_kind_of_file(hftok, tmp_path):
    assert "not a web page" in hftok("evaluate", "bpe", "--data", "a.txt", "--html", "b.txt", status=2)
    assert (tmp_path / "b.txt").read_text() == "xyzw\n"


def test_inspect_traces_and_summarises(hftok):
    assert re.search(r'1 +"ab" \+ "c" +"abc"', hftok("inspect", "bpe", "abc", "--trace"))
    assert "14 of 14 kinds of text come back unchanged" in hftok("inspect", "bpe")
    assert "0 tokens" in hftok("inspect", "bpe", "")


def test_inspect_colours_each_token(hftok, monkeypatch):
    terminal = Console(force_terminal=True, color_system="truecolor", no_color=False)
    monkeypatch.setattr(sys.modules["hf_tokenizers_ext.cli.inspect"], "results", terminal)
    coloured = re.findall(
        r"\x1b\[([\d;]+)m([^\x1b]+)\x1b\[0m", hftok("inspect", "bpe", "abc ab").splitlines()[0]
    )
    assert [text for _, text in coloured] == ["abc", " ab"]
    assert coloured[0][0] != coloured[1][0]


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


def test_vocabulary_files(hftok, tmp_path):
    ranks = [*(bytes([byte]) for byte in range(256)), b"ab"]
    (tmp_path / "r.tiktoken").write_text(
        "".join(f"{b64encode(token).decode()} {rank}\n" for rank, token in enumerate(ranks))
    )
    printed = hftok("evaluate", "r.tiktoken", "bpe", "--pattern", "cl100k", "--data", "a.txt", "--json")
    assert [each["tokens"] for each in json.loads(printed)] == [4, 2]

    SentencePieceTrainer.train(
        input="a.txt",
        model_prefix="sp",
        vocab_size=264,
        byte_fallback=True,
        hard_vocab_limit=False,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    with pytest.warns(UserWarning, match="its own library can give other ids"):
        assert "3 tokens for 3 bytes" in hftok("inspect", "sp.model", "xyz")
