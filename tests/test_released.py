"""What each release wrote still opens, and what it offered still exists.

Each archive in HFTOK_TEST_DATA/released holds one release's folders, recipes and shards, its results
(expected.json) and its public names (surface.txt), of which those that its user docs show are promised.
"""

import inspect
import json
import pkgutil
import re
import shutil
import subprocess
from importlib import import_module
from pathlib import Path

import pytest
import typer.main
import yaml
from typer.testing import CliRunner

from hf_tokenizers_ext import TrainingConfig, load
from hf_tokenizers_ext.cli import app
from hf_tokenizers_ext.maze import MazeTokenizer
from hf_tokenizers_ext.spaces.sweep import read_sweep
from tests.runtime.fresh_process import run_fresh

PROJECT = Path(__file__).parents[1]
FOR_CONTRIBUTORS = "docs/architecture.md"  # The first releases had this page in place of CONTRIBUTING.md.
CONFIG = "tokenizer_config.json"


@pytest.fixture(scope="module")
def expected(release):
    return read_json(release / "expected.json")


def read_json(path):
    return json.loads(path.read_bytes())


def found(folder, pattern):
    paths = sorted(folder.glob(pattern))
    assert paths, f"{folder} has no {pattern}"
    return paths


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def results(tokenizer, texts):
    encoded = tokenizer(texts, return_offsets_mapping=True)
    return {
        "class": type(tokenizer).__name__,
        "input_ids": encoded["input_ids"],
        "offset_mapping": [[list(span) for span in row] for row in encoded["offset_mapping"]],
        "decoded": tokenizer.batch_decode(encoded["input_ids"]),
    }


def test_folders_give_the_stored_ids_offsets_and_text(release, expected):
    for folder in found(release, "tokenizers/*"):
        stored = expected["tokenizers"][folder.name]
        tokenizer_class = pkgutil.resolve_name(f"hf_tokenizers_ext:{stored['class']}")
        for open_folder in load, tokenizer_class.from_pretrained:
            assert results(open_folder(folder), expected["texts"]) == stored, folder.name


def test_the_maze_folder_gives_the_stored_ids_and_text(release, expected):
    tokenizer, stored = MazeTokenizer.from_pretrained(release / "maze"), expected["maze"]
    assert tokenizer.name == (release / "maze/maze_scheme.txt").read_text(encoding="utf-8").strip()
    assert tokenizer.encode(stored["text"]) == stored["input_ids"]
    assert tokenizer.decode(stored["input_ids"]) == stored["text"]


def holds(read, written):
    """Whether `read` has all that was `written`. Defaults may have been filled in."""
    if isinstance(written, dict):
        return all(holds(read[key], value) for key, value in written.items())
    if isinstance(written, str) and isinstance(read, dict):  # A bare path stands for a source.
        return read["path"] == written
    if isinstance(written, list):
        return len(read) == len(written) and all(map(holds, read, written))
    return read == written


def test_recipes_keep_their_settings(release):
    for path in found(release, "configs/*.yaml") + found(release, "tokenizers/*/training_config.yaml"):
        written = yaml.safe_load(path.read_bytes())
        if "sweep" in path.name:
            planned = {(run.config.algorithm, run.config.vocab_size) for run in read_sweep(path)}
            assert planned == {
                (name, size) for name in written["algorithm"] for size in written["vocab_size"]
            }
        else:
            written.pop("version", None)  # The recipe has been upgraded.
            if written.get("algorithm") == "wordpiece" and "backend" in written:
                written["backend"] = "tokenizers"  # A null stood for the only trainer of the time.
            assert holds(TrainingConfig.from_file(path).model_dump(mode="json"), written), path


def hftok_import(source, out, *flags):
    return CliRunner().invoke(app, ["import", str(source), "--out", str(out), *flags], catch_exceptions=False)


@pytest.fixture(scope="module")
def upgraded(release, tmp_path_factory):
    """Each stored folder, and its copy after the documented command. The copy also holds a model's code."""
    root = tmp_path_factory.mktemp("upgraded")
    copies = {old: root / old.name for old in [*found(release, "tokenizers/*"), release / "maze"]}
    for old, new in copies.items():
        shutil.copytree(old, new)
        (new / "modeling.py").write_bytes(b"LAYERS = 2\n")
        assert hftok_import(new, new).exit_code == 0
    return copies


def test_an_upgrade_leaves_todays_code_and_the_models_own(upgraded, tmp_path):
    for old, new in upgraded.items():
        (MazeTokenizer.from_pretrained if old.name == "maze" else load)(old).save_pretrained(
            tmp_path / old.name
        )
        assert contents(new) == contents(tmp_path / old.name) | {Path("modeling.py"): b"LAYERS = 2\n"}


def test_an_upgrade_keeps_the_settings_and_the_attachments(upgraded):
    for old, new in upgraded.items():
        before = read_json(old / CONFIG)
        del before["auto_map"], before["hftok"]["files"], before["hftok"]["format_version"]
        if "dropout" not in old.name:  # Old releases stored a seed even if nothing was drawn at random.
            before["hftok"].pop("seed", None)
        assert holds(read_json(new / CONFIG), before), old.name
        for name in [*before["hftok"]["attachments"], *(path.name for path in old.glob("*.jinja"))]:
            assert (new / name).read_bytes() == (old / name).read_bytes()


def test_upgraded_folders_give_the_stored_results_without_the_package(release, upgraded, expected):
    code = f"""
from transformers import AutoTokenizer
{inspect.getsource(results)}
def auto(folder): return AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
stored = json.load(open({str(release / "expected.json")!r}, encoding="utf-8"))
tokenizers = {{name: results(auto(name), stored["texts"]) for name in stored["tokenizers"]}}
report([tokenizers, auto("maze").encode(stored["maze"]["text"])])
"""
    root = upgraded[release / "maze"].parent
    assert run_fresh(code, root) == [expected["tokenizers"], expected["maze"]["input_ids"]]


def test_a_flag_that_a_maze_folder_cannot_obey_is_refused(release, tmp_path):
    with pytest.raises(ValueError, match="maze tokenizer"):
        hftok_import(release / "maze", tmp_path, "--pattern", "gpt2")


def command_exists(command, flag=None):
    known = typer.main.get_command(app).commands.get(command)
    return known and (not flag or any(flag in (*each.opts, *each.secondary_opts) for each in known.params))


def name_exists(entry):
    """`entry` is `.module.name`, then perhaps `.attribute`, then perhaps `(argument)`."""
    path, argument = re.fullmatch(r"([\w.]+)(?:\((\w+)\))?", entry).groups()
    owner = import_module("hf_tokenizers_ext")
    for name in path.split(".")[1:]:
        if inspect.isclass(owner) and not hasattr(owner, name):  # a field, or an instance's attribute
            return not argument and any(name in inspect.get_annotations(base) for base in owner.__mro__)
        if not inspect.ismodule(owner) or name in owner.__all__:
            owner = getattr(owner, name)
        elif name in {module.name for module in pkgutil.iter_modules(owner.__path__)}:
            owner = import_module(f"{owner.__name__}.{name}")
        else:
            return False
    return not argument or argument in inspect.signature(owner).parameters


def exists(entry):
    return command_exists(*entry.split()[1:]) if entry.startswith("hftok") else name_exists(entry)


def words_in_the_user_docs(commit):
    """The words in the code spans and examples of that release's README and manual."""

    def git(*arguments):
        return subprocess.run(
            ["git", *arguments], cwd=PROJECT, capture_output=True, encoding="utf-8", check=True
        ).stdout

    try:
        pages = git("ls-tree", "-r", "--name-only", commit, "README.md", "docs/").split()
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs git and the project's history")
    manual = git(
        "show", *(f"{commit}:{page}" for page in pages if page.endswith(".md") and page != FOR_CONTRIBUTORS)
    )
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))
    return set(re.findall(r"--[\w-]+|\w+", code))


def test_every_name_argument_and_flag_that_the_docs_showed_still_exists(release):
    shown = words_in_the_user_docs(release.name)
    surface = (release / "surface.txt").read_text(encoding="utf-8").splitlines()
    promised = [entry for entry in surface if shown.issuperset(re.findall(r"--[\w-]+|\w+", entry))]
    assert ".load(revision)" in promised and "tokens_by_id" not in shown
    assert [entry for entry in promised if not exists(entry)] == []


@pytest.mark.parametrize(
    "entry",
    [".gone", ".load(gone)", ".TrainingConfig.gone", ".maze.gone", "hftok gone", "hftok train --gone"],
)
def test_a_missing_entry_would_be_noticed(entry):
    assert not exists(entry)
