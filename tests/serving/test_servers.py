"""The plugin, as vLLM's and SGLang's own modules find it and use it. Each server runs in a new process."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.runtime.fresh_process import folder_from

SERVERS = folder_from("HFTOK_SERVERS", "the Python files of vLLM and SGLang; .ci/fetch_servers makes one")
PROJECT = Path(__file__).parents[2]

pytestmark = [pytest.mark.kernels_only, pytest.mark.parametrize("server", ["vllm", "sglang"])]


@pytest.fixture(scope="module")
def run(torch, tmp_path_factory):
    @cache
    def run(server, patch):
        folder = tmp_path_factory.mktemp(server)
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("HFTOK_PATCH")
        }
        environment |= {"PYTHONPATH": SERVERS, "VLLM_NO_USAGE_STATS": "1"}
        done = subprocess.run(
            [sys.executable, "-m", "tests.serving.as_server", server, folder / "report.json"],
            cwd=PROJECT,
            env=environment | ({"HFTOK_PATCH": "1"} if patch else {}),
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr
        return SimpleNamespace(
            **json.loads((folder / "report.json").read_text()), log=done.stdout + done.stderr
        )

    return run


def test_the_variable_puts_the_server_on_the_kernels_and_the_log_says_so_once(run, server):
    patched = run(server, patch=True)
    assert patched.engine == "kernels"
    assert patched.log.count("hf_tokenizers_ext speeds up") == 1
    assert "stock backend" not in patched.log


def test_every_answer_is_the_stock_servers(run, server):
    assert run(server, patch=True).answers == run(server, patch=False).answers


def test_without_the_variable_the_server_imports_only_the_entry_point(run, server):
    stock = run(server, patch=False)
    ours = [name for name in stock.modules if name.startswith("hf_tokenizers_ext")]
    assert sorted(ours) == ["hf_tokenizers_ext", "hf_tokenizers_ext.server_plugin"]
    assert stock.engine is None and "HFTOK_PATCH" not in stock.log
