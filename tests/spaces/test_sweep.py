import json
import os
import random
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from hf_tokenizers_ext import load, train
from hf_tokenizers_ext.cli import app
from hf_tokenizers_ext.spaces.sweep import plan_sweep, read_sweep, run_sweep, running
from tests.corpus.samples import files_of
from tests.training.samples import token_count, trained

SIZES = [300, 420, 260, 500, 380]


def write_words(path, seed, lines):
    generator = random.Random(seed)
    syllables = ["ka", "to", "ri", "men", "su", "lo", "é", "12", "漢", "ng"]
    words = ("".join(generator.choices(syllables, k=generator.randint(1, 4))) for _ in range(8 * lines))
    path.write_text(
        "".join(" ".join(row) + ".\n" for row in zip(*[words] * 8, strict=True)), encoding="utf-8"
    )
    return str(path)


@pytest.fixture
def recipe(tmp_path):
    return {
        "data": write_words(tmp_path / "corpus.txt", 0, 300),
        "held_out": write_words(tmp_path / "held.txt", 1, 40),
        "show_progress": False,
    }


@pytest.fixture
def calls(monkeypatch):
    """The costly steps that a sweep takes, in order."""
    made = []

    def watch(name):
        step = getattr(running, name)
        monkeypatch.setattr(running, name, lambda *arguments: made.append(name) or step(*arguments))

    for name in ("count_pieces", "train_from_counts", "evaluate"):
        watch(name)
    return made


def test_each_algorithm_takes_the_settings_it_has_a_use_for():
    runs = plan_sweep({"algorithm": ["bpe", "wordpiece"], "pattern": ["gpt2", "qwen"], "lowercase": True})
    assert [run.name for run in runs] == [
        'algorithm="bpe", pattern="gpt2"',
        'algorithm="bpe", pattern="qwen"',
        'algorithm="wordpiece"',
    ]
    assert [run.config.lowercase for run in runs] == [False, False, True]


def test_a_backend_goes_only_to_the_algorithms_that_it_can_learn():
    runs = plan_sweep({"algorithm": ["bpe", "unigram"], "backend": "tokenizers"})
    assert [run.config.backend for run in runs] == ["tokenizers", None]
    with pytest.raises(ValueError, match="the backend of unigram is"):
        plan_sweep({"algorithm": "unigram", "backend": "tokenizers"})


def test_a_setting_that_is_a_list_varies_as_a_list_of_lists():
    def specials(given):
        return [run.config.special_tokens for run in plan_sweep({"special_tokens": given})]

    assert specials(["<a>", "<b>"]) == [["<a>", "<b>"]]
    assert specials([["<a>"], []]) == [["<a>"], []]
    assert specials([]) == [[]]


def test_invalid_combinations_are_left_out_with_their_reason():
    with pytest.warns(
        UserWarning, match='left out add_prefix_space=true, .*pattern="qwen".* and 1 more: .*gpt2'
    ):
        runs = plan_sweep({"pattern": ["gpt2", "qwen"], "add_prefix_space": [False, True], "seed": [0, 1]})
    assert len(runs) == 6


def test_a_sample_is_seeded_and_grows():
    def sizes(**sampling):
        return {
            run.config.vocab_size for run in plan_sweep({"vocab_size": list(range(300, 340)), **sampling})
        }

    assert len(sizes(sample=4)) == 4
    assert sizes(sample=4) == sizes(sample=4) != sizes(sample=4, sample_seed=1)
    assert sizes(sample=4) < sizes(sample=9) < sizes(sample=99) == sizes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "expected settings"),
        ("vocab_size: [300", "line 1: not valid YAML: expected"),
        ("vocab_sizes: [300]", "unknown setting vocab_sizes"),
        ("vocab_size: []", "vocab_size lists no values"),
        ("vocab_size: [300, 300]", "vocab_size: 300 is listed twice"),
        ("vocab_size: [1, 2]", "no combination is valid: vocab_size must be at least"),
        ("bos_token: [2024-01-01]", "bos_token: .*date"),
        ("algorithm: [bpe, bep]", "algorithm: .*'unigram'"),
        (
            "algorithm: [unigram, wordpiece]\npattern: [gpt2]",
            "unigram and wordpiece can make no use of pattern",
        ),
        ("held_out: [[a.txt], [b.txt]]", "held_out cannot vary"),
        ("sample: 0", "sample must be a positive"),
        ("version: 99", "version 99 is newer"),
        (f"seed: {list(range(1001))}", "1,001 runs are over the limit"),
        (f"seed: {list(range(400))}\nmin_frequency: {list(range(400))}", "160,000 combinations"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, content, message):
    (tmp_path / "sweep.yaml").write_text(content)
    with pytest.raises(ValueError, match=f"(?s)sweep.yaml: .*{message}"):
        read_sweep(tmp_path / "sweep.yaml")


def test_the_wikitext_sweep_is_valid():
    assert len(read_sweep(Path(__file__).parents[2] / "configs/wikitext-103-sweep.yaml")) == 20


@pytest.mark.filterwarnings(
    "ignore:the corpus fills only", "ignore:only the stock", "ignore:.*runs on transformers"
)
@pytest.mark.parametrize(
    ("varied", "countings", "trainings"),
    [
        ({"vocab_size": SIZES, "pattern": ["gpt2", "cl100k"], "add_bos_token": True}, 2, 2),
        ({"vocab_size": [300, 90_000, 80_000], "min_frequency": [2, 50], "backend": "tokenizers"}, 1, 2),
        ({"vocab_size": [290, 310], "algorithm": ["unigram", "wordpiece"]}, 2, 4),
        ({"vocab_size": [560, 600], "end_of_word_suffix": "</w>"}, 1, 2),
    ],
)
def test_work_is_shared_and_each_result_equals_direct_training(
    recipe, tmp_path, calls, varied, countings, trainings
):
    runs = plan_sweep(recipe | varied)
    results = run_sweep(runs, tmp_path / "out")
    assert (calls.count("count_pieces"), calls.count("train_from_counts")) == (countings, trainings)
    held_out = Path(recipe["held_out"]).read_text(encoding="utf-8").splitlines()
    for run, result in zip(runs, results, strict=True):
        direct = train(run.config)
        del direct.attachments["README.md"]
        direct.save_pretrained(folder := tmp_path / result.folder.name)
        (result.folder / running.EVALUATION_FILE).unlink()
        assert files_of(result.folder) == files_of(folder)
        assert result.vocab_size == len(direct)
        assert result.metrics.tokens == sum(map(len, direct(held_out, add_special_tokens=False).input_ids))


def test_a_sweep_resumes_and_notices_what_changed(recipe, tmp_path, calls):
    def steps(sizes):
        calls.clear()
        return run_sweep(plan_sweep(recipe | {"vocab_size": sizes}), tmp_path / "out"), list(calls)

    first, _ = steps([300, 400])
    assert steps([300, 400]) == (first, [])
    results, made = steps([300, 350, 400])
    assert (made, len(load(results[1].folder))) == (["evaluate"], 350)

    shutil.rmtree(first[1].folder)
    assert steps([300, 400])[1] == ["count_pieces", "train_from_counts", "evaluate"]

    write_words(Path(recipe["held_out"]), 2, 50)
    results, made = steps([300, 400])
    assert (made, results[0].metrics.texts) == (["evaluate"] * 2, 50)

    write_words(Path(recipe["data"]), 3, 310)
    results, made = steps([300, 400])
    assert made == ["count_pieces", "train_from_counts", "evaluate", "evaluate"]
    assert load(results[1].folder).get_vocab() != load(first[1].folder).get_vocab()


def test_an_interrupted_save_leaves_no_folder_to_mistake_for_a_result(recipe, tmp_path, monkeypatch, calls):
    runs, out = plan_sweep(recipe | {"vocab_size": [300, 400]}), tmp_path / "out"
    rename = os.replace

    def interrupted(source, target):
        if "bpe-300" in str(target) and Path(target).name == "tokenizer_config.json":
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", interrupted)
        run_sweep(runs, out)
    assert [folder.name[:7] for folder in out.iterdir()] == ["bpe-400"]
    assert [result.vocab_size for result in run_sweep(runs, out)] == [300, 400]
    assert calls.count("count_pieces") == 1


def test_a_run_that_the_corpus_cannot_support_does_not_stop_the_others(recipe, tmp_path):
    runs = plan_sweep(recipe | {"vocab_size": 300, "min_piece_frequency": [10**6, 1]})
    with pytest.warns(UserWarning, match="left out .*min_piece_frequency=1000000: no piece occurs"):
        results = run_sweep(runs, tmp_path / "out")
    assert [result.settings["min_piece_frequency"] for result in results] == [1]


def test_a_run_that_repeats_another_is_named(recipe, tmp_path):
    varied = {"algorithm": "wordpiece", "vocab_size": 50, "continuing_subword_prefix": [None, "##"]}
    with pytest.warns(UserWarning, match='left out .*prefix="##": it is the same tokenizer as .*prefix=null'):
        assert len(run_sweep(plan_sweep(recipe | varied), tmp_path / "out")) == 1


def test_a_folder_that_cannot_be_made_is_found_before_training(recipe, calls):
    with pytest.raises(ValueError, match=r"corpus\.txt is not a folder"):
        run_sweep(plan_sweep(recipe), Path(recipe["data"], "out"))
    assert not calls


def test_held_out_text_must_be_there(recipe, tmp_path, calls):
    out = tmp_path / "out"
    with pytest.raises(ValueError, match="held_out"):
        run_sweep(plan_sweep(recipe | {"held_out": []}), out)
    with pytest.raises(FileNotFoundError, match=r"absent\.txt"):
        run_sweep(plan_sweep(recipe | {"held_out": tmp_path / "absent.txt"}), out)
    Path(recipe["held_out"]).write_text("\n")
    with pytest.raises(ValueError, match="held_out holds no text"):
        run_sweep(plan_sweep(recipe), out)
    assert not calls


def test_a_sweep_that_was_begun_with_gpt2_goes_on_with_it(recipe, tmp_path, calls):
    (begun,) = run_sweep(plan_sweep(recipe | {"vocab_size": 400, "version": 1}), tmp_path / "out")
    calls.clear()
    runs = plan_sweep(recipe | {"vocab_size": [300, 400]})
    small, large = run_sweep(runs, tmp_path / "out")
    assert (large.folder, calls) == (begun.folder, ["evaluate"])
    assert load(small.folder).model.pattern == "gpt2"
    assert load(run_sweep(runs, tmp_path / "new")[0].folder).model.pattern == "qwen35"


def test_a_sweep_that_was_begun_with_sentencepiece_goes_on_with_it(recipe, tmp_path, calls):
    recipe |= {"algorithm": "unigram", "vocab_size": 290}
    (begun,) = run_sweep(plan_sweep(recipe | {"version": 3}), tmp_path / "out")
    calls.clear()
    assert (run_sweep(plan_sweep(recipe), tmp_path / "out"), calls) == ([begun], [])
    assert run_sweep(plan_sweep(recipe | {"backend": "native"}), tmp_path / "out")[0].folder != begun.folder


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"pattern": "gpt2"}, "bpe-32000-8b78262bcb8b9758"),
        ({"algorithm": "unigram", "backend": "sentencepiece"}, "unigram-32000-81d77f80b25aa2ac"),
        ({"algorithm": "wordpiece"}, "wordpiece-32000-40a8739b366936d1"),
    ],
)
def test_a_run_keeps_the_name_that_earlier_releases_gave_it(settings, name):
    (run,) = plan_sweep(settings | {"data": "corpus/"})
    assert running._folder_name(run.config, [("/corpus/a.txt", 9, "1.5")]) == name


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("comparison.md", "My notes", "--overwrite"),
        ("comparison.json", "[1, 2]", "--overwrite"),
        ("comparison.json", '{"sweep_version": 2}', "format version 2"),
    ],
)
def test_other_files_are_never_replaced(recipe, tmp_path, calls, name, content, message):
    (tmp_path / "bpe-300-0123456789abcdef").mkdir()
    (tmp_path / name).write_text(content)
    with pytest.raises((ValueError, OSError), match=message):
        run_sweep(plan_sweep(recipe), tmp_path)
    assert ((tmp_path / name).read_text(), calls) == (content, [])


def test_each_source_and_each_baseline_has_its_own_figures(recipe, tmp_path):
    (tmp_path / "sweep.yaml").write_text("vocab_size: [300, 400]")
    (tmp_path / "plain_text.txt").write_text("The end.\nAnd more.\n")
    trained(vocab_size=350).save_pretrained(published := tmp_path / "private" / "published")
    held_out = [Path(recipe["held_out"]), tmp_path / "plain_text.txt"]
    flags = ["--out", tmp_path / "out", "--data", recipe["data"], "--baseline", published]
    flags += ["--held-out", held_out[0], "--held-out", held_out[1]]
    printed = CliRunner().invoke(app, list(map(str, ["sweep", tmp_path / "sweep.yaml", *flags]))).stdout

    page, figures = (
        (tmp_path / "out" / name).read_text("utf-8") for name in ("comparison.md", "comparison.json")
    )
    assert "private" not in page + figures and r"## plain\_text.txt: 2 held-out texts of 17 bytes" in page
    runs, (baseline,) = (json.loads(figures)[key] for key in ("runs", "baselines"))
    assert (len(runs), baseline["settings"], baseline["vocab_size"]) == (2, {"baseline": "published"}, 350)
    for result in *runs, baseline:
        tokenizer = load(tmp_path / "out" / result["folder"] if result["folder"] else published)
        counts = [token_count(tokenizer, file.read_text("utf-8").splitlines()) for file in held_out]
        assert [result["corpora"][file.name]["tokens"] for file in held_out] == counts
        for text in page, printed:
            rows = [line.split() for line in text.splitlines() if (result["folder"] or "published") in line]
            assert all(f"{count:,}" in row for count, row in zip([sum(counts), *counts], rows, strict=True))
    assert 'baseline="published"' in ElementTree.parse(tmp_path / "out/comparison.svg").getroot().itertext()


def test_a_baseline_that_is_not_there_is_found_before_training(recipe, tmp_path, calls):
    with pytest.raises((ValueError, OSError), match="absent"):
        run_sweep(plan_sweep(recipe), tmp_path / "out", baselines={"mine": tmp_path / "absent"})
    assert not calls


@pytest.mark.parametrize(("sources", "steps"), [(1, []), (2, ["evaluate"])])
def test_a_record_with_only_the_total_still_opens(recipe, tmp_path, calls, sources, steps):
    held_out = [recipe["held_out"], write_words(tmp_path / "more.txt", 5, 9)][:sources]
    runs = plan_sweep(recipe | {"vocab_size": 300, "held_out": held_out})
    (first,) = run_sweep(runs, tmp_path / "out")
    record = json.loads((first.folder / running.EVALUATION_FILE).read_text())
    del record["sources"]
    (first.folder / running.EVALUATION_FILE).write_text(json.dumps(record))
    calls.clear()
    (again,) = run_sweep(runs, tmp_path / "out")
    assert calls == steps and again.corpora["held.txt"].tokens == first.corpora["held.txt"].tokens


def test_the_command_writes_one_comparison_with_a_plot(recipe, tmp_path):
    config, out = tmp_path / "sweep.yaml", tmp_path / "out"
    config.write_text('vocab_size: [300, 400]\neos_token: ["<b>|$x$", "</s>"]\ndata: elsewhere.txt\n')
    flags = ["--out", str(out), "--data", recipe["data"], "--held-out", recipe["held_out"]]
    printed = CliRunner().invoke(app, ["sweep", str(config), *flags], catch_exceptions=False).stdout

    runs = json.loads((out / "comparison.json").read_text())["runs"]
    assert [run["vocab_size"] for run in runs] == [300, 300, 400, 400]
    assert runs[0]["metrics"]["bytes_per_token"] < runs[2]["metrics"]["bytes_per_token"]
    page = (out / "comparison.md").read_text(encoding="utf-8")
    for run in runs:
        assert load(out / run["folder"]).eos_token == run["settings"]["eos_token"]
        for text in (page, printed):
            (row,) = [line for line in text.splitlines() if run["folder"] in line]
            assert f"{run['metrics']['tokens']:,}" in row
    assert r"\<b\>\|\$x\$" in page
    assert "(comparison.svg)" in page
    assert (
        'algorithm="bpe", eos_token="<b>|$x$"'
        in ElementTree.parse(out / "comparison.svg").getroot().itertext()
    )
