"""The lock and the staged write that saves and the compile cache share."""

import os
import signal

import pytest

from hf_tokenizers_ext.runtime.jit.staging import locked, replacing

fcntl = pytest.importorskip("fcntl")


def is_free(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


@pytest.mark.parametrize("lock_file", ["", "one kernel"])
def test_a_lock_lasts_as_long_as_its_block(tmp_path, lock_file):
    with locked(tmp_path / "new", lock_file) as is_locked:
        assert is_locked and not is_free(tmp_path / "new" / lock_file)
    assert is_free(tmp_path / "new" / lock_file)


def test_a_lock_ends_with_its_process_even_if_a_fork_lives_on(tmp_path):
    reading, writing = os.pipe()
    if not (holder := os.fork()):
        with locked(tmp_path):
            if not os.fork():
                os.write(writing, str(os.getpid()).encode())
                signal.pause()
            os._exit(0)
    survivor = int(os.read(reading, 20))
    try:
        os.waitpid(holder, 0)
        assert is_free(tmp_path)
    finally:
        os.kill(survivor, signal.SIGKILL)
        os.close(reading)
        os.close(writing)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "table").write_text("old")
    with pytest.raises(OSError, match="No space"), replacing(path) as staged:
        staged.write_text("half")
        raise OSError("No space left on device")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
