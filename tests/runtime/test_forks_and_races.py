"""Forks and threads in the middle of other work."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hf_tokenizers_ext
from hf_tokenizers_ext.runtime.api.rows import Rows
from hf_tokenizers_ext.runtime.engine import tokenizer_json
from tests.runtime.tiny_tokenizers import LINES, tiny

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def fork_during(work, owner, name, monkeypatch, check):
    """Whether `check` holds in a child that is forked while another thread's `work` is in `owner.name`."""
    inside, forked, original = threading.Event(), threading.Event(), getattr(owner, name)

    def held(*arguments):
        if threading.current_thread() is not threading.main_thread():
            inside.set()
            forked.wait()
        return original(*arguments)

    monkeypatch.setattr(owner, name, held)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work)
        assert inside.wait(300)
        if not (child := os.fork()):
            signal.alarm(60)
            try:
                os._exit(not check())
            finally:
                os._exit(2)
        forked.set()
    return os.waitpid(child, 0)[1] == 0


@needs_fork
def test_a_child_forked_during_a_padded_call_can_make_one(monkeypatch):
    tokenizer = tiny("bpe")
    expected = tokenizer(LINES, LINES, padding=True).input_ids  # pairs, because they take `Rows`

    def call():
        return tokenizer(LINES, LINES, padding=True).input_ids == expected

    assert fork_during(call, Rows, "_column", monkeypatch, call)


@needs_fork
def test_a_child_forked_during_a_load_collects_garbage(monkeypatch):
    assert fork_during(lambda: tiny("bpe"), tokenizer_json, "_parse", monkeypatch, gc.isenabled)


def test_threads_that_add_tokens_lose_none():
    tokenizer, interval = tiny("bpe"), sys.getswitchinterval()
    size, tokens = len(tokenizer), [f"<{number}>" for number in range(400)]
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert sum(pool.map(tokenizer.add_tokens, tokens)) == 400
    finally:
        sys.setswitchinterval(interval)
    assert sorted(tokenizer.encode("".join(tokens), add_special_tokens=False)) == [*range(size, size + 400)]


def test_without_a_gil_each_task_runs_once():
    if not (python := shutil.which("python3.14t")):
        pytest.skip("needs python3.14t, a Python without the GIL")
    program = """if True:
        from hf_tokenizers_ext.runtime.engine.threads import share_tasks
        for _ in range(20):
            done = [[] for _ in range(8)]
            share_tasks(50_000, done, list.append)
            assert sorted(sum(done, [])) == list(range(50_000))
    """
    subprocess.run([python, "-c", program], cwd=Path(hf_tokenizers_ext.__file__).parents[1], check=True)
