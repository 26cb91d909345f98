"""What the plugin does in any server."""

import json
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_tokenizers_ext.ranks import merges
from hf_tokenizers_ext.runtime.text.byte_alphabet import unspell
from hf_tokenizers_ext.server_plugin import register
from tests.kernels.vocabularies import sample_bpe
from tests.runtime.fresh_process import run_fresh

PROJECT = str(Path(__file__).parents[2])


@pytest.mark.parametrize("setting", ["", "0"])
def test_switched_off_it_imports_no_library(setting, tmp_path):
    code = """
        before = set(sys.modules)
        from hf_tokenizers_ext.server_plugin import register
        register()
        report(sorted({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))
    """
    assert run_fresh(code, tmp_path, keep_package=True, HFTOK_PATCH=setting) == ["hf_tokenizers_ext"]


def test_an_unknown_setting_is_refused(monkeypatch):
    monkeypatch.setenv("HFTOK_PATCH", "yes")
    with pytest.raises(ValueError, match="HFTOK_PATCH must be 1 or 0, not 'yes'"):
        register()


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_no_process_of_a_server_waits_for_the_compiler_and_only_the_first_logs(tmp_path):
    tokens = sorted(sample_bpe().vocab, key=sample_bpe().vocab.get)
    (tmp_path / "ranks.json").write_text(json.dumps([unspell(token).decode("latin-1") for token in tokens]))
    (tmp_path / "server.py").write_text(SERVER)
    code = """
        import multiprocessing, server

        found = [server.serve()]
        for method in "fork", "spawn":
            with multiprocessing.get_context(method).Pool(1) as daemons:
                found.append(daemons.apply_async(server.serve).get(timeout=500))
        report(found)
    """
    settings = {
        "HFTOK_PATCH": "1",
        "HFTOK_ENGINE": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": PROJECT,
    }
    found = run_fresh(code, tmp_path, keep_package=True, **settings)
    assert found == [{"engines": ["stand-in"] * 2, "logged": logged} for logged in (1, 0, 0)]


SERVER = """
import copy, sys, threading
from unittest import mock

sys.modules["torch"] = None
from transformers import AutoTokenizer

from hf_tokenizers_ext.runtime.engine import engine
from hf_tokenizers_ext.runtime.jit.compiler_process import CompilerProcess
from hf_tokenizers_ext.runtime.jit.machine_code import Build
from hf_tokenizers_ext.server_plugin import register
from tests.speeding.parity import TEXTS, results
from tests.speeding.tiktoken_classes import KimiTokenizer

CompilerProcess.compile = lambda *_: threading.Event().wait()  # The background compiler never finishes.
Build.compile = mock.Mock(side_effect=AssertionError("the server compiled a kernel itself"))
engine._SECONDS_TO_COMPILE = 0  # Every text is now so long that waiting would be quicker.

original, slow_original = AutoTokenizer.from_pretrained("openai-community/gpt2"), KimiTokenizer("ranks.json")
slow_original.save_pretrained("slow")


def serve():
    with mock.patch("logging.Logger.warning") as log:
        register()
    fast, slow = AutoTokenizer.from_pretrained("openai-community/gpt2"), KimiTokenizer.from_pretrained("slow")
    assert results(copy.deepcopy(fast)) == results(original)
    assert list(map(slow.encode, TEXTS)) == list(map(slow_original.encode, TEXTS))
    return {"engines": [fast.engine, slow.engine], "logged": log.call_count}
"""


@pytest.mark.kernels_only
@given(st.lists(st.text("abc", min_size=2, max_size=6).map(str.encode), unique=True, max_size=60))
def test_a_server_finds_the_merges_of_tiktoken_ranks_as_the_kernel_does(tokens):
    ranks = {token: rank for rank, token in enumerate([*(bytes([byte]) for byte in range(256)), *tokens])}
    with mock.patch.object(merges, "is_patient", return_value=False):
        found = merges.merges_of(ranks)
    assert found == merges.merges_of(ranks)
