"""The engine's threads, when work fails or is interrupted."""

import gc
import subprocess
import sys
import threading
import weakref

import pytest

from hf_tokenizers_ext.runtime.engine import workspace
from hf_tokenizers_ext.runtime.engine.threads import share_tasks
from tests.kernels.vocabularies import SAMPLE, engine_for, sample_bpe


def test_every_task_runs_once_and_the_threads_are_used_again():
    def run():
        done, all_began = [[] for _ in range(4)], threading.Barrier(4, timeout=60)
        share_tasks(500, done, lambda own, task: own.append(task) or len(own) > 1 or all_began.wait())
        assert sorted(task for own in done for task in own) == list(range(500))
        return {thread for thread in threading.enumerate() if thread.name == "hftok"}

    assert run() == run() == run()


def test_the_earliest_failure_is_raised():
    def fail_from_seven(_, task):
        if task >= 7:
            raise IndexError(task)

    with pytest.raises(IndexError, match=r"^7$"):
        share_tasks(100, [None] * 3, fail_from_seven)


@pytest.mark.kernels_only
@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("method", ["encode_flat", "encode_lists", "encode_aligned"])
def test_a_batch_that_fails_frees_its_arrays_without_the_collector(method, threads, monkeypatch):
    encode, alive, make = getattr(engine_for(sample_bpe(), {}), method), weakref.WeakSet(), workspace.Chunk
    encode([SAMPLE] * 3000)
    monkeypatch.setenv("HFTOK_THREADS", threads)
    monkeypatch.setattr(workspace, "Chunk", lambda: alive.add(made := make()) or made)
    gc.disable()
    try:
        for _ in range(5):
            with pytest.raises(ValueError, match="lone surrogate"):
                encode([SAMPLE] * 3000 + ["\ud800"])
        assert not alive
    finally:
        gc.enable()


def test_the_process_ends_wherever_ctrl_c_interrupts_the_caller():
    program = """if True:
        import itertools, sys
        from hf_tokenizers_ext.runtime.engine import threads

        for moment in itertools.count():
            threads._pool.cache_clear()  # so that threads have to start
            events = itertools.count()

            def interrupt(*_):
                if next(events) == moment:
                    raise KeyboardInterrupt

            try:
                sys.setprofile(interrupt)
                threads.share_tasks(4, [[], [], []], list.append)
                sys.setprofile(None)
                break
            except (KeyboardInterrupt, RuntimeError):
                threads.share_tasks(4, done := [[], [], []], list.append)
                assert sorted(sum(done, [])) == [0, 1, 2, 3]
        print(moment)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and int(done.stdout) > 20, done.stderr
