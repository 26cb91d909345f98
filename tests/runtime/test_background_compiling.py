"""The life of the process that compiles, tried on a small kernel."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from hf_tokenizers_ext.runtime.jit import self_check

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks processes up in /proc")

SMALL = """
import os, sys, time
from hf_tokenizers_ext.runtime.jit import background
from hf_tokenizers_ext.runtime.jit.compiler import kernel

if sys.argv[0] == "-c" and len(sys.argv) > 2:  # the compiler
    with open("compilers", "a") as file:
        print(os.getpid(), file=file)
    print("noise", end=""), print("noise", file=sys.stderr)
    exec(os.environ.get("IN_COMPILER", ""))

@kernel
def double(number):
    return 2 * number

def attempt():
    return background.if_ready(lambda: double(21), "owner", lambda: [lambda: double(0)])

def wait_for(result):
    while not (value := result()):
        time.sleep(0.01)
    return value

def compiler_has_started():
    return os.path.exists("compilers") and os.path.getsize("compilers")
"""


@pytest.fixture
def start(tmp_path):
    def start(program, **environment):
        defaults = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "HFTOK_ENGINE": ""}
        return subprocess.Popen(
            [sys.executable, "-c", "from small import *\n" + textwrap.dedent(program)],
            cwd=tmp_path,
            env=os.environ | defaults | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    (tmp_path / "small.py").write_text(SMALL)
    return start


def output(process):
    return process.communicate(timeout=300)[0]


def compilers(tmp_path):
    return (tmp_path / "compilers").read_text().split()


def is_running(pid):
    try:
        return "(zombie)" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_sixteen_workers_share_one_compiler_and_a_later_start_needs_none(start, tmp_path):
    forking = """
        import numba.core.registry  # once, to save time
        for _ in range(16):
            if not os.fork():
                os._exit(wait_for(attempt) != 42)
        print({os.wait()[1] for _ in range(16)})
    """
    assert output(start(forking)) == "{0}\n"
    assert output(start("print(attempt())")) == "42\n"
    assert len(compilers(tmp_path)) == 1


def test_a_kernel_outside_the_engine_does_not_wait_for_numba_either(start):
    program = """
        decode = lambda: background.as_allowed(lambda: double(21))
        print(decode(), "numba" in sys.modules, wait_for(decode))
    """
    assert output(start(program)) == "None False 42\n"


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_the_compiler_ends_with_its_parent_even_if_a_fork_lives_on(start, tmp_path, ending):
    program = f"""
        print(attempt(), "numba" in sys.modules, flush=True)
        wait_for(compiler_has_started)
        if not os.fork():
            os.closerange(1, 3), time.sleep(300)
        {ending}
    """
    process = start(program, IN_COMPILER="time.sleep(300)", PYTHONWARNINGS="ignore::DeprecationWarning")
    assert output(process) == "None False\n"
    deadline = time.monotonic() + 60
    while is_running(*compilers(tmp_path)):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGKILL)


def test_ctrl_c_and_a_fork_leave_the_compiling_alone_where_nothing_is_writable(start):
    program = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        attempt(), wait_for(compiler_has_started)
        try:
            os.killpg(0, signal.SIGINT), time.sleep(300)
        except KeyboardInterrupt:
            if not os.fork():
                os._exit(wait_for(attempt) != 42)
            print(wait_for(attempt), os.waitpid(0, 0)[1])
    """
    nowhere = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": os.devnull}
    assert output(start(program, **nowhere, PYTHONWARNINGS="ignore::DeprecationWarning")) == "42 0\n"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "ended with status -9"),
        ("import numba.core.serialize as moved; del moved.dumps", "numba fails with AttributeError"),
    ],
)
def test_a_compiler_that_fails_costs_one_warning(start, fault, cause):
    program = """
        attempt(), wait_for(lambda: background._background.failure)
        print(attempt(), attempt())
    """
    printed = output(start(program, IN_COMPILER=fault, PYTHONWARNINGS="always::RuntimeWarning"))
    assert printed.count("RuntimeWarning") == 1
    assert cause in printed and printed.endswith("None None\n")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("sys.modules['numba'] = None", "ModuleNotFoundError"),
        ("os.environ['NUMBA_DISABLE_JIT'] = '1'", "NUMBA_DISABLE_JIT is set"),
    ],
    ids=["missing", "disabled"],
)
def test_the_first_call_warns_of_a_numba_that_is_missing_or_disabled(start, fault, cause):
    """Such a machine's cache stays empty, and a short program would end before a compiler had failed."""
    printed = output(start(f"{fault}; print(attempt(), background._background.thread)"))
    assert printed.count("RuntimeWarning") == 1
    assert cause in printed and printed.endswith("None None\n")


@pytest.mark.parametrize("field", ["TYPE_FIELD", "FIRST_SLOT", "LIST_ITEMS"])
@pytest.mark.parametrize("error", [-8, 8, 1 << 46])
def test_the_self_check_finds_another_layout_without_crashing(monkeypatch, field, error):
    check = self_check.broken_assumption.__wrapped__
    assert check() is None
    monkeypatch.setattr(self_check, field, getattr(self_check, field) + error)
    assert "in another place" in check()
