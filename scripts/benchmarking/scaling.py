"""Long jobs on many cores: speed on 900 MB, the gain from a second thread, and the serial share of a call."""

import hashlib
import os
import zlib
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from operator import itemgetter
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .cells import Cell, Goal
from .engines import flat
from .jobs import COMPARING_IDS, WARM_UP, Figures
from .timing import megabytes, read_lines, timed

_BEFORE_THE_THREADS = {"measure"}
_LARGE = "900 MB"
_DOCUMENTS = 2000  # A batch of the large corpus has this many documents.

CELLS = [
    *(
        Cell(
            f"900 MB in memory: {vocabulary}",
            {engine: ("scaling.long_job", engine, vocabulary) for engine in ("ours", "gigatoken")},
            [Goal("MB/s", ["gigatoken"], at_least=1.5), Goal("MB/s, warm", ["gigatoken"], at_least=1.25)],
        )
        for vocabulary in ("Qwen 3.5", "gpt2")
    ),
    *(
        Cell(
            f"threads: two against one, {corpus}",
            {engine: ("scaling.scaling", engine, corpus) for engine in ("ours", "compute loop")},
            [Goal("×", ["compute loop"], at_least=0.9)],
        )
        for corpus in (_LARGE, "English")
    ),
    *(
        Cell(
            f"threads: the serial share, {corpus}, {kind}",
            {"ours": ("scaling.serial_share", corpus, kind), "the whole call": ("scaling.whole_call",)},
            [Goal("%", ["the whole call"], at_most=share)],
        )
        for corpus, shares in ((_LARGE, (0.03, 0.01)), ("English", (0.1, 0.03)))
        for kind, share in zip(("str", "Arrow"), shares, strict=True)
    ),
]


def _texts(corpus: str) -> list[str]:
    if corpus == _LARGE:
        return pq.read_table("linux.parquet")["text"].to_pylist()
    return read_lines(Path(f"{corpus}.txt"))


def _batches(corpus: str) -> list[list[str]]:
    texts = _texts(corpus)
    size = _DOCUMENTS if corpus == _LARGE else len(texts)
    return [texts[start : start + size] for start in range(0, len(texts), size)]


def _speed(encode: Callable[[list[str]], object], batches: list[list[str]]) -> float:
    """Each result is freed before the next call, as a job that has written it would."""
    return sum(map(megabytes, batches)) / timed(lambda: deque(map(encode, batches), maxlen=0))[0]


def long_job(engine: str, vocabulary: str) -> Figures:
    """A first pass over the large corpus, and a second over its middle third."""
    encode, batches = flat(engine, Path(vocabulary)).encode, _batches(_LARGE)
    encode(WARM_UP)
    middle = batches[len(batches) // 3 : 2 * len(batches) // 3]
    figures = {"MB/s": _speed(encode, batches), "MB/s, warm": _speed(encode, middle)}
    ids_of = itemgetter(0) if engine == "ours" else import_module("awkward").flatten
    compared = batches if COMPARING_IDS else []
    return figures | {"ids": [zlib.crc32(np.asarray(ids_of(encode(batch))).data) for batch in compared]}


def scaling(engine: str, corpus: str) -> Figures:
    """The speed-up from a second thread, of a first pass or of a loop that only computes."""
    batches, speeds = _batches(corpus) if engine == "ours" else [], {}
    for threads in 1, 2:
        os.environ["HFTOK_THREADS"] = str(threads)
        if engine == "ours":
            encode = flat(engine, Path("gpt2")).encode
            encode(WARM_UP)
            speeds[threads] = _speed(encode, batches)
        else:
            with ThreadPoolExecutor(threads) as pool:
                hashing = partial(hashlib.pbkdf2_hmac, "sha512", b"", b"")  # Hashing releases the GIL.
                speeds[threads] = 1 / timed(lambda: list(pool.map(hashing, [20_000] * 16)))[0]  # noqa: B023
    return {"×": speeds[2] / speeds[1]}


def serial_share(corpus: str, kind: str) -> Figures:
    """The share of one call, on one thread, that is spent under the GIL or before threads would start."""
    from hf_tokenizers_ext.runtime.jit.compiler import ENTRY_POINTS

    os.environ["HFTOK_THREADS"] = "1"
    lines, encode = _texts(corpus), flat("ours", Path("gpt2")).encode
    given: Callable[[list[str]], Any] = pa.array if kind == "Arrow" else list
    encode(given([WARM_UP[0] + "x" * 99]))
    texts, shared = given(lines), list[float]()

    def clocked(kernel: Callable[..., object], *arguments: object) -> object:
        start = perf_counter()
        result = kernel(*arguments)
        shared.append(perf_counter() - start)
        return result

    for entry_point in ENTRY_POINTS:
        if entry_point.options.get("nogil") and entry_point.function.__name__ not in _BEFORE_THE_THREADS:
            entry_point.__setstate__((clocked, (entry_point.func,), None, vars(entry_point)))
    np.copyto = partial(clocked, np.copyto)  # type: ignore[assignment]
    seconds, _ = timed(partial(encode, texts))
    return {"%": 100 * (1 - sum(shared) / seconds)}


def whole_call() -> Figures:
    return {"%": 100}
