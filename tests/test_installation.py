"""The package works when it is installed, away from this checkout, and in any locale."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hf_tokenizers_ext.runtime.folder.bundler import VERSION
from tests.runtime.fresh_process import run_fresh

PROJECT = Path(__file__).parents[1]
SHIPPED = ["hf_tokenizers_ext", "setup.cfg", "pyproject.toml", "README.md", "LICENSE"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_wheel(source):
    """`build` makes an sdist first, and the wheel from that."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", source.parent, source)
    return next(source.parent.glob("*.whl"))


def as_git_url(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]:
        run(*git, *arguments)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_install_trains_saves_and_reloads(package, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(PROJECT / SHIPPED[0], source / SHIPPED[0], ignore=shutil.ignore_patterns("__pycache__"))
    for name in SHIPPED[1:]:
        shutil.copy(PROJECT / name, source)
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "install", "--no-deps", "--no-build-isolation", "--target", site, package(source))
    shutil.rmtree(source)

    (tmp_path / "corpus.txt").write_text("the cat sat on the mat\n" * 20)
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in run(sys.executable, "-c", "import hf_tokenizers_ext as h; print(h.__file__)", **there)
    assert run(site / "bin/hftok", "--version", **there) == f"hftok {VERSION}\n"
    report = run(
        site / "bin/hftok", "train", "--data", "corpus.txt", "--vocab-size", "265", "--out", "out", **there
    )
    assert "265 tokens" in report
    assert {"tokenizer.json", "README.md"} <= {path.name for path in (tmp_path / "out").iterdir()}

    reload = """
        from transformers import AutoTokenizer
        tokenizer = AutoTokenizer.from_pretrained("out", trust_remote_code=True)
        text = tokenizer.decode(tokenizer.encode("a cat"))
        report([type(tokenizer).__name__, tokenizer.tokenize("the"), text])
    """
    assert run_fresh(reload, tmp_path, PYTHONPATH="") == ["RegexBPETokenizer", ["the"], "a cat"]


def test_importing_warns_of_nothing(tmp_path):
    code = """
        import importlib, pkgutil, warnings
        import hf_tokenizers_ext as package
        need_torch = ("model_tables", "checkpoint", "adapting.models", "new_rows", "own_text", "row_training")
        with warnings.catch_warnings(record=True) as caught:
            for module in pkgutil.walk_packages(package.__path__, "hf_tokenizers_ext."):
                if not module.name.endswith(("__main__", *need_torch)):
                    importlib.import_module(module.name)
        report([str(warning.message) for warning in caught])
    """
    assert run_fresh(code, tmp_path, keep_package=True) == []


def test_training_and_reloading_work_in_an_ascii_locale(tmp_path):
    (tmp_path / "corpus.txt").write_text("le café est fermé\n" * 20, encoding="utf-8")
    (tmp_path / "recipe.yaml").write_text("special_tokens: [<é>]\n", encoding="utf-8")
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for command in (
        "train recipe.yaml --data corpus.txt --vocab-size 265 --out first",
        "import first --out second",
        "evaluate second --data corpus.txt --html report.html",
    ):
        hftok = [sys.executable, "-m", "hf_tokenizers_ext"]
        run(*hftok, *command.split(), cwd=tmp_path, env=os.environ | ascii_locale)
    for name, text in ("second/README.md", "<é>"), ("second/tokenizer.json", "<é>"), ("report.html", "é"):
        assert text in (tmp_path / name).read_text(encoding="utf-8")


def relies_on_the_locale(call):
    """Whether this is `open`, `read_text` or `write_text` on text, without an encoding."""
    if any(keyword.arg == "encoding" for keyword in call.keywords):
        return False
    if isinstance(call.func, ast.Attribute) and call.func.attr in ("read_text", "write_text"):
        return len(call.args) == (call.func.attr == "write_text")
    modes = [part.value for part in call.args if isinstance(part, ast.Constant)]
    if ast.unparse(call.func) == "open":
        return not any("b" in mode for mode in modes)
    return ast.unparse(call.func).endswith(".open") and bool({"r", "w", "a", "x"}.intersection(modes))


def test_no_text_file_is_read_or_written_in_the_locales_encoding():
    assert [
        f"{path}:{node.lineno}"
        for path in (PROJECT / SHIPPED[0]).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and relies_on_the_locale(node)
    ] == []
