"""Running a cell: its contestants take turns, each time in a fresh process."""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from .cells import Cell
from .engines import stock_folder
from .timing import timed

_START = """
import sys
if {hide_torch}:
    sys.modules["torch"] = None
from transformers import AutoTokenizer
AutoTokenizer.from_pretrained({folder!r}, trust_remote_code={ours})("The first call.")
"""


class Result(NamedTuple):
    cell: Cell
    figures: dict[str, dict[str, float]]  # medians, by contestant and unit
    other_ids: list[str]  # the contestants whose ids differ from ours


def run_cell(cell: Cell, folder: Path, rounds: int) -> Result:
    _measure(next(iter(cell.jobs.values())), folder, -1)  # compiles our kernels, if this machine has not yet
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in cell.jobs}
    for number in range(rounds):
        for name, job in cell.jobs.items():
            if name in runs and (figures := _measure(job, folder, number)):
                runs[name].append(figures)
            else:  # it refuses the vocabulary
                runs.pop(name, None)
    ids = {name: results[0].get("ids", []) for name, results in runs.items()}
    figures = {
        name: {unit: median(run[unit] for run in results) for unit in results[0] if unit != "ids"}
        for name, results in runs.items()
    }
    other_ids = [name for name, theirs in ids.items() if theirs != ids.get("ours", theirs)[: len(theirs)]]
    print(json.dumps([cell.name, figures, other_ids], ensure_ascii=False), file=sys.stderr)
    return Result(cell, figures, other_ids)


def _measure(job: tuple[str, ...], folder: Path, number: int) -> dict[str, Any]:
    if job[0] == "start":
        return _measure_start(folder, *job[1:])
    return json.loads(
        _python(
            ["-m", "benchmarking.jobs", *job],
            folder,
            ROUND=str(number),
            PYTHONPATH=str(Path(__file__).parents[1]),
        )
    )


def _measure_start(folder: Path, engine: str, vocabulary: str, torch: str) -> dict[str, float]:
    saved = stock_folder(folder / vocabulary) if engine == "stock" else folder / vocabulary
    program = _START.format(hide_torch=torch == "without torch", folder=str(saved), ours=engine != "stock")
    with TemporaryDirectory() as empty:
        first_time = {"NUMBA_CACHE_DIR": empty, "HF_MODULES_CACHE": empty, "HFTOK_ENGINE": ""}
        caches = first_time if "first time" in engine else {}
        return {"s": timed(lambda: _python(["-c", program], folder, **caches))[0]}


def _python(arguments: list[str], folder: Path, **environment: str) -> str:
    command = [sys.executable, *arguments]
    environment = os.environ | {"HFTOK_ENGINE": "kernels"} | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
    return done.stdout
