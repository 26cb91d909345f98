"""llama.cpp's own programs as the oracle, and gguf's reader."""

import json
import shutil
import subprocess

import pytest


def _finished(program, arguments, text=""):
    if not shutil.which(program):
        pytest.skip(f"needs llama.cpp's {program} on the PATH")
    finished = subprocess.run([program, *map(str, arguments)], input=text.encode(), capture_output=True)
    assert finished.returncode == 0, finished.stderr.decode(errors="replace")[-2000:]
    return finished


def run(program, *arguments, text=""):
    return _finished(program, arguments, text).stdout.decode(errors="replace")


def log_of(program, *arguments):
    return _finished(program, arguments).stderr.decode(errors="replace")


def llama_ids(file, text):
    return json.loads(run("llama-tokenize", "--model", file, "--stdin", "--no-escape", "--ids", text=text))


def entries_of(file):
    """The tokenizer's entries, by the last part of their keys."""
    fields = pytest.importorskip("gguf").GGUFReader(file).fields
    return {
        key.removeprefix("tokenizer.").removeprefix("ggml."): field.contents()
        for key, field in fields.items()
        if key.startswith("tokenizer.")
    }
