"""What more cores can give: the gain from a second thread, and the share of a call that cannot be shared."""

import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa

from .cells import Cell, Goal
from .engines import flat
from .jobs import WARM_UP, Figures
from .timing import read_lines, timed

_BEFORE_THE_THREADS = {"measure"}

CELLS = [
    Cell(
        "threads: two against one",
        {engine: ("scaling.scaling", engine) for engine in ("ours", "compute loop")},
        [Goal("×", ["compute loop"], at_least=0.9)],
    ),
    *(
        Cell(
            f"threads: the serial share, {kind}",
            {"ours": ("scaling.serial_share", kind), "the whole call": ("scaling.whole_call",)},
            [Goal("%", ["the whole call"], at_most=share)],
        )
        for kind, share in (("str", 0.1), ("Arrow", 0.03))
    ),
]


def scaling(engine: str) -> Figures:
    """The speed-up from a second thread, of a first pass or of a loop that only computes."""
    lines, seconds = read_lines(Path("English.txt")), {}
    for threads in 1, 2:
        os.environ["HFTOK_THREADS"] = str(threads)
        if engine == "ours":
            encode = flat(engine, Path("gpt2")).encode
            encode(WARM_UP)
            seconds[threads], _ = timed(partial(encode, lines))
        else:
            with ThreadPoolExecutor(threads) as pool:
                hashing = partial(hashlib.pbkdf2_hmac, "sha512", b"", b"")  # releases the GIL
                seconds[threads], _ = timed(lambda: list(pool.map(hashing, [20_000] * 16)))  # noqa: B023
    return {"×": seconds[1] / seconds[2]}


def serial_share(kind: str) -> Figures:
    """The share of a first pass on one thread that is spent under the GIL, or before threads would start."""
    from hf_tokenizers_ext.runtime.jit.compiler import ENTRY_POINTS

    os.environ["HFTOK_THREADS"] = "1"
    lines, encode = read_lines(Path("English.txt")), flat("ours", Path("gpt2")).encode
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
