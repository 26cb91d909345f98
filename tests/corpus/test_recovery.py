"""However a job is run, and however it is interrupted, it ends with the same bytes."""

import errno
import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import pytest

from hf_tokenizers_ext import TokenShards
from hf_tokenizers_ext.corpus import encode_corpus
from hf_tokenizers_ext.corpus.executor import run_tasks
from tests.corpus.samples import files_of

posix_only = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals")

JOBS = {"npy": {}, "parquet": {}, "megatron": {"shuffle": 1}, "datatrove": {}, "llmc": {}}


@pytest.fixture(scope="module", params=JOBS)
def job(request, tokenizer, corpus):
    options = {"format": request.param, "shard_bytes": 1500, **JOBS[request.param]}
    return lambda out, **more: encode_corpus(tokenizer, corpus, out, **options, **more)


@pytest.fixture(scope="module")
def expected(job, tmp_path_factory):
    out = tmp_path_factory.mktemp("expected")
    job(out)
    return files_of(out)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as cluster:
        yield cluster


def in_a_child(action):
    """The exit code of a forked process, which is spared the seconds that imports take."""
    if not (pid := os.fork()):
        try:
            action()
        except OSError as error:
            os._exit(error.errno or 1)
        finally:
            os._exit(1 if sys.exception() else 0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@pytest.mark.parametrize("threads", ["1", "5"])
def test_any_thread_count(job, expected, tmp_path, monkeypatch, threads):
    monkeypatch.setenv("HFTOK_THREADS", threads)
    job(tmp_path)
    assert files_of(tmp_path) == expected


def test_a_rerun_makes_only_what_is_missing(job, expected, tmp_path):
    manifest = job(tmp_path)
    lost, cut, flipped = (tmp_path / manifest.shards[number].files[0].name for number in (1, 2, 3))
    lost.unlink()
    cut.write_bytes(expected[cut.name][:-1])
    flipped.write_bytes(expected[flipped.name][::-1])
    with pytest.raises(ValueError, match=f"damaged: {lost.name}, {cut.name}, {flipped.name};"):
        TokenShards(tmp_path).verify()
    flipped.unlink()
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    job(tmp_path)
    rewritten = {path.name.split(".")[0] for path in tmp_path.iterdir() if path.stat().st_mtime}
    assert rewritten == {"shard-000001", "shard-000002", "shard-000003"}
    assert files_of(tmp_path) == expected


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_kill_9_at_random_moments(job, expected, tmp_path):
    def die_at(moment, out):
        """Moments are counted in operations on the output, which is where a kill can matter."""
        operations = iter(range(10**9))

        def count(event, arguments):
            touches = event in ("open", "os.rename", "os.mkdir", "os.rmdir", "os.remove")
            if touches and next(operations) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(count)
        job(out)

    chance = random.Random(0)
    kills = 0
    # Drawn here: a draw in the child would leave this generator where it was.
    while code := in_a_child(partial(die_at, chance.randrange(5 + 30 * kills), tmp_path)):
        assert code == -signal.SIGKILL
        kills += 1
        assert all(path.read_bytes() == expected[path.name] for path in tmp_path.glob("shard-*"))
    assert kills > 3
    assert files_of(tmp_path) == expected


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_writes_that_the_system_cuts_short(job, expected, tmp_path):
    import resource

    def with_limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        job(tmp_path)

    for size in (0, 900, len(expected["manifest.json"]) - 1):
        assert in_a_child(partial(with_limit, size)) == errno.EFBIG
        assert all(path.read_bytes() == expected[path.name] for path in tmp_path.glob("shard-*"))
    job(tmp_path)
    assert files_of(tmp_path) == expected


def test_a_full_disk_names_the_folder(job, expected, tmp_path, monkeypatch):
    room = iter(range(20))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=f"No space left.*{tmp_path.name}"):
        patch.setattr(os, "fsync", fsync)
        job(tmp_path)
    job(tmp_path)
    assert files_of(tmp_path) == expected


def test_two_dask_workers(job, expected, cluster, tmp_path):
    job(tmp_path, scheduler=cluster.scheduler_address)
    assert files_of(tmp_path) == expected


def test_a_divided_job_resumes_on_a_cluster(tokenizer, corpus, cluster, tmp_path):
    job = partial(encode_corpus, tokenizer, corpus, shuffle=3, validation=0.3, shard_bytes=3000)

    def stop(done, total):
        if done > 0.8 * total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job(tmp_path / "resumed", on_progress=stop)
    (tmp_path / "resumed/validation/shard-000001.ids.npy").unlink()
    first = (tmp_path / "resumed/train/shard-000000.ids.npy").stat()
    job(tmp_path / "resumed", scheduler=cluster.scheduler_address)
    job(tmp_path / "whole")
    for side in "train", "validation":
        assert files_of(tmp_path / "resumed" / side) == files_of(tmp_path / "whole" / side)
    assert (tmp_path / "resumed/train/shard-000000.ids.npy").stat().st_ino == first.st_ino


def test_dask_runs_in_other_processes_and_reports_their_errors(cluster):
    results = run_tasks(lambda base, n: (base // n, os.getpid()), 12, [1, 2, 3, 0], cluster.scheduler_address)
    quotients, pids = zip(*(next(results) for _ in range(3)), strict=True)
    assert quotients == (12, 6, 4) and os.getpid() not in pids
    with pytest.raises(ZeroDivisionError):
        next(results)


@posix_only
def test_a_killed_dask_worker(tokenizer, corpus, cluster, tmp_path):
    victims = [cluster.workers[0].pid]

    def kill_once(done, total):
        if victims:
            os.kill(victims.pop(), signal.SIGKILL)

    encode_corpus(tokenizer, corpus, tmp_path / "local", shard_bytes=1500)
    address = cluster.scheduler_address
    encode_corpus(
        tokenizer, corpus, tmp_path / "dask", shard_bytes=1500, scheduler=address, on_progress=kill_once
    )
    assert not victims and files_of(tmp_path / "dask") == files_of(tmp_path / "local")


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("death", ["kill", "terminate"])
def test_a_scheduler_without_workers_that_then_dies(tokenizer, corpus, cluster, tmp_path, death):
    tokenizer.save_pretrained(tmp_path / "tok")
    out, card, quiet = tmp_path / "out", tmp_path / "scheduler.json", {"stderr": subprocess.DEVNULL}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with running("dask", "scheduler", *local, "--port", 0, "--scheduler-file", card, **quiet) as scheduler:
        wait_for(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        flags = ["--data", corpus, "--out", out, "--shard-mb", 0.001, "--scheduler", address]
        with running("hf_tokenizers_ext", "encode", tmp_path / "tok", *flags, stderr=subprocess.PIPE) as job:
            assert job.stderr.readline().startswith("warning: waiting for a worker: the scheduler has none")
            alone = ["--no-nanny", "--nthreads", 1, "--local-directory", tmp_path]
            with running("dask", "worker", address, *local, *alone, **quiet):
                wait_for(lambda: (out / ".unfinished/receipts/0.json").exists())
                getattr(scheduler, death)()
                [line] = job.stderr.read().splitlines()
            assert line.startswith(f"error: lost the scheduler at {address}") and job.wait() == 2

    first = (out / "shard-000000.ids.npy").stat()
    encode_corpus(tokenizer, corpus, out, shard_bytes=1000, scheduler=cluster.scheduler_address)
    encode_corpus(tokenizer, corpus, tmp_path / "local", shard_bytes=1000)
    assert files_of(out) == files_of(tmp_path / "local")
    assert (out / "shard-000000.ids.npy").stat().st_ino == first.st_ino
