"""Which engine answers. That both give the same is tested by running the suite with `--engine stand-in`."""

import compileall
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest

import hf_tokenizers_ext
from hf_tokenizers_ext import PipelineTokenizer
from hf_tokenizers_ext.runtime.engine import engine, stand_in
from hf_tokenizers_ext.runtime.jit.machine_code import KernelsUnavailable
from tests.kernels.vocabularies import bpe_from, engine_for
from tests.runtime.fresh_process import run_fresh
from tests.runtime.tiny_tokenizers import KINDS, LINES, bpe_backend, tiny

PACKAGE = Path(hf_tokenizers_ext.__file__).parent
TEXTS = [*LINES, "", " déjà vu</s> 漢字🙂\t\n[SEP]"] * 2
RESULTS = """
def results(tokenizer, texts):
    batch = tokenizer(texts, return_offsets_mapping=True)
    ids = tokenizer(texts)["input_ids"]
    words = [batch.word_ids(row) for row in range(len(texts))]
    plain = tokenizer.encode(texts[-1], split_special_tokens=True)
    return json.loads(json.dumps([dict(batch), ids, words, plain, tokenizer.batch_decode(ids)]))
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder of each class, and what the kernels make of the texts."""
    folder, names = tmp_path_factory.mktemp("saved"), {"json": json}
    exec(RESULTS, names)
    tokenizers = {kind: tiny(kind) for kind in KINDS} | {
        "any": PipelineTokenizer(tokenizer_object=bpe_backend())
    }
    for name, tokenizer in tokenizers.items():
        tokenizer.save_pretrained(folder / name)
        assert tokenizer.engine == "kernels"
    return folder, {name: names["results"](tokenizer, TEXTS) for name, tokenizer in tokenizers.items()}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("sys.modules['numba'] = sys.modules['llvmlite'] = None", "ModuleNotFoundError"),
        ("import os; os.environ['NUMBA_DISABLE_JIT'] = '1'", "NUMBA_DISABLE_JIT is set"),
        ("import numba.core.compiler as moved; del moved.CompileResult._rebuild", "_rebuild"),
        ("sys.byteorder = 'big'", "little-endian"),
    ],
    ids=["missing", "disabled", "changed", "another interpreter"],
)
def test_folders_outlive_numba(saved, fault, cause):
    folder, expected = saved
    program = f"""{RESULTS}
import warnings
from transformers import AutoTokenizer
{fault}
found, warned = {{}}, []
for name in {list(expected)}:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=True)
        found[name] = results(tokenizer, {TEXTS})
        assert tokenizer.engine == "stand-in"
    warned.append([str(each.message) for each in caught if each.category is RuntimeWarning])
report([found, warned])
"""
    found, warned = run_fresh(program, folder, HFTOK_ENGINE="")
    assert found == expected
    for (warning,) in warned:
        assert cause in warning and "upgrade numba" in warning


@pytest.mark.parametrize("form", ["zip", "pyc"])
def test_a_package_without_source_files_runs_on_the_stand_in(saved, form, tmp_path):
    folder, expected = saved
    home = tmp_path / "home"
    shutil.copytree(PACKAGE, home / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    if form == "pyc":
        compileall.compile_dir(home, legacy=True, quiet=1)
    else:
        shutil.make_archive(home, "zip", home)
    for source in home.rglob("*.py"):
        source.unlink()
    program = f"""{RESULTS}
import warnings
sys.path.insert(0, {str(home) + ".zip" * (form == "zip")!r})
from hf_tokenizers_ext import load
with warnings.catch_warnings(record=True) as caught:
    tokenizer = load("bpe")
    found = [results(tokenizer, {TEXTS}), tokenizer.engine]
report([found, [str(each.message) for each in caught if each.category is RuntimeWarning]])
"""
    found, (warning,) = run_fresh(program, folder, keep_package=True, HFTOK_ENGINE="")
    assert found == [expected["bpe"], "stand-in"] and ".py files cannot be read" in warning


def test_forced_kernels_raise_where_they_cannot_run(saved):
    program = "from hf_tokenizers_ext import load; import sys; sys.modules['numba'] = None; load('bpe')('a')"
    done = subprocess.run([sys.executable, "-c", program], cwd=saved[0], capture_output=True, text=True)
    assert "KernelsUnavailable: numba fails with ModuleNotFoundError" in done.stderr


@pytest.mark.slow
def test_a_stream_of_calls_moves_to_the_kernels_by_itself(saved, tmp_path):
    folder, expected = saved
    program = f"""{RESULTS}
import time, warnings
warnings.filterwarnings("error", "the tokenizer's kernels cannot run")  # or the loop would never end
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained("bpe", trust_remote_code=True)
first = results(tokenizer, {TEXTS})
engines = [tokenizer.engine, "numba" in sys.modules]
while engines[-1] != "kernels":
    engines.append(tokenizer.engine)
    assert results(tokenizer, {TEXTS}) == first
    time.sleep(0.05)
assert tokenizer.engine == "kernels"  # no call found a kernel that the rehearsals had missed
report([first, engines[:2]])
"""
    found = run_fresh(program, folder, HFTOK_ENGINE="", NUMBA_CACHE_DIR=str(tmp_path))
    assert found == [expected["bpe"], ["stand-in", False]]


def test_a_call_waits_only_if_it_is_large_or_needs_the_kernels(monkeypatch):
    waited = []
    monkeypatch.setenv("HFTOK_ENGINE", "")
    monkeypatch.setattr(engine, "if_ready", lambda *_: None)
    monkeypatch.setattr(engine, "if_possible", lambda work: waited.append(True) or work())
    tokenizer = tiny("unigram")
    ids = tokenizer.encode_flat(iter(LINES))[0].tolist()
    assert tokenizer.encode_flat(pa.array(LINES))[0].tolist() == ids
    assert (waited, tokenizer.engine) == ([], "stand-in")
    assert tokenizer.decode_bytes(tokenizer.encode_bytes(b"\xff")) == b"\xff"
    assert tokenizer.encode_flat(LINES * 50_000)[0][: len(ids)].tolist() == ids
    assert waited == [True, True]


def test_a_text_on_which_the_stock_backend_gives_up_waits_for_the_kernels(monkeypatch):
    monkeypatch.setenv("HFTOK_ENGINE", "")
    monkeypatch.setattr(engine, "if_ready", lambda *_: None)
    text = "a" * 60 + "cb"  # Oniguruma stops backtracking on it
    assert engine_for(bpe_from([], pattern="a?" * 40 + "b"), {}).encode_one(text) == list(text.encode())


@pytest.mark.parametrize("library", [None, SimpleNamespace(__version__="1.0.1")], ids=["none", "too new"])
def test_without_a_stock_backend_the_stand_in_declines(library, monkeypatch):
    monkeypatch.setenv("HFTOK_ENGINE", "")
    monkeypatch.setattr(engine, "if_ready", lambda *_: None)
    monkeypatch.setattr(stand_in, "stock_library", stand_in.stock_library.__wrapped__)
    waiting = engine_for(bpe_from([(b"a", b"b")]), {})
    monkeypatch.setitem(sys.modules, "tokenizers", library)
    assert (waiting.encode_one("abc"), waiting.name) == ([256, ord("c")], "kernels")


def test_the_forced_stand_in_names_what_it_cannot_do(monkeypatch):
    monkeypatch.setenv("HFTOK_ENGINE", "stand-in")
    with pytest.raises(KernelsUnavailable, match="bytes that are not UTF-8, but HFTOK_ENGINE is stand-in"):
        tiny("bpe").encode_bytes(b"\xff")
    monkeypatch.setenv("HFTOK_ENGINE", "rust")
    with pytest.raises(ValueError, match="must be kernels or stand-in"):
        tiny("bpe").encode("a")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_the_stand_in_goes_on_after_a_fork(saved):
    folder, expected = saved
    program = f"""
        import os, signal
        from hf_tokenizers_ext import load
        tokenizer = load("bpe")
        tokenizer({TEXTS})
        if not os.fork():
            signal.alarm(30)
            os._exit(tokenizer({TEXTS})["input_ids"] != {expected["bpe"][1]})
        report(os.wait()[1])
    """
    settings = {"HFTOK_ENGINE": "stand-in", "TOKENIZERS_PARALLELISM": "true", "HFTOK_THREADS": "2"}
    assert run_fresh(program, folder, keep_package=True, **settings) == 0


def test_hftok_compile_leaves_nothing_to_compile(saved):
    done = subprocess.run(
        [sys.executable, "-m", "hf_tokenizers_ext", "compile"], capture_output=True, text=True
    )
    assert "kernels are in" in done.stdout, done.stderr
    folder, expected = saved
    program = f"""{RESULTS}
from transformers import AutoTokenizer
tokenizers = [AutoTokenizer.from_pretrained(name, trust_remote_code=True) for name in {list(expected)}]
report([results(tokenizer, {TEXTS}) and tokenizer.engine for tokenizer in tokenizers])
"""
    assert run_fresh(program, folder, HFTOK_ENGINE="") == ["kernels"] * len(expected)
