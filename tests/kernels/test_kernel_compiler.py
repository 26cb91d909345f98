"""The compile cache, tried on a small kernel beside copies of the compiler, as in a saved folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hf_tokenizers_ext import runtime

HELPER = """
from .jit.compiler import inlined

@inlined
def offset():
    return {}
"""
KERNEL = """
from .helper import offset
from .jit.compiler import kernel
from .jit.structs import Int32s, Struct

class Numbers(Struct):
    values: Int32s

@kernel
def read(numbers, index):
    return numbers.values[index] + offset()
"""
PROGRAM = """
import importlib, json, sys
import numpy as np
from numba.core import event

results = []
with event.install_recorder("numba:compile") as compilations:
    for folder in sys.argv[2:]:
        module = importlib.import_module(folder + ".reading")
        try:
            numbers = module.Numbers(values=np.arange(9, dtype="i4")[3:6])
            results.append(module.read(numbers, int(sys.argv[1])))
        except IndexError:
            results.append("out of bounds")
print(json.dumps([results, bool(compilations.buffer)]))
"""


def make_folder(path, offset=10):
    path.mkdir(exist_ok=True)
    shutil.copytree(Path(runtime.__file__).with_name("jit"), path / "jit", dirs_exist_ok=True)
    (path / "helper.py").write_text(HELPER.format(offset))
    (path / "reading.py").write_text(KERNEL)


@pytest.fixture
def start(tmp_path):
    def start(*folders, index=0, **environment):
        defaults = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": "0"}
        command = [sys.executable, "-B", "-c", PROGRAM, str(index), *folders]
        return subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | defaults | environment, stdout=subprocess.PIPE
        )

    make_folder(tmp_path / "first")
    return start


def outcome(process):
    """The kernels' results, and whether anything was compiled."""
    return json.loads(process.communicate()[0])


def test_a_second_folder_compiles_nothing_and_a_changed_helper_is_never_stale(start, tmp_path):
    assert outcome(start("first")) == [[13], True]
    (tmp_path / "first").rename(tmp_path / "second")
    assert outcome(start("second")) == [[13], False]
    make_folder(tmp_path / "second", offset=20)
    assert outcome(start("second")) == [[23], True]
    make_folder(tmp_path / "third")
    assert outcome(start("second", "third")) == [[23, 13], False]


def test_processes_that_start_at_once_compile_a_kernel_once(start):
    outcomes = [outcome(process) for process in [start("first") for _ in range(4)]]
    assert sorted(outcomes) == [[[13], False]] * 3 + [[[13], True]]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:40], lambda data: data[:1000] + bytes(4096) + data[5096:], lambda data: b"garbage"],
    ids=["cut short", "a page of zeros", "garbage"],
)
def test_a_damaged_cache_is_compiled_again(start, tmp_path, damage):
    outcome(start("first"))
    (file,) = (tmp_path / "cache").rglob("*.kernel")
    file.write_bytes(damage(file.read_bytes()))
    assert outcome(start("first")) == [[13], True]
    assert outcome(start("first")) == [[13], False]


def test_a_kernel_that_only_moved_is_not_compiled_again(start, tmp_path):
    outcome(start("first"))
    (tmp_path / "first/reading.py").write_text(HELPER.format(10) + KERNEL.replace("from .helper", "# "))
    assert outcome(start("first")) == [[13], False]


def test_kernels_run_where_nothing_is_writable(start):
    assert outcome(start("first", NUMBA_CACHE_DIR=os.devnull, HOME=os.devnull)) == [[13], True]


def test_bounds_checks_are_never_answered_from_unchecked_code(start):
    assert outcome(start("first", index=3))[0] == [16]
    for index in 3, -1:
        assert outcome(start("first", index=index, NUMBA_BOUNDSCHECK="1"))[0] == ["out of bounds"]


def run_program(tmp_path, program):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": "0"}
    subprocess.run([sys.executable, "-B", "-c", program], cwd=tmp_path, env=environment, check=True)


def test_an_upgrade_between_import_and_first_use_leaves_no_stale_code(start, tmp_path):
    source = tmp_path / "first/reading.py"
    source.write_text(KERNEL.replace("+ offset()", "+ STEP") + "STEP = 1\n")
    upgrade = f"path = Path({str(source)!r}); path.write_text(path.read_text().replace('= 1', '= 2'))"
    first_use = "assert read(Numbers(values=[3]), 0) == 4"
    run_program(tmp_path, f"from pathlib import Path; from first.reading import *; {upgrade}; {first_use}")
    assert outcome(start("first"))[0] == [5]


FORK_WHILE_COMPILING = """
import gc, os, signal, threading
from numba.core import event
from first.reading import Numbers, read

compiling = threading.Event()

class Watcher(event.Listener):
    on_start = on_end = lambda self, _: compiling.set()

event.register("numba:compile", Watcher())
threading.Thread(target=read, args=(Numbers(values=[3]), 0)).start()
compiling.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(read(Numbers(values=[3]), 0) != 13 or not gc.isenabled())
assert os.wait()[1] == 0
"""


@pytest.mark.usefixtures("start")
def test_a_child_forked_while_another_thread_compiles_can_run_kernels(tmp_path):
    run_program(tmp_path, FORK_WHILE_COMPILING)


FORK_WHILE_FREEING = """
import os, signal, threading
from llvmlite.binding import ffi
from first.reading import Numbers, read

freeing = threading.Thread(target=ffi.lib._lock.__enter__)  # as if the fork had caught it there
freeing.start()
freeing.join()
if not os.fork():
    signal.alarm(60)
    os._exit(read(Numbers(values=[3]), 0) != 13)
os._exit(os.wait()[1] != 0)
"""


@pytest.mark.usefixtures("start")
def test_a_child_forked_while_another_thread_frees_llvms_objects_can_run_kernels(tmp_path):
    run_program(tmp_path, FORK_WHILE_FREEING)


FREE_WHILE_FORKS_WAIT = """
import gc
from llvmlite.binding import ffi
from first.jit.machine_code import numba_lock
from first.reading import Numbers, read

guarded = []
ffi.register_lock_callback(lambda: guarded.append(numba_lock._is_owned()), lambda: None)
read(Numbers(values=[3]), 0)
gc.collect(0)
assert guarded and all(guarded), guarded.count(False)
"""


@pytest.mark.usefixtures("start")
def test_the_garbage_of_a_compilation_is_freed_while_forks_wait(tmp_path):
    run_program(tmp_path, FREE_WHILE_FORKS_WAIT)
