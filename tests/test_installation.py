"""The package works when it is installed, away from this checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]
SHIPPED = ["hf_tokenizers_ext", "setup.cfg", "pyproject.toml", "README.md", "LICENSE"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_wheel(source):
    run(
        sys.executable, "-m", "build", "--no-isolation", "--outdir", source.parent, source
    )  # by way of an sdist
    return next(source.parent.glob("*.whl"))


def as_git_url(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]:
        run(*git, *arguments)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_hftok_trains(package, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(PROJECT / SHIPPED[0], source / SHIPPED[0], ignore=shutil.ignore_patterns("__pycache__"))
    for name in SHIPPED[1:]:
        shutil.copy(PROJECT / name, source)
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        site,
        package(source),
    )
    shutil.rmtree(source)

    (tmp_path / "corpus.txt").write_text("the cat sat on the mat\n" * 20)
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in run(sys.executable, "-c", "import hf_tokenizers_ext as h; print(h.__file__)", **there)
    report = run(
        site / "bin/hftok", "train", "--data", "corpus.txt", "--vocab-size", "265", "--out", "out", **there
    )
    assert "265 tokens" in report
    assert {"tokenizer.json", "README.md"} <= {path.name for path in (tmp_path / "out").iterdir()}
