"""Measure encoding, decoding, training and start-up against other libraries; see docs/performance.md."""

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
    vocabularies,
)
from benchmarking.cells import basic_cells, headline_cells
from benchmarking.materials import prepare, prepare_large
from benchmarking.report import markdown_table, save_plot
from benchmarking.rounds import run_cell


def main(
    data: Annotated[Path, typer.Option(envvar="HFTOK_TEST_DATA", exists=True, help="The test corpora.")],
    manual: Annotated[Path, typer.Option(exists=True, help="Linux's documentation, as *.rst.txt files.")],
    linux: Annotated[Path, typer.Option(exists=True, help="Linux's source, as a .tar.xz file.")],
    tokenizers_1: Annotated[Path, typer.Option(exists=True, help="A folder with tokenizers 1.0 installed.")],
    mistral_common: Annotated[Path, typer.Option(exists=True, help="One with mistral-common, for Tekken.")],
    only: Annotated[
        list[str] | None, typer.Option(help="Run only the cells whose name contains this.")
    ] = None,
    headlines: Annotated[bool, typer.Option("--headlines", help="Run only the README's cells.")] = False,
    rounds: Annotated[int | None, typer.Option(min=1, help="Default: 5, or 3 for the headlines.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Save a chart of the flat cells here.")] = None,
    work: Annotated[Path | None, typer.Option(help="Keep the prepared inputs here, for another run.")] = None,
) -> None:
    with TemporaryDirectory() as scratch:
        folder = (work or Path(scratch)).resolve()
        prepare(data.resolve(), manual, mistral_common.resolve(), folder)
        prepare_large(linux, folder)
        os.environ["HFTOK_TOKENIZERS_1"] = str(tokenizers_1.resolve())
        os.environ["HFTOK_TEST_DATA"] = str(data.resolve())
        cells = [
            *basic_cells(),
            *large_training.CELLS,
            *chats.CELLS,
            *real_calls.CELLS,
            *scaling.CELLS,
            *serving.CELLS,
            *shard_formats.CELLS,
            *shard_jobs.CELLS,
            *vocabularies.CELLS,
            *budgets.CELLS,
        ]
        cells = headline_cells(cells) if headlines else cells
        cells = [cell for cell in cells if not only or any(word in cell.name for word in only)]
        results = [run_cell(cell, folder, rounds or (3 if headlines else 5)) for cell in cells]
    print(markdown_table(results))
    if plot:
        save_plot(results, plot)


if __name__ == "__main__":
    typer.run(main)
