"""Measure our speed against other libraries; see docs/reference/benchmark.md."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from benchmarking import (
    budgets,
    chats,
    large_training,
    real_calls,
    scaling,
    serving,
    shard_formats,
    shard_jobs,
    unigram_training,
    vocabularies,
)
from benchmarking.cells import basic_cells, headline_cells
from benchmarking.materials import prepare, prepare_large
from benchmarking.publishing import publish, published_cells
from benchmarking.report import goals_table
from benchmarking.rounds import run_cells


def main(
    data: Annotated[Path, typer.Option(envvar="HFTOK_TEST_DATA", exists=True, help="The test corpora.")],
    manual: Annotated[Path, typer.Option(exists=True, help="Linux's documentation, as *.rst.txt files.")],
    linux: Annotated[Path, typer.Option(exists=True, help="Linux's source, as a .tar.xz file.")],
    tokenizers_1: Annotated[Path, typer.Option(exists=True, help="A folder with tokenizers 1.0 installed.")],
    mistral_common: Annotated[Path, typer.Option(exists=True, help="One with mistral-common, for Tekken.")],
    only: Annotated[
        list[str] | None, typer.Option(help="Run only the cells whose name contains this.")
    ] = None,
    headlines: Annotated[bool, typer.Option("--headlines", help="Run one cell for each README row.")] = False,
    rounds: Annotated[int | None, typer.Option(min=1, help="Default: 5, or 3 for the headlines.")] = None,
    work: Annotated[Path | None, typer.Option(help="Keep the prepared inputs here, for another run.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the last run in --work.")] = False,
    publishing: Annotated[
        bool, typer.Option("--publish", help="Run the manual's cells, and write its figures and chart.")
    ] = False,
) -> None:
    if publishing and (only or headlines):
        raise typer.BadParameter("--publish chooses its own cells")
    if resume and not (work and (work / "results.jsonl").exists()):
        raise typer.BadParameter("--resume needs the --work folder of an earlier run")
    with TemporaryDirectory() as scratch:
        folder = (work or Path(scratch)).resolve()
        prepare(data.resolve(), manual, mistral_common.resolve(), folder)
        prepare_large(linux, folder)
        os.environ["HFTOK_TOKENIZERS_1"] = str(tokenizers_1.resolve())
        os.environ["HFTOK_TEST_DATA"] = str(data.resolve())
        cells = [
            *basic_cells(),
            *large_training.CELLS,
            *unigram_training.CELLS,
            *chats.CELLS,
            *real_calls.CELLS,
            *scaling.CELLS,
            *serving.CELLS,
            *shard_formats.CELLS,
            *shard_jobs.CELLS,
            *vocabularies.CELLS,
            *budgets.CELLS,
        ]
        cells = published_cells(cells) if publishing else headline_cells(cells) if headlines else cells
        cells = [cell for cell in cells if not only or any(word in cell.name for word in only)]
        results = run_cells(cells, folder, rounds or (3 if headlines else 5), resume)
    print(goals_table(results))
    if publishing:
        publish(results)


if __name__ == "__main__":
    typer.run(main)
