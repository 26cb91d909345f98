"""The engine's threads, when work fails or is interrupted."""

import gc
import subprocess
import sys
import threading
import weakref

import pytest

from hf_tokenizers_ext.runtime.engine import threads, workspace
from hf_tokenizers_ext.runtime.engine.threads import cpu_quota, share_tasks, thread_count
from tests.kernels.vocabularies import SAMPLE, engine_for, sample_bpe


def version_1(folder, quota):
    return {f"cpu/{folder}cpu.cfs_quota_us": f"{quota}\n", f"cpu/{folder}cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/pod/box\n", {"pod/box/cpu.max": "max 100000\n", "pod/cpu.max": "50000 100000\n"}, 1),
        ("0::/pod/box\n", {"pod/box/cpu.max": "400000 100000\n", "pod/cpu.max": "900000 100000\n"}, 4),
        (
            "3:cpuset:/other\n2:cpu,cpuacct:/job\n0::/\n",
            version_1("job/", 800000) | version_1("other/", 1),
            8,
        ),
        ("2:cpu,cpuacct:/docker/4f\n", version_1("", 200000), 2),  # Docker mounts the group as the root
        ("1:cpu:/\n", version_1("", -1), None),
        (None, {}, None),
    ],
)
def test_the_cpu_quota_is_the_lowest_of_the_enclosing_groups(groups, files, cores, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores


@pytest.mark.parametrize(
    ("settings", "quota", "count"),
    [
        ({}, None, 8),
        ({}, 3, 3),
        ({}, 12, 8),
        ({"RAYON_NUM_THREADS": "5"}, 3, 5),
        ({"RAYON_NUM_THREADS": "0"}, 3, 3),
        ({"RAYON_NUM_THREADS": "many"}, None, 8),
        ({"RAYON_NUM_THREADS": "5", "HFTOK_THREADS": "64"}, 3, 64),
        ({"RAYON_NUM_THREADS": "5", "TOKENIZERS_PARALLELISM": "false"}, 3, 1),
    ],
)
def test_settings_come_before_the_quota_and_the_affinity(settings, quota, count, monkeypatch):
    monkeypatch.setattr(threads.os, "environ", settings)
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(threads, "cpu_quota", lambda: quota)
    assert thread_count() == count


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
@pytest.mark.parametrize("count", ["1", "3"])
@pytest.mark.parametrize("method", ["encode_flat", "encode_lists", "encode_aligned"])
def test_a_batch_that_fails_frees_its_arrays_without_the_collector(method, count, monkeypatch):
    encode, alive, make = getattr(engine_for(sample_bpe(), {}), method), weakref.WeakSet(), workspace.Chunk
    encode([SAMPLE] * 3000)
    monkeypatch.setenv("HFTOK_THREADS", count)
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
