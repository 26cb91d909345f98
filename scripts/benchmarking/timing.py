"""Clocks and gauges for the measuring processes, which import only what their own engine needs."""

import gc
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from time import perf_counter
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")

BATCH = 1000  # A batch has this many lines.


def read_lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").split("\n") if line.strip()]


def batches(lines: list[str]) -> list[list[str]]:
    return [lines[start : start + BATCH] for start in range(0, len(lines), BATCH)]


def megabytes(lines: Iterable[str]) -> float:
    return sum(len(line.encode()) for line in lines) / 1e6


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    gc.collect()
    start = perf_counter()
    result = work()
    return perf_counter() - start, result


def checksums(rows: Sequence[Sequence[int]]) -> list[int]:
    """One for each batch of rows, so that an engine that ran on a prefix can be compared too."""
    arrays = [np.asarray(row, np.uint32).tobytes() for row in rows]
    return [zlib.crc32(b"|".join(arrays[start : start + BATCH])) for start in range(0, len(rows), BATCH)]


def memory_gauge() -> Callable[[], float]:
    """A function that gives the peak resident megabytes above those in use now. Linux only."""

    def status(field: str) -> float:
        return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6

    Path("/proc/self/clear_refs").write_text("5")  # Writing 5 resets the peak.
    baseline = status("VmRSS")
    return lambda: status("VmHWM") - baseline
