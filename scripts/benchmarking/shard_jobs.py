"""From a file to ids on disk: against gigatoken, against `encode_flat`, and the share that holds the GIL."""

import os
import resource
import sys
import threading
import time
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .cells import Cell, Goal
from .engines import import_engine
from .jobs import COMPARING_IDS, WARM_UP, Figures
from .timing import memory_gauge, timed

FILES = {"linux.jsonl": 2, "linux.parquet": 2, "linux.jsonl.zst": 2, "English.jsonl": 1.5}
FLAT_BATCH_BYTES = 32 << 20

CELLS = [
    Cell(
        f"files to shards: {vocabulary}, {file}",
        {
            "ours": ("shard_jobs.ours", vocabulary, file),
            "gigatoken": ("shard_jobs.gigatoken", vocabulary, file),
            **({"encode_flat": ("shard_jobs.in_memory", vocabulary, file)} if file == "linux.jsonl" else {}),
        },
        [
            Goal("s", ["gigatoken"], at_least=lead),
            *([Goal("s", ["encode_flat"], at_least=0.75)] if file == "linux.jsonl" else []),
        ],
    )
    for vocabulary in ("Qwen 3.5", "gpt2")
    for file, lead in FILES.items()
]
CELLS += [
    Cell(
        f"threads: the serial share, a shard job on {file}",
        {"ours": ("shard_jobs.serial_share", file), "the whole job": ("scaling.whole_call",)},
        [Goal("%", ["the whole job"], at_most=0.01)],
    )
    for file in ("linux.jsonl", "linux.parquet")
]


def ours(vocabulary: str, file: str) -> Figures:
    """The job also checks its rows, ends each with EOS if there is one, and takes a checksum of each file."""
    corpus, tokenizer = import_module("hf_tokenizers_ext.corpus"), _tokenizer(vocabulary)
    # gigatoken reads a special token in a document as that token.
    options = {
        "eos": tokenizer.eos_token is not None,
        "split_special_tokens": False,
    }
    with TemporaryDirectory(dir=".") as folder:
        _tiny_read(Path(folder))
        peak = memory_gauge()
        seconds, _ = timed(lambda: corpus.encode_corpus(tokenizer, file, f"{folder}/out", **options))
        figures = {"s": seconds, "MB": peak()}
        rows = (row[: len(row) - options["eos"]] for row in corpus.TokenShards(f"{folder}/out"))
        return figures | {"ids": _checksum(rows) if COMPARING_IDS else []}


def gigatoken(vocabulary: str, file: str) -> Figures:
    """`encode_files`, and then the two arrays of an `npy` shard, of the same types and as safely on disk."""
    library, awkward = import_engine("gigatoken"), import_module("awkward")
    tokenizer = library.Tokenizer(f"{vocabulary}/tokenizer.json")
    tokenizer.encode_batch(WARM_UP)
    source = (library.ParquetFileSource if file.endswith(".parquet") else library.JsonlFileSource)([file])
    id_type = np.uint16 if tokenizer.vocab_size <= 1 << 16 else np.uint32

    def run(folder: str) -> tuple[np.ndarray, np.ndarray]:
        rows = awkward.to_layout(tokenizer.encode_files(source))
        ids, offsets = np.asarray(rows.content.data), np.asarray(rows.offsets.data)
        for name, array in ("ids", ids.astype(id_type, copy=False)), ("offsets", offsets):
            with open(f"{folder}/{name}.npy", "wb") as out:
                np.save(out, array)
                out.flush()
                os.fsync(out.fileno())
        return ids, offsets

    with TemporaryDirectory(dir=".") as folder:
        peak = memory_gauge()
        seconds, (ids, offsets) = timed(lambda: run(folder))
    figures = {"s": seconds, "MB": peak()}
    # A job skips blank rows, of which the large corpus has some.
    rows = (row for row in np.split(ids, offsets[1:-1]) if len(row) > 9 or tokenizer.decode(row).strip())
    return figures | {"ids": _checksum(rows) if COMPARING_IDS else []}


def in_memory(vocabulary: str, file: str) -> Figures:
    """`encode_flat` on the same documents, as Arrow arrays that are in memory already."""
    pa, tokenizer = import_module("pyarrow"), _tokenizer(vocabulary)
    arrays = list(import_module("hf_tokenizers_ext.corpus").read_batches(file))
    step = FLAT_BATCH_BYTES * len(arrays) // sum(array.nbytes for array in arrays)
    batches = [pa.chunked_array(arrays[start : start + step]) for start in range(0, len(arrays), step)]
    return {"s": timed(lambda: [len(tokenizer.encode_flat(batch)[0]) for batch in batches])[0]}


def serial_share(file: str) -> Figures:
    """The share of a job on one thread in which it holds the GIL, or has no task under way.

    A probe sleeps for a millisecond at a time. If the GIL is taken when it wakes, it must sleep once more,
    which Linux counts. That works for Arrow's and hashlib's code as well as for ours.
    """
    os.environ["HFTOK_THREADS"] = "1"
    sys.setswitchinterval(1)
    corpus, tokenizer = import_module("hf_tokenizers_ext.corpus"), _tokenizer("gpt2")
    samples, finished = list[bool](), threading.Event()

    def probe() -> None:
        while not finished.is_set():
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            time.sleep(0.001)
            has_waited = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw > before + 1
            has_task = any(thread.name.startswith("hftok-task") for thread in threading.enumerate())
            samples.append(has_waited or not has_task)

    with TemporaryDirectory(dir=".") as folder, ThreadPoolExecutor(1) as pool:
        _tiny_read(Path(folder))
        pool.submit(probe)
        try:
            corpus.encode_corpus(tokenizer, file, f"{folder}/out")
        finally:
            finished.set()
    return {"%": 100 * sum(samples) / len(samples)}


def _tokenizer(vocabulary: str) -> Any:
    tokenizer = import_engine("ours").load(vocabulary)
    tokenizer.encode_flat(import_module("pyarrow").array(WARM_UP))
    return tokenizer


def _tiny_read(folder: Path) -> None:
    """Load the kernel for JSON, as the tiny call loads the others."""
    (folder / "tiny.jsonl").write_text('{"text": "One tiny row."}')
    list(import_module("hf_tokenizers_ext.corpus").read_batches(folder / "tiny.jsonl"))


def _checksum(rows: Iterable[np.ndarray]) -> list[int]:
    checksum = 0
    for row in rows:
        checksum = zlib.crc32(row.astype(np.uint32).tobytes() + b"|", checksum)
    return [checksum]
