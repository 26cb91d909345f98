"""`hftok train`, `extend` and `prune`, run in this process."""

import csv
import json
import re
import runpy
import sys
from pathlib import Path

import pytest

from hf_tokenizers_ext import TrainingConfig, cli, load
from hf_tokenizers_ext.corpus import Source
from tests.corpus.samples import files_of
from tests.training.samples import ALGORITHMS, ENGLISH, JAPANESE, saved_files, token_count, trained

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.filterwarnings("ignore:the corpus fills only")


@pytest.fixture
def hftok(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("en.txt").write_text("".join(ENGLISH), encoding="utf-8")
    Path("ja.txt").write_text("".join(JAPANESE), encoding="utf-8")

    def run(line, *more, status=0, main=cli.main):
        monkeypatch.setattr(sys, "argv", ["hftok", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as exit:
            main()
        printed = capsys.readouterr()
        assert exit.value.code == status, printed.err
        return printed

    return run


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_train_saves_and_checks(hftok, algorithm):
    printed = hftok(
        f"train --data en.txt --held-out ja.txt --algorithm {algorithm} --vocab-size 500 --out out"
    )
    tokenizer = load("out")
    texts = [line.rstrip("\n") for line in JAPANESE]
    ratio = len("".join(texts).encode()) / token_count(tokenizer, texts)
    for expected in (
        "Saved 500 tokens",
        tokenizer.pad_token,
        f"bytes per token: {ratio:.2f}",
        "144 held-out",
    ):
        assert expected in printed.out
    assert f"round trip: {0 if algorithm == 'wordpiece' else 144} come back" in printed.out
    assert "Counting pieces" in printed.err
    assert f"{ratio:.2f}" in Path("out/README.md").read_text(encoding="utf-8")


def test_source_flags_reach_the_translations(hftok):
    Path("recipe.yaml").write_text(
        "vocab_size: 400\n"
        "data: [{path: en.csv, language: en}, {path: ja.csv, language: ja}]\n"
        "parity: {en: en-common.csv, ja: ja-common.csv}\n"
    )
    texts = {"en": ENGLISH, "ja": JAPANESE, "en-common": ["A cat."], "ja-common": ["猫がいます。"]}
    for column, encoding in ("text", "utf-8"), ("body", "utf-16"):
        for name, lines in texts.items():
            with open(f"{name}.csv", "w", encoding=encoding, newline="") as file:
                csv.writer(file).writerows([line] for line in (column, *lines))
        hftok(f"train recipe.yaml --column {column} --encoding {encoding} --out {column}")
    assert load("body").get_vocab() == load("text").get_vocab()
    saved = TrainingConfig.from_file("body/training_config.yaml")
    assert saved.parity["ja"] == Source("ja-common.csv", column="body", encoding="utf-16")


def test_flags_override_the_recipe_and_the_saved_one_repeats_the_run(hftok):
    Path("recipe.yaml").write_text("vocab_size: 300\npattern: qwen\ndata: en.txt\n")
    hftok("train recipe.yaml --vocab-size 400 --backend tokenizers --out first")
    saved = TrainingConfig.from_file("first/training_config.yaml")
    assert (saved.vocab_size, saved.pattern, saved.backend) == (400, "qwen", "tokenizers")
    hftok("train first/training_config.yaml --backend native --out again")
    assert Path("first/tokenizer.json").read_bytes() == Path("again/tokenizer.json").read_bytes()


def test_flags_for_superwords_and_chat(hftok):
    Path("chat.jinja").write_text("{{ messages[0].content }}</s>")
    flags = "--superwords-after 400 --chat-template chat.jinja --reserved-tokens 3"
    assert (
        "Learning superwords: 200" in hftok(f"train --data en.txt --vocab-size 600 {flags} --out first").err
    )
    tokenizer = load("first")
    assert "ĠofĠthe" in tokenizer.get_vocab() and tokenizer.encode("<|reserved_2|>") == [6]
    assert tokenizer.chat_template == Path("chat.jinja").read_text()
    Path("chat.jinja").unlink()
    hftok("train first/training_config.yaml --out again")
    assert files_of(Path("first")) == files_of(Path("again"))


def test_the_wikitext_script_runs_the_reference_recipe_on_other_data(hftok, data):
    def script():
        runpy.run_path(str(ROOT / "scripts" / "train_wikitext.py"), run_name="__main__")

    hftok("--out out --data", data / "wikitext-2-raw", main=script)
    tokenizer = load("out")
    assert tokenizer.convert_ids_to_tokens([0, 1, 2, 3]) == ["<unk>", "<s>", "</s>", "<pad>"]
    assert tokenizer.model_max_length == 2048 and 10_000 < len(tokenizer) < 32_000
    assert "WikiText-103" not in Path("out/README.md").read_text(encoding="utf-8")


def test_extend_then_prune(hftok):
    hftok("train --data en.txt --vocab-size 400 --out base")
    assert "Saved 450 tokens" in hftok("extend base --data ja.txt --add 50 --out more").out
    hftok("prune more --data ja.txt --vocab-size 310 --out less")
    base, more, less = (token_count(load(name), JAPANESE) for name in ("base", "more", "less"))
    assert base > more == less
    for before, after in ("base", "more"), ("more", "less"):
        old, new = load(before), load(after)
        id_map = json.loads(Path(after, "id_map.json").read_bytes())
        assert id_map["old_size"] == len(old)
        spelled = ["".join(old.convert_ids_to_tokens(parts)) for parts in id_map["old_ids"]]
        assert spelled == new.convert_ids_to_tokens(list(range(len(new))))


@pytest.mark.parametrize("change", ["extend --add 9", "prune --vocab-size 290"])
def test_a_change_replaces_a_tokenizer_only_with_overwrite(hftok, change, tmp_path):
    before = saved_files(trained(vocab_size=300), tmp_path / "base")
    assert "--overwrite" in hftok(f"{change} absent --data ja.txt --out base", status=2).err
    assert files_of(Path("base")) == before
    hftok(f"{change} base --data ja.txt --out base --overwrite")
    assert len(load("base")) in (309, 290)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train --out out", "--data"),
        ("train --data absent.txt --out out", "absent.txt"),
        ("train absent.yaml --out out", "absent.yaml"),
        ("train typo.yaml --data en.txt --out out", "typo.yaml: unknown setting vocabsize"),
        (
            "train --data en.txt --algorithm unigram --pattern gpt2 --out out",
            "unigram has no use for pattern",
        ),
        ("train --data en.txt --pattern gpt-2 --out out", "pattern"),
        ("train --data en.txt --split= --out out", "--split is empty"),
        ("train --data en.txt --out en.txt/out", "en.txt is not a folder"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(hftok, line, cause):
    Path("typo.yaml").write_text("vocabsize: 300\n")
    (message,) = hftok(line, status=2).err.splitlines()
    assert cause in message and not Path("out").exists()


def test_the_saved_folder_names_no_folder_of_this_machine(hftok, tmp_path):
    hftok("train --vocab-size 300 --out out --data", tmp_path / "en.txt", "--held-out", tmp_path / "ja.txt")
    assert not [file for file in Path("out").iterdir() if tmp_path.name.encode() in file.read_bytes()]
    # It must not train on whatever has the same name in the working folder.
    assert ".../ja.txt: no such file" in hftok("train out/training_config.yaml --out again", status=2).err


def test_held_out_text_is_never_the_training_text_unnoticed(hftok):
    Path("splits").mkdir()
    Path("splits/train.txt").write_text("".join(ENGLISH), encoding="utf-8")
    Path("splits/validation.txt").write_text("".join(JAPANESE), encoding="utf-8")
    train = "train --vocab-size 300 --out out --overwrite"
    assert "144 held-out" in hftok(f"{train} --data splits --held-out splits/").out
    assert "144 held-out" in hftok(f"{train} --data splits --split validation --held-out ja.txt").out
    assert "in both held_out and data" in hftok(f"{train} --data en.txt --held-out en.txt", status=2).err

    Path("sweep.yaml").write_text("vocab_size: [300]\nheld_out: elsewhere.txt\n")
    assert "On 144 held-out" in hftok("sweep sweep.yaml --data splits --out sweep").out


@pytest.mark.parametrize("command", ["train", "sweep"])
@pytest.mark.parametrize(
    "data", ["texts/*.txt", "texts", "link.txt", "hard.txt", "copy.txt", "linked/ja.txt"]
)
def test_a_held_out_file_that_is_trained_on_is_refused(hftok, command, data):
    Path("texts").mkdir()
    held_out = Path("ja.txt").rename("texts/ja.txt")
    Path("link.txt").symlink_to(held_out)
    Path("linked").symlink_to("texts")
    Path("hard.txt").hardlink_to(held_out)
    Path("copy.txt").write_bytes(held_out.read_bytes())
    Path("recipe.yaml").write_text(f"vocab_size: 300\ndata: [en.txt, '{data}']\nheld_out: {held_out}\n")
    assert "in both held_out and data" in hftok(f"{command} recipe.yaml --out out", status=2).err
    assert not Path("out").exists()


@pytest.mark.parametrize("command", ["train", "sweep"])
def test_a_folder_that_holds_something_is_refused_before_any_work(hftok, command):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    Path("recipe.yaml").write_text("vocab_size: 300\ndata: en.txt\nheld_out: ja.txt\n")
    (message,) = hftok(f"{command} recipe.yaml --out out", status=2).err.splitlines()
    assert "--overwrite" in message and files_of(Path("out")).keys() == {"notes.txt"}
    hftok(f"{command} recipe.yaml --out out --overwrite")
    assert Path("out/notes.txt").read_text() == "mine" and list(Path("out").rglob("tokenizer.json"))


def test_nothing_that_is_published_names_a_local_folder(hftok):
    for folder, lines in ("acme/one", ENGLISH[:300]), ("acme/two", ENGLISH[300:600]):
        Path("clients", folder).mkdir(parents=True)
        Path("clients", folder, "mail.txt").write_text("".join(lines), encoding="utf-8")
        Path("clients", folder, "chat.jinja").write_text("{{ messages[0].content }}" + str(len(lines[0])))
    one, two = "clients/acme/one", "clients/acme/two"
    held_out = f"--held-out {one}/*.txt --held-out clients/acme/*/mail.txt"
    hftok(
        f"train --vocab-size 300 --data en.txt {held_out} --chat-template {one}/chat.jinja --out out/acme/a"
    )
    Path(two, "chat.jinja").unlink()
    hftok(f"train --vocab-size 300 --data {one}/mail.txt --held-out {two} --out out/clients/a")
    hftok(
        f"evaluate out/acme/a out/clients/a --data {one}/mail.txt --data {two}/mail.txt --html out/page.html"
    )
    Path("sweep.yaml").write_text(
        f"vocab_size: 300\ndata: [[{one}/mail.txt], [{{path: {two}/mail.txt}}]]\nheld_out: ja.txt\n"
        f"chat_template: [null, {one}/chat.jinja]\n"
    )
    hftok("sweep sweep.yaml --out out/sweep")
    files = [file for file in Path("out").rglob("*") if file.is_file() and file.suffix != ".py"]
    assert [file for file in files if re.search(rb"acme|clients|\b(one|two)/", file.read_bytes())] == []
    runs = json.loads(Path("out/sweep/comparison.json").read_bytes())["runs"]
    assert {run["settings"]["data"] for run in runs} == {"mail.txt", "mail.txt (2)"}


def test_source_flags_reach_the_held_out_text_of_a_recipe(hftok):
    Path("recipe.yaml").write_text("vocab_size: 300\ndata: en.txt\nheld_out: ja.txt\n")
    assert "first 1 held-out" in hftok("train recipe.yaml --unit file --out out").out
