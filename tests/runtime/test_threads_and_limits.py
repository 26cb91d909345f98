"""Forks and threads in the middle of other work, and inputs far larger than usual."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from datasets import Dataset

import hf_tokenizers_ext
from hf_tokenizers_ext.runtime.api.rows import Rows
from hf_tokenizers_ext.runtime.engine import tokenizer_json
from hf_tokenizers_ext.runtime.models.plamo import PlamoUnigram
from tests.runtime.fresh_process import run_fresh
from tests.runtime.tiny_tokenizers import BPE_ROLES, KINDS, LINES, bpe_backend, tiny

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_limits = pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
LIMITED = """
    import resource
    from hf_tokenizers_ext import load
    resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
"""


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


@pytest.mark.parametrize("kind", KINDS)
def test_a_hundred_thousand_long_added_tokens_work(kind):
    tokenizer = tiny(kind)
    size, tokens = len(tokenizer), [f"{number * 7919:x}z".ljust(10, "q") * 3 for number in range(100_000)]
    assert tokenizer.add_tokens(tokens) == len(tokens)
    assert tokenizer.encode(tokens[-1] + tokens[5], add_special_tokens=False) == [size + 99_999, size + 5]


@pytest.mark.parametrize("token", ["=" * 3000 + ">", "<" + "=" * 3000], ids=["ending", "opening"])
def test_a_long_added_token_is_found_among_near_misses(token):
    tokenizer, stock, text = tiny("bpe"), bpe_backend(), "=" * 100_000 + token + "=" * 2999 + token[1:-1]
    assert tokenizer.add_tokens(token) == stock.add_tokens([token]) == 1
    assert tokenizer.encode(text, add_special_tokens=False) == stock.encode(text).ids


def test_choices_of_allowed_special_tokens_keep_a_bounded_number_of_tables(monkeypatch):
    tokenizer, alive, build = tiny("unigram"), weakref.WeakSet(), PlamoUnigram.encoder
    monkeypatch.setattr(PlamoUnigram, "encoder", lambda *given: alive.add(made := build(*given)) or made)
    specials = list(BPE_ROLES.values())
    for allowed in (set(each) for count in range(5) for each in combinations(specials, count)):
        tokens = tokenizer.tokenize("".join(specials), allowed_special=allowed)
        assert set(tokens) & set(specials) == allowed
    gc.collect()
    assert 0 < len(alive) <= 4


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pa.table, Dataset.from_dict])
def test_a_whole_table_is_not_taken_for_its_texts(table):
    with pytest.raises(TypeError, match="pass one column"):
        tiny("bpe").encode_flat(table({"text": ["a", "b"]}))


@needs_limits
@pytest.mark.parametrize("kind", KINDS)
def test_thirty_megabytes_with_offsets_fit_in_eight_gigabytes(kind, tmp_path):
    tokenizer, text = tiny(kind), "\n".join(LINES)
    tokenizer.save_pretrained(tmp_path / "saved")
    options = {"truncation": True, "max_length": 512, "return_offsets_mapping": True}
    call = f"load('saved')({text!r} * {30_000_000 // len(text)}, **{options})"
    code = f"{LIMITED}    report({call}.offset_mapping)"
    expected = tokenizer(text * 20, **options).offset_mapping
    assert run_fresh(code, tmp_path, keep_package=True, HFTOK_THREADS="2") == list(map(list, expected))


@needs_limits
def test_a_line_that_outgrows_the_memory_gets_one_line_that_says_so(tmp_path):
    tiny("bpe").save_pretrained(tmp_path / "saved")
    (tmp_path / "line.txt").write_text("qz" * 40_000_000)
    code = f"""{LIMITED}
    import contextlib, io
    from hf_tokenizers_ext.cli import main
    sys.argv[1:] = "encode saved --data line.txt --out shards".split()
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            main()
        except SystemExit as ended:
            report([ended.code, errors.getvalue()])
    """
    status, message = run_fresh(code, tmp_path, keep_package=True, keep_torch=True, HFTOK_THREADS="2")
    assert status == 2 and "80 MB with no place to cut" in message and "Traceback" not in message
