"""Running a cell: its contestants take turns, each time in a fresh process."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from hf_tokenizers_ext.runtime.jit.cache import cache_folder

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
    figures: dict[str, dict[str, float]]  # Each contestant has its median in each unit.
    other_ids: list[str]  # The ids of these contestants differ from ours.


def run_cells(cells: Sequence[Cell], folder: Path, rounds: int, resume: bool) -> list[Result]:
    """Each result is logged in `folder` as it comes, so that an interrupted run can go on."""
    log = folder / "results.jsonl"
    done = {name: rest for name, *rest in map(json.loads, log.read_bytes().splitlines())} if resume else {}
    with log.open("a" if resume else "w", buffering=1) as lines:
        for cell in cells:
            if cell.name not in done:
                print(cell.name, file=sys.stderr)
                done[cell.name] = _run_cell(cell, folder, rounds)[1:]
                print(json.dumps([cell.name, *done[cell.name]]), file=lines)
    return [Result(cell, *done[cell.name]) for cell in cells]


def _run_cell(cell: Cell, folder: Path, rounds: int) -> Result:
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in cell.jobs}
    for number in range(rounds):
        for name, job in cell.jobs.items():
            if name in runs and (figures := _measure_compiled(job, folder, number)):
                runs[name].append(figures)
            else:  # The contestant refuses the vocabulary.
                runs.pop(name, None)
    ids = {name: results[0].get("ids", []) for name, results in runs.items()}
    figures = {
        name: {unit: median(run[unit] for run in results) for unit in results[0] if unit != "ids"}
        for name, results in runs.items()
    }
    other_ids = [name for name, theirs in ids.items() if theirs != ids.get("ours", theirs)[: len(theirs)]]
    return Result(cell, figures, other_ids)


def _measure_compiled(job: tuple[str, ...], folder: Path, number: int) -> dict[str, Any]:
    """A measurement during which a kernel was compiled does not count, and is taken again."""
    before = set(cache_folder().glob("*.kernel"))
    figures = _measure(job, folder, number)
    return figures if set(cache_folder().glob("*.kernel")) == before else _measure(job, folder, number)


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
